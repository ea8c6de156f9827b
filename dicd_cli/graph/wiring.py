"""How the latents of a graph are joined, in an order that does not depend on their names."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dicd_cli.graph.graph import Graph

Indices = NDArray[np.intp]

# How the node of a row is joined to the node of a column.
APART, PARENT, CHILD, UNDIRECTED = range(4)


@dataclass(frozen=True)
class Wiring:
    """A row for each of `latents`, then blank rows that stand for no latent."""

    latents: tuple[str, ...]
    among: Indices  # (rows, rows), with a blank diagonal
    to_columns: Indices  # (rows, columns)
    loops: NDArray[np.bool_]  # (rows,)

    def same_as(self, other: "Wiring") -> bool:
        """Whether the two have the same edges, row for row."""
        return (
            np.array_equal(self.among, other.among)
            and np.array_equal(self.to_columns, other.to_columns)
            and np.array_equal(self.loops, other.loops)
        )

    def isolated(self) -> NDArray[np.bool_]:
        """The rows that are joined to no other node."""
        return np.asarray((np.hstack([self.among, self.to_columns]) == APART).all(axis=1))


def wire(graph: Graph, latents: Sequence[str], columns: Sequence[str], rows: int) -> Wiring:
    """`graph` has at most one edge between two nodes."""
    index = {name: row for row, name in enumerate(latents)}
    index |= {name: rows + place for place, name in enumerate(columns)}
    links = np.zeros((rows, rows + len(columns)), dtype=np.intp)
    for edge in graph.edges:
        source, target = index[edge.source], index[edge.target]
        if source < rows:
            links[source, target] = PARENT if edge.directed else UNDIRECTED
        if target < rows:
            links[target, source] = CHILD if edge.directed else UNDIRECTED
    loops = links.diagonal() != APART
    np.fill_diagonal(links, APART)

    count = len(latents)
    marks = [(bool(loops[row]), links[row, rows:].tolist()) for row in range(count)]
    order = [*_structural_order(marks, links[:count, :count]), *range(count, rows)]
    names = tuple(latents[row] for row in order[:count])
    return Wiring(names, links[np.ix_(order, order)], links[order, rows:], loops[order])


def _structural_order(marks: list[Any], among: Indices) -> list[int]:
    """Colour refinement: rank the latents by their marks, then by their neighbours' ranks.

    Latents that stay tied are nearly always interchangeable, so any one of them may go first.
    """
    neighbours = [[(int(row[n]), int(n)) for n in np.flatnonzero(row)] for row in among]
    ranks = _ranks(marks)
    while tied := [rank for rank, count in Counter(ranks).items() if count > 1]:
        around = [sorted((link, ranks[node]) for link, node in links) for links in neighbours]
        finer = _ranks(list(zip(ranks, around, strict=True)))
        if finer == ranks:
            first = ranks.index(min(tied))
            finer = _ranks([(rank, row != first) for row, rank in enumerate(ranks)])
        ranks = finer
    return sorted(range(len(ranks)), key=ranks.__getitem__)


def _ranks(keys: list[Any]) -> list[int]:
    """For each key, how many are smaller."""
    ordered = sorted(keys)
    return [bisect_left(ordered, key) for key in keys]
