"""Theorem 1 as a test: do r + 1 nodes depend on some others through only r numbers?

If they do, the Jacobian of E[targets | others] has rank r, so the targets' means lie on a curve
(r = 1) or a surface. The others then predict nothing along its normal. The normal turns with the
curve, and taking it row by row is what keeps a bent link from looking like a further latent. It
also makes the test insensitive, to first order, to errors in the fitted position on the curve.
"""

from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Places

# The curve is a line plus a rounded hinge at each knot, in deviations of the index.
_KNOTS = np.array([-0.9, 0.0, 0.9])
_ROUNDING = 0.6

# Keeps a solve finite where nodes copy each other or an index takes only a few values.
_RIDGE = 1e-7

# A row's spread is taken as at least this share of the mean, so that no few rows decide.
_LEAST_SPREAD = 0.4

# An outlier counts as an error of this many times the usual size.
_MOST_ERROR = 3.0


class Nodes(NamedTuple):
    """One layer's columns or scores, each with mean 0 and variance 1."""

    values: Floats  # (nodes, rows)
    correlations: Floats
    free_rows: int  # the rows, less one for each environment's mean

    @classmethod
    def of(cls, values: Floats, free_rows: int) -> "Nodes":
        return cls(values, values @ values.T / values.shape[1], free_rows)

    def head(self, rows: int) -> "Nodes":
        """The first rows, with the correlations of all."""
        free_rows = self.free_rows * rows // self.values.shape[1]
        return Nodes(np.ascontiguousarray(self.values[:, :rows]), self.correlations, free_rows)


def bent_statistics(nodes: Nodes, targets: Places, others: Places) -> Floats:
    """How strongly the data reject rank r, for tests of r + 1 `targets` against `others`.

    Each row of the two is a test. Where the rank is r, its statistic is near χ² with as many
    degrees of freedom as there are others, less r.
    """
    predictors = nodes.values[others]  # (tests, others, rows)
    indices = _canonical(nodes.correlations, targets, others)[1][..., 1:].mT @ predictors
    basis = _Basis(indices, nodes.values[targets])
    residuals, slopes = basis.fit_surface()

    normal = _normal(slopes)  # (tests, targets, rows)
    covariance = residuals @ residuals.mT / residuals.shape[-1]
    spread = np.sqrt(_total(normal * (covariance @ normal)) + _RIDGE**2)
    errors = _total(normal * residuals) / spread  # (tests, 1, rows)
    sizes = np.abs(errors)
    least = _LEAST_SPREAD * sizes.mean(-1, keepdims=True) + _RIDGE
    local = np.maximum(basis.coefficients(sizes) @ basis.values, least)
    errors = np.clip(errors / local, -_MOST_ERROR, _MOST_ERROR)

    # A departure shows most where every target is steep and the noise is small.
    steepness = np.sqrt((slopes**2).sum(2)).prod(1, keepdims=True) / (spread * local)
    design = np.concatenate([basis.values, predictors], 1)
    design *= np.sqrt(steepness / (steepness.mean(-1, keepdims=True) + _RIDGE) + _RIDGE)
    # The sum of squares that each row of the design explains, after those before it.
    gains = np.linalg.solve(np.linalg.cholesky(_gram(design)), design @ errors.mT)[..., 0] ** 2
    curve = basis.values.shape[1]
    left = (errors**2).sum((1, 2)) - gains[:, :curve].sum(1) + _RIDGE
    return _statistic(gains[:, curve:].sum(1) / left, nodes.free_rows - curve, others.shape[1])


def linear_statistics(nodes: Nodes, targets: Places, others: Places) -> Floats:
    """The same with straight links. Its cost does not grow with the rows."""
    shares = _canonical(nodes.correlations, targets, others)[0][..., 0]
    return _statistic(shares, nodes.free_rows, others.shape[-1])


def _statistic(share: Floats, rows: int, predictors: int) -> Floats:
    """Bartlett's χ² for a squared canonical correlation."""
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


class _Basis:
    """Smooth functions of the indices: a plane, and hinges along a few directions."""

    def __init__(self, indices: Floats, targets: Floats) -> None:
        tests, self._rank, rows = indices.shape
        # Each target may bend along the direction that predicts it. On a curve these are all one.
        directions = targets @ indices.mT if self._rank > 1 else np.ones((tests, 1, 1))
        directions /= np.linalg.norm(directions, axis=2, keepdims=True) + _RIDGE
        self._directions = directions.repeat(len(_KNOTS), axis=1)  # (tests, hinges, indices)
        offsets = ((directions @ indices)[:, :, None] - _KNOTS[:, None]).reshape(tests, -1, rows)
        hinges = np.sqrt(offsets**2 + _ROUNDING**2)
        self._hinge_slopes = offsets / hinges
        self._targets = targets
        self.values = np.concatenate([np.ones((tests, 1, rows)), indices, hinges], 1)
        self._inverse = np.linalg.inv(_gram(self.values))

    def coefficients(self, outcomes: Floats) -> Floats:
        coefficients: Floats = outcomes @ self.values.mT @ self._inverse
        return coefficients

    def fit_surface(self) -> tuple[Floats, Floats]:
        """The targets' residuals, and their slopes as (tests, targets, indices, rows)."""
        coefficients = self.coefficients(self._targets)
        plane, bends = np.split(coefficients[..., 1:], [self._rank], axis=2)
        bends = bends[:, :, None] * self._directions.mT[:, None]
        slopes = plane[..., None] + bends @ self._hinge_slopes[:, None]
        return self._targets - coefficients @ self.values, slopes


def _normal(slopes: Floats) -> Floats:
    """The cross product of the r tangents in r + 1 dimensions, for each test and row."""
    tests, targets, _, rows = slopes.shape
    normal = np.ones((tests, targets, rows))
    for place in range(targets if targets > 1 else 0):
        minor = np.delete(slopes, place, axis=1)
        normal[:, place] = (-1) ** place * (minor[:, :, 0] * _normal(minor[:, :, 1:])).sum(1)
    return normal


def _total(terms: Floats) -> Floats:
    total: Floats = terms.sum(1, keepdims=True)
    return total


def _gram(design: Floats) -> Floats:
    _, size, rows = design.shape
    gram: Floats = design @ design.mT + _RIDGE * rows * np.eye(size)
    return gram
