"""From a dataset to a graph by the augmented Lagrangian method, with the paper's λ schedule."""

import math
import time

import numpy as np
import torch

from dicd_cli.arrays import Floats, Mask
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Fit, Progress, ProgressCallback, Resisted, Stage, Task
from dicd_cli.learners.devices import working_on
from dicd_cli.learners.lagrangian import RAW_UNITS_NOTE, ROUNDS, Constraint, conclude, trapezoid
from dicd_cli.learners.linear.name_order import Arrangement, arrange
from dicd_cli.learners.linear.published.newton import descend
from dicd_cli.learners.linear.published.objective import Objective, Point
from dicd_cli.learners.linear.settings import PublishedSettings, RefinedSettings
from dicd_cli.learners.linear.strength import partial_correlations


def learn(task: Task, settings: PublishedSettings, progress: ProgressCallback) -> Fit:
    arranged = arrange(task, settings.seed)
    moments, constraints = arranged.moments, arranged.constraints
    with working_on(settings.torch_device(), "choose fewer variables with --columns") as device:
        scales = torch.as_tensor(moments.scales, device=device)
        covariances = torch.as_tensor(moments.covariances, device=device) * scales.outer(scales)
        point, finished = minimise(covariances, constraints, settings, progress)
    weights = point.weights.cpu().numpy()
    adjacency, converged, details, warnings = conclude(
        weights, constraints, settings.threshold, point.cyclicity, finished
    )
    resisted, later = [], {}
    if constraints.binds_edges and finished and task.wants_evidence:
        started = time.perf_counter()
        resisted = _resisted(arranged, settings, progress)
        later["knowledge"] = Stage("cpu", time.perf_counter() - started)
    return Fit(
        graph=arranged.graph(
            weights * adjacency, _strengths(adjacency, moments.pooled()), adjacency
        ),
        converged=converged,
        timed_out=not finished,
        device=str(device),
        details={"objective": point.value, **details},
        notes=(RAW_UNITS_NOTE, *warnings),
        later_stages=later,
        resisted=resisted,
    )


def minimise(
    covariances: torch.Tensor,
    constraints: Constraints,
    settings: PublishedSettings,
    progress: ProgressCallback,
) -> tuple[Point, bool]:
    """The last point, and whether all rounds ran within the time limit."""
    deadline = time.monotonic() + (settings.time_limit or math.inf)
    weights = torch.zeros_like(covariances[0])
    allowed = torch.as_tensor(constraints.allowed).to(weights)
    counted = torch.as_tensor(~constraints.targeted.T[:, None]).to(weights)
    required = torch.as_tensor(constraints.required).to(weights)
    constraint = Constraint()
    for number in range(ROUNDS + 1):
        invariance = settings.invariance * trapezoid(number, ROUNDS)
        objective = Objective(
            covariances,
            settings.l1,
            invariance,
            constraint.alpha,
            constraint.rho,
            counted,
            required,
        )
        for point in descend(objective, weights, allowed):
            detail = f"loss {point.value:.4g}, h {point.cyclicity:.0e}"
            progress(Progress("Fitting", number, ROUNDS + 1, detail))
            if time.monotonic() > deadline:
                return point, False
        constraint.end_round(point.cyclicity)
        weights = point.weights
    return point, True


def _resisted(
    arranged: Arrangement, settings: PublishedSettings, progress: ProgressCallback
) -> list[Resisted]:
    """By the refined score, since least squares would answer by the columns' units."""
    from dicd_cli.learners.linear.refined.resistance import weigh_knowledge
    from dicd_cli.learners.linear.refined.search import open_search

    with open_search(arranged.moments, settings.seed, settings.time_limit, progress) as search:
        return weigh_knowledge(search, arranged.moments, arranged.constraints, RefinedSettings())


def _strengths(adjacency: Mask, correlations: Floats) -> Floats:
    strengths = np.zeros(adjacency.shape)
    for child, is_parent in enumerate(adjacency.T):
        family = [*np.flatnonzero(is_parent), child]
        strengths[is_parent, child] = partial_correlations(correlations[np.ix_(family, family)])
    return strengths
