"""The distribution of a discrete variable, given its linear predictors η.

    binary, ordinal   cumulative logit    P(level > k) = expit(η − cₖ), with c₀ = 0
    nominal           multinomial logit   P(level k) ∝ exp(ηₖ), with η₀ = 0
    count             negative binomial   mean μ = exp(η), and variance μ + dispersion · μ²

Shapes use Q for a row's predictors, and S for the parameters of `shape`. Those are free of bounds:
the logarithms of the distances between cutpoints, or that of the dispersion.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaln, digamma, expit, log_expit, log_softmax, logit, zeta

from dicd_cli.arrays import Floats
from dicd_cli.data.schema import Variable

# Added to each level's rows for the start of a fit, since some rows may lack a level.
_START_ROWS = 0.5


class Derivatives(NamedTuple):
    """Of the weighted log-likelihood. A row's information on η is diag(curvatures) − o oᵀ."""

    scores: Floats  # (rows, Q)
    curvatures: Floats  # (rows, Q)
    overlaps: Floats | None  # (rows, Q), the o, if Q may exceed 1
    cross: Floats  # (rows, S), the information between η and the shape
    shape_score: Floats  # (S,)
    shape_information: Floats  # (S, S)


class CumulativeLogit:
    """With two levels it is logistic regression."""

    width = 1

    def __init__(self, variable: Variable) -> None:
        self._codes = np.array(variable.codes)

    def start(self, cells: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The predictors and the shape that fit if nothing acts on the variable."""
        shares = _shares(self._codes, cells, weights)
        cutpoints = logit(shares.cumsum()[:-1])
        return -cutpoints[:1], np.log(np.diff(cutpoints))

    def log_probabilities(self, cells: Floats, predictors: Floats, shape: Floats) -> Floats:
        # F(b) − F(a) = F(b) F(−a) (1 − exp(a − b)), which loses no digits in the tails.
        levels, bounds = self._codes.searchsorted(cells), self._bounds(shape)
        below, above = predictors[:, 0] - bounds[levels], bounds[levels + 1] - predictors[:, 0]
        between = np.log(-np.expm1(-np.diff(bounds)))
        return np.asarray(log_expit(below) + log_expit(above) + between[levels])

    def derivatives(
        self, cells: Floats, predictors: Floats, shape: Floats, weights: Floats
    ) -> Derivatives:
        levels, bounds = self._codes.searchsorted(cells), self._bounds(shape)
        under = expit(bounds[levels] - predictors[:, 0])
        over = expit(predictors[:, 0] - bounds[levels + 1])
        low, high = weights * under * (1 - under), weights * over * (1 - over)
        scores, curvatures = (weights * (under - over))[:, None], (low + high)[:, None]
        if not len(shape):
            return Derivatives(scores, curvatures, None, scores[:, :0], shape, np.empty((0, 0)))
        count, distances = len(self._codes), np.exp(shape)
        moves = np.tri(count + 1, len(shape), -2) * distances  # of each bound, by the shape
        totals, unders, overs, lows, highs = (
            np.bincount(levels, each, count)
            for each in (weights, weights * under, weights * over, low, high)
        )
        pulls = distances * np.exp(-distances) / -np.expm1(-distances)
        score = overs @ moves[1:] - unders @ moves[:-1] + totals[1:-1] * pulls
        information = moves[1:].T * highs @ moves[1:] + moves[:-1].T * lows @ moves[:-1]
        information += np.diag(totals[1:-1] * pulls * (pulls + distances) + np.maximum(-score, 0))
        cross = -low[:, None] * moves[levels] - high[:, None] * moves[levels + 1]
        return Derivatives(scores, curvatures, None, cross, score, information)

    def means(self, predictors: Floats, shape: Floats) -> Floats:
        """(rows, Q), of `Variable.inputs`: here of the codes."""
        chances = self.chances_above(self._codes[:-1], predictors, shape)
        return np.asarray(self._codes[0] + chances @ np.diff(self._codes)[:, None])

    def mean_gradients(self, predictors: Floats, shape: Floats) -> Floats:
        """(rows, 1 + S): by the predictor, and by the shape."""
        chances = self.chances_above(self._codes[:-1], predictors, shape)
        moves = np.tri(len(shape) + 1) * np.append(1, -np.exp(shape))
        return np.asarray(chances * (1 - chances) * np.diff(self._codes) @ moves)

    def chances_above(self, values: Floats, predictors: Floats, shape: Floats) -> Floats:
        """(rows, values)"""
        cutpoints = self._bounds(shape)[1:][self._codes.searchsorted(values)]
        return np.asarray(expit(predictors - cutpoints))

    @staticmethod
    def _bounds(shape: Floats) -> Floats:
        """The cutpoints, between −∞ and ∞."""
        return np.concatenate([[-np.inf, 0], np.exp(shape).cumsum(), [np.inf]])


class Multinomial:
    def __init__(self, variable: Variable) -> None:
        self._codes, self.width = np.array(variable.codes), variable.width

    def start(self, cells: Floats, weights: Floats) -> tuple[Floats, Floats]:
        shares = _shares(self._codes, cells, weights)
        return np.log(shares[1:] / shares[0]), np.empty(0)

    def log_probabilities(self, cells: Floats, predictors: Floats, shape: Floats) -> Floats:
        return self.of_levels(predictors)[np.arange(len(cells)), self._codes.searchsorted(cells)]

    def derivatives(
        self, cells: Floats, predictors: Floats, shape: Floats, weights: Floats
    ) -> Derivatives:
        chances, weights = self.means(predictors, shape), weights[:, None]
        scores = weights * ((cells[:, None] == self._codes[1:]) - chances)
        overlaps = np.sqrt(weights) * chances
        return Derivatives(
            scores, weights * chances, overlaps, scores[:, :0], shape, np.empty((0, 0))
        )

    def means(self, predictors: Floats, shape: Floats) -> Floats:
        """Of the indicators of all levels but the first."""
        return np.exp(self.of_levels(predictors)[:, 1:])

    @staticmethod
    def of_levels(predictors: Floats) -> Floats:
        """(rows, levels), the log probabilities."""
        return np.asarray(log_softmax(np.vstack([np.zeros(len(predictors)), predictors.T]), 0).T)


class NegativeBinomial:
    """Below, r is the inverse of the dispersion, and p = μ / (μ + r)."""

    width = 1

    def start(self, cells: Floats, weights: Floats) -> tuple[Floats, Floats]:
        mean = (weights @ cells + _START_ROWS) / (weights.sum() + _START_ROWS)
        return np.log([mean]), np.log([1 / (1 + mean) ** 0.5])

    def log_probabilities(self, cells: Floats, predictors: Floats, shape: Floats) -> Floats:
        r, odds = np.exp(-shape[0]), predictors[:, 0] + shape[0]
        counts, places = np.unique(cells, return_inverse=True)
        ways = -np.log(counts + r) - betaln(r, counts + 1)
        return np.asarray(ways[places] + cells * log_expit(odds) + r * log_expit(-odds))

    def derivatives(
        self, cells: Floats, predictors: Floats, shape: Floats, weights: Floats
    ) -> Derivatives:
        r, odds = np.exp(-shape[0]), predictors[:, 0] + shape[0]
        p, q = expit(odds), expit(-odds)
        scores, curvatures = weights * (cells * q - r * p), weights * (cells + r) * p * q
        counts, places = np.unique(cells, return_inverse=True)
        totals = np.bincount(places, weights)
        first = totals @ (digamma(counts + r) - digamma(r)) + weights @ log_expit(-odds)
        second = totals @ (zeta(2, counts + r) - zeta(2, r))
        score = scores.sum() - r * first
        information = curvatures.sum() - r * (2 * weights @ p + first + r * second)
        # The mean and the dispersion are orthogonal. The latter's likelihood is not concave.
        cross = np.zeros((len(cells), 1))
        shaped = np.array([score]), np.array([[abs(information)]])
        return Derivatives(scores[:, None], curvatures[:, None], None, cross, *shaped)

    def means(self, predictors: Floats, shape: Floats) -> Floats:
        """Of the count itself."""
        return np.exp(predictors)

    def mean_gradients(self, predictors: Floats, shape: Floats) -> Floats:
        return np.asarray(np.exp(predictors) * [1, 0])

    def chances_above(self, values: Floats, predictors: Floats, shape: Floats) -> Floats:
        return np.asarray(betainc(values + 1, np.exp(-shape), expit(predictors + shape)))


Likelihood = CumulativeLogit | Multinomial | NegativeBinomial


def likelihood_of(variable: Variable) -> Likelihood:
    """The variable is discrete."""
    if variable.kind == "count":
        return NegativeBinomial()
    return Multinomial(variable) if variable.kind == "nominal" else CumulativeLogit(variable)


def _shares(codes: Floats, cells: Floats, weights: Floats) -> Floats:
    totals = np.bincount(codes.searchsorted(cells), weights, len(codes)) + _START_ROWS
    return np.asarray(totals / totals.sum())
