"""Confirmatory factor analysis of one correlation matrix: a maximum-likelihood fit, and its errors.

`sem.py` fits it. With T = (I − A)⁻¹ and C the covariance of all nodes, the derivative of C by each
parameter is u vᵀ + v uᵀ:

    the weight of a → b        u = T[b]    v = C[a]
    the log variance of b      u = T[b]    v = ψ_b T[b] / 2

The information, the gradients and the errors all follow from these pairs. No parameter is fixed to
scale a latent. Standardised figures do not depend on that, and the information's rank counts the
parameters that matter.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.model.factors.correlations import Correlations
from dicd_cli.model.latent import fit_latent_model, oriented
from dicd_cli.model.sem import Sample, Sem

# Of the discrepancy, which leaves the loadings within about 0.001 of the maximum.
_TOLERANCE = 1e-7
_EM_ROUNDS = 50  # for the start

# Pairwise correlations can be impossible together. Lower eigenvalues are raised to this.
_LEAST_EIGENVALUE = 1e-3

# Unknown correlations are set to the model's own, and it is fitted again, so many times.
_REFITS = 8

# Of the information with a unit diagonal. Along smaller eigenvalues the data say nothing.
_NULL = 1e-7
# A figure is not identified if this share of its gradient lies along those.
_UNIDENTIFIED = 1e-3

# Keeps the variance of a response's noise off 0.
LEAST_NOISE = 1e-3

_CELLS_AT_ONCE = 4_000_000  # of the influences' products, to bound memory


class Estimates(NamedTuple):
    values: Floats
    errors: Floats  # NaN where the data do not identify the value


class Misfit(NamedTuple):
    """The model's χ², and that of independent items. Each has a mean if the model is true."""

    chi_square: float  # NaN if the correlations are impossible together
    df: int
    expected: float
    baseline: float
    baseline_df: int
    baseline_expected: float


class _Sandwich(NamedTuple):
    """Means over the rows' influences Z. P is the inverse of the model's correlations."""

    gradients: Floats  # the outer product of those that Z gives the parameters
    weighted: float  # tr(P Z P Z) / 2
    plain: float  # tr(Z Z) / 2


@dataclass(frozen=True, eq=False)
class Solution:
    """Every node is standardised. The items come first."""

    sample: Correlations
    model: Sem
    is_possible: bool  # whether the correlations could be used as they are
    sandwich: _Sandwich | None = None  # None where normal theory serves

    @classmethod
    def fit(
        cls, sample: Correlations, adjacency: Mask, start: "Solution | None" = None
    ) -> "Solution":
        """The latents have the signs of any `start`, or else each follows most of its items."""
        values, is_known = sample.values, sample.is_known | np.eye(len(sample.values), dtype=bool)
        model = (
            start.model
            if start
            else fit_latent_model(_possible(values), adjacency, rounds=_EM_ROUNDS)
        )
        for _ in range(1 if is_known.all() else _REFITS):
            values = np.where(is_known, values, model.implied_covariances()[0])
            own = Sample(np.ones(1), _possible(values)[None], np.zeros((1, len(values))))
            model = replace(model, sample=own).fitted(tolerance=_TOLERANCE)
        is_possible = np.linalg.eigvalsh(values)[0] > _LEAST_EIGENVALUE
        model = model.rescaled(1 / np.linalg.norm(model.total_effects()[0], axis=0))
        # The influences are large, and only their means are kept.
        kept = sample._replace(influences=None)
        found = cls(kept, model if start else oriented(model), bool(is_possible))
        if sample.influences is None:
            return found
        return replace(found, sandwich=found._sandwich_of(sample.influences))

    @property
    def items(self) -> int:
        return self.model.observed

    @cached_property
    def effects(self) -> Floats:
        """T: of each node (row) on each other."""
        return np.linalg.inv(self.model.contrasts[0]).astype(float)

    @cached_property
    def correlations(self) -> Floats:
        """C"""
        return np.asarray(self.effects.T * self.model.variances[0] @ self.effects)

    @property
    def uniquenesses(self) -> Floats:
        """The variance of each item's noise."""
        return np.asarray(self.model.variances[0, : self.items].clip(LEAST_NOISE))

    @property
    def residuals(self) -> Floats:
        """(items, items), and 0 where a correlation is unknown."""
        found, implied = (
            self.model.sample.covariances[0],
            self.correlations[: self.items, : self.items],
        )
        scales = np.sqrt(found.diagonal())  # The model need not reproduce the variances.
        return np.where(self.sample.is_known, (found - implied) / np.outer(scales, scales), 0)

    def loadings(self, causes: Places, effects: Places) -> Estimates:
        """Of these edges."""
        values, scales = self.model.weights[0, causes, effects], self._log_deviations
        gradients = values[:, None] * (scales[causes] - scales[effects])
        places = np.cumsum(self.model.structure.adjacency).reshape(self.effects.shape) - 1
        gradients[np.arange(len(values)), places[causes, effects]] += 1
        return Estimates(values, self._errors(gradients))

    def log_noises(self) -> Estimates:
        """Of the standard deviation of each item's noise."""
        count, nodes = self._log_deviations.shape[1], len(self.effects)
        gradients = (
            np.eye(self.items, count, count - nodes) / 2 - self._log_deviations[: self.items]
        )
        return Estimates(np.log(self.uniquenesses) / 2, self._errors(gradients))

    def second_loadings(self, latents: Places) -> tuple[Places, Estimates]:
        """For each item, the likeliest further parent among these, and one step to its loading."""
        items, is_edge = np.arange(self.items), self.model.structure.adjacency
        gains = np.where(is_edge, -1, self.model.gains_alone())[np.ix_(latents, items)]
        parents = latents[gains.argmax(axis=0)]
        u, v = self.effects[items, : self.items], self.correlations[parents, : self.items]
        shared = self._information(u, v, *self._pairs)
        whole = self._information(u, v, u, v).diagonal()
        left = whole - (shared @ self._inverse[0] * shared).sum(axis=1)
        left = np.where(left > _UNIDENTIFIED * whole, left, np.inf)
        steps = (u @ self._precision @ self.residuals @ self._precision * v).sum(axis=1) / left
        misfit = self.misfit
        scaling = misfit.expected / misfit.df if misfit.df else 1
        return parents, Estimates(steps.clip(-1, 1), np.sqrt(scaling / left / self.sample.rows))

    @cached_property
    def misfit(self) -> Misfit:
        """The expected values are Satorra and Bentler's (1994), or else the degrees of freedom."""
        sample, (inverse, _, rank) = self.sample, self._inverse
        values = self.model.sample.covariances[0]
        pairs, absent = int(np.triu(sample.is_known, 1).sum()), ~sample.is_known.any(axis=0)
        unused = int(self.model.structure.adjacency[:, np.flatnonzero(absent)].sum())
        df = max(pairs + self.items - rank + unused, 0)
        volume = np.linalg.slogdet(values)[1] if self.is_possible else np.nan
        chi_square = np.maximum(sample.rows * (self.model.deviance - self.items - volume), 0)
        baseline = sample.rows * (np.log(values.diagonal()).sum() - volume)
        expected, plain = float(df), float(pairs)
        if sandwich := self.sandwich:
            absorbed = float((inverse * sandwich.gradients).sum())
            expected = max(sandwich.weighted - absorbed, 0) if df else 0
            plain = sandwich.plain
        return Misfit(float(chi_square), df, expected, float(baseline), pairs, plain)

    @cached_property
    def _precision(self) -> Floats:
        implied = self.correlations[: self.items, : self.items]
        return np.linalg.inv(implied).astype(float)

    @cached_property
    def _whole_pairs(self) -> tuple[Floats, Floats]:
        """u and v, as (parameters, nodes): of the weights, and then of the log variances."""
        causes, effects = np.nonzero(self.model.structure.adjacency)
        halves = self.effects * self.model.variances[0, :, None] / 2
        return np.vstack([self.effects[effects], self.effects]), np.vstack(
            [self.correlations[causes], halves]
        )

    @property
    def _pairs(self) -> tuple[Floats, Floats]:
        u, v = self._whole_pairs
        return u[:, : self.items], v[:, : self.items]

    @cached_property
    def _log_deviations(self) -> Floats:
        """(nodes, parameters): the gradient of each node's log standard deviation."""
        return np.multiply(*self._whole_pairs).T

    def _information(self, u: Floats, v: Floats, x: Floats, y: Floats) -> Floats:
        """Of one row, between the pairs (u, v) and the pairs (x, y)."""
        u, v = u @ self._precision, v @ self._precision
        return (u @ x.T) * (v @ y.T) + (u @ y.T) * (v @ x.T)

    @cached_property
    def _inverse(self) -> tuple[Floats, Floats, int]:
        """The information's pseudoinverse, the unit directions that it lacks, and its rank."""
        information = self._information(*self._pairs, *self._pairs)
        scales = 1 / np.sqrt(information.diagonal().clip(1e-30))
        sizes, axes = np.linalg.eigh(information * np.outer(scales, scales))
        axes, is_null = axes * scales[:, None], sizes < _NULL
        inverse = axes[:, ~is_null] / sizes[~is_null] @ axes[:, ~is_null].T
        return inverse, np.linalg.qr(axes[:, is_null])[0], int((~is_null).sum())

    def _sandwich_of(self, influences: Floats) -> _Sandwich:
        precision = self._precision.astype(np.float32)
        u, v = (each.astype(np.float32) for each in self._pairs)
        u, gradients, weighted = u @ precision, [], 0.0
        at_once = max(_CELLS_AT_ONCE // u.size, 1)
        for part in np.split(influences, range(at_once, len(influences), at_once)):
            scaled = part.reshape(-1, self.items) @ precision
            gradients.append(
                np.einsum("rij,ji->rj", (scaled @ v.T).reshape(len(part), self.items, -1), u)
            )
            scaled = scaled.reshape(part.shape)
            weighted += float(np.einsum("rij,rji->r", scaled, scaled).sum(dtype=float))
        each, rows = np.vstack(gradients).astype(float), len(influences)
        plain = float(np.einsum("rij,rij->r", influences, influences).sum(dtype=float))
        return _Sandwich(each.T @ each / rows, weighted / rows / 2, plain / rows / 2)

    def _errors(self, gradients: Floats) -> Floats:
        """Of the figures that have these gradients, by the delta method."""
        inverse, null, _ = self._inverse
        moves = gradients @ inverse
        spread = moves @ self.sandwich.gradients if self.sandwich else gradients
        errors = np.sqrt((moves * spread).sum(axis=1).clip(0) / self.sample.rows)
        lost = np.linalg.norm(gradients @ null, axis=1) / np.linalg.norm(gradients, axis=1).clip(
            1e-300
        )
        return np.where(lost < _UNIDENTIFIED, errors, np.nan)


def _possible(correlations: Floats) -> Floats:
    sizes, axes = np.linalg.eigh(correlations)
    if sizes[0] > _LEAST_EIGENVALUE:
        return correlations
    raised = axes * sizes.clip(_LEAST_EIGENVALUE) @ axes.T
    return np.asarray(raised / np.sqrt(np.outer(raised.diagonal(), raised.diagonal())))
