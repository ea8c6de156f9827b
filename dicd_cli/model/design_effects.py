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
from dicd_cli.data.clusters import group_means, independent_units
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.series import labels_of

_QUANTILE = 0.975  # at which the t distribution of few units is allowed for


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
        """By least squares on the inputs, whatever the kinds and the links."""
        dataset = self._dataset
        if not dataset.is_dependent or child in dataset.given:
            return Efficiency(np.ones(max(len(parents), 1)))
        blocks = [self._inputs(name) for name in (child, *parents)]
        owners = np.arange(len(blocks)).repeat([each.shape[1] for each in blocks])
        table = self._centred(np.hstack(blocks))
        table /= np.abs(table).max(axis=0) + 1e-300
        outcomes, inputs = table[:, owners == 0], table[:, owners > 0]
        influences = inputs @ np.linalg.pinv(inputs.T @ inputs, hermitian=True)
        residuals = outcomes - inputs @ (influences.T @ outcomes)
        units, parts = self._units
        level = self._share(residuals, parts)
        slopes = [
            self._share(np.hstack([x[:, None] * residuals for x in influences.T[own]]), units)
            for own in np.arange(1, len(blocks))[:, None] == owners[owners > 0]
        ]
        noise = self._share(self._centred(np.square(residuals)), parts)
        return Efficiency(np.array(slopes or [level]), level, noise)

    def _inputs(self, name: str) -> Floats:
        dataset = self._dataset
        variable, cells = dataset.schema[dataset.variables.index(name)], dataset.values
        columns = dataset.columns_of(name)
        return (
            variable.inputs(cells[:, columns[0]]) if variable.is_discrete else cells[:, columns[:1]]
        )

    def _centred(self, values: Floats) -> Floats:
        environments = self._dataset.environment_of_row
        return np.asarray(values - group_means(values, environments)[environments])

    def _share(self, scores: Floats, units: Places) -> float:
        """Never more than that of independent contrasts, which few units would often flatter."""
        sizes = np.bincount(units)
        freedom = max(sizes.sum() ** 2 / (sizes @ sizes) - 1, 1)
        by_unit = np.square(group_means(scores, units) * sizes[:, None]).sum() * (1 + 1 / freedom)
        by_unit *= (stdtrit(freedom, _QUANTILE) / ndtri(_QUANTILE)) ** 2
        plain = np.square(scores).sum()
        return float(min(plain / by_unit if by_unit else 1, self._dataset.row_weight))
