"""From a dataset to a graph by the augmented Lagrangian method, with the paper's λ schedule."""

import math
import time

import numpy as np
import torch

from dicd_cli.learners.acyclic import edges_to_cut
from dicd_cli.learners.linear.name_order import (
    graph_in_table_order,
    moments_by_name,
    names_in_order,
)
from dicd_cli.learners.linear.published.newton import descend
from dicd_cli.learners.linear.published.objective import Objective, Point
from dicd_cli.learners.linear.settings import PublishedSettings
from dicd_cli.learners.linear.strength import partial_correlations
from dicd_cli.learners.result import Fit, Progress, ProgressCallback
from dicd_cli.tables.dataset import Dataset
from dicd_cli.tables.moments import Floats
from dicd_cli.wording import counted, listed

# K of section 5.1.2. ρ reaches its limit in about 20 rounds, so the graph is settled when λ
# starts to fall, as the paper intends.
ROUNDS = 30

# As in NOTEARS: ρ grows tenfold, up to its limit, in a round that does not quarter h.
STIFFENING = 10.0
MOST_STIFFNESS = 1e16
ENOUGH_PROGRESS = 0.25
ACYCLIC_ENOUGH = 1e-8

RAW_UNITS_NOTE = (
    "The published method works in the columns' raw units, and so does --threshold: rescaling a"
    " column changes the graph. The default method does not depend on units."
)


def learn(dataset: Dataset, settings: PublishedSettings, progress: ProgressCallback) -> Fit:
    moments = moments_by_name(dataset)
    device = settings.torch_device()
    scales = torch.as_tensor(moments.scales, device=device)
    covariances = torch.as_tensor(moments.covariances, device=device) * scales.outer(scales)
    point, finished = minimise(covariances, settings, progress)

    weights = point.weights.cpu().numpy()
    weights[np.abs(weights) < settings.threshold] = 0
    cut = edges_to_cut(weights)
    names = names_in_order(dataset)
    cut_edges = [
        {"source": names[cause], "target": names[effect], "weight": float(weights[cause, effect])}
        for cause, effect in np.argwhere(cut)
    ]
    weights[cut] = 0

    acyclic = point.cyclicity <= ACYCLIC_ENOUGH
    warnings = []
    if finished and not acyclic:
        warnings.append(
            f"The fit did not converge: h(A) is {point.cyclicity:.1e}, above {ACYCLIC_ENOUGH:g}."
            " Put the columns on like scales, or use --method refined."
        )
    if cut_edges:
        arrows = listed(f"{edge['source']} -> {edge['target']}" for edge in cut_edges)
        warnings.append(f"Cut {counted(len(cut_edges), 'edge')} to break cycles: {arrows}.")
    return Fit(
        graph=graph_in_table_order(dataset, weights, _strengths(weights, moments.pooled())),
        converged=finished and acyclic,
        timed_out=not finished,
        device=device,
        details={"objective": point.value, "h": point.cyclicity, "edges_cut": cut_edges},
        notes=(RAW_UNITS_NOTE,),
        warnings=tuple(warnings),
    )


def trapezoid(round_number: int, rounds: int) -> float:
    """λ as a share of its peak: it rises for a third of the rounds, holds, and falls to 0."""
    return min(3 * round_number / rounds, 1.0, 3 * (rounds - round_number) / rounds)


def minimise(
    covariances: torch.Tensor, settings: PublishedSettings, progress: ProgressCallback
) -> tuple[Point, bool]:
    """The last point, and whether all rounds ran within the time limit."""
    deadline = time.monotonic() + (settings.time_limit or math.inf)
    weights = torch.zeros_like(covariances[0])
    multiplier, stiffness, earlier_cyclicity = 0.0, 1.0, math.inf
    for number in range(ROUNDS + 1):
        invariance = settings.invariance * trapezoid(number, ROUNDS)
        objective = Objective(covariances, settings.l1, invariance, multiplier, stiffness)
        for point in descend(objective, weights):
            detail = f"loss {point.value:.4g}, h {point.cyclicity:.0e}"
            progress(Progress("Fitting", number, ROUNDS + 1, detail))
            if time.monotonic() > deadline:
                return point, False
        if point.cyclicity > ACYCLIC_ENOUGH:
            multiplier += stiffness * point.cyclicity
            if point.cyclicity > ENOUGH_PROGRESS * earlier_cyclicity:
                stiffness = min(stiffness * STIFFENING, MOST_STIFFNESS)
        weights, earlier_cyclicity = point.weights, point.cyclicity
    return point, True


def _strengths(weights: Floats, correlations: Floats) -> Floats:
    strengths = np.zeros(weights.shape)
    for child, column in enumerate(weights.T):
        family = [*np.flatnonzero(column), child]
        strengths[column != 0, child] = partial_correlations(correlations[np.ix_(family, family)])
    return strengths
