"""Least squares of one variable on its inputs, in each environment, from moments alone.

Shapes use E for environments and K for inputs. The inputs are whitened, so that the algebra stays
accurate where parents are nearly collinear: "slopes" are on those, and "coefficients" on the
inputs themselves. Both are in standard units.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.moments import Moments

GAUSSIAN_KURTOSIS = 3.0

# An environment needs this many degrees of freedom for a noise variance of its own.
_LEAST_FREEDOM = 4

# Allowances for rounding. An input's direction is constant if it has less of the largest pooled
# variance than the first, or in one environment less variance than the second.
_NULL_POOLED_SHARE = 1e-14
_NULL_VARIANCE = 1e-10

# A share of a variance that counts as none: the floor of the noise, since a variable that is held
# constant has none, and what an estimable coefficient may have along constant inputs.
_NEGLIGIBLE = 1e-6


class Effects(NamedTuple):
    """Each input's coefficient in each environment. NaN where there is no estimate."""

    coefficients: Floats  # (inputs, E)
    errors: Floats  # (inputs, E)
    invariance_p: Floats  # (inputs,), of the test that it is the same in all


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
    is_binary: bool

    @classmethod
    def of(cls, moments: Moments) -> Regression:
        """Of the last column on the others."""
        pooled = moments.pooled()
        values, vectors = np.linalg.eigh(pooled[:-1, :-1])
        kept = values > _NULL_POOLED_SHARE * values.max(initial=0)
        whitening = vectors[:, kept] / np.sqrt(values[kept])
        slopes = pooled[-1, :-1] @ whitening
        basis = np.block([[whitening, -(whitening @ slopes)[:, None]], [np.zeros(len(slopes)), 1]])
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
            is_binary=bool(moments.two_valued[-1]),
        )

    @cached_property
    def _inverses_and_ranks(self) -> tuple[Floats, Floats]:
        return pseudo_inverses(self.inputs, _NULL_VARIANCE)

    @property
    def ranks(self) -> Floats:
        return self._inverses_and_ranks[1]

    @cached_property
    def own_changes(self) -> Floats:
        """(E, K): each environment's own slopes, less the pooled ones."""
        return times(self._inverses_and_ranks[0], self.products)

    @cached_property
    def freedom(self) -> Floats:
        return np.maximum(self.counts - 1 - self.ranks, 0)

    @property
    def is_testable(self) -> Mask:
        return self.freedom >= _LEAST_FREEDOM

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
        """(E,), for standard errors. A rare value's variance is too uncertain to be low."""
        return np.maximum(
            self.own_noise, self.pooled_noise * (1 if self.is_binary else _NEGLIGIBLE)
        )

    def coefficients(self, changes: Floats) -> Floats:
        """Once `changes` are added to the pooled slopes."""
        return (self.pooled_slopes + changes) @ self.whitening.T

    def variances_under(self, changes: Floats) -> Floats:
        """(E,): the residual's variances once `changes` are added to the pooled slopes."""
        explained = (changes * (2 * self.products - times(self.inputs, changes))).sum(axis=-1)
        return np.asarray(self.residual_variances - explained)

    def fit_on(self, weights: Floats) -> tuple[Floats, Floats]:
        """The change of slopes by weighted least squares, and the inverse of its information."""
        information = np.tensordot(weights, self.inputs, axes=1)
        inverse = pseudo_inverses(information, _NULL_VARIANCE * weights.sum())[0]
        return inverse @ (weights @ self.products), inverse

    def shared_fit(self, weights: Floats) -> tuple[Floats, Floats]:
        """The coefficients by weighted least squares, and the absolute partial correlations."""
        changes, inverse = self.fit_on(weights)
        coefficients = self.coefficients(changes)
        variances = (self.whitening @ inverse * self.whitening).sum(axis=1)
        unexplained = variances * (weights @ self.variances_under(changes))
        return coefficients, np.sqrt(coefficients**2 / (coefficients**2 + unexplained.clip(1e-300)))

    def fit_on_others(self, weights: Floats) -> Floats:
        """(E, K): what `fit_on` gives with each environment left out."""
        inputs, products = weights[:, None, None] * self.inputs, weights[:, None] * self.products
        inverses = pseudo_inverses(inputs.sum(axis=0) - inputs, _NULL_VARIANCE * weights.sum())[0]
        return times(inverses, products.sum(axis=0) - products)

    def kurtosis(self, rows: Floats, environment_of_row: Places) -> float:
        """Of the noise, in some rows of the inputs and the child."""
        coefficients = self.coefficients(self.own_changes)[environment_of_row]
        residuals = rows[:, -1] - (rows[:, :-1] * coefficients).sum(axis=1)
        means = np.bincount(environment_of_row, residuals) / np.bincount(environment_of_row)
        squares = np.square(residuals - means[environment_of_row]) / self.noise[environment_of_row]
        squares = squares[(self.is_testable & (self.totals > 0))[environment_of_row]]
        if not squares.any():
            return GAUSSIAN_KURTOSIS
        return float(np.square(squares).mean() / squares.mean() ** 2)

    def effects(self) -> Effects:
        """A line's slope through a binary child depends on where the inputs lie: it has no test."""
        whitening, inverses = self.whitening, self._inverses_and_ranks[0]

        def diagonals(matrices: Floats) -> Floats:
            return np.asarray((whitening @ matrices * whitening).sum(axis=2).T)

        whole = np.square(whitening).sum(axis=1, keepdims=True)
        known = (diagonals(inverses @ self.inputs) > (1 - _NEGLIGIBLE) * whole) & self.is_testable
        coefficients = np.where(known, self.coefficients(self.own_changes).T, np.nan)
        variances = np.where(known, diagonals(inverses) * self.noise / self.counts, np.nan)
        p_values = [
            np.nan if self.is_binary else _welch_p(values[has], own[has], self.freedom[has])
            for values, own, has in zip(coefficients, variances, known, strict=True)
        ]
        return Effects(coefficients, np.sqrt(variances), np.array(p_values))


def pseudo_inverses(matrices: Floats, least: float | Floats) -> tuple[Floats, Floats]:
    """Of symmetric matrices, with their ranks. Unlike numpy's, the cut-off is absolute."""
    values, vectors = np.linalg.eigh(matrices)
    kept = values > least
    scaled = vectors * np.divide(1, values, out=np.zeros_like(values), where=kept)[..., None, :]
    return scaled @ vectors.mT, kept.sum(axis=-1)


def times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def _welch_p(values: Floats, variances: Floats, freedom: Floats) -> float:
    """Welch's (1951) test that several estimates, with estimated variances, have one mean."""
    groups = len(values)
    if groups < 2:
        return np.nan
    shares = 1 / variances / (1 / variances).sum()
    scatter = (np.square(values - shares @ values) / variances).sum() / (groups - 1)
    spread = (np.square(1 - shares) / freedom).sum() / (groups**2 - 1)
    return float(fdtrc(groups - 1, 1 / (3 * spread), scatter / (1 + 2 * (groups - 2) * spread)))
