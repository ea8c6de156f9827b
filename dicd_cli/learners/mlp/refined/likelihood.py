"""The loss of N regressions on B rows, as −2 log-likelihood a row, and their linear fits.

Each of the E environments has its own intercept and noise variance.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from dicd_cli.learners.mlp.refined.sample import Environments

# An environment's variance is shrunk toward the pooled one, by a prior worth this many rows.
PRIOR_ROWS = 10.0

# About the rounding error of single precision, in standard units. It bounds the likelihood.
VARIANCE_FLOOR = 1e-7

# The residuals' density is estimated on a grid, in standard deviations.
GRID_LIMIT = 8.0
GRID_STEP = 0.1

# A linear probability can leave [0, 1], so it is clipped. Tuned: it bounds the loss of one row.
MIN_PROBABILITY = 0.02


class Noise(NamedTuple):
    """What predictions leave of N targets."""

    residuals: Tensor  # (N, B), centred in each environment
    intercepts: Tensor  # (N, E)
    gains: Tensor  # (N, B), the factor on the predictions in each row's environment
    precisions: Tensor  # (N, B), 0 in an environment where the target is constant
    loss: Tensor  # (N,), Gaussian

    def regression_weights(self) -> Tensor:
        """(N, B): the precisions. An environment with a gain of its own is nearly left out."""
        return torch.where(self.gains == 1, self.precisions, self.precisions * 1e-3)


def noise_variances(mean_squares: Tensor, counts: Tensor) -> Tensor:
    """(N, E), from the residuals' mean squares and the numbers of rows behind them."""
    mean_squares = mean_squares + VARIANCE_FLOOR
    mean = (mean_squares * counts).sum(1, True) / counts.sum(1, True).clamp(min=1)
    # Pooling by the geometric mean is robust to one very noisy environment.
    logs = (mean_squares + mean / (counts + 1)).log()
    pooled = ((logs * counts).sum(1, True) / counts.sum(1, True).clamp(min=1)).exp()
    return torch.lerp(pooled, mean_squares, counts / (counts + PRIOR_ROWS))


def fit_noise(targets: Tensor, predictions: Tensor, varies: Tensor, envs: Environments) -> Noise:
    """An environment also gets a gain on the predictions, if that saves twice the BIC penalty.

    An instrument's setting changes the gain, and a hard intervention sets it to 0.
    """
    rows = targets.shape[1]
    dof = (envs.counts - 1).clamp(min=0) * varies
    intercepts = envs.means(targets - predictions)
    targets, predictions = envs.centred(targets), envs.centred(predictions)
    residuals = targets - predictions
    squares = envs.sums(residuals.square())
    products = envs.sums(residuals * predictions)
    extra_gains = products / (envs.sums(predictions.square()) + VARIANCE_FLOOR)
    squares_with_gain = (squares - extra_gains * products).clamp(min=0)
    penalty = 2 * math.log(rows)
    prior = PRIOR_ROWS * noise_variances(squares / dof.clamp(min=1), dof)
    saving = dof * ((squares + prior) / (squares_with_gain + prior)).log()
    changed = (saving > penalty) & (len(envs.counts) > 1)

    gains = 1 + envs.by_row(extra_gains * changed)
    squares = torch.where(changed, squares_with_gain, squares)
    variances = noise_variances(squares / dof.clamp(min=1), dof)
    losses = dof * (variances.log() - 1) + varies * squares / variances + penalty * changed
    precisions = envs.by_row(varies * (dof > 0) / variances)
    return Noise(targets - gains * predictions, intercepts, gains, precisions, losses.sum(1) / rows)


def negentropy(noise: Noise) -> Tensor:
    """(N,): with the residuals' kernel density for the Gaussian, the loss falls by twice this.

    Under a Gaussian loss, a non-Gaussian cause is often better predicted from its effect than the
    effect is from it.
    """
    used = (noise.precisions > 0).to(noise.residuals.dtype)
    standard = noise.residuals * noise.precisions.sqrt()
    counts = used.sum(1, True).clamp(min=1)
    standard = standard * (standard.square().sum(1, True) / counts + VARIANCE_FLOOR).rsqrt()
    grid = torch.arange(
        -GRID_LIMIT, GRID_LIMIT + GRID_STEP / 2, GRID_STEP, dtype=used.dtype, device=used.device
    )
    bins = ((standard.clamp(-GRID_LIMIT, GRID_LIMIT) + GRID_LIMIT) / GRID_STEP).round().long()
    histogram = used.new_zeros(len(used), len(grid)).scatter_add_(1, bins, used) / counts
    bandwidth = 0.9 * standard.shape[1] ** -0.2  # Silverman's rule
    density = histogram @ (-((grid[:, None] - grid) / bandwidth).square() / 2).softmax(1)
    entropy = -(density * density.clamp(min=1e-30).log()).sum(1) + math.log(GRID_STEP)
    gaussian_entropy = math.log(2 * math.pi * math.e * (1 + bandwidth**2)) / 2
    return torch.mul(gaussian_entropy - entropy, used.mean(1))


def bernoulli_loss(values: Tensor, noise: Noise) -> Tensor:
    """(N,), for binary targets, with each prediction read as a probability."""
    span = (values.amax(1) - values.amin(1))[:, None].clamp(min=VARIANCE_FLOOR)
    towards_other = torch.where(values > 0, noise.residuals, -noise.residuals) / span
    return -2 * (1 - towards_other).clamp(MIN_PROBABILITY, 1).log().mean(1)


def change_penalty(noise: Noise, envs: Environments, cap: float, targeted: Tensor) -> Tensor:
    """(N,): up to `cap` for each environment whose intercept or variance is not the median one.

    A cause's shift passes through the true mechanisms and leaves them as they were, so the true
    graph has the fewest changes. One that is `targeted`, (N, E), is known and so free.
    """
    precisions = envs.means(noise.precisions)
    counts = envs.counts * (precisions > 0)
    typical = _weighted_median(precisions, counts)
    ratios = typical / precisions.clamp(min=VARIANCE_FLOOR)
    shifts = (noise.intercepts - _weighted_median(noise.intercepts, counts)).square() * typical
    # Twice the KL divergence from the median Gaussian: what sharing it would add to the loss.
    sharing = (ratios - 1 - ratios.clamp(min=VARIANCE_FLOOR).log() + shifts) * counts
    return ((sharing / envs.counts.sum()).clamp(max=cap) * ~targeted).sum(1)


def _weighted_median(values: Tensor, counts: Tensor) -> Tensor:
    ranked, order = values.sort(dim=1, stable=True)
    below = counts.gather(1, order).cumsum(1) < counts.sum(1, True) / 2
    return ranked.gather(1, below.sum(1, True))


def fit_linear(
    inputs: Tensor, targets: Tensor, varies: Tensor, envs: Environments
) -> tuple[Tensor, Noise]:
    """Slopes and noise by feasible generalised least squares, which reweights twice."""
    weights = envs.by_row(varies)
    for _ in range(3 if len(envs.counts) > 1 else 1):
        slopes = regress(inputs, targets[:, None], weights)
        noise = fit_noise(targets, (slopes @ inputs)[:, 0], varies, envs)
        weights = noise.regression_weights()
    return slopes, noise


def regress(inputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """(N, T, K) slopes, from centred inputs (N, K, B) and targets (N, T, B), and weights (N, B).

    On a GPU `torch.linalg.lstsq` assumes full rank, which padded inputs lack.
    """
    weighted = inputs * (weights / inputs.shape[2])[:, None]
    sides = (weighted @ targets.mT).double()
    slopes: Tensor = torch.linalg.solve_ex(_with_ridge(weighted @ inputs.mT), sides)[0]
    return slopes.mT.to(inputs.dtype)


def residualise(inputs: Tensor) -> Tensor:
    """(N, K, B): the residuals of each centred input's linear regression on the others."""
    precision = torch.linalg.inv_ex(_with_ridge(inputs @ inputs.mT / inputs.shape[2]))[0]
    mixing: Tensor = precision / precision.diagonal(dim1=1, dim2=2)[:, :, None]
    return mixing.to(inputs.dtype) @ inputs


def _with_ridge(gram: Tensor) -> Tensor:
    """The relative ridge covers single precision's rounding, and the absolute one the padding."""
    gram = gram.double()
    gram.diagonal(dim1=1, dim2=2).mul_(1 + 1e-6).add_(1e-9)
    return gram
