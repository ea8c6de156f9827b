"""Minimising the networks' loss by minibatch Adam.

Each environment has its own intercept and noise variance. Steps come in blocks. Within a block
the variances are fixed, and each term on the weights is replaced by the ridge that has its gradient
at the block's start (a local quadratic approximation), so a step is one of weighted least squares.
A discrete output's residual is the derivative of its logistic loss, and its variance is 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dicd_cli.learners.adam import Adam
from dicd_cli.learners.loop import Loop
from dicd_cli.learners.memory import check_fits
from dicd_cli.learners.mlp import networks
from dicd_cli.learners.mlp.refined.likelihood import noise_variances
from dicd_cli.learners.mlp.refined.sample import Sample

# These sizes are tuned for speed against the gradient's noise.
BLOCK_STEPS = 10
BATCH_ROWS = 128

# Tuned. Later layers learn at this share of the first's rate, whose weights must grow large to fit
# a steep function. They have a Gaussian prior of this precision, against overfitting.
LATER_RATE = 0.2
LATER_PRECISION = 15.0

# The initial standard deviation of the preactivations. Tuned: tanh is curved there, not saturated.
INITIAL_SCALE = 1.3

# The running sums of squared residuals decay by this in a block. Tuned: lag against noise.
VARIANCE_DECAY = 0.3

# From the norms of the inputs' weights, (N, K − 1), and the share of the training that is done,
# to the derivative of the regularisation terms in those norms.
Regulariser = Callable[[Tensor, Tensor], Tensor]


class TrainingConfig(NamedTuple):
    hidden: tuple[int, ...]
    blocks: int
    rate: float
    lasso: float  # on the norm of each input's weights
    seed: int


class Design(NamedTuple):
    """Which channels N networks read and predict."""

    inputs: Tensor  # (N, K) channels, or (1, K) if all networks share them
    mask: Tensor  # (N, K), 1 for an input that the network may use
    children: Tensor  # (N,) channels
    targets: Tensor  # (N, channels): what a network predicts, as their combination; 0 if discrete
    rows: Tensor | None  # (N, rows), 1 where a network trains; None stands for all
    folds: int = 1


def training_rows(count: int, rows: Tensor, folds: int) -> Tensor:
    """(count, rows): network n holds row r out if n = r modulo `folds`, unless that is 1."""
    by_fold = (torch.arange(folds, device=rows.device)[:, None] != rows % folds) | (folds == 1)
    return by_fold.float().repeat(count // folds, 1)


def network_bytes(sample: Sample, config: TrainingConfig, inputs: int) -> int:
    """About the peak memory of a `Training`, for each network with so many inputs."""
    environments = len(sample.membership)
    one = networks.Architecture(1, inputs, config.hidden, networks.TANH, environments=environments)
    # Beside the step: its inputs, and a few values for each row of a block and of the sample.
    floats = inputs * BATCH_ROWS + 6 * BLOCK_STEPS * BATCH_ROWS + 5 * sample.rows
    return one.training_bytes(BATCH_ROWS) + 4 * floats


class Training:
    def __init__(
        self, sample: Sample, design: Design, config: TrainingConfig, regulariser: Regulariser
    ) -> None:
        self._sample, self._design, self._config = sample, design, config
        self._regulariser = regulariser
        self._rng = np.random.default_rng(config.seed)
        envs = sample.environments
        count, inputs = design.mask.shape
        self._architecture = networks.Architecture(
            count, inputs, config.hidden, networks.TANH, environments=len(envs.counts)
        )
        check_fits(sample.values.device, count * network_bytes(sample, config, inputs))
        self._parameters = self._architecture.zeros(sample.values.device)
        self.layers = self._architecture.layers(self._parameters)
        self._initialise_weights()
        self._workspace = networks.Workspace(self._architecture, self._parameters, BATCH_ROWS)
        self._adam = Adam(self._parameters)
        self._by_row = sample.values.T.contiguous()  # Whole rows are the quickest to gather.
        self._inputs = sample.values.new_empty(len(design.inputs), inputs, BATCH_ROWS)

        self._rates = torch.full_like(self._parameters, LATER_RATE)
        self._architecture.layers(self._rates).first.copy_(design.mask[:, None])
        self._decay = torch.full_like(self._parameters, LATER_PRECISION / sample.rows)
        decay = self._architecture.layers(self._decay)
        decay.first.zero_()
        decay.intercepts.zero_()
        self._input_decay = decay.first[:, :, 1:]

        self._logit_scales = sample.logit_scales[design.children, None]
        self._is_discrete = self._logit_scales > 0
        self._any_discrete = bool(self._is_discrete.any())
        successes, trials = self._outcomes(sample.values)
        self._rows = design.rows
        if self._any_discrete:
            reached = ((trials > 0) | ~self._is_discrete).float()
            self._rows = reached if design.rows is None else reached * design.rows
        if self._rows is not None:
            envs = envs.weighted(self._rows)
        self._varies, self._counts = sample.varies[design.children], envs.counts
        # The lasso is set to the noise of a gradient, which fewer rows would lower.
        self._boosts = (sample.rows / envs.rows[..., None]).sqrt()

        # The running sums start as if one batch had been predicted by the intercepts alone.
        targets = design.targets @ sample.values
        logits = envs.log_odds(successes, trials) / self._logit_scales
        intercepts = torch.where(self._is_discrete, logits, envs.means(targets))
        self.layers.intercepts.copy_(intercepts[:, None])
        self._seen = (envs.counts * BATCH_ROWS / sample.rows).expand(count, -1).clone()
        self._squares = envs.sums(envs.centred(targets) ** 2) * BATCH_ROWS / sample.rows

    def run(self, loop: Loop) -> None:
        sample, blocks = self._sample, self._config.blocks
        if not blocks:
            return
        drawn = blocks * BLOCK_STEPS * BATCH_ROWS
        epochs = [self._rng.permutation(sample.rows) for _ in range(-(-drawn // sample.rows))]
        rows = np.concatenate(epochs)[:drawn].reshape(blocks, -1)
        shares = (np.arange(blocks) + 0.5) / blocks
        # The rate warms up for two blocks, and falls to 0 over the second half.
        rates = self._config.rate * np.minimum(np.minimum(shares * blocks / 2, 1), 2 * (1 - shares))
        loop.run(self._block, [sample.indices(rows), sample.floats(rates), sample.floats(shares)])

    def input_norms(self) -> Tensor:
        """(N, K − 1): of each input's weights, smoothed so that a lasso's ridge is finite at 0."""
        return (self.layers.first[:, :, 1:].square().sum(1) + 1e-4).sqrt()

    def _block(self, rows: Tensor, rate: Tensor, share: Tensor) -> Tensor:
        norms = self.input_norms()
        self._input_decay.copy_((self._regulariser(norms, share) / norms)[:, None])
        rates = self._rates * rate
        mean_squares = self._squares / self._seen.clamp(min=1e-9)
        variances = noise_variances(mean_squares, self._counts * self._varies)
        precisions = self._varies / variances.masked_fill(self._is_discrete, 1)

        values, membership = self._by_row.index_select(0, rows).T, self._sample.membership[:, rows]
        allowed = training_rows(len(self._design.children), rows, self._design.folds)
        if self._rows is not None:
            allowed *= self._rows.index_select(1, rows)
        weights = (precisions * self._boosts) @ membership * allowed / BATCH_ROWS
        residuals = _by_step(-self._design.targets @ values)
        for batch in zip(*map(_by_step, (values, membership, weights)), residuals, strict=True):
            self._adam.step(self._gradient(*batch), rates)

        squares = residuals.transpose(0, 1).flatten(1).square() * allowed
        self._squares.addmm_(squares, membership.T, beta=VARIANCE_DECAY)
        self._seen.addmm_(allowed, membership.T, beta=VARIANCE_DECAY)
        return (squares.mean(1) + 1e-30).log().mean() / 2

    def _outcomes(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """(N, B) successes and trials. They mean nothing for a continuous output."""
        children = self._design.children
        return values.index_select(0, children), values.index_select(0, children + 1)

    def _linked(self, values: Tensor, residuals: Tensor) -> Tensor:
        """(N, B): the loss's derivatives in the outputs, from the outputs less the targets."""
        if not self._any_discrete:
            return residuals
        successes, trials = self._outcomes(values)
        errors = trials * (residuals * self._logit_scales).sigmoid() - successes
        return torch.where(self._is_discrete, errors * self._logit_scales, residuals)

    def _gradient(
        self, values: Tensor, membership: Tensor, weights: Tensor, residuals: Tensor
    ) -> Tensor:
        """`residuals` comes in as minus the targets, and the outputs are added to it."""
        inputs = self._inputs
        torch.index_select(values, 0, self._design.inputs.view(-1), out=inputs.flatten(0, 1))
        self._workspace.add_outputs(inputs, membership, residuals[:, None])
        errors = self._linked(values, residuals) * weights
        self._workspace.backward(inputs, membership, errors[:, None])
        return self._workspace.gradient.addcmul_(self._parameters, self._decay)

    def _initialise_weights(self) -> None:
        """Common random numbers: a channel starts alike in every network, so fits compare well."""
        sample, design, layers = self._sample, self._design, self.layers

        def normal(*shape: int) -> Tensor:
            return sample.floats(self._rng.standard_normal(shape))

        by_channel = normal(len(sample.values), self._config.hidden[0])
        scales = INITIAL_SCALE * design.mask * design.mask.sum(1, True).rsqrt()
        scales[:, 0] = 0.5  # the biases
        layers.first.copy_(by_channel[design.inputs].mT * scales[:, None])
        for weights, _ in layers.middle:
            weights.copy_(normal(*weights.shape[1:]) / weights.shape[2] ** 0.5)
        layers.last.copy_(0.05 * normal(layers.last.shape[2]))


def _by_step(matrix: Tensor) -> Tensor:
    """(steps, n, B), from a block's (n, steps × B)."""
    return torch.unflatten(matrix, 1, (BLOCK_STEPS, BATCH_ROWS)).transpose(0, 1).contiguous()
