"""One environment's mean and scatter, gathered a block of rows at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dicd_cli.tables.moments import Floats, Moments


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
        """`block` is (columns, rows), and is overwritten."""
        count = block.shape[1]
        # The middle one of three rows is seldom an outlier, so little cancels below.
        origin = np.sort(block[:, [0, count // 2, -1]])[:, 1]
        block -= origin[:, None]
        mean = block @ np.full(count, 1 / count)
        return cls(count, origin, mean, block @ block.T - count * np.outer(mean, mean))

    def add(self, other: RunningMoments) -> None:
        """The pairwise update of Chan, Golub and LeVeque."""
        gap, total = other.origin - self.origin + other.mean - self.mean, self.count + other.count
        self.scatter = self.scatter + other.scatter
        self.scatter += np.outer(gap, gap * (self.count * other.count / total))
        self.mean, self.count = self.mean + gap * (other.count / total), total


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
