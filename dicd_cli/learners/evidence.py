"""What the data say of each arrow's direction, and of the user's constraints."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any, get_args

from dicd_cli.choices import ASSUMES, Direction
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.graph.knowledge import ARROW
from dicd_cli.learners.contract import Conflict, Fit, Task
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import listed

# The usual floor for a large-sample test. With fewer rows, chance alone gives wide margins.
_FEWEST_FREE_ROWS = 30


def mark_directions(fit: Fit, task: Task) -> Graph:
    """The fit's graph, with each edge's `direction`, `evidence` and `margin`."""
    dataset = task.dataset
    tested = fit.directions if dataset.moments.free_rows >= _FEWEST_FREE_ROWS else None
    places = {name: place for place, name in enumerate(dataset.variables)}
    binary = set(compress(dataset.columns, dataset.moments.two_valued)).difference(dataset.groups)

    def marked(edge: Edge) -> Edge:
        if edge.source not in places:  # A latent, whose arrows the model assumes.
            return replace(edge, direction="untested")
        cause, effect = places[edge.source], places[edge.target]
        if task.constraints.forbidden[effect, cause]:
            return replace(edge, direction="identified", evidence="knowledge")
        if edge.source in binary or edge.target in binary:
            return replace(edge, direction="untested", evidence="two-valued")
        if tested is None or not math.isfinite(margin := float(tested.margins[cause, effect])):
            return replace(edge, direction="untested")
        direction: Direction = "identified" if margin > tested.cut else "ambiguous"
        return replace(edge, direction=direction, evidence="score", margin=round(margin, 2))

    return replace(fit.graph, edges=tuple(map(marked, fit.graph.edges)))


def report_sections(graph: Graph, fit: Fit, task: Task) -> dict[str, Any]:
    """The report's sections on directions and knowledge."""
    counts, constraints = Counter(edge.direction for edge in graph.edges), task.constraints
    return {
        "directions": {
            **{direction: counts[direction] for direction in get_args(Direction)},
            "cut": None if fit.directions is None else fit.directions.cut,
            "assumes": _assumptions(task),
        },
        "knowledge": {
            "forbidden": int(constraints.forbidden.sum()),
            "required": int(constraints.required.sum()),
            "targets": int(constraints.targeted.sum()),
            "resisted": [each._asdict() for each in _conflicts(fit)],
        },
    }


def direction_notes(graph: Graph, fit: Fit, task: Task, timed_out: bool) -> Iterator[Note]:
    counts = Counter(edge.direction for edge in graph.edges)
    tally = ", ".join(f"{counts[each]:,} {each}" for each in get_args(Direction) if counts[each])
    sentences = [f"Arrows: {tally}."]
    if counts["ambiguous"]:
        sentences.append("An ambiguous one fits about as well the other way round.")
    if any(edge.evidence == "two-valued" for edge in graph.edges):
        sentences.append(
            "One at a two-valued column is untested, unless --root or --outcome sets it."
        )
    if counts["untested"] and fit.directions is None and not timed_out:
        sentences.append("Only --model linear --method refined tests directions.")
    if any(edge.direction == "identified" and edge.evidence == "score" for edge in graph.edges):
        sentences.append(f"Identified assumes {_assumptions(task)}.")
    if graph.edges:
        yield note("directions", " ".join(sentences))


def conflict_warnings(fit: Fit) -> Iterator[Note]:
    """Of the required and the forbidden edges that the data speak against."""
    for required, what in ((True, "requiring"), (False, "forbidding")):
        if edges := [each for each in _conflicts(fit) if each.required == required]:
            arrows = listed(f"{each.source}{ARROW}{each.target}" for each in edges)
            yield warning(
                "constraint-conflict",
                f"The data conflict with {what} {arrows}: a graph without that rule fits clearly"
                " better. This graph obeys it all the same.",
                dict.fromkeys(end for each in edges for end in (each.source, each.target)),
            )


def _assumptions(task: Task) -> str:
    return ASSUMES + ", as well as the rules that you gave" * task.constraints.binds_edges


def _conflicts(fit: Fit) -> list[Conflict]:
    """The costliest first."""
    rounded = (each._replace(cost=round(each.cost, 2)) for each in fit.conflicts)
    return sorted(rounded, key=lambda each: (-each.cost, each))
