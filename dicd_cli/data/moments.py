"""Per-environment means and covariances: all that a linear fit needs from the rows.

They come from rows in memory, or are accumulated in one pass over a long table. Either way a column
is measured from one of its own values, which keeps the digits of a column such as 1e9 + noise and
makes a constant column exactly 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.sampling import rows_by_environment

# These rows show most columns to have a third value, which saves a pass over the rest.
_FIRST_ROWS = 100

# With more values in an environment, a column may as well be a rounded measure of each row.
_FEW_GROUPS = 20

# A column whose level is within this many ranges of so many of its rows loses at most three digits
# when it is measured from 0, which saves a pass over it.
_NEAR_RANGES = 4
_PROBED_ROWS = 8

# The squares of any number of values under this size have a finite sum.
_SQUARABLE = 1e140


class Extremes(NamedTuple):
    """The least and the greatest cell of each column. Each array is (2, columns)."""

    values: Floats
    rows: Places  # among those that its environment uses
    environments: Places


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
    two_valued: Mask  # (columns,)
    points: Floats  # (environments, columns), the points that a fit of the column rests on
    extremes: Extremes | None = None  # of streamed rows, which are not kept

    @classmethod
    def from_rows(cls, values: Floats, environment_of_row: Places) -> Moments:
        """Every environment needs a row, and every column must vary within some environment."""
        counts = np.bincount(environment_of_row)
        width = values.shape[1]
        # Dividing by a power of two is exact, and keeps the squares of any finite value in range.
        sizes = np.ldexp(0.5, np.frexp(np.abs(values).max(axis=0))[1])
        origin = values[0] / sizes
        distinct = np.empty(len(counts))
        projection = np.random.default_rng(0).random(width)  # tells distinct rows apart
        means = np.empty((len(counts), width))
        covariances = np.empty((len(counts), width, width))
        members = rows_by_environment(environment_of_row)
        for environment, rows in enumerate(members):
            block = values[rows]
            block /= sizes
            first = block[0].copy()
            block -= first
            distinct[environment] = len(np.unique((block * projection).sum(axis=1)))
            centre = block.mean(axis=0)
            block -= centre
            means[environment] = first - origin + centre
            np.matmul(block.T, block, out=covariances[environment])
        covariances /= counts[:, None, None]
        binary, points = two_valued(values), _points(values, members, distinct)
        raw = cls(counts.astype(float), distinct, means, covariances, sizes, binary, points)
        return _standardised(raw)

    @classmethod
    def from_copies(cls, copies: Floats, environment_of_row: Places) -> Moments:
        """Of (copies, rows, columns), which differ in their imputed cells. A row counts once."""
        count, stacked = len(copies), copies.reshape(-1, copies.shape[2])
        found = cls.from_rows(stacked, np.tile(environment_of_row, count))
        rows = found.counts / count
        distinct, points = np.minimum(found.distinct, rows), np.minimum(found.points, rows[:, None])
        return replace(found, counts=rows, distinct=distinct, points=points)

    @property
    def variances(self) -> Floats:
        """(environments, columns)"""
        return self.covariances.diagonal(axis1=1, axis2=2)

    @property
    def grouped(self) -> Mask:
        """(columns,): those that describe groups of rows, of which most environments have few.

        The rows are then no evidence of one environment's noise or slopes.
        """
        varies = self.variances > 0
        few = varies & (self.points < np.minimum(self.distinct, _FEW_GROUPS)[:, None])
        return np.asarray(2 * (self.counts @ few) > self.counts @ varies)

    @property
    def free_rows(self) -> int:
        """The rows that are left once each environment is centred."""
        return int(self.counts.sum()) - len(self.counts)

    def pooled(self) -> Floats:
        """The correlation matrix within environments."""
        return np.tensordot(self.counts / self.counts.sum(), self.covariances, axes=1)

    def pooled_slopes(self) -> Floats:
        """Of the last column on the others, by least squares within environments."""
        pooled = self.pooled()
        return np.asarray(np.linalg.lstsq(pooled[:-1, :-1], pooled[:-1, -1])[0])

    def merged(self, members: Mask) -> Moments:
        """Centred and put together in groups. `members` is (groups, environments)."""
        counts, distinct, points = (members @ x for x in (self.counts, self.distinct, self.points))
        means = np.zeros((len(members), len(self.scales)))
        pooled = np.tensordot(members * self.counts / counts[:, None], self.covariances, axes=1)
        return Moments(counts, distinct, means, pooled, self.scales, self.two_valued, points)

    def tempered(self, weight: float) -> Moments:
        """With each row as so much evidence, for what can be estimated from them all."""
        return replace(self, counts=np.maximum(self.counts * weight, self.counts.clip(max=2)))

    def centred(self) -> Moments:
        return replace(self, means=np.zeros_like(self.means))

    def reordered(self, columns: Places) -> Moments:
        cells = columns[:, None] * len(self.scales) + columns
        covariances = self.covariances.reshape(len(self.counts), -1).take(cells, axis=1)
        means = np.ascontiguousarray(self.means[:, columns])
        by_column = self.scales[columns], self.two_valued[columns], self.points[:, columns]
        return Moments(self.counts, self.distinct, means, covariances, *by_column)


def _points(values: Floats, members: Sequence[Places], distinct: Floats) -> Floats:
    """An environment's distinct rows, or a column's values if they repeat and are few of all.

    So a teacher's age rests on a school's teachers. A rating or a rounded measure rests on its
    rows, since an environment has most of the values that lie in its range.
    """

    def count(block: Floats) -> tuple[Floats, Floats]:
        """Each column's values, and how many of them stand in just one row."""
        ordered = np.sort(block, axis=0)
        is_new = np.ones((len(block) + 1, block.shape[1]), bool)
        is_new[1:-1] = ordered[1:] != ordered[:-1]
        return is_new[1:].sum(axis=0), (is_new[1:] & is_new[:-1]).sum(axis=0)

    found = np.full((len(members), values.shape[1]), np.inf)
    ends = np.zeros((2, *found.shape))
    for environment, rows in enumerate(members):
        first = rows[:_FIRST_ROWS]
        if len(members) > 1 and (tied := 2 * count(values[first])[0] <= len(first)).any():
            own, alone = count(block := values[np.ix_(rows, tied)])
            found[environment, tied] = np.where(alone, np.inf, own)
            ends[:, environment, tied] = block.min(axis=0), block.max(axis=0)
    for column in np.flatnonzero(np.isfinite(found).any(axis=0)):
        levels, own = np.unique(values[:, column]), found[:, column]
        is_few = 2 * own < len(levels)
        spans = np.diff(levels.searchsorted(ends[:, is_few, column]), axis=0)
        own[~is_few | (2 * (own[is_few] - 1).sum() > spans.sum())] = np.inf
    return np.where(np.isfinite(found), found, distinct[:, None])


def _standardised(raw: Moments) -> Moments:
    """From moments in the units of `scales`, about any origin. The covariances are overwritten."""
    shares = raw.counts / raw.counts.sum()
    deviations = np.sqrt(shares @ raw.variances)
    deviations[deviations == 0] = 1  # Underflow beside a huge value, which the reader refuses.
    raw.covariances[:] /= np.outer(deviations, deviations)
    means = (raw.means - shares @ raw.means) / deviations
    return replace(raw, means=means, scales=raw.scales * deviations)


def two_valued(cells: Floats) -> Mask:
    """Which columns have at most two values, gaps aside."""

    def has_no_third(block: Floats) -> Mask:
        is_inside = (block > np.fmin.reduce(block)) & (block < np.fmax.reduce(block))
        return np.asarray(~is_inside.any(axis=0))

    found = has_no_third(cells[:_FIRST_ROWS])
    found[found] = has_no_third(cells[:, found])
    return found


@dataclass(eq=False)
class RunningMoments:
    """One environment's mean and scatter matrix, accumulated a block of rows at a time."""

    count: int
    origin: Floats  # (columns,)
    mean: Floats  # from the origin
    scatter: Floats  # (columns, columns), about the mean
    ends: Floats  # (2, columns), the least and the greatest value
    end_rows: Places

    @classmethod
    def of(cls, block: Floats) -> RunningMoments:
        """`block` is (columns + 1, rows), with ones in its last line. It is overwritten."""
        count = block.shape[1]
        end_rows = np.array([block[:-1].argmin(axis=1), block[:-1].argmax(axis=1)])
        ends = block[np.arange(len(block) - 1), end_rows]
        probe = np.sort(block[:-1, :: max(count // _PROBED_ROWS, 1)])
        middle = probe[:, probe.shape[1] // 2]
        is_far = np.abs(middle) > _NEAR_RANGES * (probe[:, -1] - probe[:, 0])
        for column in np.flatnonzero(is_far):
            block[column] -= middle[column]
        products = block @ block.T
        mean = products[-1, :-1] / count
        scatter = products[:-1, :-1] - count * np.outer(mean, mean)
        return cls(count, middle * is_far, mean, scatter, ends, end_rows)

    def add(self, other: RunningMoments) -> None:
        """The pairwise update of Chan, Golub and LeVeque."""
        is_beyond = np.array([other.ends[0] < self.ends[0], other.ends[1] > self.ends[1]])
        self.ends = np.where(is_beyond, other.ends, self.ends)
        self.end_rows = np.where(is_beyond, self.count + other.end_rows, self.end_rows)
        shift, total = other.origin - self.origin + other.mean - self.mean, self.count + other.count
        self.scatter = self.scatter + other.scatter
        self.scatter += np.outer(shift, shift * (self.count * other.count / total))
        self.mean, self.count = self.mean + shift * (other.count / total), total


def running_moments(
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


def streamed_moments(
    environments: Sequence[RunningMoments], columns: Sequence[int], sample: Moments
) -> Moments:
    """Of these columns. `sample` tells how many rows are distinct, and which columns two-valued."""
    ends = np.array([each.ends[:, columns] for each in environments])
    owners = np.array([ends[:, 0].argmin(axis=0), ends[:, 1].argmax(axis=0)])
    end_rows = np.array([each.end_rows[:, columns] for each in environments])
    values, rows = (np.take_along_axis(each, owners[None], axis=0)[0] for each in (ends, end_rows))
    extremes = Extremes(values, rows, owners)
    if ((np.abs(values).max(axis=0) > _SQUARABLE) & (sample.scales < _SQUARABLE**0.5)).any():
        return replace(sample, extremes=extremes)  # One cell overflows, and will be refused.
    counts = np.array([each.count for each in environments], float)
    means = np.array([each.origin - environments[0].origin + each.mean for each in environments])
    cells = np.ix_(columns, columns)
    covariances = np.array([each.scatter[cells] / each.count for each in environments])
    distinct, units = counts * sample.distinct / sample.counts, np.ones(len(columns))
    points = np.where(sample.points < sample.distinct[:, None], sample.points, distinct[:, None])
    means = means[:, columns]
    raw = Moments(counts, distinct, means, covariances, units, sample.two_valued, points)
    return replace(_standardised(raw), extremes=extremes)
