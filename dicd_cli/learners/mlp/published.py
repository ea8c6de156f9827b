"""MLP DICD as published: equation 19 of Wang et al., by an augmented Lagrangian and Adam.

With A the first layers, θ all weights, and W[j, i] the norm of the weights from variable j in the
network of variable i (equation 5), the objective is

    Σ_e L_e  +  λ × penalty  +  l1 ‖A‖₁  +  l2 ‖θ‖² / 2  +  α h(W)  +  ρ h(W)² / 2

where L_e is half the mean squared error in environment e, and h(W) = tr exp(W ∘ W) − d.
"""

from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.adam import Adam
from dicd_cli.learners.contract import Fit, Monitor, OutOfTime, Task
from dicd_cli.learners.lagrangian import ROUNDS, conclude, multipliers
from dicd_cli.learners.loop import Loop, working_on
from dicd_cli.learners.memory import check_fits
from dicd_cli.learners.mlp import networks
from dicd_cli.learners.mlp.penalty import PenaltyBatch, draw_from_environments, penalty_gradient
from dicd_cli.learners.mlp.refined import edges
from dicd_cli.learners.mlp.refined.families import Parents, Scorer
from dicd_cli.learners.mlp.refined.learner import IF_OUT_OF_MEMORY, stage_configs
from dicd_cli.learners.mlp.refined.sample import draw_sample
from dicd_cli.learners.settings import PublishedMlpSettings, RefinedMlpSettings

# Tuned for time against convergence. The rate is for a parameter whose natural size is 1, and it
# falls to 0 within each round, so that h can settle.
BLOCK_STEPS = 5
ROUND_BLOCKS = 40
RATE = 0.05

# In raw units the penalty's gradient is so noisy that a minibatch must be large. All rows are used
# while, with each environment padded to the largest, they would fill at most two.
BATCH_ROWS = 2048
BATCH_ENVIRONMENTS = 8
FULL_BATCH_ROWS = 2 * BATCH_ROWS

# Minibatches come from a sample of about this many rows, so the device need not hold the table.
MAX_ROWS = 500_000

# h then undercounts a cycle of k edges by a share of about k² / 2¹³.
SQUARINGS = 12

# The initial standard deviation of the preactivations: small, so that h starts near 0.
INITIAL_SCALE = 0.1

# h is exponential in W, so a column in tiny units must not get large steps. Tuned.
MIN_INPUT_SCALE = 0.5

NOT_FINITE = (
    "The published method works in raw units: rescale the largest columns, lower --invariance,"
    " or use --method refined."
)


def learn(task: Task, settings: PublishedMlpSettings, monitor: Monitor) -> Fit:
    loop = Loop(monitor, NOT_FINITE)
    with working_on(settings.device, IF_OUT_OF_MEMORY) as (device, notes):
        sample = draw_sample(task, settings.seed, device, as_numbers=True)
        constraints, names = sample.constraints, sample.constraints.variables
        batches = Batches(task.dataset, constraints, settings.seed, device)
        objective = Objective(batches, constraints, settings)
        with suppress(OutOfTime):
            _minimise(objective, batches, settings.invariance, loop)
        finished = not monitor.timed_out
        norms = objective.squared_norms().sqrt().T.cpu().numpy()
        loop.check_finite(norms.sum())
        outcome = conclude(norms, constraints, settings.threshold, objective.cyclicity(), finished)

        # The paper has no strengths or constraint conflicts, so the refined method gives them.
        parents = Parents.of(outcome.adjacency)
        configs = stage_configs(sample.rows, RefinedMlpSettings(seed=settings.seed))
        fits = edges.fit_graph(Scorer(sample, configs.strengths, loop), parents)
        conflicts = edges.constraint_conflicts(task, Scorer(sample, configs.search, loop), parents)
    lengths = [
        {"source": names[cause], "target": names[effect], "length": float(norms[cause, effect])}
        for cause, effect in np.argwhere(outcome.adjacency)
    ]
    return Fit(
        graph=edges.graph_of(task, sample, parents, fits),
        converged=outcome.converged,
        device=str(device),
        details={"rows_sampled": batches.rows_sampled, "lengths": lengths, **outcome.details},
        notes=(*notes, *outcome.notes),
        conflicts=conflicts,
    )


def _minimise(objective: "Objective", batches: "Batches", invariance: float, loop: Loop) -> None:
    adam = Adam(objective.parameters)

    def block(rows: Tensor, schedule: Tensor) -> Tensor:
        rate, weight, alpha, rho = schedule
        rates = objective.step_sizes(rho) * rate.float()
        for batch in rows:
            gradient, loss = objective.gradient(batch, weight if invariance else None, alpha, rho)
            adam.step(gradient, rates)
        return loss

    shares = (np.arange(ROUND_BLOCKS) + 0.5) / ROUND_BLOCKS
    rates = RATE * np.sin(np.pi * shares**0.5) ** 2
    loop.begin("Fitting", (ROUNDS + 1) * ROUND_BLOCKS)
    for weight, alpha, rho in multipliers(ROUNDS, invariance, objective.cyclicity):
        schedule = [(rate, weight, alpha, rho) for rate in rates]
        table = torch.tensor(schedule, dtype=torch.float64, device=objective.parameters.device)
        loop.run(block, [batches.draw(ROUND_BLOCKS, BLOCK_STEPS), table])


class Batches:
    """The rows of each step: all of them while they are few, and otherwise a fresh draw.

    A batch's weights make Σ weights × residuals² / 2 an estimate of Σ_e L_e, less the environments
    in which a variable is a known target. Variables are in the order of `constraints`.
    """

    def __init__(
        self, dataset: Dataset, constraints: Constraints, seed: int, device: torch.device
    ) -> None:
        self._rng = np.random.default_rng(seed)
        counts = np.bincount(dataset.environment_of_row)
        chances = MAX_ROWS / len(counts) / counts[dataset.environment_of_row]
        kept = self._rng.random(len(chances)) < chances
        kept[np.unique(dataset.environment_of_row, return_index=True)[1]] = True  # one of each
        self._environment_of_row, self._environments = dataset.environment_of_row[kept], len(counts)
        counted = ~constraints.targeted[:, None, self._environment_of_row]
        self._counted = torch.as_tensor(counted, device=device)

        # The biases are free, so centring changes no optimum.
        columns = [dataset.columns_of(name) for name in constraints.variables]
        table = dataset.values[kept][:, np.concatenate(columns)]
        values = np.vstack([np.ones(len(table)), (table - table.mean(axis=0)).T])
        self._values = torch.as_tensor(values, device=device).float()
        scales = self._values.double().square().mean(1).sqrt().float()
        self.input_scales = torch.where(scales > 0, scales, 1.0)  # (K,)

        # A network has an output for each column of its variable, and is padded to the widest.
        self.widths = widths = np.array([len(each) for each in columns])
        is_real = np.arange(widths.max()) < widths[:, None]  # (N, O)
        outputs = 1 + (widths.cumsum() - widths)[:, None] + np.arange(widths.max())
        self._outputs = torch.as_tensor(outputs * is_real, device=device)
        real = torch.as_tensor(is_real[:, :, None], device=device).float()
        self.output_scales = self.input_scales[self._outputs][:, :, None] * real  # (N, O, 1)

        is_full = len(counts) * counts.max() <= FULL_BATCH_ROWS
        if is_full:
            self._drawn, self._parts, size = len(counts), 1, int(counts.max())
            shares = (np.arange(size) < counts[:, None]) / counts[:, None]
        else:
            self._drawn, self._parts = min(len(counts), BATCH_ENVIRONMENTS), 2
            size = BATCH_ROWS // self._drawn // 2
            shares = np.full((self._drawn, 2 * size), 1 / size)
        self._weights = real * torch.as_tensor(shares.ravel(), device=device).float()
        self.rows, self.rows_sampled = shares.size, len(table)
        # From sums over a batch's environments, and over their parts, to sums over all.
        self.penalty_factor = len(counts) / self._drawn
        self.loss_factor = self.penalty_factor / self._parts
        self.penalty_parts = self._drawn * self._parts

        self._full_batch: PenaltyBatch | None = None
        if is_full:
            members = rows_by_environment(self._environment_of_row)
            rows = np.concatenate([np.pad(own, (0, size - len(own)), "edge") for own in members])
            self._full_batch = self.batch(torch.as_tensor(rows, device=device))

    def draw(self, blocks: int, steps: int) -> Tensor:
        """(blocks, steps, B) rows for `batch`. The full batch ignores them."""
        if self._full_batch is not None:
            return self._outputs.new_zeros(blocks, steps, 1)
        drawn = [
            self._rng.choice(self._environments, self._drawn, replace=False)
            for _ in range(blocks * steps)
        ]
        size = self.rows // self._drawn
        rows = draw_from_environments(self._environment_of_row, np.array(drawn), size, self._rng)
        return torch.as_tensor(rows.reshape(blocks, steps, -1), device=self._values.device)

    def batch(self, rows: Tensor) -> PenaltyBatch:
        if self._full_batch is not None:
            return self._full_batch
        values = self._values.index_select(1, rows)
        return PenaltyBatch(
            inputs=values[None],
            membership=values[:1],  # The paper's environments share one intercept.
            targets=values[self._outputs],
            weights=self._weights * self._counted.index_select(2, rows),
            environments=self._drawn,
            parts=self._parts,
        )


class Objective:
    """The networks' parameters, and the gradient of the objective above."""

    def __init__(
        self, batches: Batches, constraints: Constraints, settings: PublishedMlpSettings
    ) -> None:
        self._batches, self._settings = batches, settings
        device, widths = batches.input_scales.device, batches.widths.tolist()
        self.architecture = networks.Architecture(
            len(widths), 1 + sum(widths), settings.hidden, networks.SIGMOID, max(widths)
        )
        parts = batches.penalty_parts if settings.invariance else 0
        check_fits(device, self.architecture.training_bytes(batches.rows, batches.rows, parts))
        self.parameters = self.architecture.zeros(device)
        self._first = self.architecture.layers(self.parameters).first
        self._workspace = networks.Workspace(self.architecture, self.parameters, batches.rows)
        self._first_gradient = self.architecture.layers(self._workspace.gradient).first
        # (K, d): 1 where an input is a column of the variable
        belongs = np.vstack([np.zeros(len(widths)), np.repeat(np.eye(len(widths)), widths, 0)])
        self._belongs = torch.as_tensor(belongs, device=device)
        self._required = torch.as_tensor(constraints.required.T).to(self._belongs)
        forbidden = torch.as_tensor(~constraints.allowed.T).to(self._belongs) @ self._belongs.T

        self._is_weight = torch.zeros_like(self.parameters)
        marks = self.architecture.layers(self._is_weight)
        for weights in (marks.first[:, :, 1:], *(each for each, _ in marks.middle), marks.last):
            weights.fill_(1)
        self._is_input_weight = marks.first

        # The natural size of each parameter in raw units, and 0 for one that must stay 0. A group's
        # columns share the size of one.
        self._scales = torch.ones_like(self.parameters)
        scales = self.architecture.layers(self._scales)
        root_widths = (self._belongs @ self._belongs.sum(0)).clamp(min=1).sqrt()
        input_scales = batches.input_scales.clamp(min=MIN_INPUT_SCALE) * root_widths
        scales.first.copy_((1 - forbidden)[:, None] / input_scales)
        scales.last.copy_(batches.output_scales)
        scales.intercepts.copy_(batches.output_scales)

        draws = np.random.default_rng(settings.seed).standard_normal(len(self.parameters))
        self.parameters.copy_(
            torch.as_tensor(draws, device=device) * self._scales * self._is_weight
        )
        self._first.mul_(INITIAL_SCALE / sum(widths) ** 0.5)
        self.architecture.layers(self.parameters).last.div_(settings.hidden[-1] ** 0.5)

    def squared_norms(self) -> Tensor:
        """W ∘ W, transposed: by effect and cause."""
        return self._first.square().sum(1).double() @ self._belongs

    def cyclicity(self) -> float:
        return float(self._paths().trace())

    def _paths(self) -> Tensor:
        """exp(W ∘ W) − I, transposed. A required edge counts in it whatever its weights."""
        return networks.matrix_expm1(self.squared_norms() + self._required, SQUARINGS)

    def step_sizes(self, rho: Tensor) -> Tensor:
        """Each parameter's natural size, or less for a weight that would close a cycle.

        Adam jitters a weight by the size of its step. Times ρ, the cycles that this opens would
        shrink every edge to 0, so such steps are damped until ρ h² stays bounded.
        """
        paths = self._paths().T @ self._belongs.T
        sizes = self._scales.clone()
        damping = (1 + rho * paths.square()) ** -0.25
        self.architecture.layers(sizes).first.mul_(damping[:, None].float())
        return sizes

    def gradient(
        self, rows: Tensor, invariance: Tensor | None, alpha: Tensor, rho: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The objective's gradient on these rows, and Σ_e L_e. None stands for λ = 0."""
        batches, settings = self._batches, self._settings
        batch = batches.batch(rows)
        residuals = self._workspace.add_outputs(batch.inputs, batch.membership, -batch.targets)
        errors = residuals * batch.weights * batches.loss_factor
        self._workspace.backward(batch.inputs, batch.membership, errors)
        gradient = self._workspace.gradient
        gradient.addcmul_(self.parameters, self._is_weight, value=settings.l2)
        self._first_gradient.addcmul_(self._first.sign(), self._is_input_weight, value=settings.l1)

        paths = self._paths()
        decay = 2 * (alpha + rho * paths.diagonal().sum()) * paths.T @ self._belongs.T
        self._first_gradient.addcmul_(self._first, decay[:, None].float())
        if invariance is not None:
            factor = invariance.float() * batches.penalty_factor
            gradient += penalty_gradient(self.architecture, self.parameters, batch, factor)
        return gradient, (errors * residuals).sum() / 2
