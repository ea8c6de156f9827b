"""The refined linear learner with hidden common causes.

They are sought among the variables' inputs, all taken as Gaussian. The table is then completed with
their posterior, and searched like any other.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Mask, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import FEWEST_FREE_ROWS
from dicd_cli.errors import InputError
from dicd_cli.graph.algorithms import find_cycle
from dicd_cli.graph.constraints import Constraints
from dicd_cli.graph.graph import Graph, hidden_name
from dicd_cli.learners.contract import Confounding, Fit, Monitor, Task
from dicd_cli.learners.linear.confounders.counting import Allowance, allowance, is_count_matrix
from dicd_cli.learners.linear.confounders.directions import with_confounding, with_least_margins
from dicd_cli.learners.linear.confounders.moves import STATUS, Moves
from dicd_cli.learners.linear.confounders.proposals import is_wide
from dicd_cli.learners.linear.confounders.search import MOST_CAUSES, Outcome, find_confounders
from dicd_cli.learners.linear.confounders.selection import anchors
from dicd_cli.learners.linear.conversion import sort_columns
from dicd_cli.learners.linear.refined import learner as refined
from dicd_cli.learners.linear.refined.moves import new_solution
from dicd_cli.learners.linear.refined.score import Problem
from dicd_cli.learners.linear.refined.search import (
    SearchResult,
    find_graph,
    open_search,
    starting_order,
)
from dicd_cli.learners.linear.refined.statistics import Statistics, new_scorer
from dicd_cli.learners.linear.refined.ties import break_ties
from dicd_cli.learners.settings import RefinedSettings
from dicd_cli.model.confounders import ConfoundedGraph, Inputs, as_gaussian, may_be_confounded
from dicd_cli.model.groups import Groups
from dicd_cli.model.persistence import posterior_with_past, traces_of
from dicd_cli.notes import Note, note
from dicd_cli.wording import counted

# A cause of all columns is fitted on several matrices of every pair, for each group of rows.
MOST_INPUTS = 1000

# In penalties of an edge, beside its loadings. A cause of two pays for one loading, so an edge wins
# a tie. A noisy count's own rate passes for a cause of it and its effects, and saves some edges.
_CAUSE_COST, _NOISY_CAUSE_COST = 0.3, 3.0


class _Found(NamedTuple):
    outcome: Outcome
    inputs: Inputs  # its graph's observed nodes
    first: SearchResult  # with no hidden cause
    is_doubtful: bool  # whether its causes may only stand for differences between sites


def learn(task: Task, settings: RefinedSettings, monitor: Monitor) -> Fit:
    if task.is_refit or (number := settings.confounder_count) == 0:
        return refined.learn(task, settings, monitor)
    if obstacle := _obstacle(task, number or 1):
        if number:
            raise InputError(f"--confounders {number} cannot run: {obstacle}. Use auto or none.")
        fit = refined.learn(task, settings, monitor)
        skipped = note("confounders-not-sought", f"Hidden causes were not sought: {obstacle}.")
        return replace(fit, notes=[*fit.notes, skipped])

    inputs = Inputs(task.dataset, sort_columns(task, settings.seed).order)
    allowed = allowance(inputs, settings.min_strength)
    suited = replace(settings, min_strength=allowed.min_strength)
    found = _search(task, inputs, refined.with_effort(suited, task), allowed, monitor)
    graph, notes = found.outcome.graph, list(_notes(found.outcome, settings, suited, monitor))
    first = found.first if task.dataset.is_plain else None
    if len(graph.loadings):
        fit, known = _learn_completed(task, found, suited, allowed, monitor)
        if found.is_doubtful and fit.directions:
            fit = with_least_margins(fit, refined.learn(task, settings, monitor, None, first))
        inputs = Inputs(known.task.dataset, np.arange(len(fit.graph.nodes)))
    else:
        known = Confounding(task)
        start = _among_variables(graph, inputs.owners) if monitor.timed_out else None
        fit = refined.learn(task, settings, monitor, start, first)
    if fit.directions:
        places = np.unique(found.inputs.owners, return_index=True)[1]
        replaceable = found.outcome.confounded[np.ix_(places, places)]
        with monitor.stage("direction"):
            fit = with_confounding(
                fit, known, inputs, replaceable, found.first.problem.penalties.edge
            )
    hidden, edges = known.task.constraints.hidden, fit.graph.edges
    return replace(
        fit,
        notes=[*fit.notes, *notes],
        graph=Graph(task.dataset.variables, tuple(e for e in edges if e.source not in hidden)),
        confounding=replace(known, edges=tuple(e for e in edges if e.source in hidden)),
    )


def _notes(
    outcome: Outcome, given: RefinedSettings, used: RefinedSettings, monitor: Monitor
) -> Iterator[Note]:
    found = len(outcome.graph.loadings)
    if monitor.timed_out:
        yield note("confounders-cut-short", "The search for hidden causes did not finish.")
    elif found != outcome.supported:
        supported = counted(outcome.supported, "hidden cause")
        message = f"--confounders fixed the number at {found}, but the data support {supported}."
        yield note("confounders-fixed", message)
    if found and used.min_strength > given.min_strength:
        yield note(
            "counting-error",
            "Counts measure their rates with error, which makes weak false edges. So those under a"
            f" strength of {used.min_strength:g} are left out. --min-strength sets that.",
        )


def _obstacle(task: Task, number: int) -> str:
    """Why so many hidden causes cannot be fitted, if they cannot."""
    dataset = task.dataset
    eligible = int(may_be_confounded(dataset, task.constraints).sum())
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


def _search(
    task: Task, inputs: Inputs, settings: RefinedSettings, allowed: Allowance, monitor: Monitor
) -> _Found:
    given, owners = task.constraints, inputs.owners
    cells, names = np.ix_(owners, owners), tuple(given.variables[x] for x in owners)
    exogenous = ~may_be_confounded(task.dataset, given)[owners]
    edges = given.forbidden[cells], given.required[cells]
    constraints = Constraints(names, *edges, given.targeted[owners], exogenous, (), given.given)
    moments = inputs.seen_moments.tempered(allowed.row_weight)
    statistics = Statistics(
        moments, np.arange(len(owners)), None, False, task.dataset.dependent_rows
    )
    with open_search(statistics, constraints, settings.seed, monitor) as search:
        first = find_graph(search, statistics, constraints, settings)
        if whole := _with_all_levels(constraints, first.solution.adjacency(), owners):
            constraints, first = whole, find_graph(search, statistics, whole, settings)
        problem = first.problem
        assert isinstance(problem, Problem)
        common = problem.common_variance if settings.units == "shared" else None
        groups = Groups(moments.centred() if first.centred else moments, problem.targeted, common)
        # No least strength applies to a wide cause, whose weak loadings add up.
        edge, wide = problem.penalties.edge, groups.penalty * allowed.row_weight
        cause = edge * (_NOISY_CAUSE_COST if allowed.is_noisy else _CAUSE_COST)
        moves = Moves(search, constraints, inputs.is_count, edge, min(wide, edge), cause)
        # Equivalent graphs differ in their symptoms, so rounding must not choose among them.
        plain = ConfoundedGraph(groups, break_ties(first.solution.adjacency(), new_scorer(problem)))
        starts = [plain]
        if common is not None:
            # A hidden cause swells its children's noise, so the score would put them first.
            order = constraints.suited(starting_order(moments, shared_units=True)[0])
            other = search.descend(problem, new_solution(constraints.required, order), STATUS)
            starts.append(ConfoundedGraph(groups, other.adjacency()))
        if is_count_matrix(inputs) and (inputs.is_count & ~exogenous).any():
            deep = moves.with_depth(plain)
            starts = [deep] if moves.gain(plain, deep) > 0 else starts
        outcome = find_confounders(starts, moves, settings.confounder_count)
        traces = traces_of(outcome.graph, inputs)
        outcome = outcome._replace(graph=moves.with_free_past(outcome.graph, traces))
    loadings = outcome.graph.loadings
    is_narrow = len(loadings) > 0 and not is_wide(loadings, moves.eligible).any()
    is_doubtful = is_narrow and not statistics.shifts_are_rare(plain.edges, constraints)
    return _Found(outcome, inputs, first, is_doubtful)


def _with_all_levels(constraints: Constraints, edges: Mask, owners: Places) -> Constraints | None:
    """Where some levels of a nominal variable act on a column, all must, if that is a change.

    The small effects of the others would add up to a hidden cause.
    """
    same = owners == owners[:, None]
    if not (is_level := same.sum(axis=1, keepdims=True) > 1).any():
        return None
    along, against = (same.astype(float) @ each for each in (edges, edges.T))
    added = is_level & (along > against) & ~constraints.exogenous & constraints.allowed
    if not (added & ~edges).any() or find_cycle(required := constraints.required | added):
        return None
    return replace(constraints, required=required)


def _among_variables(graph: ConfoundedGraph, owners: Places) -> Mask:
    """Without the edges of nominal variables, whose levels may lie on both sides of another."""
    widths = np.bincount(owners)
    found, is_whole = np.zeros((len(widths),) * 2, bool), widths[owners] == 1
    found[tuple(owners[x] for x in np.nonzero(graph.adjacency & is_whole & is_whole[:, None]))] = 1
    return found


def _learn_completed(
    task: Task, found: _Found, settings: RefinedSettings, allowed: Allowance, monitor: Monitor
) -> tuple[Fit, Confounding]:
    """The graph has the hidden causes too, the widest first."""
    graph, inputs, dataset = found.outcome.graph, found.inputs, task.dataset
    ranks = np.lexsort((graph.loadings.argmax(axis=1), -graph.loadings.sum(axis=1)))
    taken = {*dataset.columns, *dataset.left_out}
    names = list(islice((x for x in map(hidden_name, count(1)) if x not in taken), len(ranks)))
    owners = np.append(inputs.owners, len(dataset.variables) + ranks.argsort())

    exogenous = ~may_be_confounded(dataset, task.constraints)
    constraints = replace(task.constraints, exogenous=exogenous).with_roots(names)
    required, start = constraints.required.copy(), _among_variables(graph, owners)
    for each in graph.districts:
        required[tuple(owners[each.nodes[x]] for x in np.nonzero(anchors(each.sem)))] = True
    on_all = graph.loadings.sum(axis=1) == (~exogenous).sum()
    hidden, children = np.nonzero(graph.loadings & (on_all | allowed.is_noisy)[:, None])
    required[owners[graph.observed + hidden], owners[children]] = True

    posterior = posterior_with_past(graph, inputs, found.first.problem.penalties.edge).among(ranks)

    def completed(table: Dataset) -> Task:
        whole = replace(inputs, dataset=table).completed(
            graph.groups, posterior, names, settings.seed
        )
        return replace(task, dataset=whole, constraints=replace(constraints, required=required))

    whole = searched = completed(dataset)
    # The posterior was fitted on the counts' logarithms, and only suits their likelihood.
    children = inputs.owners[graph.loadings.any(axis=0)]
    if any(dataset.schema[place].kind == "count" for place in children):
        searched = completed(as_gaussian(dataset, dataset.variables))
    shares, variables = graph.retained(), np.array(whole.dataset.variables, object)[owners]
    retained = {(variables[a], variables[b]): shares[a, b] for a, b in np.argwhere(shares < 1)}
    fit = refined.learn(
        searched, settings, monitor, start | required, row_weight=allowed.row_weight
    )
    return fit, Confounding(whole, (), retained)
