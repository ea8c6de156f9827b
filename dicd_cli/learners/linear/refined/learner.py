"""From a dataset to a graph by the order search, with the evidence for each arrow."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.moments import Moments
from dicd_cli.errors import FitError, InputError
from dicd_cli.graph.algorithms import order_allowing
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import (
    OFFSETS_NOTE,
    Directions,
    Fit,
    Progress,
    ProgressCallback,
    Stage,
    Task,
)
from dicd_cli.learners.linear.name_order import Arrangement, arrange
from dicd_cli.learners.linear.noise_shape import Shapes
from dicd_cli.learners.linear.refined.margins import identifying_margin, measure_margins
from dicd_cli.learners.linear.refined.optimum import Optimum, find_optimum
from dicd_cli.learners.linear.refined.problem import pose
from dicd_cli.learners.linear.refined.resistance import weigh_knowledge
from dicd_cli.learners.linear.refined.scorer import FamilyFit, Scorer, fit_family, new_scorer
from dicd_cli.learners.linear.refined.search import Search, open_search, solution_of
from dicd_cli.learners.linear.refined.ties import break_ties
from dicd_cli.learners.linear.settings import USUAL_SPARSITY, RefinedSettings
from dicd_cli.learners.linear.strength import partial_correlations
from dicd_cli.notes import Note
from dicd_cli.wording import counted, listed, quoted

# A resample's fit takes this share of the restarts. Its own error then stays well below that of
# the resampling.
RESAMPLE_EFFORT = 0.25

# The test of directions can turn up a better graph, whose arrows are then tested in their turn.
MOST_TESTS = 3

GPU_NOTE = "The refined linear search runs on the CPU. --method published would use the GPU."


def learn(task: Task, settings: RefinedSettings, progress: ProgressCallback) -> Fit:
    arranged = arrange(task, settings.seed)
    moments, constraints = arranged.moments, arranged.constraints
    if task.is_resample:
        restarts = settings.restarts_for(len(arranged.names))
        settings = replace(settings, restarts=round(restarts * RESAMPLE_EFFORT))

    _check_room(moments, constraints)
    started = time.perf_counter()
    margins, resisted, later = None, [], {}
    with open_search(moments, settings.seed, settings.time_limit, progress) as search:
        compiling = time.perf_counter() - started
        optimum = find_optimum(search, moments, constraints, settings)
        scorer = new_scorer(optimum.problem)
        adjacency = break_ties(optimum.solution.adjacency(), scorer)
        if task.wants_evidence:
            started = time.perf_counter()
            adjacency, margins = _test_directions(search, optimum, adjacency, scorer)
            later["direction"] = Stage("cpu", time.perf_counter() - started)
            if constraints.binds_edges:
                started = time.perf_counter()
                resisted = weigh_knowledge(search, moments, constraints, settings)
                later["knowledge"] = Stage("cpu", time.perf_counter() - started)
        finished = not search.stopped

    cut = identifying_margin(optimum.problem)
    turned = Shapes(task.dataset, arranged.names).turn_ambiguous(
        adjacency, constraints, lambda *family: fit_family(scorer, *family).score, cut
    )
    for edge, cost in turned.items():
        if margins is not None:
            margins[edge] = -cost if abs(cost) > optimum.problem.prices.tolerance else 0.0
    fits = [
        _without_weak_parents(scorer, child, is_parent, is_required, settings.min_strength)
        for child, (is_parent, is_required) in enumerate(
            zip(adjacency.T, constraints.required.T, strict=True)
        )
    ]
    score = sum(fit.score for fit in fits)
    weights, strengths = _estimate(adjacency, fits)
    weights *= moments.scales / moments.scales[:, None]
    if not (np.isfinite(score) and np.isfinite(weights).all()):
        raise FitError(
            "The score or a coefficient is not finite: the columns' sizes are too far apart."
            " Rescale the columns."
        )
    changed = _changed_mechanisms(task, arranged, fits)
    return Fit(
        graph=arranged.graph(weights, strengths, adjacency),
        converged=finished,
        timed_out=not finished,
        device="cpu",
        details={
            "score": score,
            "restarts": optimum.restarts,
            "edge_price": optimum.problem.prices.edge,
            "environments_centred": optimum.centred,
            "changed_mechanisms": changed,
        },
        setup_seconds=compiling,
        notes=tuple(_notes(settings, optimum, changed, len(turned))),
        later_stages=later,
        directions=None if margins is None else Directions(arranged.in_table_order(margins), cut),
        resisted=resisted,
    )


def _check_room(moments: Moments, constraints: Constraints) -> None:
    counts = constraints.required.sum(axis=0)
    if counts.max() > pose(moments, USUAL_SPARSITY).most_parents:
        raise InputError(
            f"{counted(int(counts.max()), 'edge')} into"
            f" {quoted(constraints.variables[counts.argmax()])} are required, which is too many"
            f" for {counted(int(moments.counts.sum()), 'row')}. Require fewer."
        )


def _test_directions(
    search: Search, optimum: Optimum, adjacency: Mask, scorer: Scorer
) -> tuple[Mask, Floats | None]:
    """The graph, and its margins unless the time ran out."""
    problem, order = optimum.problem, optimum.solution.order.tolist()
    for remaining in reversed(range(MOST_TESTS)):
        start = solution_of(adjacency, order_allowing(adjacency, order))
        solution = search.descend(problem, start, Progress("Testing directions", 0, 1))
        if search.stopped:
            return adjacency, None
        adjacency = solution.adjacency()
        margins, best = measure_margins(search, problem, solution)
        if best is solution or not remaining:
            break
        adjacency = break_ties(best.adjacency(), scorer)
    return adjacency, None if search.stopped else margins


def _without_weak_parents(
    scorer: Scorer, child: int, is_parent: Mask, is_required: Mask, least: float
) -> FamilyFit:
    """Changes `is_parent`. The edges' price leaves few such parents, but is no guarantee.

    Where the mechanism changes, a parent may matter in just the environments that its strength
    does not describe.
    """
    while True:
        fit = fit_family(scorer, child, is_parent)
        strengths = np.where(is_required[is_parent], 1, partial_correlations(fit.products))
        if fit.changed.any() or strengths.min(initial=1) >= least:
            return fit
        is_parent[np.flatnonzero(is_parent)[strengths.argmin()]] = False


def _estimate(adjacency: Mask, fits: Sequence[FamilyFit]) -> tuple[Floats, Floats]:
    """The graph's coefficients in standard units, and its strengths."""
    weights, strengths = np.zeros(adjacency.shape), np.zeros(adjacency.shape)
    for child, fit in enumerate(fits):
        weights[adjacency[:, child], child] = fit.coefficients
        strengths[adjacency[:, child], child] = partial_correlations(fit.products)
    return weights, strengths


def _changed_mechanisms(
    task: Task, arranged: Arrangement, fits: Sequence[FamilyFit]
) -> dict[str, list[str]]:
    """By variable, the environments in which its coefficients do not hold."""
    return {
        name: [task.dataset.environments[place].name for place in np.flatnonzero(fit.changed)]
        for name, fit in zip(arranged.names, fits, strict=True)
        if fit.changed.any()
    }


def _notes(
    settings: RefinedSettings, optimum: Optimum, changed: dict[str, list[str]], turned: int
) -> Iterator[Note | str]:
    if settings.names_a_gpu:
        yield GPU_NOTE
    if optimum.centred:
        yield OFFSETS_NOTE
    if turned:
        yield f"The noise's shape, which is not Gaussian, turned {counted(turned, 'arrow')} round."
    if changed:
        yield (
            f"The effects on {listed(changed)} differ in some environments, which the report names."
            " Their weights and strengths describe the other environments."
        )
