"""From a dataset to a graph by the order search."""

import time
from collections.abc import Sequence

import numpy as np

from dicd_cli.errors import FitError
from dicd_cli.learners.linear.name_order import (
    graph_in_table_order,
    moments_by_name,
    names_in_order,
)
from dicd_cli.learners.linear.refined.problem import Problem, pose
from dicd_cli.learners.linear.refined.scorer import FamilyFit, Mask, fit_family, new_scorer
from dicd_cli.learners.linear.refined.search import (
    FIRST_PATIENCE,
    ROUND_SIZE,
    empty_solution,
    load_kernels,
    open_search,
)
from dicd_cli.learners.linear.refined.start import shared_units_start, unit_free_start
from dicd_cli.learners.linear.refined.ties import break_ties
from dicd_cli.learners.linear.settings import USUAL_SPARSITY, RefinedSettings
from dicd_cli.learners.linear.strength import partial_correlations
from dicd_cli.learners.result import Fit, Progress, ProgressCallback
from dicd_cli.learners.task import Task
from dicd_cli.tables.dataset import Dataset
from dicd_cli.tables.moments import Floats, Moments
from dicd_cli.wording import counted, listed

# Even in a complete graph an edge must earn this much, in units of log N.
LEAST_SPARSITY = 0.5

GPU_NOTE = "The refined linear search runs on the CPU. --method published would use the GPU."


def learn(task: Task, settings: RefinedSettings, progress: ProgressCallback) -> Fit:
    dataset = task.dataset
    moments = moments_by_name(dataset)

    started = time.perf_counter()
    load_kernels(pose(moments, USUAL_SPARSITY), progress)
    compiling = time.perf_counter() - started

    problem, adjacency, finished = _search(moments, settings, progress)
    scorer = new_scorer(problem)
    adjacency = break_ties(adjacency, scorer)
    fits = [fit_family(scorer, child, is_parent) for child, is_parent in enumerate(adjacency.T)]
    score = sum(fit.score for fit in fits)
    weights, strengths = _estimate(adjacency, fits)
    weights *= moments.scales / moments.scales[:, None]
    if not (np.isfinite(score) and np.isfinite(weights).all()):
        raise FitError(
            "The score or a coefficient is not finite: the columns' sizes are too far apart."
            " Rescale the columns."
        )
    changed = _changed_mechanisms(dataset, fits)
    notes = [GPU_NOTE] if settings.names_a_gpu else []
    if changed:
        notes.append(
            f"The effects on {listed(changed)} differ in some environments, which the report names."
            " Their weights and strengths describe the other environments."
        )
    return Fit(
        graph=graph_in_table_order(dataset, weights, strengths),
        converged=finished,
        timed_out=not finished,
        device="cpu",
        details={"score": score, "edge_price": problem.prices.edge, "changed_mechanisms": changed},
        setup_seconds=compiling,
        notes=tuple(notes),
    )


def _search(
    moments: Moments, settings: RefinedSettings, progress: ProgressCallback
) -> tuple[Problem, Mask, bool]:
    """The problem at its last prices, its best graph, and whether the search ran to its end."""
    if settings.units == "shared":
        order, common_variance = shared_units_start(moments)
    else:
        order, common_variance = unit_free_start(moments), None
    sparsity = settings.sparsity or USUAL_SPARSITY
    problem = pose(moments, sparsity, common_variance)
    restarts = settings.restarts

    with open_search(settings.seed, settings.time_limit, progress) as search:
        # Far from the answer, the score of one environment is quicker and has fewer traps.
        plain = pose(moments.as_one_environment(), sparsity, common_variance)
        status = Progress("Searching", 0, restarts)
        best = search.descend(plain, empty_solution(order), status, FIRST_PATIENCE)
        best = search.descend(problem, best, status)
        for done in range(0, restarts, ROUND_SIZE):
            if search.stopped:
                break
            adjacency = best.adjacency()
            status = Progress("Searching", done, restarts, counted(int(adjacency.sum()), "edge"))
            # An unfinished search has spare edges, so only its second half trusts the density.
            if settings.sparsity is None and 2 * done >= restarts:
                suitable = suitable_sparsity(adjacency)
                if suitable < sparsity:
                    sparsity, problem = suitable, pose(moments, suitable, common_variance)
                    best = search.descend(problem, best, status)
            numbers = range(done, min(done + ROUND_SIZE, restarts))
            best = search.run_round(problem, best, numbers, status)
        return problem, best.adjacency(), not search.stopped


def suitable_sparsity(adjacency: Mask) -> float:
    """The usual price, lowered in step with the absent edges once they are the minority.

    The price guards against false edges, and a dense graph has little room for those. There a
    high price does harm: it rewards wrong orders in which some coefficients happen to cancel.
    """
    pairs = len(adjacency) * (len(adjacency) - 1) / 2
    absent_share = (pairs - int(adjacency.sum()) + 1) / (pairs + 2)  # Laplace's rule of succession
    return max(LEAST_SPARSITY, USUAL_SPARSITY * min(1.0, 2 * absent_share))


def _estimate(adjacency: Mask, fits: Sequence[FamilyFit]) -> tuple[Floats, Floats]:
    """The graph's coefficients in standard units, and its strengths."""
    weights, strengths = np.zeros(adjacency.shape), np.zeros(adjacency.shape)
    for child, fit in enumerate(fits):
        weights[adjacency[:, child], child] = fit.coefficients
        strengths[adjacency[:, child], child] = partial_correlations(fit.products)
    return weights, strengths


def _changed_mechanisms(dataset: Dataset, fits: Sequence[FamilyFit]) -> dict[str, list[str]]:
    """By variable, the environments in which its coefficients do not hold."""
    return {
        name: [dataset.environments[place].name for place in np.flatnonzero(fit.changed)]
        for name, fit in zip(names_in_order(dataset), fits, strict=True)
        if fit.changed.any()
    }
