"""Splitting each cell into a baseline, its cluster's level and any trend, and a contrast."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.clusters import contrasted, group_means, is_nested
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.panel_bias import bias_correction
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.data.schema import Variable
from dicd_cli.data.steps import select_rows
from dicd_cli.data.trends import fit_trend

# So many of the largest environments may have a trend of their own, if they have so many rows.
_MOST_OWN_TRENDS, _ROWS_FOR_A_TREND = 50, 100

_BACKFITTING_ROUNDS = 8  # of the clusters' levels and the environments', where the two cross

_ROUNDING = 1e-10  # of a column's deviation


class Parts(NamedTuple):
    """Of a table's inputs. Each array is (rows, inputs)."""

    inputs: Floats  # with their gaps filled
    contrasts: Floats
    centres: Floats  # the environments' means, as far as clusters do not hide them
    levels: Floats | None  # (groups, inputs), of the clusters, with no trend
    functions: tuple[str, ...]  # the periods of the cycles, and "" for a trend
    inflation: float  # of the variances, by the correction of bias


class Splitter:
    """Splits tables with a dataset's rows and columns into baselines and contrasts."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self.groups = dataset, contrasted(dataset)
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
        return np.asarray(np.nanstd(self._inputs(self._dataset.cells), axis=0))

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

    def _split(self, inputs: Floats) -> Parts:
        dataset, groups = self._dataset, self.groups
        steady, functions = self._detrended(inputs)
        contrasts, centres = self._centred(steady), self._centres(steady)
        contrasts[np.abs(contrasts) < _ROUNDING * self.deviations] = 0
        if dataset.clusters is None:
            return Parts(inputs, contrasts, centres, None, functions, 1.0)
        levels, inflation = group_means(steady - centres, groups) + centres.mean(axis=0), 1.0
        if dataset.lags:
            present = inputs.shape[1] // (dataset.lags + 1)
            scatter = contrasts.T @ contrasts
            change, inflation = bias_correction(scatter, present, np.bincount(groups))
            contrasts[:, :present] += contrasts[:, present:] @ change
        return Parts(inputs, contrasts, centres, levels, functions, inflation)

    def _centres(self, values: Floats) -> Floats:
        """Where each cluster has one environment, its level hides that environment's."""
        environments = self._dataset.environment_of_row
        if self._dataset.clusters is not None and not self._crosses:
            return np.broadcast_to(values.mean(axis=0), values.shape)
        centres = group_means(values, environments)[environments]
        for _ in range(_BACKFITTING_ROUNDS * self._crosses):
            levels = group_means(values - centres, self.groups)[self.groups]
            centres = group_means(values - levels, environments)[environments]
        return centres

    def _centred(self, values: Floats) -> Floats:
        values = values - self._centres(values) if self._crosses else values
        return np.asarray(values - group_means(values, self.groups)[self.groups])

    def _detrended(self, inputs: Floats) -> tuple[Floats, tuple[str, ...]]:
        """Less what all environments share, and then less each large one's own trend."""
        dataset, names = self._dataset, list[str]()
        if dataset.times is None:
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
                times, dataset.step, dataset.has_dates, contrasts, dataset.lags, splitter._centred
            )
            if trend is not None:
                steady = steady.copy("F") if steady is inputs else steady
                environments = splitter._dataset.environment_of_row  # keep their means
                steady[part] -= trend - group_means(trend, environments)[environments]
                names += found
        for rows in members if names else ():  # A column that is held constant has no trend.
            cells = np.ix_(rows, np.ptp(inputs[rows], axis=0) == 0)
            steady[cells] = inputs[cells]
        return steady, tuple(dict.fromkeys(names))

    def _of_environment(self, rows: Places) -> "Splitter":
        dataset = select_rows(replace(self._dataset, cells=self._dataset.cells[:, :0]), rows)
        return Splitter(replace(dataset, environment_of_row=0 * rows))

    def table(self, parts: Parts, cells: Floats) -> Floats:
        """The adjusted columns, with the gaps of `cells`, and then the baselines."""
        width, sizes = cells.shape[1], np.bincount(self.groups)[self.groups]
        # Centring shrinks a small cluster's contrasts most, which would pass for uneven noise.
        shrunk = np.sqrt(1 - 1 / np.maximum(sizes, 2))
        scales = shrunk.mean() / shrunk if self._dataset.clusters is not None else 1 + 0 * shrunk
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
        return self.split(self._dataset.cells)

    @cached_property
    def adjusted(self) -> Dataset:
        """By the `first` split."""
        dataset = self._dataset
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
        cells = self._dataset.cells
        if not self._dataset.has_gaps:
            return [cells]
        inputs, contrasts, centres, *_ = self.first
        copies = self.adjusted.completions[..., : cells.shape[1]].copy()
        copies[..., ~self._is_discrete] += (inputs - contrasts - centres)[:, ~self._of_discrete]
        return list(np.where(np.isnan(cells), copies, cells))
