"""One variable regressed on its inputs, in each environment by itself.

Shapes use E for environments and K for inputs. The inputs are whitened, so that the algebra stays
accurate where parents are nearly collinear.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.moments import Moments

# An environment needs this many degrees of freedom for a noise variance of its own.
LEAST_FREEDOM = 4

# A direction of the whitened inputs with less variance than this is constant.
_NULL_VARIANCE = 1e-10
_NULL_POOLED_SHARE = 1e-14

# As a share of the pooled noise variance. A variable that is held constant has none.
_LEAST_NOISE = 1e-6


def inverted(matrices: Floats, least: float | Floats) -> tuple[Floats, Floats]:
    """The pseudo-inverses of symmetric matrices, and their ranks."""
    values, vectors = np.linalg.eigh(matrices)
    kept = values > least
    scaled = vectors * np.divide(1, values, out=np.zeros_like(values), where=kept)[..., None, :]
    return scaled @ vectors.mT, kept.sum(axis=-1)


def times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


@dataclass(frozen=True, eq=False)
class Family:
    """The child is given as its residual under the pooled slopes, which keeps its digits."""

    counts: Floats  # (E,)
    input_means: Floats  # (E, K)
    levels: Floats  # (E,), the residual's means
    inputs: Floats  # (E, K, K), the inputs' covariances
    overlaps: Floats  # (E, K), their covariances with the residual
    spreads: Floats  # (E,), the residual's variances
    totals: Floats  # (E,), the child's variances
    whitening: Floats  # (parents, K): from slopes to the parents' coefficients
    pooled_slopes: Floats  # (K,)
    two_valued: bool

    @classmethod
    def of(cls, moments: Moments, parents: Places, child: int) -> Family:
        members = np.append(parents, child)
        blocks = moments.covariances[:, members[:, None], members]
        pooled = np.tensordot(moments.counts / moments.counts.sum(), blocks, axes=1)
        values, vectors = np.linalg.eigh(pooled[:-1, :-1])
        kept = values > _NULL_POOLED_SHARE * values.max(initial=0)
        whitening = vectors[:, kept] / np.sqrt(values[kept])
        slopes = pooled[-1, :-1] @ whitening
        change = np.block([[whitening, -(whitening @ slopes)[:, None]], [np.zeros(len(slopes)), 1]])
        means, turned = moments.means[:, members] @ change, change.T @ blocks @ change
        return cls(
            counts=moments.counts,
            input_means=means[:, :-1],
            levels=means[:, -1],
            inputs=turned[:, :-1, :-1],
            overlaps=turned[:, :-1, -1],
            spreads=np.maximum(turned[:, -1, -1], 0),
            totals=blocks[:, -1, -1],
            whitening=whitening,
            pooled_slopes=slopes,
            two_valued=bool(moments.two_valued[child]),
        )

    @cached_property
    def _inverses_and_ranks(self) -> tuple[Floats, Floats]:
        return inverted(self.inputs, _NULL_VARIANCE)

    @property
    def inverses(self) -> Floats:
        """(E, K, K)"""
        return self._inverses_and_ranks[0]

    @property
    def ranks(self) -> Floats:
        return self._inverses_and_ranks[1]

    @cached_property
    def own_changes(self) -> Floats:
        """(E, K): each environment's own slopes, less the pooled ones."""
        return times(self.inverses, self.overlaps)

    @property
    def freedom(self) -> Floats:
        return np.maximum(self.counts - 1 - self.ranks, 0)

    @property
    def is_testable(self) -> Mask:
        return self.freedom >= LEAST_FREEDOM

    @cached_property
    def pooled_noise(self) -> float:
        free = max(self.counts.sum() - len(self.counts) - len(self.pooled_slopes), 1)
        return max(float(self.counts @ self.spreads / free), np.finfo(float).tiny ** 0.25)

    @cached_property
    def own_noise(self) -> Floats:
        """(E,): variances under the own slopes, or the pooled one where the rows are too few."""
        squares = self.counts * np.maximum(self.spreads_under(self.own_changes), 0)
        return np.where(self.is_testable, squares / np.maximum(self.freedom, 1), self.pooled_noise)

    @cached_property
    def noise(self) -> Floats:
        """(E,), for standard errors. A rare value's variance is too uncertain to be low."""
        return np.maximum(self.own_noise, self.pooled_noise * (self.two_valued or _LEAST_NOISE))

    def spreads_under(self, changes: Floats) -> Floats:
        """(E,): the residual's variances once `changes` are added to the pooled slopes."""
        gains = (changes * (2 * self.overlaps - times(self.inputs, changes))).sum(axis=-1)
        return np.asarray(self.spreads - gains)

    def fit_on_others(self, weights: Floats) -> Floats:
        """(E, K): for each environment, the change of slopes that the others ask for."""
        inputs, overlaps = weights[:, None, None] * self.inputs, weights[:, None] * self.overlaps
        inverses = inverted(inputs.sum(axis=0) - inputs, _NULL_VARIANCE * weights.sum())[0]
        return times(inverses, overlaps.sum(axis=0) - overlaps)

    def fit_on(self, weights: Floats) -> tuple[Floats, Floats]:
        """The change of slopes that these weights give, and the inverse of their information."""
        information = np.tensordot(weights, self.inputs, axes=1)
        inverse = inverted(information, _NULL_VARIANCE * weights.sum())[0]
        return inverse @ (weights @ self.overlaps), inverse
