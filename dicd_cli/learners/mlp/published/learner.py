"""From a dataset to a graph by the augmented Lagrangian method, with the paper's λ schedule."""

import numpy as np
import torch
from torch import Tensor

from dicd_cli.learners.adam import Adam
from dicd_cli.learners.devices import working_on
from dicd_cli.learners.lagrangian import RAW_UNITS_NOTE, ROUNDS, Constraint, conclude, trapezoid
from dicd_cli.learners.loop import Loop, OutOfTime
from dicd_cli.learners.mlp.published.batches import Batches
from dicd_cli.learners.mlp.published.objective import Objective
from dicd_cli.learners.mlp.refined.strength import with_strengths
from dicd_cli.learners.mlp.settings import SMALLER, PublishedMlpSettings
from dicd_cli.learners.result import Fit, ProgressCallback
from dicd_cli.learners.task import Task

BLOCK_STEPS = 5
ROUND_BLOCKS = 40

# For a parameter of natural size 1. It falls to nothing within each round, so that h can settle.
RATE = 0.05

NOT_FINITE = (
    "The published method works in raw units: rescale the largest columns, lower --invariance,"
    " or use --method refined."
)


def learn(task: Task, settings: PublishedMlpSettings, progress: ProgressCallback) -> Fit:
    dataset = task.dataset
    names = sorted(dataset.variables)
    columns = [dataset.columns_of(name) for name in names]
    loop = Loop(settings.time_limit, progress, NOT_FINITE)
    with working_on(settings.torch_device(), SMALLER) as device:
        batches = Batches(dataset, columns, settings.seed, device)
        objective = Objective(batches, [len(each) for each in columns], settings)
        finished = _minimise(objective, batches, settings.invariance, loop)
        sizes = objective.squared_sizes().sqrt().T.cpu().numpy()
        loop.check_finite(sizes.sum())
        outcome = conclude(sizes, names, settings.threshold, objective.cyclicity(), finished)
        graph = with_strengths(dataset, outcome.weights > 0, settings.seed, device, loop)
    lengths = [
        {"source": names[cause], "target": names[effect], "length": float(sizes[cause, effect])}
        for cause, effect in np.argwhere(outcome.weights)
    ]
    return Fit(
        graph=graph,
        converged=outcome.converged and not loop.timed_out,
        timed_out=loop.timed_out,
        device=str(device),
        details={"rows_sampled": batches.rows_sampled, "lengths": lengths, **outcome.details},
        notes=(RAW_UNITS_NOTE,),
        warnings=outcome.warnings,
    )


def _minimise(objective: Objective, batches: Batches, invariance: float, loop: Loop) -> bool:
    """Say whether all rounds ran within the time limit."""
    adam = Adam(objective.parameters)

    def block(rows: Tensor, knobs: Tensor) -> Tensor:
        rate, weight, multiplier, stiffness = knobs
        rates = objective.step_sizes(stiffness) * rate.float()
        for step_rows in rows:
            gradient, loss = objective.gradient(
                step_rows, weight if invariance else None, multiplier, stiffness
            )
            adam.step(gradient, rates)
        return loss

    shares = (np.arange(ROUND_BLOCKS) + 0.5) / ROUND_BLOCKS
    rates = RATE * np.sin(np.pi * shares**0.5) ** 2
    constraint = Constraint()
    loop.begin("Fitting", (ROUNDS + 1) * ROUND_BLOCKS)
    for number in range(ROUNDS + 1):
        weight = invariance * trapezoid(number, ROUNDS)
        knobs = [(rate, weight, constraint.multiplier, constraint.stiffness) for rate in rates]
        table = torch.tensor(knobs, dtype=torch.float64, device=objective.parameters.device)
        try:
            loop.run(block, [batches.draw(ROUND_BLOCKS, BLOCK_STEPS), table])
        except OutOfTime:
            return False
        constraint.end_round(objective.cyclicity())
    return True
