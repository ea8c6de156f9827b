"""What the data say of each arrow's direction, and of the user's constraints.

An arrow is identified only on evidence that survives a wrong model: the user's knowledge, a margin
where the model passes its tests, or an environment that moves the cause while the effect follows.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Any, get_args

import numpy as np

from dicd_cli.choices import ASSUMES, ASSUMES_AFTER_SEARCH, Direction, Evidence, Links
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import FEWEST_FREE_ROWS
from dicd_cli.graph.graph import Edge, Graph, edge_ends
from dicd_cli.graph.knowledge import ARROW
from dicd_cli.graph.questions import Question, best_questions, neighbours_in
from dicd_cli.graph.targets import targets_by_environment
from dicd_cli.learners.contract import OFFSETS_NOTE, POOLED_NOTE, Conflict, Fit, Task
from dicd_cli.model.confounders import as_gaussian
from dicd_cli.model.estimation import fit_regressions
from dicd_cli.model.fitted import FittedModel
from dicd_cli.model.interventions import Design, Ends, arrows_to_reverse, directing_environments
from dicd_cli.model.specification import Specification, check_specification
from dicd_cli.notes import Note, named_columns, note
from dicd_cli.wording import listed, split_lag

# A margin compares whole graphs. Where over this share of the mechanisms fail, the others' parents
# are in doubt too.
_MOST_FAILING = 0.2

# So few children cannot show how far their hidden cause persists.
_FEW_CHILDREN = 4

# A warning casts doubt on the margins at its columns, but for these, whose harm the specification
# tests would show.
_TESTED_FAULTS = ("skew", "lost-rows")

# These inflate a margin, and concern all columns if they name none.
# Any other fault may also pass for a move of the cause.
_FAULTS_OF_ROWS = ("time", "repeated-rows", "clustered-rows")


@dataclass(frozen=True)
class Judgement:
    """A graph whose edges have their `direction`, `evidence` and `margin`, and the reasons."""

    graph: Graph
    cut: float | None = None  # above which a margin counts, if there are margins
    specification: Specification = field(default_factory=Specification)
    faults: tuple[Note, ...] = ()  # the warnings about the table that put margins in doubt
    model_holds: bool = True  # on the whole, so that a margin counts where both ends pass
    environments: Mapping[Ends, str] = field(default_factory=dict)  # that direct an arrow
    questions: tuple[Question, ...] = ()
    coarsened: frozenset[Ends] = frozenset()  # the arrows that are untested for their triangle
    constants: tuple[str, ...] = ()  # within clusters; their arrows were judged between those


def assumed(graph: Graph) -> Judgement:
    """The arrows of a hierarchy point down by the model's assumption."""
    edges = (replace(edge, direction="untested") for edge in graph.edges)
    return Judgement(replace(graph, edges=tuple(edges)))


def unchecked(graph: Graph, fit: Fit, task: Task) -> Judgement:
    """With no time to test the model, only the user's knowledge identifies an arrow."""
    places = {name: place for place, name in enumerate(task.dataset.variables)}

    def marked(edge: Edge) -> Edge:
        edge = replace(edge, direction="untested", evidence=None, margin=None)
        if not task.constraints.forbidden[places[edge.target], places[edge.source]]:
            return edge
        if fit.confounding and fit.confounding.edges and edge.source in task.dataset.given:
            return edge  # A hidden cause that persists may have made it.
        return replace(edge, direction="identified", evidence="knowledge")

    return Judgement(replace(graph, edges=tuple(map(marked, graph.edges))))


def judge(graph: Graph, fit: Fit, task: Task, model: FittedModel, links: Links) -> Judgement:
    """`model` is fitted on the graph."""
    dataset, constraints = task.dataset, task.constraints
    own = {name: x for name, x in model.mechanisms.items() if name not in dataset.given}
    specification = Specification()
    if links == "linear":
        specification = check_specification(replace(model, mechanisms=own), dataset)
    faults = _faults(dataset)
    failing = {*named_columns(faults), *(each.variable for each in specification.misfits)}
    children = {edge.target for edge in graph.edges}
    holds = len(failing & children) <= _MOST_FAILING * len(children)

    has_rows = dataset.moments.free_rows >= FEWEST_FREE_ROWS
    tested = fit.directions if has_rows else None
    places = {name: place for place, name in enumerate(dataset.variables)}
    triangles, coarsened = _coarse_triangles(graph, dataset), set()
    binary = {each.name for each in dataset.schema if each.kind == "binary"}
    siblings = [
        {name for name, own in model.mechanisms.items() if cause in own.parents}
        for cause in constraints.hidden
    ]
    siblings = [own for own in siblings if len(own) <= _FEW_CHILDREN]

    def marked(edge: Edge) -> Edge:
        cause, effect, ends = places[edge.source], places[edge.target], {edge.source, edge.target}
        edge = replace(edge, evidence=None, margin=None)
        # A hidden cause that persists joins each of its children to the others' earlier values.
        variable = split_lag(edge.source)[0] if edge.source in dataset.given else edge.target
        if variable != edge.target and any({variable, edge.target} <= own for own in siblings):
            return replace(edge, direction="ambiguous", evidence="confounding")
        if constraints.forbidden[effect, cause]:
            return replace(edge, direction="identified", evidence="knowledge")
        if tested is None:
            evidence: Evidence | None = "two-valued" if ends & binary else None
            return replace(edge, direction="untested", evidence=evidence)
        if math.isfinite(margin := float(tested.margins[cause, effect])):
            edge = replace(edge, margin=round(margin, 2))
        if tested.confounded is not None and tested.confounded[cause, effect]:
            return replace(edge, direction="ambiguous", evidence="confounding")
        if margin <= tested.cut:
            return replace(edge, direction="ambiguous", evidence="score")
        if ends & failing or not holds:
            return replace(edge, direction="untested", evidence="misfit")
        if coarse := triangles.get(frozenset(ends)):
            coarsened.add((edge.source, edge.target))
            evidence = "two-valued" if coarse & binary else "misfit"
            return replace(edge, direction="untested", evidence=evidence)
        if edge.margin is None:
            return replace(edge, direction="untested")
        return replace(edge, direction="identified", evidence="score")

    edges = {(edge.source, edge.target): marked(edge) for edge in graph.edges}
    movable = _movable(fit, task, faults)
    undecided = [
        ends for ends, e in edges.items() if e.direction != "identified" and e.source in movable
    ]
    on_logs = _with_logarithms(model, task, links)
    environments = directing_environments(*on_logs, links, undecided, _design(fit, task))
    for ends in environments:
        edges[ends] = replace(edges[ends], direction="identified", evidence="intervention")
    graph = replace(graph, edges=tuple(edges.values()))
    same_time = tuple(edge for edge in graph.edges if edge.source not in dataset.given)
    questions = best_questions(
        replace(graph, edges=same_time), set(dataset.variables) - failing if holds else ()
    )
    cut, withheld = tested and tested.cut, frozenset(coarsened - environments.keys())
    return Judgement(graph, cut, specification, faults, holds, environments, questions, withheld)


def _coarse_triangles(graph: Graph, dataset: Dataset) -> dict[frozenset[str], set[str]]:
    """By edge, the binary and ordinal variables of its triangles.

    Such a variable may only record a finer cause. It then fails to separate its neighbours, and the
    triangle that joins them has wide margins whichever way it points.
    """
    coarse = {each.name for each in dataset.schema if each.kind in ("binary", "ordinal")}
    joined = neighbours_in(pairs := list(map(edge_ends, graph.edges)))
    thirds = {pair: set.intersection(*(joined[end] for end in pair)) for pair in pairs}
    return {pair: (own | pair) & coarse for pair, own in thirds.items() if own}


def with_reversals(
    fit: Fit, judged: Judgement, task: Task, model: FittedModel, links: Links
) -> Fit | None:
    """With those undecided arrows reversed that an environment directs the other way, if any.

    The margins at their ends were of another graph, so they go.
    """
    graph, movable = judged.graph, _movable(fit, task, judged.faults)
    undecided = [
        (e.source, e.target)
        for e in graph.edges
        if e.direction != "identified" and e.target in movable
    ]
    design, on_logs = _design(fit, task), _with_logarithms(model, task, links)
    if not (wrong := list(arrows_to_reverse(*on_logs, links, undecided, design))):
        return None
    edges = [
        replace(e, source=e.target, target=e.source) if (e.source, e.target) in wrong else e
        for e in graph.edges
    ]
    places = {name: place for place, name in enumerate(graph.nodes)}
    edges.sort(key=lambda edge: (places[edge.source], places[edge.target]))
    ends = list(dict.fromkeys(chain(*wrong)))
    if (directions := fit.directions) is not None:
        is_end = np.isin(graph.nodes, ends)
        margins = np.where(is_end | is_end[:, None], np.inf, directions.margins)
        directions = directions._replace(margins=margins)
    arrows = listed(f"{cause}{ARROW}{effect}" for effect, cause in wrong)
    message = f"An environment directs {arrows}, which the search had the other way round."
    notes = [*fit.notes, note("reversed", message, ends)]
    return replace(
        fit, graph=replace(graph, edges=tuple(edges)), directions=directions, notes=notes
    )


def _faults(dataset: Dataset) -> tuple[Note, ...]:
    notes = (x for x in dataset.note_records if x.is_warning and x.code not in _TESTED_FAULTS)
    return tuple(
        replace(x, columns=x.columns or dataset.variables * (x.code in _FAULTS_OF_ROWS))
        for x in notes
    )


def _with_logarithms(model: FittedModel, task: Task, links: Links) -> tuple[FittedModel, Dataset]:
    """Moves are measured on continuous variables. In a screen of counts, their logarithms serve."""
    dataset, is_target = task.dataset, task.constraints.targeted.any(axis=1)
    if all(each.kind != "count" for each in compress(dataset.schema, is_target.ravel())):
        return model, dataset
    logs = as_gaussian(dataset, dataset.variables)
    return fit_regressions(
        {x: own.parents for x, own in model.mechanisms.items()}, logs, links
    ), logs


def _design(fit: Fit, task: Task) -> Design:
    return Design(task.constraints.targeted, shifts_are_rare=POOLED_NOTE not in fit.notes)


def _movable(fit: Fit, task: Task, faults: Iterable[Note]) -> set[str]:
    """The variables whose move in an environment would be evidence."""
    dataset = task.dataset
    if dataset.moments.free_rows < FEWEST_FREE_ROWS:
        return set()
    doubted = named_columns(each for each in faults if each.code not in _FAULTS_OF_ROWS)
    # Among batch offsets, only a known intervention is one. So too under a hidden cause, whose
    # levels were fitted to leave few moves.
    confounded = {edge.target for edge in fit.confounding.edges} if fit.confounding else set()
    unproven = set(dataset.variables) if OFFSETS_NOTE in fit.notes else confounded
    targets = set(compress(dataset.variables, task.constraints.targeted.any(axis=1).ravel()))
    return set(dataset.variables) - doubted - (unproven - targets)


def assumptions(fit: Fit, task: Task) -> str:
    own = ASSUMES_AFTER_SEARCH if fit.confounding else ASSUMES
    return own + ", as well as the rules that you gave" * task.constraints.binds_edges


def report_sections(judged: Judgement, fit: Fit, task: Task) -> dict[str, Any]:
    """The report's sections on directions and knowledge. The task is of the present values."""
    counts, constraints = Counter(edge.direction for edge in judged.graph.edges), task.constraints
    return {
        "directions": {
            **{direction: counts[direction] for direction in get_args(Direction)},
            "cut": None if fit.directions is None else fit.directions.cut,
            "assumes": assumptions(fit, task),
            "misfits": list(map(vars, judged.specification.misfits)),
            "interventions": [
                {"source": source, "target": target, "environment": environment}
                for (source, target), environment in judged.environments.items()
            ],
            "questions": [each._asdict() for each in judged.questions],
        },
        "knowledge": {
            "forbidden": int(constraints.forbidden.sum()),
            "required": int(constraints.required.sum()),
            "required_edges": [
                [constraints.variables[end] for end in pair]
                for pair in np.argwhere(constraints.required)
            ],
            "targets": int(constraints.targeted.sum()),
            "targeted": targets_by_environment(constraints.targeted, task.dataset),
            "resisted": [each._asdict() for each in _conflicts(fit)],
        },
    }


def conflict_notes(fit: Fit, judged: Judgement) -> Iterator[Note]:
    """Of the required and the forbidden edges that the data speak against.

    That rests on the score as a margin does, so it is a warning only where the model holds.
    """
    for required, what in ((True, "requiring"), (False, "forbidding")):
        if edges := [each for each in _conflicts(fit) if each.required == required]:
            arrows = listed(f"{each.source}{ARROW}{each.target}" for each in edges)
            message = (
                f"The data conflict with {what} {arrows}: a graph without that rule fits clearly"
                " better. This graph obeys it all the same."
            )
            if not judged.model_holds:
                message += " The model misfits, so that is little reason to doubt the rule."
            ends = dict.fromkeys(end for each in edges for end in (each.source, each.target))
            yield Note("constraint-conflict", message, tuple(ends), (), judged.model_holds)


def _conflicts(fit: Fit) -> list[Conflict]:
    """The costliest first."""
    rounded = (each._replace(cost=round(each.cost, 2)) for each in fit.conflicts)
    return sorted(rounded, key=lambda each: (-each.cost, each))
