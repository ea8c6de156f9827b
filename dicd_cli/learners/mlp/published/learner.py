"""From a dataset to a graph by the augmented Lagrangian method, with the paper's λ schedule."""

import numpy as np
import torch
from torch import Tensor

from dicd_cli.graph.graph import Graph
from dicd_cli.learners.adam import Adam
from dicd_cli.learners.contract import Fit, ProgressCallback, Resisted, Task
from dicd_cli.learners.devices import working_on
from dicd_cli.learners.lagrangian import RAW_UNITS_NOTE, ROUNDS, Constraint, conclude, trapezoid
from dicd_cli.learners.loop import Loop, OutOfTime
from dicd_cli.learners.mlp.published.batches import Batches
from dicd_cli.learners.mlp.published.objective import Objective
from dicd_cli.learners.mlp.refined.effort import choose_effort
from dicd_cli.learners.mlp.refined.moves import Parents, parents_in
from dicd_cli.learners.mlp.refined.resistance import weigh_knowledge
from dicd_cli.learners.mlp.refined.sample import draw_sample
from dicd_cli.learners.mlp.refined.strength import graph_of, measure
from dicd_cli.learners.mlp.settings import SMALLER, PublishedMlpSettings, RefinedMlpSettings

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
    constraints = task.constraints.among(names)
    loop = Loop(settings.time_limit, progress, NOT_FINITE)
    with working_on(settings.torch_device(), SMALLER) as device:
        batches = Batches(dataset, columns, constraints.targeted, settings.seed, device)
        objective = Objective(batches, [len(each) for each in columns], constraints, settings)
        finished = _minimise(objective, batches, settings.invariance, loop)
        sizes = objective.squared_sizes().sqrt().T.cpu().numpy()
        loop.check_finite(sizes.sum())
        outcome = conclude(sizes, constraints, settings.threshold, objective.cyclicity(), finished)
        graph, resisted = _judged(task, parents_in(outcome.adjacency), settings.seed, device, loop)
    lengths = [
        {"source": names[cause], "target": names[effect], "length": float(sizes[cause, effect])}
        for cause, effect in np.argwhere(outcome.adjacency)
    ]
    return Fit(
        graph=graph,
        converged=outcome.converged and not loop.timed_out,
        timed_out=loop.timed_out,
        device=str(device),
        details={"rows_sampled": batches.rows_sampled, "lengths": lengths, **outcome.details},
        notes=(RAW_UNITS_NOTE,),
        warnings=outcome.warnings,
        resisted=resisted,
    )


def _judged(
    task: Task, parents: Parents, seed: int, device: torch.device, loop: Loop
) -> tuple[Graph, list[Resisted]]:
    """Strengths, and the data's resistance to the knowledge, by the refined method's fits."""
    sample = draw_sample(task, seed, device)
    effort = choose_effort(sample, RefinedMlpSettings(seed=seed, invariance=0))
    graph = graph_of(task.dataset, parents, measure(sample, parents, effort.pruning, loop))
    return graph, weigh_knowledge(
        sample, parents, effort.search, loop
    ) if task.wants_evidence else []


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
        knobs = [(rate, weight, constraint.alpha, constraint.rho) for rate in rates]
        table = torch.tensor(knobs, dtype=torch.float64, device=objective.parameters.device)
        try:
            loop.run(block, [batches.draw(ROUND_BLOCKS, BLOCK_STEPS), table])
        except OutOfTime:
            return False
        constraint.end_round(objective.cyclicity())
    return True
