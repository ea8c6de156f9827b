"""A table of dependent rows, less what it owes to time and to its clusters.

A cell's baseline is its cluster's level plus any trend and cycles, and the rest is its contrast.
Edges are judged on the contrasts, as in the within transformation. A continuous column is
replaced by them. A discrete one must keep its levels, so the baseline of each of its inputs becomes
a variable that is only a parent: of that variable itself, and of all that it causes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.centring import less_group_means
from dicd_cli.data.clusters import usual_design_effect
from dicd_cli.data.contrasts import Parts, Splitter
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.steps import drop_rows, with_moments, without
from dicd_cli.errors import InputError
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import abridged, counted, listed

_DOUBTFUL_INFLATION = 6.0  # From here on, simulated panels get false lagged edges.

# A variable is a function of time if its contrasts stay under this share of its deviation.
_FIXED = 1e-4
_PERSONAL = 0.1  # It still tells the clusters apart if their levels have this share.
_SMOOTH = 0.02  # With less of its variance left by the trends, it may have lost its edges.
_FLAT = 1e-9  # A baseline that varies by less does so by rounding.


class Summaries(NamedTuple):
    """Of the inputs, for the groups of `contrasted`."""

    owners: NDArray[np.str_]  # (inputs,), their variables
    scatter: Floats  # (inputs, inputs), of the contrasts
    levels: Floats  # see `Parts`
    courses: Floats | None


@dataclass(frozen=True, eq=False)
class Adjusted:
    """`dataset` is what edges are judged on. It lacks the variables that have no contrasts."""

    dataset: Dataset
    functions: tuple[str, ...] = ()  # see `Parts`
    summaries: Summaries | None = None  # if there are clusters
    constants: tuple[str, ...] = ()  # within clusters, at least but for time, as an age is

    @property
    def contrasts(self) -> tuple[str, ...]:
        """The variables that were adjusted."""
        is_changed = self.functions or self.summaries
        return tuple(x.name for x in self.dataset.schema if is_changed and not x.baseline_of)


def adjust(recorded: Dataset) -> Adjusted:
    """The rows are in order."""
    if not recorded.is_dependent:
        return Adjusted(recorded)
    splitter = Splitter(recorded)
    dataset, parts = splitter.dataset, splitter.first
    if dataset.clusters is None and not parts.functions:
        return Adjusted(_weighted(recorded))
    adjusted = splitter.adjusted
    if dataset.has_gaps:  # Each completed table has baselines of its own.
        tables = [splitter.table(parts := splitter.split(x), x) for x in splitter.completed()]
        cells = np.asfortranarray(np.where(np.isnan(adjusted.cells), np.nan, tables[0]))
        adjusted = replace(adjusted, cells=cells, known_completions=np.array(tables))

    owners, present = np.array(dataset.variables)[splitter.owners], dataset.variables
    present = tuple(name for name in present if name not in dataset.given)
    moving = set(owners[np.abs(parts.contrasts).max(axis=0) > _FIXED * splitter.deviations])
    fixed = [name for name in present if name not in moving]
    if len(fixed) == len(present):
        raise InputError(f"{listed(fixed)} follow from the time and the cluster alone. Add others.")
    lively = {*owners[parts.kept > _SMOOTH], *fixed}
    spreads = 0 if parts.levels is None else parts.levels.std(axis=0)
    personal = [x for x in owners[spreads > _PERSONAL * splitter.deviations].tolist() if x in fixed]
    idle = [name for name in fixed if name not in personal]
    notes = _notes(recorded, parts, idle, [name for name in present if name not in lively])
    # Where every cluster has the same mix of levels, a baseline is flat.
    baselines, environments = adjusted.cells[:, len(dataset.columns) :], dataset.environment_of_row
    is_flat = np.ptp(less_group_means(baselines, environments), axis=0) < _FLAT
    flat = compress(adjusted.columns[len(dataset.columns) :], is_flat)
    adjusted = without(adjusted, [*fixed, *flat]).with_notes(*notes)
    if parts.levels is None:
        return Adjusted(_weighted(adjusted), parts.functions)
    usual, worst = parts.inflation
    adjusted = _with_contrasts(adjusted, splitter.groups, splitter.free_rows / usual)
    adjusted = _weighted(replace(adjusted, lag_inflation=worst / usual))
    summaries = Summaries(owners, parts.contrasts.T @ parts.contrasts, parts.levels, parts.courses)
    constants = tuple(dict.fromkeys((*recorded.constants, *personal)))
    return Adjusted(adjusted, parts.functions, summaries, constants)


def _weighted(dataset: Dataset) -> Dataset:
    """With no earlier values to explain it, what neighbouring rows share makes each count less."""
    weight = 1 if dataset.lags else 1 / max(usual_design_effect(dataset), 1)
    return with_moments(replace(dataset, row_weight=min(dataset.row_weight, weight)))


def _with_contrasts(dataset: Dataset, groups: Places, evidence: float) -> Dataset:
    """Less the rows that are alone in their cluster, unless their environment has no others."""
    is_kept: Mask = np.bincount(groups)[groups] > 1
    is_kept |= (np.bincount(dataset.environment_of_row, is_kept) == 0)[dataset.environment_of_row]
    weight = float(evidence / is_kept.sum())
    copies = dataset.completions[:, is_kept] if dataset.has_gaps else None
    return replace(drop_rows(dataset, is_kept), known_completions=copies, row_weight=weight)


def _notes(
    recorded: Dataset, parts: Parts, fixed: Sequence[str], smooth: Sequence[str]
) -> Iterator[Note]:
    if parts.functions:
        found = [f"a cycle of {name}" if name else "a trend" for name in parts.functions]
        has_time = recorded.settings.time or recorded.lags
        along = "" if has_time else " along the rows of each cluster"
        message = f"Took out {abridged(found)}{along}. What variables share of that makes no edge."
        yield note("trend", message)
    if smooth:
        message = f"Time explains nearly all of {listed(smooth)}, so edges there may be missed."
        yield warning("mostly-trend", f"{message} The data cannot tell those from a shared trend.")
    if parts.diverging:
        message = (
            f"How variables change over a cluster's rows differs by {listed(parts.diverging)}."
        )
        message += " That makes no edge among them, and such an effect's weight is its average."
        yield note("diverging", message, parts.diverging)
    if parts.inflation.worst > _DOUBTFUL_INFLATION:
        yield warning(
            "short-series",
            "The clusters' series are short for how long their values persist, so a level is"
            " hard to tell from an earlier value. Lagged edges may be false or missed, and their"
            " weights biased, as may those of variables that are constant within clusters.",
        )
    if fixed:
        message = f"{listed(fixed)}: fixed by the time or the environment, so with no edges."
        yield note("fixed-by-time", message, fixed)
    if recorded.clusters is not None:
        clusters = counted(len(np.unique(recorded.clusters)), "cluster")
        yield note(
            "clusters",
            f"Edges are judged on the differences within {clusters}"
            f"{' of the sample' * recorded.is_sampled}. A cluster's own level is no evidence.",
        )
