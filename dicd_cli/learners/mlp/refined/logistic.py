"""Regressions of discrete outputs, as successes in trials with the logit link.

A step of a chain has one trial in each row that reaches it. A negative binomial count y of size r
is y successes in y + r trials, so its log odds are its log mean less log r. Slopes are consistent
for any r, and are fitted with that of the count alone. The loss has the r of the fitted means.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from dicd_cli.learners.mlp.refined.likelihood import change_penalty, residualise
from dicd_cli.learners.mlp.refined.regressions import Derivatives, Regressions, repeat_folds
from dicd_cli.learners.mlp.refined.sample import Environments, Sample

# Of a Gaussian prior on the slope of a standardised input. It keeps a perfect separation finite.
SLOPE_PRECISION = 1 / 5**2

# Newton's method ends once a step would save less than this much loss.
TOLERANCE = 1e-4
MAX_STEPS = 15

# A row's working residual is at most this many logits, so that no step overshoots.
MAX_WORKING_RESIDUAL = 4.0

# A count's log r takes so many scoring steps, each of at most this length.
SIZE_STEPS = 5
MAX_SIZE_STEP = 1.5

# Beyond this, a count's log odds would overflow.
MAX_LOG_ODDS = 30.0


class _Fit(NamedTuple):
    log_odds: Tensor  # (N, B)
    slopes: Tensor  # (N, 1, K)
    information: Tensor  # (N, B), Fisher's, on the log odds


class LogisticRegressions(Regressions):
    """Of the steps of binary, ordinal and nominal variables."""

    def __init__(self, sample: Sample, children: Tensor, inputs: Tensor, folds: int) -> None:
        super().__init__(sample, children, inputs, folds)
        self._successes, self._trials = sample.values[children], sample.values[children + 1]
        self.scales = sample.logit_scales[children]

    def network_targets(self) -> Tensor:
        return self.scales.new_zeros(len(self._children), len(self._sample.values))

    def _weights(self, envs: Environments) -> Tensor:
        """(N, B). Each environment gives up a row's worth to its intercept."""
        free = 1 - 1 / envs.counts.clamp(min=1)
        return envs.on_rows(self._sample.varies[self._children] * free)

    def _slopes(self, outputs: Tensor, envs: Environments) -> Tensor:
        inputs = self._sample.centred[self._inputs[:, 1:]]
        data = (repeat_folds(x, self._folds) for x in (inputs, self._successes, self._trials))
        weights = self._training_weights(self._weights(envs))
        return _maximise(envs.weighted(weights), outputs, *data).slopes

    def _with_intercepts(self, predictions: Tensor, envs: Environments) -> _Fit:
        envs, no_inputs = envs.weighted(self._weights(envs)), predictions[:, None][:, :0]
        return _maximise(envs, predictions, no_inputs, self._successes, self._trials)

    def _row_losses(self, log_odds: Tensor, envs: Environments) -> Tensor:
        """(N, any, B), as are the log odds."""
        return 2 * (
            self._trials[:, None] * softplus(log_odds) - self._successes[:, None] * log_odds
        )

    def _loss(self, predictions: Tensor, envs: Environments) -> Tensor:
        losses = self._row_losses(self._with_intercepts(predictions, envs).log_odds[:, None], envs)
        return (losses[:, 0] * self._weights(envs)).sum(1) / envs.rows

    def _corrections(self, predictions: Tensor, envs: Environments, cap: float) -> Tensor:
        fit, sample = self._with_intercepts(predictions, envs), self._sample
        precisions = sample.varies[self._children] * (fit.information.sum(1) / envs.rows)[:, None]
        intercepts = envs.means(fit.log_odds - predictions)
        return change_penalty(intercepts, precisions, envs, cap, sample.targeted[self._children])

    def _unique(self, predictions: Tensor, envs: Environments, same: Tensor) -> Tensor:
        information = self._with_intercepts(predictions, envs).information
        inputs = envs.weighted(information).centred(self._sample.centred[self._inputs[:, 1:]])
        return residualise(inputs, same, information)

    def _derivatives(self, predictions: Tensor, envs: Environments) -> Derivatives:
        fit = self._with_intercepts(predictions, envs)
        errors = self._successes - self._trials * fit.log_odds.sigmoid()
        return Derivatives(errors * self._weights(envs), fit.information, torch.ones_like(errors))

    def _importances(
        self, predictions: Tensor, envs: Environments, contributions: Tensor, seen: Tensor
    ) -> Tensor:
        fit, null = (self._with_intercepts(each, envs) for each in (predictions, 0 * predictions))
        without = fit.log_odds[:, None] - envs.weighted(fit.information).centred(contributions)
        weights = self._weights(envs)[:, None] * seen / seen.sum(2, True).clamp(min=1)
        fitted, total, grown = (
            (self._row_losses(each, envs) * weights).sum(2)
            for each in (fit.log_odds[:, None], null.log_odds[:, None], without)
        )
        # A refit without the input would do no worse than the intercepts alone.
        return torch.minimum(grown, total) - fitted


class CountRegressions(LogisticRegressions):
    def _row_losses(self, log_odds: Tensor, envs: Environments) -> Tensor:
        counts, means, sizes = self._negative_binomial(log_odds, envs)
        ways = (counts + sizes).lgamma() - sizes.lgamma() - (counts + 1).lgamma()
        odds = means / sizes
        return -2 * (ways + counts * odds.log() - (counts + sizes) * odds.log1p()).float()

    def _importances(
        self, predictions: Tensor, envs: Environments, contributions: Tensor, seen: Tensor
    ) -> Tensor:
        """Over Pearson's dispersion, as in quasi-likelihood: a longer tail would inflate them."""
        log_odds, weights = self._with_intercepts(predictions, envs).log_odds, self._weights(envs)
        counts, means, sizes = self._negative_binomial(log_odds[:, None], envs)
        squares = ((counts - means).square() / (means + means.square() / sizes))[:, 0].float()
        dispersion = (squares * weights).sum(1, True) / weights.sum(1, True).clamp(min=1)
        return super()._importances(predictions, envs, contributions, seen) / dispersion.clamp(
            min=1
        )

    def _negative_binomial(self, log_odds: Tensor, envs: Environments) -> tuple[Tensor, ...]:
        """The counts, their means, and the likeliest r, by the method of Berndt et al. (BHHH)."""
        counts, weights = self._successes[:, None].double(), self._weights(envs)[:, None]
        sizes = (self._trials - self._successes).amax(1)[:, None, None].double()
        means = sizes * log_odds.clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS).exp()
        for _ in range(SIZE_STEPS):
            slopes = (counts + sizes).digamma() - sizes.digamma() - (means / sizes).log1p()
            scores = sizes * (slopes + (means - counts) / (means + sizes))
            step = (weights * scores).sum(2, True) / (weights * scores.square()).sum(2, True)
            sizes = sizes * step.nan_to_num().clamp(-MAX_SIZE_STEP, MAX_SIZE_STEP).exp()
        return counts, means, sizes


def _maximise(
    envs: Environments, offsets: Tensor, inputs: Tensor, successes: Tensor, trials: Tensor
) -> _Fit:
    """The likelihood, over the slopes of (N, K, B) inputs and each environment's intercept."""
    log_odds = envs.by_row(envs.log_odds(successes, trials)) + envs.centred(offsets)
    successes, trials = envs.masked(successes), envs.masked(trials)
    slopes = torch.zeros_like(inputs[:, None, :, 0])
    prior = SLOPE_PRECISION * torch.eye(inputs.shape[1], dtype=torch.float64, device=inputs.device)
    moves = torch.ones_like(log_odds[:, :1])  # Each stops by itself, whatever else is in its batch.
    for _ in range(MAX_STEPS):
        chances = log_odds.sigmoid()
        errors, information = successes - trials * chances, trials * chances * (1 - chances)
        working = envs.weighted(torch.maximum(information, errors.abs() / MAX_WORKING_RESIDUAL))
        centred = working.centred(inputs)
        gradient = centred @ errors[:, :, None] - SLOPE_PRECISION * slopes.mT
        hessian = (working.masked(centred) @ centred.mT).double() + prior
        step = torch.linalg.solve_ex(hessian, gradient.double())[0].mT.to(inputs.dtype)
        shifts = errors @ envs.membership.T / working.counts.clamp(min=1)
        change = (step @ centred)[:, 0] + envs.by_row(shifts)
        slopes, log_odds = slopes + step * moves[:, None], log_odds.addcmul(change, moves)
        moves *= (working.masked(change.square()).sum(1) / envs.rows >= TOLERANCE)[:, None]
        if not moves.any():
            break
    chances = log_odds.sigmoid()
    return _Fit(log_odds, slopes, trials * chances * (1 - chances))
