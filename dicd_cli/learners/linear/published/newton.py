"""Damped Newton steps on the objective.

In raw units the columns' variances differ by many powers of ten, and the penalty squares that.
First-order methods then need tens of thousands of steps, where these need tens.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from dicd_cli.errors import FitError
from dicd_cli.learners.linear.published.objective import Objective, Point, cyclicity_gradient

MOST_STEPS = 50
MOST_HALVINGS = 30

# A solve ends when a step gains, for each column, less than this share of the smallest column's
# loss. Against the whole objective, one large column would end the solve for all the others.
RELATIVE_GAIN = 1e-5

# Columns are solved in batches of about this many matrix entries, which bounds the memory.
BATCH_ENTRIES = 1 << 23

# Added to the unit diagonal, so that rounding cannot make a block indefinite.
_RIDGE = 1e-12

NOT_FINITE = (
    "The loss is not finite. The published method works in raw units: rescale the largest"
    " columns, lower --invariance or --l1, or use --method refined."
)


def descend(objective: Objective, start: Tensor, allowed: Tensor) -> Iterator[Point]:
    """The start and then ever lower points, until a step gains next to nothing.

    Only the weights where `allowed` is 1 move.
    """
    point = objective.at(start)
    if not math.isfinite(point.value):
        raise FitError(NOT_FINITE)
    yield point
    length = 1.0
    for _ in range(MOST_STEPS):
        direction = _direction(objective, point, allowed)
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


def _direction(objective: Objective, point: Point, allowed: Tensor) -> Tensor:
    """Solve (H + ρ u uᵀ) x = −gradient, with H block diagonal and u = ∇h, by Sherman-Morrison."""
    normal = cyclicity_gradient(point)
    sides = torch.stack([objective.gradient(point).T, normal.T], dim=2)  # (effects, causes, 2)
    size = len(normal)
    batch = max(1, BATCH_ENTRIES // size**2)
    solved = torch.cat(
        [
            _solve_allowed(
                objective.curvatures(point, slice(first, first + batch)),
                sides[first : first + batch],
                allowed.T[first : first + batch],
            )
            for first in range(0, size, batch)
        ]
    )
    plain, along_normal = solved.permute(2, 1, 0)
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
