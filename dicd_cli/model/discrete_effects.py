"""What a generalised linear model says of an edge: its average slope, and each environment's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dicd_cli.arrays import Floats, Mask
from dicd_cli.model.coefficients import CONFIDENCE, Effects, cochran_p, least_of
from dicd_cli.model.glm import PRIOR_SCALE, Glm
from dicd_cli.model.likelihoods import Multinomial
from dicd_cli.model.regression import quadratic
from dicd_cli.model.shifts import LEVEL

# An environment has an estimate of its own if its rows leave less of the prior's variance.
_KNOWN_SHARE = 0.25


class Contrast(NamedTuple):
    """Each row's design with one parent a step down and a step up."""

    low: Floats
    high: Floats
    steps: Floats  # (rows,), in the parent's units

    def gradient(self, weights: Floats) -> Floats:
        """Of the mean change in η for one unit, by the coefficients."""
        return np.asarray(weights / weights.sum() / self.steps @ (self.high - self.low))


class Slope(NamedTuple):
    """The mean change in the child for one unit of a parent."""

    value: float = math.nan
    half_width: float = math.nan  # of its interval
    unit: float = math.nan  # its ratio to the change in η
    in_predictor: float = math.nan  # the mean change in η


def average_slope(fit: Glm, contrast: Contrast | None) -> Slope:
    """Over the rows. Its error is by the delta method, with that of the rows as a sample."""
    rows, likelihood = fit.rows, fit.rows.likelihood
    if contrast is None or isinstance(likelihood, Multinomial):
        return Slope()
    # The largest step is the unit meanwhile, so that no square overflows.
    size, shares = contrast.steps.max(), rows.weights / rows.weights.sum()
    steps = contrast.steps / size
    low, high = (fit.predictors_at(design) for design in contrast[:2])
    slopes = (likelihood.means(high, fit.shape) - likelihood.means(low, fit.shape))[:, 0] / steps
    changes, value = (high - low)[:, 0] / steps, shares @ slopes
    lower, upper = (
        likelihood.mean_gradients(each, fit.shape) * (shares / steps)[:, None]
        for each in (low, high)
    )
    by_coefficients = upper[:, 0] @ contrast.high - lower[:, 0] @ contrast.low
    gradient = np.append(by_coefficients, (upper - lower)[:, 1:].sum(axis=0))
    own = rows.sums((upper - lower)[:, 0])[:, None][:, : fit.own.shape[1]]
    covariance, own_covariances, responses = fit.information
    gradient -= np.tensordot(own, responses)
    variance = quadratic(covariance, gradient) + quadratic(own_covariances, own).sum()
    variance = variance * fit.overdispersion + shares @ (slopes - value) ** 2 / rows.weights.sum()
    half_width = ndtri((1 + CONFIDENCE) / 2) * np.sqrt(variance)
    unit = shares @ np.abs(slopes) / total if (total := shares @ np.abs(changes)) else 0
    unit = unit or upper[:, 0] @ steps
    return Slope(value / size, half_width / size, unit, shares @ changes / size)


def acting(shared: Slope, effects: Effects, place: int) -> Mask:
    """Where an edge has a clear effect of one sign, unless the shared slope is clear too."""
    scores = np.nan_to_num(effects.coefficients[place] / effects.least_gaps[place])
    is_null = (
        abs(shared.value) * ndtri((1 + CONFIDENCE) / 2) < -ndtri(LEVEL / 2) * shared.half_width
    )
    return np.asarray(is_null & (scores * np.sign(scores[np.abs(scores).argmax()]) > 1))


def own_effects(
    own: Glm | None, is_large: Mask, owned: Mask, gradients: Sequence[Floats | None]
) -> Effects:
    """Each edge's change in η. `own` has the large environments, each with all its coefficients.

    `owned` marks each edge's inputs, and `gradients` are those of its contrast, if it has one.
    """
    coefficients, errors = np.full((2, len(owned), len(is_large)), np.nan)
    p_values = np.full(len(owned), np.nan)
    if own is None:
        return Effects(coefficients, errors, p_values, errors)
    size, (covariance, covariances, _) = len(own.shared) - len(own.shape), own.information
    values = own.shared[None, :size]
    if own.own.size:
        values = values + own.own
    else:
        covariances = covariance[None, :size, :size]
    variances = covariances.diagonal(axis1=1, axis2=2)
    is_known = variances < _KNOWN_SHARE * PRIOR_SCALE**2
    by_coefficient = np.array(
        [
            cochran_p(each[known], own.overdispersion * spreads[known], math.inf)
            for each, spreads, known in zip(values.T, variances.T, is_known.T, strict=True)
        ]
    )
    for place, (inputs, gradient) in enumerate(zip(owned, gradients, strict=True)):
        p_values[place] = least_of(by_coefficient.reshape(-1, own.width)[1:][inputs])
        if gradient is not None:
            direction = gradient / (length := np.abs(gradient).max())
            spreads = quadratic(covariances, direction)
            known = np.where(
                spreads < _KNOWN_SHARE * PRIOR_SCALE**2 * direction @ direction, 1, np.nan
            )
            coefficients[place, is_large] = known * (values @ gradient)
            errors[place, is_large] = known * np.sqrt(spreads * own.overdispersion) * length
    return Effects(coefficients, errors, p_values, -ndtri(LEVEL / 2) * errors)
