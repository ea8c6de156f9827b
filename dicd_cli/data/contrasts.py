"""Splitting each cell into a baseline, its cluster's level and any trend, and a contrast."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.centring import group_means, less_group_means
from dicd_cli.data.clusters import contrasted, first_seen, is_nested
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.panel_bias import Inflation, bias_correction
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.data.schema import Variable
from dicd_cli.data.steps import select_rows, without
from dicd_cli.data.trends import fit_trend

# So many of the largest environments may have a trend of their own, if they have so many rows.
_MOST_OWN_TRENDS, _ROWS_FOR_A_TREND = 50, 45

_BACKFITTING_ROUNDS = 8  # of the clusters' levels and the environments', where the two cross

_MOST_FACTORS = 30  # inputs of constants by which a trend may differ
_DIVERGENCE_WEIGHT = 0.6  # Tuned: of a row there, since one that is found by chance makes an edge.

# A discrete variable, and a continuous one, is planned if such a trend leaves less of its variance.
_PLANNED = 0.25, 0.01

_ROUNDING = 1e-10  # of a column's deviation
_COLLINEAR = 1e-7


class Parts(NamedTuple):
    """Of a table's inputs. Each array is (rows, inputs)."""

    inputs: Floats  # with their gaps filled
    contrasts: Floats
    centres: Floats  # the environments' means, as far as clusters do not hide them
    kept: Floats  # (inputs,), the share of the contrasts' variance that the trends leave
    functions: tuple[str, ...]  # the periods of the cycles, and "" for a trend
    levels: Floats | None = None  # (groups, inputs), of the clusters, with no trend
    courses: Floats | None = None  # (groups, inputs), their slopes over time, if any diverge
    diverging: tuple[str, ...] = ()  # the constants by which the trends differ
    inflation: Inflation = Inflation()  # by the correction of bias


class Splitter:
    """Splits tables with a dataset's rows and varying columns into baselines and contrasts."""

    def __init__(self, recorded: Dataset) -> None:
        self._recorded, dataset = recorded, without(recorded, recorded.constants)
        self.dataset, self.groups = dataset, contrasted(dataset)
        self._variables = [dataset.schema[place] for place in dataset.variable_of_column]
        widths = [each.width for each in self._variables]
        self.owners = dataset.variable_of_column.repeat(widths)  # (inputs,)
        self._is_discrete = np.array([each.is_discrete for each in self._variables])
        self._of_discrete = self._is_discrete.repeat(widths)
        self._crosses = not is_nested(self.groups, dataset.environment_of_row)
        self.free_rows = len(self.groups) - int(self.groups.max()) - 1

    @cached_property
    def _baselines(self) -> list[Variable]:
        """One for each input of a discrete variable. No column of a table has a tab at its end."""
        names = (
            (f"baseline {number + 1} of {each.name}\t", each)
            for each in self._variables
            for number in range(each.width * each.is_discrete)
        )
        return [
            Variable(name, "continuous", (), (name,), lag=own.lag, baseline_of=own.name)
            for name, own in names
        ]

    @cached_property
    def deviations(self) -> Floats:
        """(inputs,)"""
        return np.asarray(np.nanstd(self._inputs(self.dataset.cells), axis=0))

    def _inputs(self, cells: Floats) -> Floats:
        if not self._is_discrete.any():
            return cells
        return np.vstack([x.inputs(y).T for x, y in zip(self._variables, cells.T, strict=True)]).T

    def split(self, cells: Floats) -> Parts:
        """A gap takes its group's mean, and then its baseline."""
        inputs = self._inputs(cells)
        if not (is_gap := np.isnan(inputs)).any():
            return self._split(inputs)
        means = group_means(inputs, self.groups)
        means = np.where(np.isnan(means), group_means(inputs, 0 * self.groups), means)
        inputs = np.where(is_gap, np.nan_to_num(means)[self.groups], inputs)
        return self._split(inputs - is_gap * self._split(inputs).contrasts)

    def trends(self, cells: Floats) -> Floats:
        """(rows, inputs): what each input owes to time. The cells have no gaps."""
        inputs = self._inputs(cells)
        return np.asarray(inputs - self._detrended(inputs)[0])

    def _split(self, inputs: Floats) -> Parts:
        dataset, groups = self.dataset, self.groups
        steady, functions = self._detrended(inputs)
        whole, centres = self._centred(steady), self._centres(steady)
        whole[np.abs(whole) < _ROUNDING * self.deviations] = 0
        before = self._centred(inputs) if functions else whole
        kept = np.vecdot(whole.T, whole.T) / (np.vecdot(before.T, before.T) + 1e-300)
        if dataset.clusters is None:
            return Parts(inputs, whole, centres, kept, functions)
        levels = group_means(steady - centres, groups) + centres.mean(axis=0)
        contrasts, diverging, courses = self._without_divergence(whole)
        inflation = Inflation()
        if dataset.lags:
            present, scatter = inputs.shape[1] // (dataset.lags + 1), contrasts.T @ contrasts
            steps = np.rint(self._elapsed / dataset.step).astype(np.intp)
            change, inflation = bias_correction(scatter, present, groups, steps)
            contrasts[:, :present] += contrasts[:, present:] @ change
        return Parts(
            inputs, contrasts, centres, kept, functions, levels, courses, diverging, inflation
        )

    @cached_property
    def _elapsed(self) -> Floats:
        """(rows,): the time since the first row of the group."""
        times = self.dataset.times
        assert times is not None
        return np.asarray(times - first_seen(times, self.groups)[self.groups])

    def _without_divergence(self, whole: Floats) -> tuple[Floats, tuple[str, ...], Floats | None]:
        """Less the trends that differ by a constant, as a treatment's effect does after the start.

        Also those constants, and if there are any, `Parts.courses`.
        """
        dataset, contrasts, names = self.dataset, whole, list[str]()
        for name, factor in islice(self._factors(), 0 if dataset.times is None else _MOST_FACTORS):

            def centred(terms: Floats, factor: Floats = factor) -> Floats:
                return self._centred(terms * factor[:, None])

            own = contrasts, dataset.lags, centred, round(_DIVERGENCE_WEIGHT * self.free_rows)
            trend = fit_trend(self._elapsed, np.inf, False, *own)[0]
            if trend is None:
                continue
            # A variable that arm and visit fix stands for this trend, and must keep its edges.
            left, least = contrasts - centred(trend), np.where(self._of_discrete, *_PLANNED)
            if (np.vecdot(left.T, left.T) >= least * np.vecdot(contrasts.T, contrasts.T)).all():
                contrasts, names = left, [*names, name]
        if not names:
            return whole, (), None
        elapsed = self._centred(self._elapsed[:, None])
        sums = group_means(whole * elapsed, self.groups) * np.bincount(self.groups)[:, None]
        return contrasts, tuple(dict.fromkeys(names)), sums / np.square(elapsed).sum() * len(sums)

    def _factors(self) -> Iterator[tuple[str, Floats]]:
        """Each input of each constant, standardised, and 0 where it is unknown."""
        recorded = self._recorded
        for each in (x for x in recorded.schema if x.name in recorded.constants and not x.is_group):
            values = first_seen(recorded.by_column()[each.name], self.groups)[self.groups]
            for line in each.inputs(values).T if not np.isnan(values).all() else ():
                yield each.name, np.nan_to_num(line - np.nanmean(line)) / (np.nanstd(line) or 1)

    def _centres(self, values: Floats) -> Floats:
        """Where each cluster has one environment, its level hides that environment's."""
        environments = self.dataset.environment_of_row
        if self.dataset.clusters is not None and not self._crosses:
            return np.broadcast_to(values.mean(axis=0), values.shape)
        centres = group_means(values, environments)[environments]
        for _ in range(_BACKFITTING_ROUNDS if self._crosses else 0):
            levels = group_means(values - centres, self.groups)[self.groups]
            centres = group_means(values - levels, environments)[environments]
        return centres

    def _centred(self, values: Floats) -> Floats:
        values = values - self._centres(values) if self._crosses else values
        return less_group_means(values, self.groups)

    def _detrended(self, inputs: Floats) -> tuple[Floats, tuple[str, ...]]:
        """Less what all environments share, and then less each large one's own trend."""
        dataset, names = self.dataset, list[str]()
        if dataset.times is None or dataset.has_clock:
            return inputs, ()
        members = rows_by_environment(dataset.environment_of_row)
        largest = sorted(members, key=len, reverse=True)[: _MOST_OWN_TRENDS * (len(members) > 1)]
        large = [rows for rows in largest if len(rows) >= _ROWS_FOR_A_TREND]
        steady = inputs
        for rows in [None, *large]:
            part = slice(None) if rows is None else rows
            splitter = self if rows is None else self._of_environment(rows)
            times, contrasts = dataset.times[part], splitter._centred(steady[part])
            trend, found = fit_trend(
                times,
                dataset.step,
                dataset.has_dates,
                contrasts,
                dataset.lags,
                splitter._centred,
                splitter.free_rows,
            )
            if trend is not None:
                steady = steady.copy("F") if steady is inputs else steady
                steady[part] -= splitter._anchored(trend, steady[part], contrasts)
                names += found
        for rows in members if names else ():  # A column that is held constant has no trend.
            cells = np.ix_(rows, np.ptp(inputs[rows], axis=0) == 0)
            steady[cells] = inputs[cells]
        return steady, tuple(dict.fromkeys(names))

    def _anchored(self, trend: Floats, values: Floats, contrasts: Floats) -> Floats:
        """A trend that may explain how the environments' means differ, but never adds to that.

        It was fitted within them, and says little of the step from one period to another.
        """
        environments = self.dataset.environment_of_row
        own, means = (group_means(each, environments) for each in (trend, values))
        moves, gaps = own - own.mean(axis=0), means - means.mean(axis=0)
        weighted = moves / (np.vecdot(contrasts.T, contrasts.T) + 1e-300) * contrasts.any(axis=0)
        shares = np.vecdot(weighted, gaps) / (np.vecdot(weighted, moves) + 1e-300)
        return np.asarray(trend - (own - shares.clip(0, 1)[:, None] * moves)[environments])

    def _of_environment(self, rows: Places) -> "Splitter":
        dataset = select_rows(replace(self.dataset, cells=self.dataset.cells[:, :0]), rows)
        return Splitter(replace(dataset, environment_of_row=0 * rows, constants=()))

    def table(self, parts: Parts, cells: Floats) -> Floats:
        """The adjusted columns, with the gaps of `cells`, and then the baselines."""
        width, sizes = cells.shape[1], np.bincount(self.groups)[self.groups]
        # Centring shrinks a small cluster's contrasts most, which would pass for uneven noise.
        shrunk = np.sqrt(1 - 1 / np.maximum(sizes, 2))
        scales = shrunk.mean() / shrunk if self.dataset.clusters is not None else 1.0
        table = np.empty((len(cells), width + len(self._baselines)), order="F")
        table[:, :width] = cells
        places = zip(
            np.flatnonzero(~self._is_discrete), np.flatnonzero(~self._of_discrete), strict=True
        )
        for column, own in places:
            adjusted = parts.centres[:, own] + scales * parts.contrasts[:, own]
            np.copyto(table[:, column], adjusted, where=~np.isnan(cells[:, column]))
        table[:, width:] = (
            parts.inputs[:, self._of_discrete] - parts.contrasts[:, self._of_discrete]
        )
        return table

    @cached_property
    def first(self) -> Parts:
        """Of the dataset's own cells."""
        return self.split(self.dataset.cells)

    @cached_property
    def adjusted(self) -> Dataset:
        """By the `first` split."""
        dataset = self.dataset
        return replace(
            dataset,
            schema=(*dataset.schema, *self._baselines),
            columns=(*dataset.columns, *(each.name for each in self._baselines)),
            cells=self.table(self.first, dataset.cells),
            known_moments=None,
            known_completions=None,
        )

    def completed(self) -> Sequence[Floats]:
        """Copies of the dataset's cells. Their gaps are imputed among the contrasts."""
        cells = self.dataset.cells
        if not self.dataset.has_gaps:
            return [cells]
        inputs, contrasts, centres, *_ = self.first
        copies = self.adjusted.completions[..., : cells.shape[1]].copy()
        copies[..., ~self._is_discrete] += (inputs - contrasts - centres)[:, ~self._of_discrete]
        return list(np.where(np.isnan(cells), copies, cells))


def less_baselines(
    inputs: Floats, variable: str, dataset: Dataset, rows: Places | slice = slice(None)
) -> Floats:
    """A variable's (copies, rows, width) inputs, less their regression on its baselines.

    That is nearly their contrasts, through which it acts. A search then needs no second parent.
    """
    own = [dataset.columns.index(x.name) for x in dataset.schema if x.baseline_of == variable]
    if not own:
        return inputs
    baselines = dataset.completions[..., own][:, rows].reshape(-1, len(own))
    baselines, flat = baselines - baselines.mean(axis=0), inputs.reshape(len(baselines), -1)
    slopes = np.linalg.lstsq(baselines, flat - flat.mean(axis=0), _COLLINEAR)[0]
    return np.asarray(inputs - (baselines @ slopes).reshape(inputs.shape))
