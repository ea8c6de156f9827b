"""What fits on resampled rows agree on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.graphs.assembly import edge_ends
from dicd_cli.graphs.graph import Edge, Graph
from dicd_cli.graphs.layers import named_latents
from dicd_cli.wording import counted, listed

# An edge or a column's place is called stable from this share of the fits.
STABLE = 0.9

# The report lists the edges that the graph lacks, but this share of the fits have.
_NOTABLE = 0.5


class Votes:
    def __init__(self, graphs: Sequence[Graph]) -> None:
        self._fits = len(graphs)
        self._arrows = Counter((e.source, e.target) for graph in graphs for e in graph.edges)

    def supported(self, edge: Edge) -> Edge:
        along = self._arrows[edge.source, edge.target]
        either = along + self._arrows[edge.target, edge.source]
        share = along / either if either else None
        return replace(edge, support=either / self._fits, direction_support=share)

    def absent_from(self, graph: Graph) -> list[dict[str, Any]]:
        """Each pair once, the way round that more fits have it."""
        seen = set(map(edge_ends, graph.edges))
        absent = []
        for ends, _ in self._arrows.most_common():
            edge = self.supported(Edge(*ends))
            if frozenset(ends) not in seen and (edge.support or 0) >= _NOTABLE:
                absent.append({"source": edge.source, "target": edge.target, **edge.attributes()})
            seen.add(frozenset(ends))
        return absent


def support_note(graph: Graph, fits: int) -> str:
    supports = [edge.support for edge in graph.edges if edge.support is not None]
    stable = sum(support >= STABLE for support in supports)
    return (
        f"{stable:,} of {counted(len(supports), 'edge')} came back in at least {STABLE:.0%} of"
        f" {counted(fits, 'resampled fit')}."
    )


def shared_parents(graphs: Sequence[Graph], columns: Sequence[str]) -> Floats:
    """(columns, columns): the share of the graphs in which two have a latent parent in common.

    The diagonal is the share in which a column has any.
    """
    places = {name: place for place, name in enumerate(columns)}
    total = np.zeros((len(columns), len(columns)))
    for graph in graphs:
        rows = {name: row for row, name in enumerate(named_latents(graph))}
        children = np.zeros((len(rows), len(columns)))
        for edge in graph.edges:
            if edge.target in places:
                children[rows[edge.source], places[edge.target]] = 1
        total += children.T @ children > 0
    return total / len(graphs)


def shared_parents_notes(
    graph: Graph, shares: Floats, columns: Sequence[str], fits: int
) -> Iterator[str]:
    siblings = shared_parents([graph], columns) > 0
    np.fill_diagonal(siblings, False)
    loose = [
        name
        for name, own, row in zip(columns, siblings, shares, strict=True)
        if own.any() and np.median(row[own]) < STABLE
    ]
    resamples = f"{STABLE:.0%} of {counted(fits, 'resampled fit')}"
    if loose:
        yield f"Kept with their siblings in under {resamples}: {listed(loose)}."
    elif siblings.any():
        yield f"Every placed column stayed with its siblings in at least {resamples}."
