"""Ranks that mean the same in every environment, though their ties differ.

An item that hits its ceiling at one site follows its latent less there. Items that do so together
are then more alike than their siblings, which would pass for a latent of their own.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.learners.latent.columns import (
    FEWEST_ROWS,
    quantiles,
    rows_of_present,
    standardised,
)
from dicd_cli.learners.latent.hierarchy import Hierarchy
from dicd_cli.wording import counted, listed, quoted

# Take the share of an environment's rows that are off a column's commonest value, over its mean in
# all environments. Under the first, scaling up gives mostly noise. Under the second it is inexact.
_FLAT = 0.1
_SQUEEZED = 0.5

# Neither is judged unless this many rows were expected off that value: chance could explain it.
_FEWEST_EXPECTED = 10

# A small environment's ties are mostly chance, so its scale counts this many rows of the mean one.
_STEADYING_ROWS = 20

# Environments are left out only while this share of the rows remains.
_LEAST_KEPT = 1 / 3

# In a smaller table the rows are worth more than the small error that squeezed columns leave.
_FEWEST_WITHOUT_SQUEEZED = 400


@dataclass(frozen=True, eq=False)
class Ranked:
    dataset: Dataset
    ranks: Floats  # (columns, rows), and ½ throughout an environment where the column is flat
    slopes: Floats  # (columns, environments): the rise in rank for a unit of a normal cause
    squeezed: Mask  # (columns, environments); the flat are among these
    kept: NDArray[np.bool_]  # the environments that the graph is learned from

    @property
    def kept_rows(self) -> Places:
        return np.flatnonzero(self.kept[self.dataset.environment_of_row])

    @property
    def free_rows(self) -> int:
        return len(self.kept_rows) - int(self.kept.sum())

    def evened(self) -> Floats:
        """Standardised, so that a column has the same covariances in every environment."""
        environment = self.dataset.environment_of_row
        return standardised(self.ranks / self.slopes[:, environment], environment)

    def normal_scores(self) -> Floats:
        return standardised(ndtri(self.ranks), self.dataset.environment_of_row)

    def notes(self) -> list[str]:
        if self.kept.all():
            return []
        columns = np.flatnonzero(self.squeezed[:, ~self.kept].any(1))
        return [
            f"The graph is learned without {self._named(~self.kept)}, where"
            f" {listed(self.dataset.columns[each] for each in columns)} mostly take one value and"
            " could pass for a latent of their own. Those rows still get scores."
        ]

    def doubts(self, hierarchy: Hierarchy) -> Iterator[str]:
        """For each of several latents that has most of its columns squeezed in one environment."""
        if not hierarchy.masks or len(hierarchy.masks[0]) == 1:
            return
        for latent, children in zip(hierarchy.names(1), hierarchy.masks[0], strict=True):
            where = (2 * self.squeezed[children].sum(0) > children.sum()) & self.kept
            if where.any():
                yield (
                    f"{quoted(latent)} may stand only for a floor or ceiling that its columns"
                    f" share in {self._named(where)}."
                )

    def _named(self, chosen: NDArray[np.bool_]) -> str:
        names = [self.dataset.environments[place].name for place in np.flatnonzero(chosen)]
        return f"{counted(len(names), 'environment')} ({listed(names)})"


def rank_table(dataset: Dataset) -> Ranked:
    environment = dataset.environment_of_row
    ranks, counts = quantiles(dataset.values.T, environment), np.bincount(environment)
    measures = [list(map(_measure, ranks[:, rows])) for rows in rows_of_present(environment)]
    varied, slopes = np.transpose(measures)

    def mean(each: Floats) -> Floats:
        means: Floats = np.average(each, axis=1, weights=counts, keepdims=True)
        return means

    judged = mean(varied) * counts >= _FEWEST_EXPECTED
    flat, squeezed = (judged & (varied < share * mean(varied)) for share in (_FLAT, _SQUEEZED))
    ranks[flat[:, environment]] = 0.5
    slopes = (counts * slopes + _STEADYING_ROWS * mean(slopes)) / (counts + _STEADYING_ROWS)
    kept = _kept(flat, squeezed, counts)
    return Ranked(dataset, ranks, np.where(slopes, slopes, 1), squeezed, kept)


def _measure(ranks: Floats) -> tuple[float, float]:
    """The share off the commonest value, and the covariance with a normal cut at the same ranks."""
    levels, counts = np.unique(ranks, return_counts=True)
    thresholds = ndtri(counts.cumsum()[:-1] / len(ranks))
    densities = np.exp(-(thresholds**2) / 2) / np.sqrt(2 * np.pi)
    return 1 - counts.max() / len(ranks), float(np.diff(levels) @ densities)


def _kept(flat: Mask, squeezed: Mask, counts: Places) -> NDArray[np.bool_]:
    """One such column only loses strength. It takes two in an environment to look like a latent."""
    for faulty, fewest in ((squeezed, _FEWEST_WITHOUT_SQUEEZED), (flat, FEWEST_ROWS)):
        kept: NDArray[np.bool_] = faulty.sum(0) < 2
        enough = (counts[kept] - 1).sum() >= max(fewest, _LEAST_KEPT * counts.sum())
        if enough and not flat[:, kept].all(1).any():
            return kept
    return np.ones(len(counts), bool)
