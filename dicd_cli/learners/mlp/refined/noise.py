"""How well predictions explain a channel: −2 log-likelihood a row, under a flexible noise."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from dicd_cli.learners.mlp.refined.sample import Environments

# An environment's variance is drawn toward the typical one, as if by this many more rows.
PRIOR_ROWS = 10.0

# In standard units. It bounds the likelihood, above the rounding of single precision.
VARIANCE_FLOOR = 1e-7

# The residuals' density is a histogram over this many deviations each way, smoothed by a kernel.
_REACH = 8.0
_BIN_WIDTH = 0.1

# No prediction of a two-valued channel counts as surer than this.
_LEAST_CHANCE = 0.02


class Noise(NamedTuple):
    """What is left of N targets."""

    residuals: Tensor  # (N, B), centred in each environment
    offsets: Tensor  # (N, E), what centring took off
    gains: Tensor  # (N, B), the factor on the predictions in each row's environment
    precisions: Tensor  # (N, B), 0 in an environment where the target is constant
    loss: Tensor  # (N,), Gaussian


def noise_variances(mean_squares: Tensor, counts: Tensor) -> Tensor:
    """(N, E), from the residuals' mean squares and the numbers of rows behind them."""
    mean_squares = mean_squares + VARIANCE_FLOOR
    mean = (mean_squares * counts).sum(1, True) / counts.sum(1, True).clamp(min=1)
    # A geometric mean is not ruled by one very noisy environment.
    logs = (mean_squares + mean / (counts + 1)).log()
    typical = ((logs * counts).sum(1, True) / counts.sum(1, True).clamp(min=1)).exp()
    return torch.lerp(typical, mean_squares, counts / (counts + PRIOR_ROWS))


def fit_noise(targets: Tensor, predictions: Tensor, varies: Tensor, where: Environments) -> Noise:
    """Each environment has its own intercept and variance.

    An environment may also buy a gain on the predictions: an instrument's setting changes it,
    and an intervention sets it to 0.
    """
    rows = targets.shape[1]
    free = (where.counts - 1).clamp(min=0) * varies
    offsets = where.means(targets - predictions)
    targets, predictions = where.centred(targets), where.centred(predictions)
    residuals = targets - predictions
    squares = where.sums(residuals.square())
    overlap = where.sums(residuals * predictions)
    extra_gains = overlap / (where.sums(predictions.square()) + VARIANCE_FLOOR)
    variances = noise_variances(squares / free.clamp(min=1), free)
    left = (squares - extra_gains * overlap).clamp(min=0)
    price = 2 * math.log(rows)
    prior = PRIOR_ROWS * variances
    saving = free * ((squares + prior) / (left + prior)).log()
    changed = (saving > price) & (len(where.counts) > 1)

    gains = 1 + where.spread(extra_gains * changed)
    squares = torch.where(changed, left, squares)
    variances = noise_variances(squares / free.clamp(min=1), free)
    costs = free * (variances.log() - 1) + varies * squares / variances + price * changed
    precisions = where.spread(varies * (free > 0) / variances)
    return Noise(targets - gains * predictions, offsets, gains, precisions, costs.sum(1) / rows)


def shape_credit(noise: Noise) -> Tensor:
    """(N,): how much lower the loss is with the residuals' own density than with a Gaussian.

    Without it, a cause that is not Gaussian is often better predicted from its effect than the
    effect is from it.
    """
    used = (noise.precisions > 0).to(noise.residuals.dtype)
    standard = noise.residuals * noise.precisions.sqrt()
    counts = used.sum(1, True).clamp(min=1)
    standard = standard * (standard.square().sum(1, True) / counts + VARIANCE_FLOOR).rsqrt()
    grid = torch.arange(
        -_REACH, _REACH + _BIN_WIDTH / 2, _BIN_WIDTH, dtype=used.dtype, device=used.device
    )
    bins = ((standard.clamp(-_REACH, _REACH) + _REACH) / _BIN_WIDTH).round().long()
    histogram = used.new_zeros(len(used), len(grid)).scatter_add_(1, bins, used) / counts
    bandwidth = 0.9 * standard.shape[1] ** -0.2  # Silverman's rule
    density = histogram @ (-((grid[:, None] - grid) / bandwidth).square() / 2).softmax(1)
    entropy = -(density * density.clamp(min=1e-30).log()).sum(1) + math.log(_BIN_WIDTH)
    gaussian = math.log(2 * math.pi * math.e * (1 + bandwidth**2))
    credit: Tensor = (gaussian - 2 * entropy) * used.mean(1)
    return credit


def change_cost(noise: Noise, where: Environments, price: float, targeted: Tensor) -> Tensor:
    """(N,): the price of the environments in which a mechanism departs from the typical one.

    A cause's shift passes through the true mechanisms and leaves them as they were, so the true
    graph has the fewest changes. One that is `targeted`, (N, E), is known and so free.
    """
    precisions = where.means(noise.precisions)
    counts = where.counts * (precisions > 0)
    ratios = _median(precisions, counts) / precisions.clamp(min=VARIANCE_FLOOR)
    shifts = (noise.offsets - _median(noise.offsets, counts)).square() * _median(precisions, counts)
    # What sharing the typical intercept and variance would add to the loss.
    sharing = (ratios - 1 - ratios.clamp(min=VARIANCE_FLOOR).log() + shifts) * counts
    return ((sharing / where.counts.sum()).clamp(max=price) * ~targeted).sum(1)


def _median(values: Tensor, counts: Tensor) -> Tensor:
    """(N, 1): over rows, of values that are given by environment."""
    ranked, order = values.sort(dim=1, stable=True)
    below = counts.gather(1, order).cumsum(1) < counts.sum(1, True) / 2
    return ranked.gather(1, below.sum(1, True))


def two_valued_loss(values: Tensor, noise: Noise) -> Tensor:
    """(N,): the Bernoulli loss, with each prediction read as a chance."""
    span = (values.amax(1) - values.amin(1))[:, None].clamp(min=VARIANCE_FLOOR)
    towards_other = torch.where(values > 0, noise.residuals, -noise.residuals) / span
    chances = (1 - towards_other).clamp(_LEAST_CHANCE, 1)
    return -2 * chances.log().mean(1)
