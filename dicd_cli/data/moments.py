"""Per-environment means and covariances: all that a linear fit needs from the rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.sampling import rows_by_environment

_FIRST_LOOK = 100


@dataclass(frozen=True, eq=False)
class Moments:
    """Moments of the standardised columns, whose pooled variance within environments is 1.

    Covariances divide by the number of rows. A column that is constant in an environment has a
    variance of exactly 0 there.
    """

    counts: Floats  # (environments,)
    distinct: Floats  # (environments,), the counts without repeated rows
    means: Floats  # (environments, columns), about the overall mean
    covariances: Floats  # (environments, columns, columns)
    scales: Floats  # (columns,), one standard unit in the data's own units
    two_valued: NDArray[np.bool_]  # (columns,)

    @classmethod
    def from_rows(cls, values: Floats, environment_of_row: NDArray[np.intp]) -> Moments:
        """Every environment needs a row, and every column must vary within some environment."""
        counts = np.bincount(environment_of_row)
        width = values.shape[1]
        # Dividing by a power of two is exact, and keeps the squares of any finite value in range.
        sizes = np.ldexp(0.5, np.frexp(np.abs(values).max(axis=0))[1])
        origin = values[0] / sizes
        distinct = np.empty(len(counts))
        fingerprint = np.random.default_rng(0).random(width)
        means = np.empty((len(counts), width))
        covariances = np.empty((len(counts), width, width))
        for environment, rows in enumerate(rows_by_environment(environment_of_row)):
            block = values[rows]
            block /= sizes
            # Measuring from a row of the data keeps the digits of a column such as 1e9 + noise,
            # and makes a constant column exactly 0.
            first = block[0].copy()
            block -= first
            distinct[environment] = len(np.unique((block * fingerprint).sum(axis=1)))
            centre = block.mean(axis=0)
            block -= centre
            means[environment] = first - origin + centre
            covariances[environment] = block.T @ block / len(rows)
        return cls.standardised(
            counts.astype(float), distinct, means, covariances, sizes, _two_valued(values)
        )

    @classmethod
    def standardised(
        cls,
        counts: Floats,
        distinct: Floats,
        means: Floats,
        covariances: Floats,
        units: Floats,
        two_valued: NDArray[np.bool_],
    ) -> Moments:
        """From moments in `units`, about any origin. The covariances are overwritten."""
        shares = counts / counts.sum()
        deviations = np.sqrt(shares @ covariances.diagonal(axis1=1, axis2=2))
        deviations[deviations == 0] = 1  # Underflow beside a huge value, which the reader refuses.
        covariances /= np.outer(deviations, deviations)
        means = (means - shares @ means) / deviations
        return cls(counts, distinct, means, covariances, units * deviations, two_valued)

    @property
    def variances(self) -> Floats:
        """(environments, columns)"""
        return self.covariances.diagonal(axis1=1, axis2=2)

    @property
    def free_rows(self) -> int:
        """The rows that are left once each environment is centred."""
        return int(self.counts.sum()) - len(self.counts)

    @property
    def has_enough_rows(self) -> bool:
        """With too few, any column is an exact sum of the others."""
        return self.free_rows > len(self.scales)

    def pooled(self) -> Floats:
        """The correlation matrix within environments."""
        return np.tensordot(self.counts / self.counts.sum(), self.covariances, axes=1)

    def as_one_environment(self) -> Moments:
        """All rows together, once each environment is centred."""
        counts, distinct = self.counts.sum(keepdims=True), self.distinct.sum(keepdims=True)
        means = np.zeros((1, len(self.scales)))
        return Moments(counts, distinct, means, self.pooled()[None], self.scales, self.two_valued)

    def centred(self) -> Moments:
        return replace(self, means=np.zeros_like(self.means))

    def reordered(self, columns: NDArray[np.intp]) -> Moments:
        covariances = np.ascontiguousarray(self.covariances[:, columns[:, None], columns])
        means = np.ascontiguousarray(self.means[:, columns])
        scales, two_valued = self.scales[columns], self.two_valued[columns]
        return Moments(self.counts, self.distinct, means, covariances, scales, two_valued)


def _two_valued(values: Floats) -> NDArray[np.bool_]:
    def at_extremes(block: Floats) -> NDArray[np.bool_]:
        return np.asarray(((block == block.min(axis=0)) | (block == block.max(axis=0))).all(axis=0))

    # The first rows rule out most columns.
    found = at_extremes(values[:_FIRST_LOOK])
    found[found] = at_extremes(values[:, found])
    return found


# MERGED One environment's mean and scatter, gathered a block of rows at a time.

# A column whose level is within this many ranges of a few of its rows loses at most three digits
# when it is measured from 0, which saves a pass over it.
_NEAR = 4
_PROBES = 8


@dataclass(eq=False)
class RunningMoments:
    """Measuring from a row of the data keeps the digits of a column such as 1e9 + noise, and makes
    a constant column exactly 0."""

    count: int
    origin: Floats  # (columns,)
    mean: Floats  # from the origin
    scatter: Floats  # (columns, columns), about the mean

    @classmethod
    def of(cls, block: Floats) -> RunningMoments:
        """`block` is (columns + 1, rows), with ones in its last line. It is overwritten."""
        count = block.shape[1]
        probe = np.sort(block[:-1, :: max(count // _PROBES, 1)])
        middle = probe[:, probe.shape[1] // 2]
        is_far = np.abs(middle) > _NEAR * (probe[:, -1] - probe[:, 0])
        for column in np.flatnonzero(is_far):
            block[column] -= middle[column]
        products = block @ block.T
        mean = products[-1, :-1] / count
        return cls(count, middle * is_far, mean, products[:-1, :-1] - count * np.outer(mean, mean))

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.mean).all())

    def add(self, other: RunningMoments) -> None:
        """The pairwise update of Chan, Golub and LeVeque."""
        gap, total = other.origin - self.origin + other.mean - self.mean, self.count + other.count
        self.scatter = self.scatter + other.scatter
        self.scatter += np.outer(gap, gap * (self.count * other.count / total))
        self.mean, self.count = self.mean + gap * (other.count / total), total


def moments_of_rows(
    columns: Sequence[Floats], groups: Sequence[Places]
) -> list[RunningMoments | None]:
    """For each group of rows, unless it is empty."""
    order = np.concatenate([np.empty(0, np.intp), *groups])
    block = np.empty((len(columns) + 1, len(order)))
    for line, values in zip(block, columns, strict=False):
        values.take(order, out=line, mode="clip")  # The default mode copies twice.
    block[-1] = 1
    parts = np.split(block, np.cumsum([len(rows) for rows in groups], dtype=np.intp), axis=1)
    return [RunningMoments.of(own) if own.size else None for own in parts[:-1]]


def whole_moments(
    environments: Sequence[RunningMoments], columns: Sequence[int], sample: Moments
) -> Moments:
    """Of these columns. `sample` tells how many rows are distinct, and which columns two-valued."""
    counts = np.array([each.count for each in environments], float)
    means = np.array([each.origin - environments[0].origin + each.mean for each in environments])
    cells = np.ix_(columns, columns)
    return Moments.standardised(
        counts,
        counts * sample.distinct / sample.counts,
        means[:, columns],
        np.array([each.scatter[cells] / each.count for each in environments]),
        np.ones(len(columns)),
        sample.two_valued,
    )
