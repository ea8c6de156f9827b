"""The paper's linear method: equation 14 with an L1 term, by the augmented Lagrangian method.

With C_e an environment's covariance matrix and G_e = C_e (A − I), the objective is

    Σ_e tr((A − I)ᵀ G_e) / 2  +  λ Σ_e ‖A ∘ G_e‖²  +  l1 ‖A‖₁  +  α h(A)  +  ρ h(A)² / 2

where h(A) = tr exp(A ∘ A) − d is 0 exactly when A is acyclic (equation 9). G_e is the gradient
of the environment's loss L_e, so A ∘ G_e is the paper's ∂L_e(A ∘ B)/∂B at B = 1. In A, row is
cause and column is effect.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dicd_cli.deadlines import paced
from dicd_cli.errors import FitError
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Fit, Monitor, Progress, Task
from dicd_cli.learners.lagrangian import ROUNDS, conclude, multipliers
from dicd_cli.learners.linear.conversion import parent_strengths, sort_columns
from dicd_cli.learners.loop import working_on
from dicd_cli.learners.memory import batch_size
from dicd_cli.learners.settings import PublishedSettings, RefinedSettings

# |a| is taken as sqrt(a² + this²), which has a gradient at 0 and differs by no more than this.
L1_SMOOTHING = 1e-4

# Bounds on the work of one round: its Newton steps, and the halvings of each step's length.
MOST_STEPS = 50
MOST_HALVINGS = 30

# A solve ends when a step gains, for each column, less than this share of the smallest column's
# loss. Against the whole objective, one large column would end the solve for all the others.
RELATIVE_GAIN = 1e-5

# Columns are solved in batches of at most this many matrix entries.
BATCH_ENTRIES = 1 << 23

# Added to the unit diagonal, so that rounding cannot make a block indefinite.
_RIDGE = 1e-12

IF_OUT_OF_MEMORY = (
    "Half the variables with --columns need a quarter of the memory. Fewer rows save none."
)
NOT_FINITE = (
    "The loss is not finite. The published method works in raw units: rescale the largest"
    " columns, lower --invariance or --l1, or use --method refined."
)


def learn(task: Task, settings: PublishedSettings, monitor: Monitor) -> Fit:
    columns = sort_columns(task, settings.seed)
    moments, constraints = task.dataset.moments.reordered(columns.order), columns.constraints
    with working_on(settings.device, IF_OUT_OF_MEMORY) as (device, notes):
        scales = torch.as_tensor(moments.scales, device=device)
        covariances = torch.as_tensor(moments.covariances, device=device) * scales.outer(scales)
        point = _minimise(covariances, constraints, settings, monitor)
    weights, finished = point.weights.cpu().numpy(), not monitor.timed_out
    outcome = conclude(weights, constraints, settings.threshold, point.cyclicity, finished)

    strengths, pooled = np.zeros(weights.shape), moments.pooled()
    for child, is_parent in enumerate(outcome.adjacency.T):
        family = [*np.flatnonzero(is_parent), child]
        strengths[is_parent, child] = parent_strengths(pooled[np.ix_(family, family)])

    conflicts = []
    if constraints.binds_edges and finished and task.wants_evidence:
        # By the refined score, since least squares would answer by the columns' units.
        from dicd_cli.learners.linear.refined.margins import constraint_conflicts
        from dicd_cli.learners.linear.refined.search import open_search
        from dicd_cli.learners.linear.refined.statistics import Statistics

        statistics = Statistics(moments, np.arange(len(columns.names)))
        with (
            monitor.stage("knowledge"),
            open_search(statistics, constraints, settings.seed, monitor) as search,
        ):
            conflicts = constraint_conflicts(search, statistics, constraints, RefinedSettings())
    return Fit(
        graph=columns.graph(outcome.adjacency, weights, strengths),
        converged=outcome.converged,
        device=str(device),
        details={"objective": point.value, **outcome.details},
        notes=(*notes, *outcome.notes),
        conflicts=conflicts,
    )


class Point(NamedTuple):
    """The objective at one A, with the parts that its derivatives use again."""

    weights: Tensor  # (d, d), A
    loss_gradients: Tensor  # (environments, d, d), G_e
    walks: Tensor  # (d, d), exp(A ∘ A)
    cyclicity: float  # h(A)
    value: float
    least_loss: float  # of any one column, summed over the environments

    def cyclicity_gradient(self) -> Tensor:
        return 2 * self.weights * self.walks.T


@dataclass(frozen=True)
class Objective:
    covariances: Tensor  # (environments, d, d)
    l1: float
    invariance: float  # λ
    alpha: float
    rho: float
    counted: Tensor  # (environments, 1, d): 0 where a variable's loss is left out, and else 1
    required: Tensor  # (d, d): 1 for an edge that counts in h whatever its weight

    def at(self, weights: Tensor) -> Point:
        loss_gradients = (self.covariances @ weights - self.covariances) * self.counted
        walks = torch.linalg.matrix_exp(weights.square() + self.required)
        cyclicity = (walks.trace() - len(weights)).clamp(min=0)
        total = loss_gradients.sum(0)
        losses = ((weights * total).sum(0) - total.diagonal()) / 2
        value = (
            losses.sum()
            + self.invariance * (weights * loss_gradients).square().sum()
            + self.l1 * _magnitudes(weights).sum()
            + (self.alpha + self.rho * cyclicity / 2) * cyclicity
        )
        scalars = torch.stack([cyclicity, value, losses.min()]).tolist()  # one wait for the device
        return Point(weights, loss_gradients, walks, *scalars)

    def gradient(self, point: Point) -> Tensor:
        weights, loss_gradients = point.weights, point.loss_gradients
        terms = weights * loss_gradients
        of_penalty = 2 * (terms * loss_gradients + self.covariances @ (terms * weights))
        return (
            (loss_gradients + self.invariance * of_penalty).sum(0)
            + self.l1 * weights / _magnitudes(weights)
            + self._slope(point) * point.cyclicity_gradient()
        )

    def curvatures(self, point: Point, columns: slice) -> Tensor:
        """(columns, d, d): a positive definite approximation of each column's block of the Hessian.

        It is exact for the loss, Gauss-Newton for the penalty, a quadratic bound for L1, and
        diagonal for h. The term ρ ∇h ∇hᵀ, which joins the columns, is left to the caller.
        """
        weights = point.weights[:, columns].T
        counted = self.counted[:, 0, columns]
        blocks: Tensor = torch.tensordot(counted.T, self.covariances, dims=1)
        diagonal = self.l1 / _magnitudes(weights) + 2 * self._slope(point) * point.walks[columns]
        blocks.diagonal(dim1=1, dim2=2).add_(diagonal)
        if self.invariance:
            parts = zip(self.covariances, point.loss_gradients, counted, strict=True)
            for covariance, gradients, own in parts:
                # The derivative of a ∘ g in a column a is diag(a) C + diag(g).
                jacobians = (weights * own[:, None])[:, :, None] * covariance
                jacobians.diagonal(dim1=1, dim2=2).add_(gradients[:, columns].T)
                blocks.baddbmm_(jacobians.mT, jacobians, alpha=2 * self.invariance)
        return blocks

    def _slope(self, point: Point) -> float:
        """The objective's derivative in h."""
        return self.alpha + self.rho * point.cyclicity


def _magnitudes(weights: Tensor) -> Tensor:
    return (weights.square() + L1_SMOOTHING**2).sqrt()


def _minimise(
    covariances: Tensor, constraints: Constraints, settings: PublishedSettings, monitor: Monitor
) -> Point:
    weights = torch.zeros_like(covariances[0])
    allowed = torch.as_tensor(constraints.allowed).to(weights)
    counted = torch.as_tensor(~constraints.targeted.T[:, None]).to(weights)
    required = torch.as_tensor(constraints.required).to(weights)
    point: Point  # the latest
    rounds = multipliers(ROUNDS, settings.invariance, cyclicity=lambda: point.cyclicity)
    for number, (invariance, alpha, rho) in enumerate(rounds):
        objective = Objective(covariances, settings.l1, invariance, alpha, rho, counted, required)
        with monitor.until_limit():  # One step of a wide table takes minutes.
            for point in newton_steps(objective, weights, allowed):
                detail = f"loss {point.value:.4g}, h {point.cyclicity:.0e}"
                monitor.report(Progress("Fitting", number, ROUNDS + 1, detail))
        if not monitor.has_time():
            break
        weights = point.weights
    return point


def newton_steps(objective: Objective, start: Tensor, allowed: Tensor) -> Iterator[Point]:
    """The start and then ever lower points, until a step gains next to nothing.

    Only the weights where `allowed` is 1 move. In raw units the columns' variances differ by many
    powers of ten, and the penalty squares that. First-order methods then need tens of thousands
    of steps, where damped Newton steps need tens.
    """
    point = objective.at(start)
    if not math.isfinite(point.value):
        raise FitError(NOT_FINITE)
    yield point
    length = 1.0
    for _ in range(MOST_STEPS):
        direction = _newton_direction(objective, point, allowed)
        length = min(1.0, 2 * length)
        for _ in range(MOST_HALVINGS):
            trial = objective.at(point.weights + length * direction)
            if trial.value < point.value:  # False too where the step overflows.
                break
            length /= 2
        else:
            if not math.isfinite(trial.value):
                raise FitError(NOT_FINITE)
            return
        yield trial
        if point.value - trial.value < RELATIVE_GAIN * length * len(start) * trial.least_loss:
            return
        point = trial


def _newton_direction(objective: Objective, point: Point, allowed: Tensor) -> Tensor:
    """Solve (H + ρ u uᵀ) x = −gradient, with H block diagonal and u = ∇h, by Sherman-Morrison."""
    normal = point.cyclicity_gradient()
    sides = torch.stack([objective.gradient(point).T, normal.T], dim=2)  # (effects, causes, 2)
    size = len(normal)
    # A column has up to four matrices of doubles at once.
    batch = batch_size(normal.device, BATCH_ENTRIES // size**2, 4 * 8 * size**2)
    spans = [slice(first, first + batch) for first in range(0, size, batch)]
    solved = [
        _solve_allowed(objective.curvatures(point, span), sides[span], allowed.T[span])
        for span in paced(spans)
    ]
    plain, along_normal = torch.cat(solved).permute(2, 1, 0)
    share = (normal * plain).sum() / (1 / objective.rho + (normal * along_normal).sum())
    direction: Tensor = share * along_normal - plain
    return direction


def _solve_allowed(blocks: Tensor, sides: Tensor, allowed: Tensor) -> Tensor:
    scales = torch.where(allowed > 0, blocks.diagonal(dim1=1, dim2=2).rsqrt(), 0.0)
    blocks.mul_(scales[:, :, None]).mul_(scales[:, None, :])
    blocks.diagonal(dim1=1, dim2=2).fill_(1 + _RIDGE)
    factors, failures = torch.linalg.cholesky_ex(blocks)
    # A block that rounding has spoiled all the same takes a step by its diagonal alone.
    identity = torch.eye(blocks.shape[1], dtype=blocks.dtype, device=blocks.device)
    factors = torch.where(failures[:, None, None] == 0, factors, identity)
    return scales[:, :, None] * torch.cholesky_solve(scales[:, :, None] * sides, factors)
