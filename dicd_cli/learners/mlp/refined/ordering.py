"""The first order: every network reads every other variable, while cycles grow ever dearer."""

from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from dicd_cli.arrays import Floats
from dicd_cli.learners.loop import Loop, OutOfTime
from dicd_cli.learners.mlp.cycles import walks
from dicd_cli.learners.mlp.refined.sample import ONE, Sample
from dicd_cli.learners.mlp.refined.training import Plan, Training, Wiring

# The weight of h rises geometrically from the first to the second.
CYCLE_WEIGHTS = (0.003, 1.0)

# h then counts cycles of up to 9 edges. The greedy cut afterwards breaks any longer ones.
SQUARINGS = 3


def edge_sizes(sample: Sample, plan: Plan, loop: Loop) -> Floats:
    """From 0 to 1, by cause and effect. Few cycles are left, unless the time ran out."""
    owners = np.repeat(np.arange(len(sample.channels)), [len(each) for each in sample.channels])
    belongs = sample.tensor(np.equal.outer(owners, np.arange(len(sample.channels))))
    # A channel reads the other variables, and the earlier channels of its own.
    reads = np.not_equal.outer(owners, owners) | np.tri(len(owners), k=-1, dtype=bool)
    reads &= ~sample.constraints.forbidden.T[np.ix_(owners, owners)]
    wiring = Wiring(
        inputs=sample.places([range(ONE, sample.zero)]),
        open_inputs=sample.tensor(np.column_stack([np.ones(len(owners)), reads])),
        children=sample.places(range(ONE + 1, sample.zero)),
        targets=sample.tensor(np.eye(len(sample.values))[1:-1]),
    )
    between = sample.tensor(1 - np.eye(len(sample.channels)))

    def lengths(sizes: Tensor) -> Tensor:
        """By effect and cause: the length of all the weights between two variables."""
        return (belongs.T @ sizes.square() @ belongs).sqrt()

    def pressure(sizes: Tensor, share: Tensor) -> Tensor:
        whole = lengths(sizes)
        # Bounded edges keep a strong cycle from counting far more than the fit that it brings.
        of_edges = walks(between * whole / (1 + whole), SQUARINGS).T * between
        of_sizes = sizes * (belongs @ (of_edges / (1 + whole).square() / whole) @ belongs.T)
        first, last = CYCLE_WEIGHTS
        return plan.lasso + first * torch.exp(share * np.log(last / first)) * of_sizes

    training = Training(sample, wiring, plan, pressure)
    loop.begin("Ordering", plan.blocks)
    with suppress(OutOfTime):
        training.run(loop)
    whole = lengths(training.input_sizes())
    sizes = np.asarray((between * whole / (1 + whole)).T.cpu().numpy(), float)
    return np.where(sample.constraints.required, 1.0, sizes * ~sample.constraints.forbidden)
