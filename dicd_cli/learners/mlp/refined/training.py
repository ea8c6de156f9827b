"""Minimising the networks' Gaussian likelihood with the DICD penalty, by minibatches.

Each environment has its own intercept and noise variance. Steps come in blocks. Within a block
the variances are fixed, and every term on the weights is a ridge that touches it at the block's
start, so a step is one weighted regression.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dicd_cli.arrays import Places
from dicd_cli.learners.adam import Adam
from dicd_cli.learners.loop import Loop
from dicd_cli.learners.mlp.environment_rows import draw_from_environments
from dicd_cli.learners.mlp.networks import TANH, Architecture, Workspace
from dicd_cli.learners.mlp.penalty import PenaltyBatch, penalty_gradient
from dicd_cli.learners.mlp.refined.folds import training_rows
from dicd_cli.learners.mlp.refined.noise import noise_variances
from dicd_cli.learners.mlp.refined.sample import Sample

BLOCK_STEPS = 10
BATCH_ROWS = 128

# Later layers learn more slowly than the first, whose units must travel far to become steep.
LATER_RATE = 0.2

# A Gaussian prior on the later layers: this over the number of rows is their ridge.
LATER_PRIOR = 15.0

# Of the first layer's sums at the start.
START_SPREAD = 1.3

# The share of the running sums of squared residuals that is kept from one block to the next.
VARIANCE_MEMORY = 0.3

# Once in a block, the penalty is taken on two batches from each of a few environments.
PENALTY_ENVIRONMENTS = 4
PENALTY_ROWS = 32

# Under the root of an input's squared weights, so that a lasso's ridge stays finite at 0.
SIZE_FLOOR = 1e-4

# From the sizes of the inputs' weights, (N, K − 1), and the share of the training that is done,
# to the derivative in those sizes of the terms on them.
Pressure = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Plan:
    hidden: tuple[int, ...]
    blocks: int
    rate: float
    invariance: float
    lasso: float  # on the length of each input's weights
    seed: int


@dataclass(frozen=True, eq=False)
class Wiring:
    """Which channels N networks read and predict."""

    inputs: Tensor  # (N, K) channels, or (1, K) if all networks share them
    open_inputs: Tensor  # (N, K), 1 for an input that the network may use
    children: Tensor  # (N,) channels
    targets: Tensor  # (N, channels): what a network predicts, as a sum of channels
    folds: int = 1

    def training_rows(self, rows: Tensor) -> Tensor:
        return training_rows(len(self.children), rows, self.folds)


class Training:
    def __init__(self, sample: Sample, wiring: Wiring, plan: Plan, pressure: Pressure) -> None:
        self._sample, self._wiring, self._plan, self._pressure = sample, wiring, plan, pressure
        self._rng = np.random.default_rng(plan.seed)
        networks, inputs = wiring.open_inputs.shape
        environments = len(sample.membership)
        self._architecture = Architecture(networks, inputs, plan.hidden, TANH, 1, environments)
        self._parameters = self._architecture.zeros(sample.values.device)
        self.layers = self._architecture.layers(self._parameters)
        self._draw_start()
        self._workspace = Workspace(self._architecture, self._parameters, BATCH_ROWS)
        self._adam = Adam(self._parameters)
        self._inputs = sample.values.new_empty(len(wiring.inputs), inputs, BATCH_ROWS)

        self._rates = torch.full_like(self._parameters, LATER_RATE)
        self._architecture.layers(self._rates).first.copy_(wiring.open_inputs[:, None])
        self._decay = torch.full_like(self._parameters, LATER_PRIOR / sample.rows)
        decay = self._architecture.layers(self._decay)
        decay.first.zero_()
        decay.intercepts.zero_()
        self._input_decay = decay.first[:, :, 1:]

        self._varies = sample.varies[wiring.children]
        self._counts = sample.where.counts
        targets = wiring.targets @ sample.values
        self.layers.intercepts.copy_(sample.where.means(targets)[:, None])
        self._seen = (self._counts * BATCH_ROWS / sample.rows).repeat(networks, 1)
        self._squares = (
            sample.where.sums(sample.where.centred(targets) ** 2) * BATCH_ROWS / sample.rows
        )

    def run(self, loop: Loop) -> None:
        sample, blocks = self._sample, self._plan.blocks
        if not blocks:
            return
        drawn = blocks * BLOCK_STEPS * BATCH_ROWS
        passes = [self._rng.permutation(sample.rows) for _ in range(-(-drawn // sample.rows))]
        rows = np.concatenate(passes)[:drawn].reshape(blocks, -1)
        shares = (np.arange(blocks) + 0.5) / blocks
        # The rate warms up for two blocks, and falls to nothing over the second half.
        rates = self._plan.rate * np.minimum(np.minimum(shares * blocks / 2, 1), 2 * (1 - shares))
        tables = [sample.places(rows), sample.tensor(rates), sample.tensor(shares)]
        if self._plan.invariance and len(sample.membership) > 1:
            tables.append(sample.places(self._draw_penalty_rows()))
        loop.run(self._block, tables)

    def input_sizes(self) -> Tensor:
        """(N, K − 1): the length of each input's weights."""
        return (self.layers.first[:, :, 1:].square().sum(1) + SIZE_FLOOR).sqrt()

    def _block(
        self, rows: Tensor, rate: Tensor, share: Tensor, penalty_rows: Tensor | None = None
    ) -> Tensor:
        sizes = self.input_sizes()
        self._input_decay.copy_((self._pressure(sizes, share) / sizes)[:, None])
        rates = self._rates * rate
        variances = noise_variances(
            self._squares / self._seen.clamp(min=1e-9), self._counts * self._varies
        )
        precisions = self._varies / variances

        values, membership = self._sample.values[:, rows], self._sample.membership[:, rows]
        allowed = self._wiring.training_rows(rows)
        weights = precisions @ membership * allowed / BATCH_ROWS
        residuals = _by_step(-self._wiring.targets @ values)
        steps = zip(*map(_by_step, (values, membership, weights)), residuals, strict=True)
        for step, (channels, environments, row_weights, residual) in enumerate(steps):
            gradient = self._gradient(channels, environments, row_weights, residual)
            if step == 0 and penalty_rows is not None:
                gradient += BLOCK_STEPS * self._penalty_gradient(penalty_rows, precisions)
            self._adam.step(gradient, rates)

        squares = residuals.transpose(0, 1).flatten(1).square() * allowed
        self._squares.addmm_(squares, membership.T, beta=VARIANCE_MEMORY)
        self._seen.addmm_(allowed.to(squares.dtype), membership.T, beta=VARIANCE_MEMORY)
        return (squares.mean(1) + 1e-30).log().mean() / 2

    def _gradient(
        self, channels: Tensor, membership: Tensor, weights: Tensor, residual: Tensor
    ) -> Tensor:
        """`residual` comes in as minus the targets."""
        inputs = self._inputs
        torch.index_select(channels, 0, self._wiring.inputs.view(-1), out=inputs.flatten(0, 1))
        self._workspace.add_outputs(inputs, membership, residual[:, None])
        self._workspace.backward(inputs, membership, (residual * weights)[:, None])
        return self._workspace.gradient.addcmul_(self._parameters, self._decay)

    def _penalty_gradient(self, rows: Tensor, precisions: Tensor) -> Tensor:
        """The likelihood's penalty times the noise variance, so that it grows as the loss does."""
        environments = len(rows)
        rows = rows.view(-1)
        values, membership = self._sample.values[:, rows], self._sample.membership[:, rows]
        weights = precisions @ membership * self._wiring.training_rows(rows)
        batch = PenaltyBatch(
            inputs=values[self._wiring.inputs],
            membership=membership,
            targets=(self._wiring.targets @ values)[:, None],
            weights=weights[:, None] / PENALTY_ROWS,
            environments=environments,
            parts=2,
        )
        variances = self._sample.rows / (precisions @ self._counts).clamp(min=1)
        factors = self._plan.invariance / environments * variances
        return penalty_gradient(self._architecture, self._parameters, batch, factors)

    def _draw_penalty_rows(self) -> Places:
        """(blocks, environments, rows). Environments are drawn in proportion to their rows."""
        environment_of_row = self._sample.membership.argmax(0).cpu().numpy()
        count = min(len(self._counts), PENALTY_ENVIRONMENTS)
        drawn = self._rng.choice(environment_of_row, (self._plan.blocks, count))
        return draw_from_environments(environment_of_row, drawn, 2 * PENALTY_ROWS, self._rng)

    def _draw_start(self) -> None:
        """A channel has the same weights in every network, so rival fits differ less by luck."""
        sample, wiring, layers = self._sample, self._wiring, self.layers

        def normal(*shape: int) -> Tensor:
            return sample.tensor(self._rng.standard_normal(shape))

        by_channel = normal(len(sample.values), self._plan.hidden[0])
        scales = START_SPREAD * wiring.open_inputs * wiring.open_inputs.sum(1, True).rsqrt()
        scales[:, 0] = 0.5
        layers.first.copy_(by_channel[wiring.inputs].mT * scales[:, None])
        for weights, _ in layers.middle:
            weights.copy_(normal(*weights.shape[1:]) / weights.shape[2] ** 0.5)
        layers.last.copy_(0.05 * normal(layers.last.shape[2]))


def _by_step(matrix: Tensor) -> Tensor:
    """(steps, n, B), from a block's (n, steps × B)."""
    return matrix.view(len(matrix), BLOCK_STEPS, BATCH_ROWS).transpose(0, 1).contiguous()
