"""The columns as the items of a factor model, on one scale in all environments.

An ordinal or binary item is a normal *response* cut at thresholds. The thresholds are shared, and
each environment has its own mean and deviation of the response (Jöreskog 2002). Any other item is
its own response. An item that one environment keys the other way round is reflected there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.keying import find_reversals
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.data.schema import Variable

# With more levels an ordinal item counts as continuous: a pair's table would be mostly empty.
MOST_LEVELS = 12

# Stands for an infinite threshold.
FAR = 8.0

# An item is stuck in an environment if it has one value, where so many rows would have had others.
_FEWEST_OTHERS = 20

# A small environment may have one level only. These keep its estimates finite: rows that are
# spread as the whole table is, and the precision of a prior on its log deviation.
_PRIOR_ROWS = 0.5
_PRIOR_PRECISION = 4.0
_STEPS = 12


class Margins(NamedTuple):
    """Each item's response in each environment. All are (environments, items), NaN if unseen."""

    rows: Floats
    means: Floats
    deviations: Floats
    mean_variances: Floats  # of the estimates, over the square of the deviation
    log_deviation_variances: Floats


@dataclass(frozen=True, eq=False)
class Items:
    dataset: Dataset
    names: tuple[str, ...]

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        by_name = dict(zip(self.dataset.variables, self.dataset.schema, strict=True))
        return tuple(by_name[name] for name in self.names)

    @cached_property
    def recorded(self) -> Floats:
        """(rows, items)"""
        return self.dataset.cells[:, list(map(self.dataset.columns.index, self.names))]

    @cached_property
    def is_reversed(self) -> Mask:
        """(environments, items)"""
        return find_reversals(self.recorded, self.dataset.environment_of_row)

    @cached_property
    def rows(self) -> Places:
        """Of each environment."""
        return np.bincount(self.dataset.environment_of_row)

    @cached_property
    def is_constant(self) -> Mask:
        """(environments, items): where an item has one value, too often for chance."""
        parts = [
            self.recorded[rows] for rows in rows_by_environment(self.dataset.environment_of_row)
        ]
        lowest, highest = (
            np.array([end.reduce(each) for each in parts]) for end in (np.fmin, np.fmax)
        )
        seen, found = np.array([(~np.isnan(each)).sum(axis=0) for each in parts]), lowest == highest
        for place, item in np.argwhere(found & (seen > _FEWEST_OTHERS)):
            column = self.recorded[:, item]
            elsewhere = column[(self.dataset.environment_of_row != place) & ~np.isnan(column)]
            share = np.count_nonzero(elsewhere != lowest[place, item]) / max(len(elsewhere), 1)
            found[place, item] = share * seen[place, item] > _FEWEST_OTHERS
        found &= seen > _FEWEST_OTHERS
        return np.asarray(found & ((lowest < highest).any(axis=0)))

    @cached_property
    def cells(self) -> Floats:
        """As `coded` gives them, with gaps where an item is constant."""
        environments = self.dataset.environment_of_row
        cells = np.where(self.is_constant[environments], np.nan, self.recorded)
        return coded(self.variables, cells, self.is_reversed[environments])

    @cached_property
    def is_binary(self) -> Mask:
        return np.array([is_cut(each) and len(each.levels) == 2 for each in self.variables])

    @cached_property
    def is_cut(self) -> Mask:
        return np.array(list(map(is_cut, self.variables)))

    @cached_property
    def thresholds(self) -> Floats:
        """(cut items, levels + 1), of the whole table."""
        return thresholds_of(self._counts.sum(axis=0))

    @cached_property
    def margins(self) -> Margins:
        """A cut item's are on the scale of its thresholds."""
        members = rows_by_environment(self.dataset.environment_of_row)
        figures = np.stack([_moments(self.cells[rows]) for rows in members], axis=1)
        if self.is_cut.any():
            figures[1:, :, self.is_cut] = _cut_normals(self._counts, self.thresholds)
        figures[1:, figures[0] == 0] = np.nan
        return Margins(*figures)

    @cached_property
    def units(self) -> Floats:
        """Each response's standard deviation within environments."""
        freedom = np.maximum(self.margins.rows - 1, 0)
        largest = np.nanmax(self.margins.deviations, axis=0) + np.finfo(float).tiny
        squares = np.nansum(freedom * (self.margins.deviations / largest) ** 2, axis=0)
        units = largest * np.sqrt(squares / np.maximum(freedom.sum(axis=0), 1))
        return np.where(units > 0, units, 1)

    @cached_property
    def _counts(self) -> Floats:
        return level_counts(self.cells[:, self.is_cut], self.dataset.environment_of_row)


def is_cut(variable: Variable) -> bool:
    return variable.kind in ("binary", "ordinal") and len(variable.levels) <= MOST_LEVELS


def coded(variables: Sequence[Variable], cells: Floats, is_reversed: Mask) -> Floats:
    """A cut item's level from 0, or any other's value. `is_reversed` is by cell."""
    found = np.where(is_reversed, -cells, cells)
    for place, variable in enumerate(variables):
        if is_cut(variable):
            levels = np.where(np.isnan(cells[:, place]), np.nan, variable.level_of(cells[:, place]))
            reflected = len(variable.levels) - 1 - levels
            found[:, place] = np.where(is_reversed[:, place], reflected, levels)
    return found


def level_counts(levels: Floats, group_of_row: Places) -> Floats:
    """(groups, items, levels)"""
    rows, items = np.nonzero(~np.isnan(levels))
    places = group_of_row[rows], items, levels[rows, items].astype(np.intp)
    shape = group_of_row.max() + 1, levels.shape[1], places[2].max(initial=0) + 1
    counts = np.bincount(np.ravel_multi_index(places, shape), minlength=np.prod(shape))
    return counts.reshape(shape).astype(float)


def thresholds_of(counts: Floats) -> Floats:
    """Of a standard normal, with both ends. A level that no row has is between two equal ones."""
    below = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0)))
    return np.asarray(ndtri(below / np.maximum(below[:, -1:], 1)).clip(-FAR, FAR))


def level_means(thresholds: Floats) -> tuple[Floats, Floats]:
    """A standard normal's mean in each level, and the share of its variance that those keep."""
    shares = np.diff(ndtr(thresholds))
    means = -np.diff(_density(thresholds)) / np.where(shares > 0, shares, 1)
    return means, (shares * means**2).sum(axis=1)


def _density(values: Floats) -> Floats:
    return np.asarray(np.exp(-(values**2) / 2) / np.sqrt(2 * np.pi))


def _moments(cells: Floats) -> Floats:
    """(5, items): the `Margins` of one environment, with every item taken as continuous."""
    rows = (~np.isnan(cells)).sum(axis=0)
    some = np.maximum(rows, 1)
    means = np.nansum(cells, axis=0) / some
    # Powers of very large or very small numbers would leave the range of a float.
    largest = np.nanmax(np.abs(cells - means), axis=0, initial=0) + np.finfo(float).tiny
    squares = ((cells - means) / largest) ** 2
    sums = np.nansum(squares, axis=0)
    deviations = largest * np.sqrt(sums / np.maximum(rows - 1, 1))
    kurtosis = np.maximum(rows * np.nansum(squares**2, axis=0) / np.maximum(sums, 1) ** 2, 3)
    return np.array([rows, means, deviations, 1 / some, (kurtosis - 1) / 4 / some])


def _cut_normals(counts: Floats, thresholds: Floats) -> Floats:
    """The last four `Margins`, by Fisher scoring. Two levels tell nothing of the deviation."""
    shares = np.diff(ndtr(thresholds))
    counts = counts + _PRIOR_ROWS * shares
    rows, is_binary = counts.sum(axis=2, keepdims=True), (shares > 0).sum(axis=1) <= 2
    prior = np.stack(
        [np.full(len(is_binary), 1e-9), np.where(is_binary, 1e9, _PRIOR_PRECISION)], axis=1
    )
    found = np.zeros((*counts.shape[:2], 2))  # the mean, and the log deviation
    for _ in range(_STEPS):
        deviations = np.exp(found[..., 1:])
        cuts = (
            np.where(abs(thresholds) < FAR, thresholds, 1e3 * thresholds) - found[..., :1]
        ) / deviations
        chances = np.diff(ndtr(cuts)).clip(1e-12)[..., None]
        slopes = -np.diff([_density(cuts) / deviations, _density(cuts) * cuts]).transpose(
            1, 2, 3, 0
        )
        information = (slopes * rows[..., None] / chances).mT @ slopes + prior[..., None] * np.eye(
            2
        )
        gradients = (counts[..., None] * slopes / chances).sum(axis=2) - prior * found
        covariances = np.linalg.inv(information)
        found += np.vecdot(covariances, gradients[..., None, :]).clip(-0.5, 0.5)
    deviations = np.exp(found[..., 1])
    errors = covariances[..., 0, 0] / deviations**2, covariances[..., 1, 1]
    return np.array([found[..., 0], deviations, *errors])
