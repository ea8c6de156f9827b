"""Saying of each arrow whether it is known, and on what grounds."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, get_args

from dicd_cli.choices import Direction
from dicd_cli.graph.constraints import Constraints
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.graph.knowledge import ARROW
from dicd_cli.learners.contract import Fit, Resisted, Task
from dicd_cli.wording import listed

ASSUMES = "no hidden common cause, and like calibration at every site"
AND_THE_RULES = ", as well as the rules that you gave"

# With fewer, chance alone gives wide margins.
_FEWEST_FREE_ROWS = 30


def mark_directions(fit: Fit, task: Task) -> Graph:
    dataset = task.dataset
    tested = fit.directions if dataset.moments.free_rows >= _FEWEST_FREE_ROWS else None
    places = {name: place for place, name in enumerate(dataset.variables)}
    two_valued = {
        name
        for name, is_so in zip(dataset.columns, dataset.moments.two_valued, strict=True)
        if is_so
    }.difference(dataset.groups)

    def marked(edge: Edge) -> Edge:
        if edge.source not in places:  # A latent, whose arrows the model assumes.
            return replace(edge, direction="untested")
        cause, effect = places[edge.source], places[edge.target]
        if task.constraints.forbidden[effect, cause]:
            return replace(edge, direction="identified", evidence="knowledge")
        if edge.source in two_valued or edge.target in two_valued:
            return replace(edge, direction="untested", evidence="two-valued")
        if tested is None or not math.isfinite(margin := float(tested.margins[cause, effect])):
            return replace(edge, direction="untested")
        direction: Direction = "identified" if margin > tested.cut else "ambiguous"
        return replace(edge, direction=direction, evidence="score", margin=round(margin, 2))

    return replace(fit.graph, edges=tuple(map(marked, fit.graph.edges)))


def describe_directions(graph: Graph, fit: Fit, task: Task) -> dict[str, Any]:
    counts = Counter(edge.direction for edge in graph.edges)
    return {
        **{direction: counts[direction] for direction in get_args(Direction)},
        "cut": None if fit.directions is None else fit.directions.cut,
        "assumes": _assumptions(task),
    }


def directions_note(graph: Graph, fit: Fit, task: Task) -> str:
    counts = Counter(edge.direction for edge in graph.edges)
    tally = ", ".join(f"{counts[each]:,} {each}" for each in get_args(Direction) if counts[each])
    evidence = {edge.evidence for edge in graph.edges}
    sentences = [f"Arrows: {tally}."]
    if counts["ambiguous"]:
        sentences.append("An ambiguous one fits about as well the other way round.")
    if "two-valued" in evidence:
        sentences.append(
            "One at a two-valued column is untested, unless --root or --outcome sets it."
        )
    if counts["untested"] and fit.directions is None and not fit.timed_out:
        sentences.append("Only --model linear --method refined tests directions.")
    if any(edge.direction == "identified" and edge.evidence == "score" for edge in graph.edges):
        sentences.append(f"Identified assumes {_assumptions(task)}.")
    return " ".join(sentences)


def _assumptions(task: Task) -> str:
    return ASSUMES + AND_THE_RULES * task.constraints.binds_edges


# MERGED Telling the user which of their knowledge the data speak against.


def resistance_warnings(resisted: Sequence[Resisted]) -> Iterator[str]:
    for required, what in ((True, "requiring"), (False, "forbidding")):
        edges = [each for each in _dearest_first(resisted) if each.required == required]
        if edges:
            arrows = listed(f"{each.source}{ARROW}{each.target}" for each in edges)
            yield (
                f"The data resist {what} {arrows}: a graph without that rule fits clearly better."
                " This graph obeys it all the same."
            )


def describe_knowledge(constraints: Constraints, resisted: Sequence[Resisted]) -> dict[str, Any]:
    return {
        "forbidden": int(constraints.forbidden.sum()),
        "required": int(constraints.required.sum()),
        "targets": int(constraints.targeted.sum()),
        "resisted": [
            {**each._asdict(), "cost": round(each.cost, 2)} for each in _dearest_first(resisted)
        ],
    }


def _dearest_first(resisted: Sequence[Resisted]) -> list[Resisted]:
    return sorted(resisted, key=lambda each: (-round(each.cost, 2), each))
