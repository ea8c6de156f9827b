"""The refined linear learner with hidden common causes.

They are sought among the variables' inputs, all taken as Gaussian. The table is then completed with
their posterior, and searched like any other, with each variable's own likelihood.
"""

from dataclasses import replace
from itertools import count, islice

import numpy as np

from dicd_cli.arrays import Mask, Places
from dicd_cli.data.moments import Moments
from dicd_cli.data.options import FEWEST_FREE_ROWS
from dicd_cli.errors import InputError
from dicd_cli.graph.algorithms import find_cycle
from dicd_cli.graph.constraints import Constraints
from dicd_cli.graph.graph import Graph, hidden_name
from dicd_cli.learners.contract import (
    OFFSETS_NOTE,
    POOLED_NOTE,
    Confounding,
    Directions,
    Fit,
    Monitor,
    Task,
)
from dicd_cli.learners.linear.confounders.search import MOST_CAUSES, HiddenSearch
from dicd_cli.learners.linear.confounders.selection import anchors
from dicd_cli.learners.linear.confounders.symptoms import Symptoms
from dicd_cli.learners.linear.conversion import sort_columns
from dicd_cli.learners.linear.refined import learner as refined
from dicd_cli.learners.linear.refined.search import find_graph, open_search
from dicd_cli.learners.linear.refined.statistics import Statistics
from dicd_cli.learners.settings import RefinedSettings
from dicd_cli.model.confounders import CONFOUNDED_KINDS, ConfoundedGraph, Inputs
from dicd_cli.model.groups import Groups
from dicd_cli.notes import note

# A cause of all columns is fitted on several matrices of every pair, for each group of rows.
MOST_INPUTS = 1000


def learn(task: Task, settings: RefinedSettings, monitor: Monitor) -> Fit:
    if task.is_refit or settings.confounders in ("none", 0):
        return refined.learn(task, settings, monitor)
    number = settings.confounders if isinstance(settings.confounders, int) else None
    if obstacle := _obstacle(task, number or 1):
        if number:
            raise InputError(f"--confounders {number} cannot run: {obstacle}. Use auto or none.")
        fit = refined.learn(task, settings, monitor)
        skipped = note("confounders-not-sought", f"Hidden causes were not sought: {obstacle}.")
        return replace(fit, notes=[*fit.notes, skipped])

    inputs = Inputs(task.dataset, sort_columns(task, settings.seed).order)
    constraints, effort = _among_inputs(task, inputs), refined.with_effort(settings, task)
    statistics = Statistics(_as_seen(inputs), np.arange(len(inputs.owners)))
    with open_search(statistics, constraints, settings.seed, monitor) as search:
        first = find_graph(search, statistics, constraints, effort)
        if whole := _with_all_levels(constraints, first.solution.adjacency(), inputs.owners):
            constraints, first = whole, find_graph(search, statistics, whole, effort)
        moments = statistics.moments.centred() if first.centred else statistics.moments
        groups, penalty = Groups(moments, first.problem.targeted), first.problem.penalties.edge
        hidden_search = HiddenSearch(search, groups, constraints, penalty)
        graph = hidden_search.run(first.solution.adjacency(), number)

    if len(graph.loadings):
        confounding, start = _completed(task, inputs, graph, settings.seed)
        fit = refined.learn(confounding.task, settings, monitor, start)
        inputs = Inputs(confounding.task.dataset, np.arange(len(start)))
    else:
        confounding = Confounding(task)
        fit = refined.learn(task, settings, monitor, found=first if task.dataset.is_plain else None)
    if fit.directions:
        with monitor.stage("direction"):
            fit = replace(
                fit, directions=_directions(fit, fit.directions, confounding, inputs, penalty)
            )
    hidden, edges = confounding.task.constraints.hidden, fit.graph.edges
    return replace(
        fit,
        graph=Graph(task.dataset.variables, tuple(e for e in edges if e.source not in hidden)),
        confounding=replace(confounding, edges=tuple(e for e in edges if e.source in hidden)),
    )


def _eligible(task: Task) -> Mask:
    """(variables,): those that a hidden cause may act on."""
    kinds = np.isin([each.kind for each in task.dataset.schema], CONFOUNDED_KINDS)
    return kinds & ~task.constraints.exogenous


def _obstacle(task: Task, number: int) -> str:
    """Why so many hidden causes cannot be fitted, if they cannot."""
    dataset, eligible = task.dataset, int(_eligible(task).sum())
    if number > MOST_CAUSES:
        return f"the limit is {MOST_CAUSES}"
    if eligible < 2 * number:
        kinds = "continuous or count variables that may have causes"
        return f"each needs two {kinds}, and the table has {eligible:,}"
    if (width := sum(each.width for each in dataset.schema)) > MOST_INPUTS:
        return f"the limit is {MOST_INPUTS:,} variables and levels, and the table has {width:,}"
    if dataset.moments.free_rows < max(FEWEST_FREE_ROWS, 2 * width):
        return "the rows are too few"
    return ""


def _among_inputs(task: Task, inputs: Inputs) -> Constraints:
    constraints, owners = task.constraints, inputs.owners
    cells, names = np.ix_(owners, owners), tuple(constraints.variables[x] for x in owners)
    edges = constraints.forbidden[cells], constraints.required[cells]
    return Constraints(names, *edges, constraints.targeted[owners], ~_eligible(task)[owners])


def _with_all_levels(constraints: Constraints, edges: Mask, owners: Places) -> Constraints | None:
    """Where some levels of a nominal variable act on a column, all must, if that is a change.

    The small effects of the others would add up to a hidden cause.
    """
    same = owners == owners[:, None]
    along, against = (same.astype(float) @ each for each in (edges, edges.T))
    is_level = same.sum(axis=1, keepdims=True) > 1
    added = is_level & (along > against) & ~constraints.exogenous & constraints.allowed
    if not (added & ~edges).any() or find_cycle(required := constraints.required | added):
        return None
    return replace(constraints, required=required)


def _as_seen(inputs: Inputs) -> Moments:
    """Imputed cells are no evidence, so the rows count as far as a usual pair was seen."""
    dataset, moments = inputs.dataset, inputs.moments
    if not dataset.has_gaps:
        return moments
    share = np.median(dataset.seen_together) / len(dataset.cells)
    counts = np.maximum(moments.counts * share, moments.counts.clip(max=2))
    distinct, points = (np.minimum(x.T, counts).T for x in (moments.distinct, moments.points))
    return replace(moments, counts=counts, distinct=distinct, points=points)


def _completed(
    task: Task, inputs: Inputs, graph: ConfoundedGraph, seed: int
) -> tuple[Confounding, Mask]:
    """The task with the graph's hidden causes, the widest first, and its edges among variables."""
    dataset, count_ = task.dataset, len(graph.loadings)
    ranks = np.lexsort((graph.loadings.argmax(axis=1), -graph.loadings.sum(axis=1)))
    taken = {*dataset.columns, *dataset.left_out}
    names = list(islice((x for x in map(hidden_name, count(1)) if x not in taken), count_))
    whole = inputs.completed(graph.groups, graph.standard_posterior().among(ranks), names, seed)
    owners = np.append(inputs.owners, len(dataset.variables) + ranks.argsort())
    constraints = replace(task.constraints, exogenous=~_eligible(task)).with_roots(names)
    required, start = constraints.required.copy(), constraints.required.copy()
    for each in graph.districts:
        required[tuple(owners[each.nodes[x]] for x in np.nonzero(anchors(each.sem)))] = True
    start[tuple(owners[x] for x in np.nonzero(graph.adjacency))] = True
    # The inputs of a nominal variable may lie on both sides of another.
    is_nominal = np.array([each.kind == "nominal" for each in whole.schema])
    start = (start & ~is_nominal & ~is_nominal[:, None]) | required
    shares, retained = graph.retained(), dict[tuple[str, str], float]()
    for cause, effect in np.argwhere(shares < 1):
        retained[whole.variables[owners[cause]], whole.variables[owners[effect]]] = shares[
            cause, effect
        ]
    completed = replace(task, dataset=whole, constraints=replace(constraints, required=required))
    return Confounding(completed, (), retained), start


def _directions(
    fit: Fit, found: Directions, confounding: Confounding, inputs: Inputs, penalty: float
) -> Directions:
    """Among the table's variables. A margin keeps the share of its edge's information."""
    task, adjacency = confounding.task, fit.graph.weights() != 0
    places = {name: place for place, name in enumerate(task.dataset.variables)}
    margins, size = found.margins.copy(), len(places) - len(task.constraints.hidden)
    for (source, target), share in confounding.retained.items():
        margins[places[source], places[target]] *= share

    # Any edge from a source that never shifts has a twin in a hidden cause. That is put down to
    # chance only where the source has other edges, a margin directs it, and nothing else is hidden.
    is_alone = (adjacency | adjacency.T).sum(axis=1) == 1
    doubted = adjacency & (is_alone[:, None] | (margins <= found.cut) | (size < len(places)))
    eligible = _eligible(task)
    doubted &= eligible & eligible[:, None] & ~task.constraints.required

    moments, owners = _as_seen(inputs), inputs.owners
    targeted = task.constraints.targeted[owners]
    if POOLED_NOTE in fit.notes:
        moments = moments.merged(np.ones((1, len(moments.counts)), bool))
        targeted = np.zeros((len(owners), 1), bool)
    groups = Groups(moments.centred() if OFFSETS_NOTE in fit.notes else moments, targeted)
    symptoms = Symptoms(ConfoundedGraph(groups, adjacency[np.ix_(owners, owners)]), penalty)
    for cause, effect in np.argwhere(doubted[np.ix_(owners, owners)]).tolist():
        doubted[owners[cause], owners[effect]] = (
            symptoms.cost_of_replacing(cause, effect) <= found.cut
        )
    return Directions(margins[:size, :size], found.cut, doubted[:size, :size])
