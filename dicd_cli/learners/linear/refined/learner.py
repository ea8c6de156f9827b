"""From a dataset to a graph by the order search, with the evidence for each arrow."""

import math
from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.moments import Moments
from dicd_cli.errors import FitError, InputError
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import OFFSETS_NOTE, POOLED_NOTE, Directions, Fit, Monitor, Task
from dicd_cli.learners.linear.conversion import SortedColumns, parent_strengths, sort_columns
from dicd_cli.learners.linear.refined import directions
from dicd_cli.learners.linear.refined.levels import shifts_are_rare
from dicd_cli.learners.linear.refined.parents import Scorer, new_scorer, score_parents
from dicd_cli.learners.linear.refined.score import REQUIRED, most_parents, new_problem
from dicd_cli.learners.linear.refined.search import find_graph, open_search, restarts_for
from dicd_cli.learners.settings import RefinedSettings
from dicd_cli.model.regression import bounded_precisions
from dicd_cli.notes import note
from dicd_cli.wording import counted, quoted

# A resample's fit takes this share of the restarts. Its own error then stays well below that of
# the resampling.
RESAMPLE_EFFORT = 0.25

CPU_NOTE = note(
    "cpu-only",
    "The refined linear search runs on the CPU. --method published would use the GPU.",
    flag=("--method", "published"),
)


def learn(task: Task, settings: RefinedSettings, monitor: Monitor) -> Fit:
    columns = sort_columns(task, settings.seed)
    moments, constraints = columns.moments, columns.constraints
    if task.is_resample:
        usual = restarts_for(settings, len(columns.names))
        settings = replace(settings, restarts=round(usual * RESAMPLE_EFFORT))
    _check_required(columns)

    conflicts, margins, tested = [], None, None
    with open_search(moments, settings.seed, monitor) as search:
        problem, solution, restarts, centred = find_graph(search, moments, constraints, settings)
        scorer, order = new_scorer(problem), solution.order.tolist()
        adjacency = directions.break_ties(solution.adjacency(), scorer)
        trusted = scorer  # The score whose differences are evidence.
        if is_pooled := not shifts_are_rare(moments, adjacency, constraints.targeted):
            moments, constraints = _pooled(moments, constraints)
            trusted = new_scorer(
                new_problem(moments, problem.penalties.edge, problem.common_variance, constraints)
            )
        if task.wants_evidence:
            with monitor.stage("direction"):
                best, margins = directions.find_margins(search, adjacency, order, trusted)
            if not is_pooled:
                adjacency = best
            elif margins is not None:
                margins[~best] = 0
        if task.wants_evidence and constraints.binds_edges:
            with monitor.stage("knowledge"):
                conflicts = directions.constraint_conflicts(search, moments, constraints, settings)

    shape = directions.NoiseShape(task.dataset, columns.names)
    reversals = shape.reverse_ambiguous(adjacency, trusted)
    if margins is not None:
        for edge, cost in reversals.items():
            margins[edge] = -cost if cost > problem.tolerance else 0.0
        tested = Directions(columns.in_table_order(margins), directions.identifying_margin(problem))

    score, strengths = 0.0, np.zeros(adjacency.shape)
    for child, is_parent in enumerate(adjacency.T):
        own_score, own_strengths = _drop_weak(scorer, child, is_parent, settings.min_strength)
        score, strengths[is_parent, child] = score + own_score, own_strengths
    if not math.isfinite(score):
        raise FitError(
            "The score is not finite: the columns' sizes are too far apart. Rescale the columns."
        )

    notes = [CPU_NOTE] * settings.device.startswith("cuda") + [OFFSETS_NOTE] * centred
    notes += [POOLED_NOTE] * is_pooled
    if reversals:
        arrows, ends = counted(len(reversals), "arrow"), np.unique(list(reversals))
        message = f"The noise is not Gaussian, and its shape reversed {arrows}."
        notes.append(note("non-gaussian-noise", message, (columns.names[end] for end in ends)))
    return Fit(
        graph=columns.graph(adjacency, strengths, strengths),  # The fitted model gives weights.
        details={
            "score": score,
            "restarts": restarts,
            "edge_price": problem.penalties.edge,
            "environments_centred": centred,
        },
        notes=notes,
        directions=tested,
        conflicts=conflicts,
    )


def _pooled(moments: Moments, constraints: Constraints) -> tuple[Moments, Constraints]:
    """Only those environments stay apart that have different known targets."""
    targeted, groups = np.unique(constraints.targeted, axis=1, return_inverse=True)
    members = groups == np.arange(targeted.shape[1])[:, None]
    return moments.merged(members), replace(constraints, targeted=targeted)


def _check_required(columns: SortedColumns) -> None:
    counts = columns.constraints.required.sum(axis=0)
    if counts.max() > most_parents(columns.moments):
        raise InputError(
            f"{counted(int(counts.max()), 'edge')} into {quoted(columns.names[counts.argmax()])}"
            " are required, which is too many for"
            f" {counted(int(columns.moments.counts.sum()), 'row')}. Require fewer."
        )


def _drop_weak(scorer: Scorer, child: int, is_parent: Mask, least: float) -> tuple[float, Floats]:
    """Clears the parents below the least strength. Returns the score and the others' strengths.

    The edge penalty leaves few such parents, but is no guarantee. Where the mechanism changes they
    stay, since a parent may matter in just the environments that its strength does not describe.
    """
    problem, fit = scorer.problem, scorer.fit
    while True:
        score, size = score_parents(scorer, child, is_parent), is_parent.sum() + 1
        rows = problem.rows[child] * (fit.weights > 0)
        precisions = bounded_precisions(
            fit.weights / np.maximum(rows, 1), rows, problem.points[child]
        )
        covariances = np.tensordot(rows * precisions, fit.blocks[:, :size, :size], axes=1)
        strengths = parent_strengths(covariances)
        optional = np.where(problem.rules[child, is_parent] == REQUIRED, 1, strengths)
        mechanism_changes = ((fit.weights == 0) & (problem.rows[child] > 0)).any()
        if mechanism_changes or optional.min(initial=1) >= least:
            return score, strengths
        is_parent[np.flatnonzero(is_parent)[optional.argmin()]] = False
