"""How much evidence dependent rows hold on one regression.

An estimate's error is a sum of scores, one a row. Its design effect is the variance of that sum
with clusters or blocks of time as the independent units, over its variance with rows as those.
Tests and intervals count the rows divided by it, which makes them cluster-robust.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.centring import less_group_means
from dicd_cli.data.clusters import independent_units
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.series import labels_of
from dicd_cli.wording import lagged_name, split_lag

_QUANTILE = 0.975  # at which the t distribution of few units is allowed for
_SHARE_OF_SERIES = 0.02  # Over it, a fitted random walk keeps most of its autocorrelation.
_WANDERING = 4.0  # Tuned: by so much more a random walk's level varies between environments.
_TINY = 1e-300


class Efficiency(NamedTuple):
    """The shares of the rows that count."""

    slopes: Floats  # (parents,). With no parents, the one entry is that of the level.
    level: float = 1.0
    noise: float = 1.0

    def applied_to(self, shares: Floats, is_discrete: bool) -> Floats:
        """To those of `evidence_shares`. All tests of a discrete variable count the least."""
        found = shares * self.slopes[:, None]
        if is_discrete and self.level < self.slopes.min():
            return np.vstack([found, shares.min(axis=0) * self.level])
        return found

    @property
    def beyond_slopes(self) -> tuple[float, float]:
        """Those of the level and of the noise, among the rows that count for every slope."""
        least = float(self.slopes.min())
        return min(self.level / least, 1), min(self.noise / least, 1)


class DesignEffects:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    @cached_property
    def _units(self) -> tuple[Places, Places]:
        """And their parts in each environment, of which its own level and variance are made."""
        units = independent_units(self._dataset)
        return units, labels_of(units, self._dataset.environment_of_row)

    def efficiency(self, child: str, parents: Sequence[str]) -> Efficiency:
        """For errors that already allow for uneven noise."""
        dataset = self._dataset
        if not dataset.is_dependent or child in dataset.given:
            return Efficiency(np.ones(max(len(parents), 1)))
        (residuals, influences), (units, parts) = self._regress(child, parents), self._units

        def share(scores: Floats, among: Places, factor: float = 1.0) -> float:
            """Never more than that of the usual row, which few units would often flatter."""
            found = np.square(scores).sum() / _robust_variance(scores, among)
            return float(min(found, dataset.row_weight) / factor) or dataset.row_weight

        slopes = [
            share(_scores(own, residuals), units, self._lag_factor(child, name))
            for name, own in zip(parents, influences, strict=True)
        ]
        wandering = _WANDERING * self._persistence.get(child, 0) ** 2 if dataset.lags else 0
        level = share(residuals, parts, 1 + wandering)
        noise = share(self._centred(np.square(residuals)), parts)
        return Efficiency(np.array(slopes or [level]), level, noise)

    def inflations(self, child: str, parents: Sequence[str]) -> Floats:
        """(parents,): the factor by which a likelihood of independent rows overstates each gain."""
        residuals, influences = self._regress(child, parents)
        noise = np.square(residuals).sum(axis=1).mean() + _TINY
        return np.array(
            [
                _robust_variance(_scores(own, residuals), self._units[0])
                / (noise * np.square(own).sum() + _TINY)
                * self._lag_factor(child, name)
                for name, own in zip(parents, influences, strict=True)
            ]
        )

    def _regress(self, child: str, parents: Sequence[str]) -> tuple[Floats, list[Floats]]:
        """The residuals, and for each parent the rows' weights in its slopes.

        It is least squares on the inputs, whatever the kinds and the links.
        """
        blocks = [self._inputs(name) for name in (child, *parents)]
        owners = np.arange(len(blocks)).repeat([each.shape[1] for each in blocks])
        table = self._centred(np.hstack(blocks))
        table /= np.abs(table).max(axis=0) + _TINY
        outcomes, inputs = table[:, owners == 0], table[:, owners > 0]
        influences = inputs @ np.linalg.pinv(inputs.T @ inputs, hermitian=True)
        own = [influences[:, owners[owners > 0] == x] for x in range(1, len(blocks))]
        return outcomes - inputs @ (influences.T @ outcomes), own

    def _lag_factor(self, child: str, parent: str) -> float:
        """What no sandwich sees: the correction of a short panel's bias, and unit roots.

        Between two random walks a t statistic has nearly twice the variance, in any length.
        """
        if not self._dataset.lags:
            return 1.0
        own, other = (self._persistence.get(split_lag(name)[0], 0.0) for name in (child, parent))
        return (1 + own * other) * (self._dataset.lag_inflation if split_lag(parent)[1] else 1)

    @cached_property
    def _persistence(self) -> dict[str, float]:
        """Each variable's autocorrelation over a fixed share of a series, were it an AR(1)."""
        dataset = self._dataset
        pooled, places = dataset.moments.pooled(), {x: y for y, x in enumerate(dataset.columns)}
        steps = max(_SHARE_OF_SERIES * len(dataset.cells) / len(dataset.environments), 1)
        return {
            name: float(pooled[place, places[earlier]].clip(0, 1) ** steps)
            for name, place in places.items()
            if (earlier := lagged_name(name, 1)) in places
        }

    def _inputs(self, name: str) -> Floats:
        dataset = self._dataset
        variable, cells = dataset.schema[dataset.variables.index(name)], dataset.values
        columns = dataset.columns_of(name)
        return (
            variable.inputs(cells[:, columns[0]]) if variable.is_discrete else cells[:, columns[:1]]
        )

    def _centred(self, values: Floats) -> Floats:
        return less_group_means(values, self._dataset.environment_of_row)


def _scores(influences: Floats, residuals: Floats) -> Floats:
    return np.hstack([each[:, None] * residuals for each in influences.T])


def _robust_variance(scores: Floats, units: Places) -> float:
    """Of the columns' sums, added up. With few units it is widened as their t distribution is."""
    sizes = np.bincount(units)
    freedom = max(sizes.sum() ** 2 / (sizes @ sizes) - 1, 1)
    squares = sum(np.square(np.bincount(units, each)).sum() for each in scores.T)
    widening = (1 + 1 / freedom) * (stdtrit(freedom, _QUANTILE) / ndtri(_QUANTILE)) ** 2
    return float(squares * widening + _TINY)
