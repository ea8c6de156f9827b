"""Regressions of continuous outputs, and the linear algebra that all regressions share.

Each of the E environments has its own intercept and noise variance.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from dicd_cli.learners.mlp.refined.regressions import Derivatives, Regressions, repeat_folds
from dicd_cli.learners.mlp.refined.sample import Environments, Sample

# An environment's variance is shrunk toward the pooled one, by a prior worth this many rows.
PRIOR_ROWS = 10.0

# About the rounding error of single precision, in standard units. It bounds the likelihood.
VARIANCE_FLOOR = 1e-7

# The residuals' density is estimated on a grid, in standard deviations.
GRID_LIMIT = 8.0
GRID_STEP = 0.1

# Where a linear fit leaves less than this share of the variance, a network learns its residuals.
# Tuned: elsewhere a linear start hinders the fit of a function that saturates.
NEARLY_LINEAR = 0.02


class Noise(NamedTuple):
    """What predictions leave of N targets."""

    residuals: Tensor  # (N, B), centred in each environment
    intercepts: Tensor  # (N, E)
    gains: Tensor  # (N, B), the factor on the predictions in each row's environment
    precisions: Tensor  # (N, B), 0 in a row that is not counted, or where the target is constant
    loss: Tensor  # (N,), Gaussian

    def regression_weights(self) -> Tensor:
        """(N, B): the precisions. An environment with a gain of its own is nearly left out."""
        return torch.where(self.gains == 1, self.precisions, self.precisions * 1e-3)


class GaussianRegressions(Regressions):
    """An input's importance is the log of the factor by which the residual variance grows."""

    def __init__(self, sample: Sample, children: Tensor, inputs: Tensor, folds: int) -> None:
        super().__init__(sample, children, inputs, folds)
        self._targets, self._varies = sample.values[children], sample.varies[children]
        centred = sample.centred[children]
        slopes, linear = fit_linear(
            sample.centred[inputs[:, 1:]], centred, self._varies, sample.environments
        )
        self._weights = linear.regression_weights()
        shares = self._weights / self._weights.sum(1, True).clamp(min=VARIANCE_FLOOR)
        total, residual = (
            (shares * each.square()).sum(1) + VARIANCE_FLOOR for each in (centred, linear.residuals)
        )
        nearly_linear = residual < NEARLY_LINEAR * total
        self._linear_part = slopes * nearly_linear[:, None, None]
        self.scales = torch.where(nearly_linear, residual, total).sqrt()

    def network_targets(self) -> Tensor:
        """Each has variance 1."""
        targets = self.scales.new_zeros(len(self._children), len(self._sample.values))
        targets.scatter_(1, self._inputs[:, 1:], -self._linear_part[:, 0])
        targets.scatter_(1, self._children[:, None], 1.0)
        return targets / self.scales[:, None]

    def _slopes(self, outputs: Tensor, envs: Environments) -> Tensor:
        inputs, folds = self._sample.centred[self._inputs[:, 1:]], self._folds
        inputs = inputs if envs.weights is None else envs.centred(inputs)
        targets = envs.centred(self._targets[:, None] - outputs.view(len(inputs), folds, -1))
        weights = self._training_weights(envs.masked(self._weights))
        return regress(repeat_folds(inputs, folds), targets.flatten(0, 1)[:, None], weights)

    def _loss(self, predictions: Tensor, envs: Environments) -> Tensor:
        return fit_noise(self._targets, predictions, self._varies, envs).loss

    def _corrections(self, predictions: Tensor, envs: Environments, cap: float) -> Tensor:
        sample, children = self._sample, self._children
        noise = fit_noise(self._targets, predictions, self._varies, envs)
        precisions, targeted = envs.means(noise.precisions), sample.targeted[children]
        changes = change_penalty(noise.intercepts, precisions, envs, cap, targeted)
        return changes - 2 * negentropy(noise, envs) * ~sample.is_tied[children]

    def _unique(self, predictions: Tensor, envs: Environments, same: Tensor) -> Tensor:
        return residualise(self._sample.centred[self._inputs[:, 1:]], same)

    def _derivatives(self, predictions: Tensor, envs: Environments) -> Derivatives:
        noise = fit_noise(self._targets, predictions, self._varies, envs)
        return Derivatives(noise.precisions * noise.residuals, noise.precisions, noise.gains)

    def _importances(
        self, predictions: Tensor, envs: Environments, contributions: Tensor, seen: Tensor
    ) -> Tensor:
        noise = fit_noise(self._targets, predictions, self._varies, envs)
        without = envs.centred(contributions).mul_(noise.gains[:, None])
        without += noise.residuals[:, None]
        precisions = noise.precisions[:, None] * seen
        residual, total, grown = (
            (each.square() * precisions).sum(2) + VARIANCE_FLOOR
            for each in (noise.residuals[:, None], envs.centred(self._targets)[:, None], without)
        )
        # A refit without the input would do no worse than the intercepts alone.
        return (torch.minimum(grown, total) / residual).log()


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
    dof = (envs.counts - 1).clamp(min=0) * varies
    intercepts = envs.means(targets - predictions)
    targets, predictions = envs.centred(targets), envs.centred(predictions)
    residuals = targets - predictions
    squares = envs.sums(residuals.square())
    products = envs.sums(residuals * predictions)
    extra_gains = products / (envs.sums(predictions.square()) + VARIANCE_FLOOR)
    squares_with_gain = (squares - extra_gains * products).clamp(min=0)
    penalty = 2 * math.log(targets.shape[1])
    prior = PRIOR_ROWS * noise_variances(squares / dof.clamp(min=1), dof)
    saving = dof * ((squares + prior) / (squares_with_gain + prior)).log()
    changed = (saving > penalty) & (len(envs.membership) > 1)

    gains = 1 + envs.by_row(extra_gains * changed)
    squares = torch.where(changed, squares_with_gain, squares)
    variances = noise_variances(squares / dof.clamp(min=1), dof)
    losses = dof * (variances.log() - 1) + varies * squares / variances + penalty * changed
    precisions, loss = envs.on_rows(varies * (dof > 0) / variances), losses.sum(1) / envs.rows
    return Noise(targets - gains * predictions, intercepts, gains, precisions, loss)


def negentropy(noise: Noise, envs: Environments) -> Tensor:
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
    return torch.mul(gaussian_entropy - entropy, used.sum(1) / envs.rows)


def change_penalty(
    intercepts: Tensor, precisions: Tensor, envs: Environments, cap: float, targeted: Tensor
) -> Tensor:
    """(N,): up to `cap` for each environment whose intercept or variance is not the median one.

    A cause's shift passes through the true mechanisms and leaves them as they were, so the true
    graph has the fewest changes. One that is `targeted` is known and so free. All are (N, E).
    """
    counts = envs.counts * (precisions > 0)
    typical = _weighted_median(precisions, counts)
    ratios = typical / precisions.clamp(min=VARIANCE_FLOOR)
    shifts = (intercepts - _weighted_median(intercepts, counts)).square() * typical
    # Twice the KL divergence from the median Gaussian: what sharing it would add to the loss.
    sharing = (ratios - 1 - ratios.clamp(min=VARIANCE_FLOOR).log() + shifts) * counts
    return ((sharing / envs.rows[..., None]).clamp(max=cap) * ~targeted).sum(1)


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


def residualise(inputs: Tensor, same: Tensor, weights: Tensor | None = None) -> Tensor:
    """(N, K, B): the residuals of each centred input's linear regression on the others.

    `same`, (N, K, K), is 1 for inputs that act together. They are no others to one another.
    """
    weighted = inputs if weights is None else inputs * weights[:, None]
    precision = torch.linalg.inv_ex(_with_ridge(weighted @ inputs.mT / inputs.shape[2]))[0]
    mixing: Tensor = torch.linalg.solve_ex(precision * same, precision)[0]
    return mixing.to(inputs.dtype) @ inputs


def _with_ridge(gram: Tensor) -> Tensor:
    """The relative ridge covers single precision's rounding, and the absolute one the padding."""
    gram = gram.double()
    gram.diagonal(dim1=1, dim2=2).mul_(1 + 1e-6).add_(1e-9)
    return gram
