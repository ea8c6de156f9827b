"""An input's coefficient in each environment, and the one weight that sums those up.

All is in standard units. Shapes use E for environments.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, fdtrc, stdtrit

from dicd_cli.arrays import Floats, Mask
from dicd_cli.model.regression import FEWEST_POINTS, NEGLIGIBLE, Regression
from dicd_cli.model.residuals import Residuals, least_excess
from dicd_cli.model.shifts import LEVEL, Shifts

CONFIDENCE = 0.95

# With enough rows every coefficient differs from 0. A smaller partial correlation is no effect.
_LEAST_STRENGTH = 0.05


class Effects(NamedTuple):
    """Each input's coefficient in each environment. NaN where there is no estimate."""

    coefficients: Floats  # (inputs, E)
    errors: Floats  # (inputs, E)
    invariance_p: Floats  # (inputs,), of the test that it is the same in all


class Weights(NamedTuple):
    """Every array is (inputs,)."""

    values: Floats
    half_widths: Floats  # of their confidence intervals
    strengths: Floats  # the absolute partial correlations


def find_effects(fit: Regression, residuals: Residuals, precisions: Floats) -> Effects:
    """A variance is the environment's own sandwich, or what all of them suggest if that is more.

    A line's slope through a binary child depends on where the inputs lie: it has no test.
    """
    if not len(fit.whitening):
        return Effects(np.empty((0, len(precisions))), np.empty((0, len(precisions))), np.empty(0))
    whitening, counts = fit.whitening, fit.counts[:, None]
    pulls = whitening @ fit.inverses  # (E, inputs, K)

    def sandwich(products: Floats) -> Floats:
        return np.asarray((pulls @ products * pulls).sum(axis=2) / counts**2).T

    whole = np.square(whitening).sum(axis=1, keepdims=True)
    estimable = (pulls @ fit.inputs * whitening).sum(axis=2).T
    known = (estimable > (1 - NEGLIGIBLE) * whole) & fit.is_testable
    plain = (pulls * whitening).sum(axis=2).T / (fit.counts * precisions)
    own = sandwich(residuals.hc2)
    with np.errstate(divide="ignore", invalid="ignore"):
        rows = known * fit.counts
        excess = np.where(known, own / plain * rows, 0).sum(axis=1) / rows.sum(axis=1)
    variances = np.maximum(sandwich(residuals.hc3), plain * least_excess(excess[:, None], fit))
    variances = np.where(known, variances, np.nan)
    coefficients = np.where(known, fit.coefficients(fit.own_changes).T, np.nan)
    p_values = [
        np.nan if fit.is_binary else _cochran_p(values[has], spreads[has], fit.freedom[has].sum())
        for values, spreads, has in zip(coefficients, variances, known, strict=True)
    ]
    return Effects(coefficients, np.sqrt(variances), np.array(p_values))


def _cochran_p(values: Floats, variances: Floats, freedom: float) -> float:
    """Cochran's Q test that several estimates have one mean."""
    if len(values) < 2:
        return math.nan
    precisions = 1 / variances
    scatter = precisions @ np.square(values - precisions @ values / precisions.sum())
    return float(fdtrc(len(values) - 1, freedom, scatter / (len(values) - 1)))


def weights_in(
    fit: Regression, residuals: Residuals, shifts: Shifts, environments: Mask
) -> Weights:
    """By weighted least squares in these environments."""
    if not len(fit.whitening):
        return Weights(*np.empty((3, 0)))
    precisions = shifts.precisions * environments
    weights = fit.counts * precisions
    changes, inverse = fit.fit_on(weights)
    errors, freedom = residuals.shared_errors(precisions, shifts.noise.clearly, changes, inverse)
    half_widths = errors * stdtrit(freedom, (1 + CONFIDENCE) / 2)
    return Weights(fit.coefficients(changes), half_widths, fit.strengths(weights, changes, inverse))


def differs(fit: Regression, gaps: Floats, errors: Floats) -> Mask:
    """(..., E): where a gap in a coefficient is clear, and rests on points enough."""
    is_clear = np.abs(gaps) > errors * stdtrit(max(fit.freedom.sum(), 1), 1 - LEVEL / 2)
    return np.asarray(is_clear & (fit.points >= FEWEST_POINTS))


def edge_weights(
    fit: Regression, residuals: Residuals, shifts: Shifts, effects: Effects, shared: Weights
) -> Weights:
    """`shared`, of the reference environments. An input that acts only in others gets theirs."""
    if not (others := shifts.mechanism.clearly & ~shifts.reference).any():
        return shared
    weights = Weights(*(each.copy() for each in shared))
    own, errors, _ = effects
    acts = others & differs(fit, own, errors) & differs(fit, own - weights.values[:, None], errors)
    by_chance = math.sqrt(chdtri(1, LEVEL) / (fit.counts @ shifts.reference))
    is_null = weights.strengths < max(_LEAST_STRENGTH, by_chance)
    for place in np.flatnonzero(is_null & acts.any(axis=1)):
        scores = np.where(acts[place], own[place] / errors[place], 0)
        # Effects of opposite signs would cancel.
        alike = scores * scores[np.abs(scores).argmax()] > 0
        local = weights_in(fit, residuals, shifts, alike)
        for mine, theirs in zip(weights, local, strict=True):
            mine[place] = theirs[place]
    return weights
