"""One environment's mean and scatter, gathered a block of rows at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.tables.moments import Moments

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
