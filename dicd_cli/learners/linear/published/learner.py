"""From a dataset to a graph by the augmented Lagrangian method, with the paper's λ schedule."""

import math
import time

import numpy as np
import torch

from dicd_cli.learners.devices import working_on
from dicd_cli.learners.lagrangian import RAW_UNITS_NOTE, ROUNDS, Constraint, conclude, trapezoid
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
from dicd_cli.learners.task import Task
from dicd_cli.tables.moments import Floats


def learn(task: Task, settings: PublishedSettings, progress: ProgressCallback) -> Fit:
    dataset = task.dataset
    moments = moments_by_name(dataset)
    with working_on(settings.torch_device(), "choose fewer variables with --columns") as device:
        scales = torch.as_tensor(moments.scales, device=device)
        covariances = torch.as_tensor(moments.covariances, device=device) * scales.outer(scales)
        point, finished = minimise(covariances, settings, progress)
    weights, converged, details, warnings = conclude(
        point.weights.cpu().numpy(),
        names_in_order(dataset),
        settings.threshold,
        point.cyclicity,
        finished,
    )
    return Fit(
        graph=graph_in_table_order(dataset, weights, _strengths(weights, moments.pooled())),
        converged=converged,
        timed_out=not finished,
        device=str(device),
        details={"objective": point.value, **details},
        notes=(RAW_UNITS_NOTE,),
        warnings=warnings,
    )


def minimise(
    covariances: torch.Tensor, settings: PublishedSettings, progress: ProgressCallback
) -> tuple[Point, bool]:
    """The last point, and whether all rounds ran within the time limit."""
    deadline = time.monotonic() + (settings.time_limit or math.inf)
    weights = torch.zeros_like(covariances[0])
    constraint = Constraint()
    for number in range(ROUNDS + 1):
        invariance = settings.invariance * trapezoid(number, ROUNDS)
        objective = Objective(
            covariances, settings.l1, invariance, constraint.multiplier, constraint.stiffness
        )
        for point in descend(objective, weights):
            detail = f"loss {point.value:.4g}, h {point.cyclicity:.0e}"
            progress(Progress("Fitting", number, ROUNDS + 1, detail))
            if time.monotonic() > deadline:
                return point, False
        constraint.end_round(point.cyclicity)
        weights = point.weights
    return point, True


def _strengths(weights: Floats, correlations: Floats) -> Floats:
    strengths = np.zeros(weights.shape)
    for child, column in enumerate(weights.T):
        family = [*np.flatnonzero(column), child]
        strengths[column != 0, child] = partial_correlations(correlations[np.ix_(family, family)])
    return strengths
