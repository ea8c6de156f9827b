"""Least squares of one variable on its inputs, in each environment, from moments alone.

Shapes use E for environments and K for inputs. The inputs are whitened, so that the algebra stays
accurate where parents are nearly collinear: "slopes" are on those, and "coefficients" on the
inputs themselves. Both are in standard units.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.moments import Moments

# An environment needs this many degrees of freedom for a noise variance of its own.
_LEAST_FREEDOM = 4

# No edge's weight is taken from an environment with fewer points, in which a line fits by chance.
FEWEST_POINTS = 8

# Noise under a tenth of the usual size marks a formula, not a quieter measurement.
_MOST_PRECISION = 100

# Allowances for rounding. An input's direction is constant if it has less of the largest pooled
# variance than the first, or in one environment less variance than the second.
_NULL_POOLED_SHARE = 1e-14
_NULL_VARIANCE = 1e-10

# A share of a variance that counts as none: the floor of the noise, since a variable that is held
# constant has none, and what an estimable coefficient may have along constant inputs.
NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class Regression:
    """The child is held as its residual under the pooled slopes, which keeps its digits."""

    counts: Floats  # (E,)
    input_means: Floats  # (E, K)
    residual_means: Floats  # (E,)
    inputs: Floats  # (E, K, K), the inputs' covariances
    products: Floats  # (E, K), their covariances with the residual
    residual_variances: Floats  # (E,)
    totals: Floats  # (E,), the child's variances
    whitening: Floats  # (inputs, K): from slopes to coefficients
    pooled_slopes: Floats  # (K,)
    basis: Floats  # (inputs + 1, K + 1): from the columns to the whitened inputs and the residual
    points: Floats  # (E,), see `Moments`
    is_grouped: bool  # likewise

    @classmethod
    def of(cls, moments: Moments) -> Regression:
        """Of the last column on the others."""
        pooled = moments.pooled()
        values, vectors = np.linalg.eigh(pooled[:-1, :-1])
        kept = values > _NULL_POOLED_SHARE * values.max(initial=0)
        whitening = vectors[:, kept] / np.sqrt(values[kept])
        slopes = pooled[-1, :-1] @ whitening
        basis = np.zeros((len(pooled), len(slopes) + 1))
        basis[:-1, :-1], basis[:-1, -1], basis[-1, -1] = whitening, -whitening @ slopes, 1
        means, covariances = moments.means @ basis, basis.T @ moments.covariances @ basis
        return cls(
            counts=moments.counts,
            input_means=means[:, :-1],
            residual_means=means[:, -1],
            inputs=covariances[:, :-1, :-1],
            products=covariances[:, :-1, -1],
            residual_variances=np.maximum(covariances[:, -1, -1], 0),
            totals=moments.variances[:, -1],
            whitening=whitening,
            pooled_slopes=slopes,
            basis=basis,
            points=moments.points[:, -1],
            is_grouped=bool(moments.grouped[-1]),
        )

    @cached_property
    def _inverses_and_ranks(self) -> tuple[Floats, Floats]:
        return pseudo_inverses(self.inputs, _NULL_VARIANCE)

    @property
    def inverses(self) -> Floats:
        """(E, K, K), of the inputs' covariances."""
        return self._inverses_and_ranks[0]

    @property
    def ranks(self) -> Floats:
        return self._inverses_and_ranks[1]

    @cached_property
    def own_changes(self) -> Floats:
        """(E, K): each environment's own slopes, less the pooled ones."""
        return times(self.inverses, self.products)

    @cached_property
    def freedom(self) -> Floats:
        return np.maximum(self.counts - 1 - self.ranks, 0)

    @cached_property
    def is_testable(self) -> Mask:
        return (self.freedom >= _LEAST_FREEDOM) & (not self.is_grouped)

    @cached_property
    def pooled_noise(self) -> float:
        free = max(self.counts.sum() - len(self.counts) - len(self.pooled_slopes), 1)
        variance = float(self.counts @ self.residual_variances / free)
        return max(variance, np.finfo(float).tiny ** 0.25)

    @cached_property
    def own_noise(self) -> Floats:
        """(E,): variances under the own slopes, or the pooled one where the rows are too few."""
        squares = self.counts * np.maximum(self.variances_under(self.own_changes), 0)
        return np.where(self.is_testable, squares / np.maximum(self.freedom, 1), self.pooled_noise)

    @cached_property
    def noise(self) -> Floats:
        """(E,), for standard errors."""
        return np.maximum(self.own_noise, self.pooled_noise * NEGLIGIBLE)

    def coefficients(self, changes: Floats) -> Floats:
        """Once `changes` are added to the pooled slopes."""
        return (self.pooled_slopes + changes) @ self.whitening.T

    def variances_under(self, changes: Floats) -> Floats:
        """(E,): the residual's variances once `changes` are added to the pooled slopes."""
        explained = (changes * (2 * self.products - times(self.inputs, changes))).sum(axis=-1)
        return np.asarray(self.residual_variances - explained)

    def fit_on(self, weights: Floats) -> tuple[Floats, Floats]:
        """The change of slopes by weighted least squares, and the inverse of its information."""
        information = weighted_sum(weights, self.inputs)
        inverse = pseudo_inverses(information, _NULL_VARIANCE * weights.sum())[0]
        return inverse @ (weights @ self.products), inverse

    def strengths(self, weights: Floats, changes: Floats, inverse: Floats) -> Floats:
        """The absolute partial correlations in the fit that `fit_on` gave."""
        coefficients = self.coefficients(changes)
        variances = (self.whitening @ inverse * self.whitening).sum(axis=1)
        unexplained = variances * (weights @ self.variances_under(changes))
        return np.asarray(np.sqrt(coefficients**2 / (coefficients**2 + unexplained.clip(1e-300))))

    def fit_on_others(self, weights: Floats) -> Floats:
        """(E, K): what `fit_on` gives with each environment left out."""
        inputs, products = weights[:, None, None] * self.inputs, weights[:, None] * self.products
        inverses = pseudo_inverses(inputs.sum(axis=0) - inputs, _NULL_VARIANCE * weights.sum())[0]
        return times(inverses, products.sum(axis=0) - products)


def pseudo_inverses(matrices: Floats, least: float | Floats) -> tuple[Floats, Floats]:
    """Of symmetric matrices, with their ranks. Unlike numpy's, the cut-off is absolute."""
    values, vectors = np.linalg.eigh(matrices)
    kept = values > least
    scaled = vectors * np.divide(1, values, out=np.zeros_like(values), where=kept)[..., None, :]
    return scaled @ vectors.mT, kept.sum(axis=-1)


def times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def weighted_sum(weights: Floats, matrices: Floats) -> Floats:
    return (weights @ matrices.reshape(len(weights), -1)).reshape(matrices.shape[1:])


def quadratic(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.vecdot(vectors, times(matrices, vectors)))


def weighted_median(values: Floats, weights: Floats) -> float:
    """Of two middle values it is the lower."""
    order = values.argsort()
    return float(values[order[weights[order].cumsum().searchsorted(weights.sum() / 2)]])


def bounded_precisions(precisions: Floats, rows: Floats, points: Floats) -> Floats:
    """An environment far more precise than the median row gets that row's precision.

    Its fit is nearly exact, or rests on few points. Otherwise it alone would decide a weight.
    """
    if precisions.max() <= precisions.min() * min(points.min(), _MOST_PRECISION) or not rows.any():
        return precisions
    usual = weighted_median(precisions, rows)
    return np.where(precisions > usual * np.minimum(points, _MOST_PRECISION), usual, precisions)
