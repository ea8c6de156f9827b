"""From a dataset to a graph by the order search, with the evidence for each arrow."""

import math
from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.errors import FitError, InputError
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import OFFSETS_NOTE, POOLED_NOTE, Directions, Fit, Monitor, Task
from dicd_cli.learners.linear.conversion import parent_strengths, sort_columns
from dicd_cli.learners.linear.refined.cache import unsaved_notes
from dicd_cli.learners.linear.refined.margins import (
    constraint_conflicts,
    find_margins,
    identifying_margin,
)
from dicd_cli.learners.linear.refined.mixed import MixedScorer
from dicd_cli.learners.linear.refined.parents import Scorer
from dicd_cli.learners.linear.refined.score import REQUIRED, most_parents
from dicd_cli.learners.linear.refined.search import (
    SearchResult,
    find_graph,
    open_search,
    restarts_for,
)
from dicd_cli.learners.linear.refined.shape import NoiseShape
from dicd_cli.learners.linear.refined.statistics import (
    AnyScorer,
    Statistics,
    gather_statistics,
    new_scorer,
    score_parents,
)
from dicd_cli.learners.linear.refined.ties import break_ties, tied_at_discrete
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


def learn(
    task: Task,
    settings: RefinedSettings,
    monitor: Monitor,
    start: Mask | None = None,
    found: SearchResult | None = None,
    row_weight: float = 1.0,
) -> Fit:
    """`start` is a graph near the answer, in the table's order. `found` saves the search."""
    columns = sort_columns(task, settings.seed)
    dataset, constraints = task.dataset, columns.constraints
    statistics = gather_statistics(dataset, columns.order, constraints.targeted)
    rows, weight = int(statistics.moments.counts.sum()), row_weight * dataset.row_weight
    statistics = replace(statistics, moments=statistics.moments.tempered(weight))
    is_discrete = np.array([dataset.schema[place].is_discrete for place in columns.order])
    settings = with_effort(settings, task)
    _check_required(constraints, statistics)
    if start is not None:
        start = start[np.ix_(columns.order, columns.order)]

    conflicts, margins, tested = [], None, None
    with open_search(statistics, constraints, settings.seed, monitor) as search:
        found = found or find_graph(search, statistics, constraints, settings, start)
        problem, solution, restarts, sparsity, centred = found
        scorer, order = new_scorer(problem), solution.order.tolist()
        # Resamples that agree on an arrow by its link functions alone would pass for support.
        adjacency = break_ties(solution.adjacency(), scorer, is_discrete & task.is_resample)
        trusted = scorer  # The score whose differences are evidence.
        if is_pooled := not statistics.shifts_are_rare(adjacency, constraints):
            statistics, constraints = _pooled(statistics, constraints)
            common_variance = _gaussian(scorer).problem.common_variance
            trusted = new_scorer(
                statistics.problem(sparsity, settings.min_strength, common_variance, constraints)
            )
        if task.wants_evidence:
            with monitor.stage("direction"):
                best, margins = find_margins(search, adjacency, order, trusted)
            if not is_pooled:
                adjacency = best
            elif margins is not None:
                margins[~best] = 0
        if task.wants_conflicts:
            with monitor.stage("knowledge"):
                conflicts = constraint_conflicts(search, statistics, constraints, settings)

    reversals = {}
    if not monitor.timed_out:
        shape = NoiseShape(dataset, columns.order, statistics)
        reversals = shape.reverse_ambiguous(adjacency, trusted)
    if margins is not None:
        for edge, cost in reversals.items():
            margins[edge] = -cost if cost > problem.tolerance else 0.0
        if statistics.rows is not None:
            margins /= statistics.rows.inflation
            margins[tied_at_discrete(adjacency, constraints, is_discrete)] = 0
        tested = Directions(columns.in_table_order(margins), identifying_margin(problem))

    score, strengths = 0.0, np.zeros(adjacency.shape)
    for child, is_parent in enumerate(adjacency.T):
        own_score, own_strengths = _drop_weak(
            scorer, statistics, child, is_parent, settings.min_strength
        )
        score, strengths[is_parent, child] = score + own_score, own_strengths
    if not math.isfinite(score):
        raise FitError(
            "The score is not finite: the columns' sizes are too far apart. Rescale the columns."
        )

    notes = [CPU_NOTE] * settings.device.startswith("cuda") + [OFFSETS_NOTE] * centred
    notes += [POOLED_NOTE] * is_pooled + unsaved_notes()
    if rows < dataset.moments.counts.sum():
        message = f"With discrete variables, the search used a sample of {rows:,} rows."
        notes.append(note("rows-sampled", message))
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


def with_effort(settings: RefinedSettings, task: Task) -> RefinedSettings:
    if not task.is_resample:
        return settings
    usual = restarts_for(settings, int((~task.constraints.is_given).sum()))
    return replace(settings, restarts=round(usual * RESAMPLE_EFFORT))


def _pooled(statistics: Statistics, constraints: Constraints) -> tuple[Statistics, Constraints]:
    """Only those environments stay apart that have different known targets."""
    targeted, groups = np.unique(constraints.targeted, axis=1, return_inverse=True)
    members = groups == np.arange(targeted.shape[1])[:, None]
    return statistics.merged(members), replace(constraints, targeted=targeted)


def _check_required(constraints: Constraints, statistics: Statistics) -> None:
    child = constraints.required[statistics.owners].sum(axis=0).argmax()
    if constraints.required[statistics.owners, child].sum() > most_parents(statistics.moments):
        edges, rows = constraints.required[:, child].sum(), statistics.moments.counts.sum()
        raise InputError(
            f"{counted(int(edges), 'edge')} into {quoted(constraints.variables[child])} are"
            f" required, which is too many for {counted(int(rows), 'row')}. Require fewer."
        )


def _drop_weak(
    scorer: AnyScorer, statistics: Statistics, child: int, is_parent: Mask, least: float
) -> tuple[float, Floats]:
    """Clears the parents below the least strength. Returns the score and the others' strengths.

    The edge penalty leaves few such parents, but is no guarantee. Where the mechanism changes they
    stay, since a parent may matter in just the environments that its strength does not describe.
    """
    owners = statistics.owners
    while True:
        score, mechanism_changes = score_parents(scorer, child, is_parent), False
        if isinstance(scorer, MixedScorer) and scorer.problem.table.sizes[child]:
            assert statistics.rows
            strengths = _deviance_strengths(
                scorer, child, is_parent, statistics.rows.balance[child]
            )
        else:
            problem, fit = _gaussian(scorer).problem, _gaussian(scorer).fit
            place, inputs = owners.searchsorted(child), owners[is_parent[owners]]
            rows, size = problem.rows[place] * (fit.weights > 0), len(inputs) + 1
            precisions = bounded_precisions(
                fit.weights / np.maximum(rows, 1), rows, problem.points[place]
            )
            covariances = np.tensordot(rows * precisions, fit.blocks[:, :size, :size], axes=1)
            strengths = parent_strengths(covariances, inputs)
            mechanism_changes = ((fit.weights == 0) & (problem.rows[place] > 0)).any()
        optional = np.where(scorer.problem.rules[child, is_parent] == REQUIRED, 1, strengths)
        if mechanism_changes or optional.min(initial=1) >= least:
            return score, strengths
        is_parent[np.flatnonzero(is_parent)[optional.argmin()]] = False


def _deviance_strengths(scorer: MixedScorer, child: int, is_parent: Mask, balance: float) -> Floats:
    """√(1 − exp(−gain / (N × balance))), which for a Gaussian would be the partial correlation."""

    def deviance(without: int) -> float:
        score_parents(scorer, child, is_parent & (np.arange(len(is_parent)) != without))
        return float(scorer.deviance[0])

    table, own = scorer.problem.table, deviance(child)
    rows = np.count_nonzero(~scorer.problem.targeted[child, table.environments]) * table.weight
    gains = np.array([deviance(parent) - own for parent in np.flatnonzero(is_parent).tolist()])
    return np.asarray(np.sqrt(-np.expm1(-gains.clip(0) / max(rows * balance, 1))))


def _gaussian(scorer: AnyScorer) -> Scorer:
    return scorer.gaussian if isinstance(scorer, MixedScorer) else scorer
