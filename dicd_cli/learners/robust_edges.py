"""Edges that pass only because the search takes all rows for equally independent.

It gives every row one weight. But two smooth series, or two that swing in the same few subjects,
agree by chance more often than the usual pair. So each edge's gain is divided by its own design
effect, and must still be worth an edge.
"""

import math
from dataclasses import replace

from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.learners.contract import Confounding
from dicd_cli.model.design_effects import DesignEffects
from dicd_cli.notes import Note, note
from dicd_cli.wording import counted

# In units of log(rows). It is under the search's 2, since a design effect has an error too.
_PENALTY = 1.7

_LEAST_EXCESS = 1.25  # over the search's own allowance; less may be that error


def cluster_robust(graph: Graph, known: Confounding) -> tuple[Graph, list[Note]]:
    """With a note, if any edge went."""
    dataset, constraints = known.task.dataset, known.task.constraints
    design, rows = DesignEffects(dataset), float(dataset.moments.counts.sum())
    places = {name: place for place, name in enumerate(dataset.variables)}
    parents: dict[str, list[str]] = {}
    for edge in known.added_to(graph).edges:
        parents.setdefault(edge.target, []).append(edge.source)
    inflations = {
        (source, target): float(inflation)
        for target, own in parents.items()
        for source, inflation in zip(own, design.inflations(target, own), strict=True)
    }

    def stands(edge: Edge) -> bool:
        inflation = inflations[edge.source, edge.target]
        gain = -rows * math.log1p(-(min(edge.strength or 0, 0.999) ** 2))
        bar = _PENALTY * math.log(rows)
        return bool(
            inflation * dataset.row_weight < _LEAST_EXCESS
            or not bar / 2 < gain * dataset.row_weight  # It is there for a change of mechanism.
            or gain / inflation > bar
            or constraints.required[places[edge.source], places[edge.target]]
        )

    kept = tuple(filter(stands, graph.edges))
    if not (count := len(graph.edges) - len(kept)):
        return graph, []
    units = "few clusters" if dataset.clusters is not None else "few stretches of time"
    message = f"Left out {counted(count, 'edge')} whose evidence comes from too {units}."
    return replace(graph, edges=kept), [note("not-robust", message)]
