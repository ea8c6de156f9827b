"""Theorem 1 as a test: do r + 1 nodes depend on some others through only r numbers?

If they do, the Jacobian of E[targets | others] has rank r, so the targets' means lie on a curve
(r = 1) or a surface. The others then predict nothing along its normal. The normal turns with the
curve, and taking it row by row is what keeps a nonlinear link from looking like a further latent.
It also makes the test insensitive, to first order, to errors in the fitted position on the curve.

With r = 1 this is Lemma 1: the two nodes are siblings, pure children of one latent.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.deadlines import paced
from dicd_cli.learners.contract import Monitor, Progress
from dicd_cli.learners.latent.dependence import Rows

# The chance that one latent's children are split by noise alone.
LEVEL = 0.01

# Tuned: the share of variance that a fitted curve's own error can leave, however many the rows.
CURVE_ERROR = 0.003

# The root of a Wishart matrix's top eigenvalue passes its edge by this much very rarely.
_PAST_THE_EDGE = 2.0

# A test's predictors. Tuned: each one that tells nothing costs it power.
_MOST_OTHERS = 20
_ROWS_FOR_EACH_OTHER = 10

# Two nodes that each choose the others nearest to themselves also select chance differences between
# them, which the test then finds. So after this many turns they choose by their sum. Tuned.
_OWN_TURNS = 3

# The curve is a line plus a smoothed hinge at each knot, in deviations of the index. Tuned.
_KNOTS = np.array([-0.9, 0.0, 0.9])
_SMOOTHING = 0.6

# So that no few rows decide, a row's scale is at least this share of the mean, and its error is
# winsorised at this many times that scale. Both are tuned.
_LEAST_SCALE = 0.4
_MOST_ERROR = 3.0

# These save time. A node gets the nonlinear test with this many of its likeliest siblings. Tests
# start on few rows, and a pair under this many times the critical value goes on to more.
_MOST_CANDIDATES = 50
_FEWEST_ROWS = 400
_GROWTH = 4
_CLEARLY = 1.5

# Tests are batched until their rows would no longer fit the processor's cache.
_VALUES_AT_ONCE = 8000

# Targets that were seen together in less of the rows are tested on their draws too.
_LEAST_TOGETHER = 1 / 3

# Keeps a solve finite where nodes copy each other or an index takes only a few values.
_RIDGE = 1e-7

# Keeps a ratio finite for a node that correlates with nothing.
_LEAST_SIGNAL = 0.01


@dataclass(frozen=True, eq=False)
class Nodes:
    """One layer's columns or scores, each with mean 0 and variance 1."""

    values: Floats  # (nodes, rows)
    correlations: Floats
    free_rows: int  # the rows, less one for each environment's mean, and less what the gaps cost
    evidence: Floats  # (nodes, nodes): each pair's effective rows over those
    linearised: Floats | None = None  # where some are discrete items: `polychoric.first_terms`
    seen: Mask | None = None  # (nodes, rows), where some values are draws

    @classmethod
    def of(cls, values: Floats, rows: Rows, linearised: Floats | None = None) -> "Nodes":
        correlations = values @ values.T / values.shape[1]
        free_rows = max(round(float(np.mean(rows))), 2 * _ROWS_FOR_EACH_OTHER)
        evidence = np.broadcast_to(rows / free_rows, correlations.shape)
        return cls(values, correlations, free_rows, evidence, linearised)

    def only(self, places: Places) -> "Nodes":
        pairs = np.ix_(places, places)
        linearised = None if self.linearised is None else self.linearised[pairs]
        seen = None if self.seen is None else self.seen[places]
        return replace(Nodes.of(self.values[places], self.rows[pairs], linearised), seen=seen)

    @property
    def rows(self) -> Floats:
        """Each pair's effective rows."""
        return self.free_rows * self.evidence

    def evidence_for(self, targets: Places, others: Places) -> Floats:
        """The factor on each test's statistic."""
        return np.asarray(self.evidence[targets[..., :, None], others[..., None, :]].mean((-2, -1)))

    def __len__(self) -> int:
        return len(self.values)

    def head(self, rows: int) -> "Nodes":
        """The first rows, with the correlations of all."""
        free_rows = self.free_rows * rows // self.values.shape[1]
        return replace(
            self, values=np.ascontiguousarray(self.values[:, :rows]), free_rows=free_rows
        )

    @cached_property
    def signals(self) -> Floats:
        """Each node's signal-to-noise ratio, R² / (1 - R²) on its neighbours."""
        targets = np.arange(len(self))[:, None]
        others = self.neighbours(targets)
        excess = linear_statistics(self, targets, others) - others.shape[1]
        signals: Floats = np.maximum(np.expm1(excess / self.free_rows), _LEAST_SIGNAL)
        return signals

    def neighbours(self, targets: Places) -> Places:
        """For each row of `targets`, the other nodes most correlated with them, chosen by turns."""
        turns = self._turns[targets].min(1)
        if targets.shape[1] == 2:
            first, second = self.correlations[targets.T]
            signs = np.where(self.correlations[*targets.T] < 0, -1, 1)
            with_sum = np.abs(first + signs[:, None] * second) / 2
            turns = np.where(turns < _OWN_TURNS, turns, len(self) - 1 - with_sum)
        np.put_along_axis(turns, targets, len(self), 1)
        most = min(_MOST_OTHERS, self.free_rows // _ROWS_FOR_EACH_OTHER)
        most = min(len(self) - targets.shape[1], most)
        # Only those that are as near as the last one chosen need sorting.
        rows, near = np.nonzero(turns <= np.partition(turns, most - 1)[:, most - 1, None])
        near = near[np.lexsort((turns[rows, near], rows))]
        return near[rows.searchsorted(np.arange(len(turns)))[:, None] + np.arange(most)]

    @cached_property
    def _turns(self) -> Places:
        """The turn at which the row's node would choose the column's."""
        sizes = np.abs(self.correlations)
        np.fill_diagonal(sizes, 0)
        # A noisy node's correlations are disattenuated, so that its siblings still choose it.
        nearness: Floats = sizes / np.sqrt(sizes.max(0) + _LEAST_SIGNAL)
        return (-nearness).argsort(1, kind="stable").argsort(1)


class Pairs(NamedTuple):
    statistics: Floats  # (nodes, nodes), near χ² for siblings
    df: int
    rows: int
    signals: Floats

    def only(self, nodes: tuple[int, ...]) -> "Pairs":
        statistics = self.statistics[np.ix_(nodes, nodes)]
        return self._replace(statistics=statistics, signals=self.signals[list(nodes)])


def measure_pairs(nodes: Nodes, monitor: Monitor) -> Pairs:
    """Lemma 1 for every pair of four nodes or more. The rows must be in random order."""
    count = len(nodes)
    statistics, ceilings = np.zeros((count, count)), np.full((count, count), np.inf)
    # Long and short lines take turns, so that the first few show the pace.
    for first in paced(np.random.default_rng(0).permutation(count - 1).tolist()):
        targets = np.array([(first, second) for second in range(first + 1, count)])
        others = nodes.neighbours(targets)
        statistics[first, first + 1 :] = linear_statistics(nodes, targets, others)
        if nodes.linearised is not None:
            straight = replace(nodes, correlations=nodes.linearised)
            ceilings[first, first + 1 :] = linear_statistics(straight, targets, others)
    df = others.shape[1] - 1

    distances = (statistics + statistics.T) * (1 / nodes.signals[:, None] + 1 / nodes.signals)
    near = distances.argsort(1, kind="stable").argsort(1) <= _MOST_CANDIDATES
    candidates = np.argwhere(np.triu(near | near.T, 1))
    for rows in _sample_sizes(nodes.values.shape[1]):
        sample, at_once = nodes.head(rows), max(_VALUES_AT_ONCE // rows, 1)
        undecided = np.zeros(len(candidates), bool)
        for start in paced(range(0, len(candidates), at_once)):
            monitor.report(Progress("Testing ranks", start, len(candidates)))
            targets = candidates[start : start + at_once]
            found = nonlinear_statistics(sample, targets, nodes.neighbours(targets))
            undecided[start : start + at_once] = found < _CLEARLY * critical_value(df, rows)
            # The noncentrality grows with the rows.
            statistics[*targets.T] = df + (found - df) * (nodes.free_rows / sample.free_rows)
        candidates = candidates[undecided]
    statistics = np.minimum(statistics, ceilings)
    return Pairs(statistics + statistics.T, df, nodes.free_rows, nodes.signals)


def _sample_sizes(rows: int) -> list[int]:
    fewer = rows // _GROWTH
    return [*_sample_sizes(fewer), rows] if fewer >= _FEWEST_ROWS else [rows]


def critical_value(df: int, rows: float, members: int = 2) -> float:
    """For the best split of `members` siblings, allowing for the curve's error over `rows`."""
    return _sampling_bound(df, members) + CURVE_ERROR * rows


@cache
def _sampling_bound(df: int, members: int) -> float:
    """The tighter of two bounds: Bonferroni's over every split, and one over every direction."""
    every_split = chdtri(df, math.ldexp(LEVEL, 1 - members)) if df else 0
    every_direction = (math.sqrt(df) + math.sqrt(members - 1) + _PAST_THE_EDGE) ** 2
    return min(float(every_split), every_direction)


def nonlinear_statistics(nodes: Nodes, targets: Places, others: Places) -> Floats:
    """How strongly the data reject rank r, for tests of r + 1 `targets` against `others`.

    Each row of the two is a test. Where the rank is r, its statistic is near χ² with as many
    degrees of freedom as there are others, less r.
    """
    predictors = nodes.values[others]  # (tests, others, rows)
    indices = _canonical(nodes.correlations, targets, others)[1][..., 1:].mT @ predictors
    basis, inverse_gram, residuals, slopes = _fit_surface(indices, nodes.values[targets])

    normal = _normal(slopes)  # (tests, targets, rows)
    covariance = residuals @ residuals.mT / residuals.shape[-1]
    spread = np.sqrt((normal * (covariance @ normal)).sum(1, keepdims=True) + _RIDGE**2)
    errors = (normal * residuals).sum(1, keepdims=True) / spread  # (tests, 1, rows)
    sizes = np.abs(errors)
    least = _LEAST_SCALE * sizes.mean(-1, keepdims=True) + _RIDGE
    local = np.maximum(sizes @ basis.mT @ inverse_gram @ basis, least)
    errors = np.clip(errors / local, -_MOST_ERROR, _MOST_ERROR)

    # A departure shows most where every target is steep and the noise is small.
    steepness = np.sqrt((slopes**2).sum(2)).prod(1, keepdims=True) / (spread * local)
    design = np.concatenate([basis, predictors], 1)
    design *= np.sqrt(steepness / (steepness.mean(-1, keepdims=True) + _RIDGE) + _RIDGE)
    evidence = nodes.evidence_for(targets, others)
    if nodes.seen is not None:  # A draw is linear, so it lies off the curve.
        seen = nodes.seen[:, : errors.shape[-1]]
        together = seen[targets].all(1, keepdims=True)
        shares = together.mean((1, 2))
        is_enough = shares >= _LEAST_TOGETHER
        left_out = np.concatenate([np.zeros(basis.shape, bool), ~seen[others]], 1) | ~together
        design[left_out & is_enough[:, None, None]] = 0
        errors[~together & is_enough[:, None, None]] = 0
        evidence = np.where(is_enough, shares, evidence)
    # The sum of squares that each row of the design explains, after those before it.
    gains = np.linalg.solve(np.linalg.cholesky(_gram(design)), design @ errors.mT)[..., 0] ** 2
    curve = basis.shape[1]
    left = (errors**2).sum((1, 2)) - gains[:, :curve].sum(1) + _RIDGE
    found = _bartlett(gains[:, curve:].sum(1) / left, nodes.free_rows - curve, others.shape[1])
    return found * evidence


def linear_statistics(nodes: Nodes, targets: Places, others: Places) -> Floats:
    """The same for linear links, from the least canonical correlation. It reads no rows."""
    shares = _canonical(nodes.correlations, targets, others)[0][..., 0]
    return _bartlett(shares, nodes.free_rows, others.shape[-1]) * nodes.evidence_for(
        targets, others
    )


def _bartlett(share: Floats, rows: int, predictors: int) -> Floats:
    """The χ² for a squared canonical correlation."""
    return -(rows - predictors / 2) * np.log1p(-np.clip(share, 0, 1 - _RIDGE))


def _canonical(correlations: Floats, targets: Places, others: Places) -> tuple[Floats, Floats]:
    """Squared canonical correlations, rising, and the weights of the others' unit variates."""

    def block(first: Places, second: Places) -> Floats:
        cells = first[..., :, None], second[..., None, :]
        ridged: Floats = correlations[cells] + _RIDGE * (cells[0] == cells[1])
        return ridged

    whitening = np.linalg.inv(np.linalg.cholesky(block(targets, targets)))
    cross = block(others, targets) @ whitening.mT
    coefficients = np.linalg.solve(block(others, others), cross)
    shares, directions = np.linalg.eigh(cross.mT @ coefficients)
    return shares, coefficients @ directions / np.sqrt(np.abs(shares[..., None, :]) + _RIDGE**2)


def _fit_surface(indices: Floats, targets: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Regress the targets on a basis of the indices: a plane, and hinges along a few directions.

    Gives the basis, its inverse Gram matrix, the residuals, and the surface's slopes as
    (tests, targets, indices, rows).
    """
    tests, rank, rows = indices.shape
    # Each target may curve along the direction that predicts it. On a curve these are all one.
    directions = targets @ indices.mT if rank > 1 else np.ones((tests, 1, 1))
    directions /= np.linalg.norm(directions, axis=2, keepdims=True) + _RIDGE
    offsets = ((directions @ indices)[:, :, None] - _KNOTS[:, None]).reshape(tests, -1, rows)
    hinges = np.sqrt(offsets**2 + _SMOOTHING**2)
    basis = np.concatenate([np.ones((tests, 1, rows)), indices, hinges], 1)
    inverse_gram = np.linalg.inv(_gram(basis)).astype(float)
    coefficients = targets @ basis.mT @ inverse_gram

    of_plane, of_hinges = np.split(coefficients[..., 1:], [rank], axis=2)
    by_index = of_hinges[:, :, None] * directions.repeat(len(_KNOTS), axis=1).mT[:, None]
    slopes = of_plane[..., None] + by_index @ (offsets / hinges)[:, None]
    return basis, inverse_gram, targets - coefficients @ basis, slopes


def _normal(slopes: Floats) -> Floats:
    """The cross product of the r tangents in r + 1 dimensions, for each test and row."""
    tests, targets, _, rows = slopes.shape
    normal = np.ones((tests, targets, rows))
    for place in range(targets if targets > 1 else 0):
        minor = np.delete(slopes, place, axis=1)
        normal[:, place] = (-1) ** place * (minor[:, :, 0] * _normal(minor[:, :, 1:])).sum(1)
    return normal


def _gram(design: Floats) -> Floats:
    _, size, rows = design.shape
    gram: Floats = design @ design.mT + _RIDGE * rows * np.eye(size)
    return gram
