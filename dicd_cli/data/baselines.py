"""A table of dependent rows, less what it owes to time and to its clusters.

A cell's baseline is its cluster's level plus any trend and cycles, and the rest is its contrast.
Edges are judged on the contrasts. A continuous column is replaced by them. A discrete one must keep
its levels, so the baseline of each of its inputs becomes a variable that is only a parent: of that
variable itself, and of all that it causes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.clusters import group_means, usual_design_effect
from dicd_cli.data.contrasts import Parts, Splitter
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.schema import Variable
from dicd_cli.data.steps import drop_rows, keep_columns, with_moments
from dicd_cli.errors import InputError
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import abridged, counted, listed, split_lag

_DOUBTFUL_INFLATION = 4.0  # From here on, simulated panels get false lagged edges.

# A variable is a function of time if its contrasts stay under this share of its deviation.
_FIXED = 1e-4
_FLAT = 1e-9  # A baseline that varies by less does so by rounding.


@dataclass(frozen=True, eq=False)
class Adjusted:
    """`dataset` is what edges are judged on. It lacks the variables that have no contrasts."""

    dataset: Dataset
    functions: tuple[str, ...] = ()  # see `Parts`
    owners: tuple[str, ...] = ()  # the variable of each input
    scatter: Floats | None = None  # (inputs, inputs), of the contrasts
    levels: Floats | None = None  # (groups, inputs), for the groups of `contrasted`

    @property
    def contrasts(self) -> tuple[str, ...]:
        """The variables that were adjusted."""
        is_changed = self.functions or self.levels is not None
        return tuple(x.name for x in self.dataset.schema if is_changed and not x.baseline_of)


def adjust(recorded: Dataset) -> Adjusted:
    """The rows are in order."""
    if not recorded.is_dependent:
        return Adjusted(recorded)
    dataset = without(recorded, recorded.constants)
    splitter = Splitter(dataset)
    parts = splitter.first
    if dataset.clusters is None and not parts.functions:
        return Adjusted(_weighted(recorded))
    adjusted = splitter.adjusted
    if dataset.has_gaps:  # Each completed table has baselines of its own.
        tables = [splitter.table(parts := splitter.split(x), x) for x in splitter.completed()]
        cells = np.asfortranarray(np.where(np.isnan(adjusted.cells), np.nan, tables[0]))
        adjusted = replace(adjusted, cells=cells, known_completions=np.array(tables))

    owners = tuple(dataset.variables[place] for place in splitter.owners)
    moves = np.abs(parts.contrasts).max(axis=0) > _FIXED * splitter.deviations
    moving = {name for name, own in zip(owners, moves, strict=True) if own}
    fixed = [x.name for x in dataset.schema if not x.lag and x.name not in moving]
    if not moving.difference(dataset.given):
        raise InputError(f"{listed(fixed)} follow from the time and the cluster alone. Add others.")
    # Where every cluster has the same mix of levels, a baseline is flat.
    baselines, environments = adjusted.cells[:, len(dataset.columns) :], dataset.environment_of_row
    is_flat = np.ptp(baselines - group_means(baselines, environments)[environments], axis=0) < _FLAT
    flat = compress(adjusted.columns[len(dataset.columns) :], is_flat)
    adjusted = without(adjusted, [*fixed, *flat]).with_notes(*_notes(recorded, parts, fixed))
    if dataset.clusters is None:
        return Adjusted(_weighted(adjusted), parts.functions)
    adjusted = _with_contrasts(adjusted, splitter.groups, splitter.free_rows / parts.inflation)
    scatter = parts.contrasts.T @ parts.contrasts
    return Adjusted(_weighted(adjusted), parts.functions, owners, scatter, parts.levels)


def _weighted(dataset: Dataset) -> Dataset:
    """With no earlier values to explain it, what neighbouring rows share makes each count less."""
    weight = 1 if dataset.lags else 1 / max(usual_design_effect(dataset), 1)
    return with_moments(replace(dataset, row_weight=min(dataset.row_weight, weight)))


def without(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Less these variables, their earlier values and their baselines."""

    def source(variable: Variable) -> str:
        name = variable.baseline_of or variable.name
        return split_lag(name)[0] if variable.lag else name

    is_kept = np.array([{each.name, source(each)}.isdisjoint(names) for each in dataset.schema])
    kept = keep_columns(dataset, is_kept := is_kept[dataset.variable_of_column])
    if dataset.known_completions is None:
        return kept
    return replace(kept, known_completions=dataset.known_completions[..., is_kept])


def _with_contrasts(dataset: Dataset, groups: Places, evidence: float) -> Dataset:
    """Less the rows that are alone in their cluster, unless their environment has no others."""
    is_kept: Mask = np.bincount(groups)[groups] > 1
    is_kept |= (np.bincount(dataset.environment_of_row, is_kept) == 0)[dataset.environment_of_row]
    weight = float(evidence / is_kept.sum())
    copies = dataset.completions[:, is_kept] if dataset.has_gaps else None
    return replace(drop_rows(dataset, is_kept), known_completions=copies, row_weight=weight)


def _notes(recorded: Dataset, parts: Parts, fixed: Sequence[str]) -> Iterator[Note]:
    if parts.functions:
        found = [f"a cycle of {name}" if name else "a trend" for name in parts.functions]
        has_time = recorded.settings.time or recorded.lags
        along = "" if has_time else " along the rows of each cluster"
        message = f"Took out {abridged(found)}{along}. What variables share of that makes no edge."
        yield note("trend", message)
    if parts.inflation > _DOUBTFUL_INFLATION:
        yield warning(
            "short-series",
            "The clusters' series are short for how long their values persist, so a level is"
            " hard to tell from an earlier value. Distrust lagged weights and weak lagged edges.",
        )
    if fixed:
        message = f"{listed(fixed)}: fixed by the time and the cluster, so with no edges."
        yield note("fixed-by-time", message, fixed)
    if recorded.clusters is not None:
        clusters = counted(len(np.unique(recorded.clusters)), "cluster")
        yield note(
            "clusters",
            f"Edges are judged on the differences within {clusters}"
            f"{' of the sample' * recorded.is_sampled}. A cluster's own level is no evidence.",
        )
