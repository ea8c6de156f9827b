"""An input's coefficient in each environment, and the one weight that sums those up.

All is in standard units, which `Estimate.units` turn into the table's. Shapes use E for
environments.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, fdtrc, ndtri, stdtrit

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.schema import Variable
from dicd_cli.model.curves import mean_and_scale
from dicd_cli.model.regression import FEWEST_POINTS, NEGLIGIBLE, Regression
from dicd_cli.model.residuals import Residuals, least_excess
from dicd_cli.model.shifts import LEVEL, Shifts

CONFIDENCE = 0.95
NORMAL_ERRORS = float(ndtri((1 + CONFIDENCE) / 2))  # to each side of an interval

# With enough rows every coefficient differs from 0. A smaller partial correlation is no effect.
_LEAST_STRENGTH = 0.05

# A slope is taken over this share of a continuous parent's standard deviation, to either side.
_SMALL_STEP = 0.01


class Effects(NamedTuple):
    """Each input's coefficient in each environment. NaN where there is no estimate."""

    coefficients: Floats  # (inputs, E)
    errors: Floats  # (inputs, E)
    invariance_p: Floats  # (inputs,), of the test that it is the same in all
    least_gaps: Floats  # (inputs, E): a coefficient clearly differs from any value further off


class Weights(NamedTuple):
    """Every array is (inputs,)."""

    values: Floats
    half_widths: Floats  # of their confidence intervals
    strengths: Floats  # the absolute partial correlations


@dataclass(frozen=True, eq=False)
class Estimate:
    """What the rows show of one variable. Arrays have a line for each parent, or one for a curve.

    An edge with a nominal end has no unit, so it has no figure but `invariance_p`.
    """

    shifts: Shifts
    effects: Effects
    weights: Weights
    units: Floats  # which turn a coefficient into the change in the child for one unit, or NaN
    odds_ratios: Floats  # for one unit, if the child is binary or ordinal
    shares: Floats  # see `evidence_shares`
    regression: Regression | None = None  # of a continuous child

    @property
    def share(self) -> Floats:
        """(E,), of the rows that count for the whole mechanism."""
        return np.asarray(self.shares.min(axis=0))


def unit_steps(parent: Variable, cells: Floats) -> tuple[Floats, Floats]:
    """The values between which each row's slope is taken: its neighbours, or one count more."""
    if parent.levels:
        codes, levels = np.array(parent.codes), parent.level_of(cells)
        return codes.take(levels - 1, mode="clip"), codes.take(levels + 1, mode="clip")
    if parent.kind == "count":
        return cells, cells + 1
    step = _SMALL_STEP * mean_and_scale(cells[:, None])[1]
    return cells - step, cells + step


def find_effects(fit: Regression, residuals: Residuals, precisions: Floats) -> Effects:
    """A variance is the environment's own sandwich, or what all of them suggest if that is more."""
    if not len(fit.whitening):
        nothing = np.empty((0, len(precisions)))
        return Effects(nothing, nothing, np.empty(0), nothing)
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
        cochran_p(values[has], spreads[has], fit.freedom[has].sum())
        for values, spreads, has in zip(coefficients, variances, known, strict=True)
    ]
    errors, quantile = np.sqrt(variances), stdtrit(max(fit.freedom.sum(), 1), 1 - LEVEL / 2)
    least_gaps = np.where(fit.points >= FEWEST_POINTS, errors * quantile, np.nan)
    return Effects(coefficients, errors, np.array(p_values), least_gaps)


def cochran_p(values: Floats, variances: Floats, freedom: float) -> float:
    """Cochran's Q test that several estimates have one mean."""
    if len(values) < 2:
        return math.nan
    precisions = 1 / variances
    scatter = precisions @ np.square(values - precisions @ values / precisions.sum())
    if math.isinf(freedom):
        return float(chdtrc(len(values) - 1, scatter))
    return float(fdtrc(len(values) - 1, freedom, scatter / (len(values) - 1)))


def least_of(p_values: Floats) -> float:
    """With Bonferroni's correction, among those that are not NaN."""
    tested = p_values[np.isfinite(p_values)]
    return min(float(tested.min()) * len(tested), 1.0) if len(tested) else math.nan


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


def edge_weights(
    fit: Regression, residuals: Residuals, shifts: Shifts, effects: Effects, shared: Weights
) -> Weights:
    """`shared`, of the reference environments. An input that acts only in others gets theirs."""
    if not (others := shifts.mechanism.clearly & ~shifts.reference).any():
        return shared
    weights = Weights(*(each.copy() for each in shared))
    own, errors, _, least_gaps = effects
    acts = others & (np.minimum(abs(own), abs(own - weights.values[:, None])) > least_gaps)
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
