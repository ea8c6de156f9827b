"""Cycles, orders, descendants and Markov equivalence classes, on matrices whose row is the cause.

A class is given as its completed partially directed graph (CPDAG). `Marks` use gadjid's codes:
`ARROW` at [i, j] is i -> j, and `LINE` at both [i, j] and [j, i] is an undirected edge.
"""

import graphlib
import heapq
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Mask
from dicd_cli.graph.graph import Graph, arcs, refuse_bidirected
from dicd_cli.wording import MOST_NAMES_LISTED, quoted

Marks = NDArray[np.int8]

ARROW = 1
LINE = 2


def marks_of(graph: Graph, nodes: Sequence[str]) -> Marks:
    refuse_bidirected(graph, "A DAG or its equivalence class")
    index = {name: place for place, name in enumerate(nodes)}
    marks = np.zeros((len(nodes), len(nodes)), dtype=np.int8)
    for source, target, edge in arcs(graph):
        marks[index[source], index[target]] = ARROW if edge.directed or source == target else LINE
    return marks


def find_cycle(marks: Marks | Mask) -> list[int]:
    """The nodes along a directed cycle, the first again at the end. Empty if there is none."""
    try:
        graphlib.TopologicalSorter(dict(enumerate(_row_sets(marks.T == ARROW)))).prepare()
    except graphlib.CycleError as error:
        return list(error.args[1])
    return []


def edges_to_cut(weights: Floats) -> Mask:
    """From the largest weight down, each edge that would close a cycle with those kept."""
    cut = np.zeros(weights.shape, bool)
    reaches = np.eye(len(weights), dtype=bool)
    edges = np.argwhere(weights)
    for cause, effect in edges[np.argsort(-np.abs(weights[weights != 0]), kind="stable")]:
        cut[cause, effect] = not join(reaches, cause, effect)
    return cut


def join(reaches: Mask, cause: int, effect: int) -> bool:
    """Add an edge to a reflexive transitive closure, unless it would close a cycle."""
    if reaches[effect, cause]:
        return False
    if not reaches[cause, effect]:
        reaches[reaches[:, cause] & ~reaches[:, effect]] |= reaches[effect]
    return True


def order_allowing(adjacency: Mask, order: Sequence[int]) -> list[int]:
    """Causes before their effects in an acyclic graph, and otherwise as in `order`."""
    places, ready, found = np.argsort(order).tolist(), list[int](), []
    sorter = graphlib.TopologicalSorter(dict(enumerate(_row_sets(adjacency.T))))
    sorter.prepare()
    while sorter.is_active():
        for node in sorter.get_ready():
            heapq.heappush(ready, places[node])
        found.append(int(order[heapq.heappop(ready)]))
        sorter.done(found[-1])
    return found


def descendants(adjacency: Mask, order: Sequence[int] | None = None) -> Mask:
    """The transitive closure of an acyclic graph: whether a path leads from row to column.

    A known topological `order` saves half of the time.
    """
    if order is None:
        parents = dict(enumerate(_row_sets(adjacency.T)))
        order = list(graphlib.TopologicalSorter(parents).static_order())
    closure = adjacency.copy()
    for node in reversed(order):
        closure[node] |= closure[adjacency[node]].any(axis=0)
    return closure


def components(joined: Mask) -> list[list[int]]:
    """The connected components of a symmetric matrix, each in order, by their first nodes."""
    neighbours, found, seen = _row_sets(joined), [], set[int]()
    for first in (node for node in range(len(joined)) if node not in seen):
        seen.add(first)
        found.append(reached := [first])
        for node in reached:
            reached += (new := neighbours[node] - seen)
            seen |= new
    return list(map(sorted, found))


def obstacle(marks: Marks, nodes: Sequence[str]) -> str:
    """Why a graph is in no equivalence class."""
    cycle = [quoted(nodes[node]) for node in find_cycle(marks)]
    if not cycle:
        return "has undirected edges that cannot be directed without a cycle or a new v-structure"
    if len(cycle) > MOST_NAMES_LISTED:
        cycle[MOST_NAMES_LISTED - 1 : -1] = ["..."]
    return f"has a cycle: {' -> '.join(cycle)}"


def extension(marks: Marks) -> Marks | None:
    """One of the DAGs that keep these arrows and add no v-structure. None if none do."""
    order = _extension_order(marks)
    if order is None:
        return None
    rank = np.argsort(order)
    return np.where((marks != 0) & (rank[:, None] < rank), ARROW, 0).astype(np.int8)


def cpdag(marks: Marks) -> Marks | None:
    """The class of the DAGs that keep these arrows and add no v-structure. None if none do."""
    order = _extension_order(marks)
    if order is None:
        return None
    rank = {node: place for place, node in enumerate(order)}
    neighbours = _row_sets((marks | marks.T) != 0)
    completed = np.zeros_like(marks)

    # Chickering's labelling, a node at a time. With x the latest parent of y, every arrow into y
    # is compelled if a compelled w -> x has no w -> y, or some z -> y has no z -> x. Otherwise
    # only those from the compelled parents of x are.
    parents: dict[int, set[int]] = {}
    compelled: dict[int, set[int]] = {}
    for y in order:
        parents[y] = compelled[y] = {node for node in neighbours[y] if rank[node] < rank[y]}
        if not parents[y]:
            continue
        x = max(parents[y], key=rank.__getitem__)
        if compelled[x] <= parents[y] and parents[y] - {x} <= parents[x]:
            compelled[y] = compelled[x]
        reversible = list(parents[y] - compelled[y])
        completed[list(compelled[y]), y] = ARROW
        completed[reversible, y] = completed[y, reversible] = LINE
    return completed


def _extension_order(marks: Marks) -> list[int] | None:
    """An order that directs the undirected edges with no cycle and no new v-structure.

    Dor and Tarsi's method: a node can go last if it has no children, and each node that it shares
    an undirected edge with is adjacent to all of its other neighbours.
    """
    children, lines = _row_sets(marks == ARROW), _row_sets(marks == LINE)
    neighbours = _row_sets((marks | marks.T) != 0)
    candidates = set(range(len(marks)))
    backwards = []
    while candidates:
        node = candidates.pop()
        if children[node] or any(neighbours[node] - neighbours[n] != {n} for n in lines[node]):
            continue
        backwards.append(node)
        for other in neighbours[node]:
            for relation in (children, lines, neighbours):
                relation[other].discard(node)
        # Only these nodes can have become fit to go last.
        candidates |= neighbours[node]
    return backwards[::-1] if len(backwards) == len(marks) else None


def _row_sets(matrix: Mask) -> list[set[int]]:
    return [set(np.flatnonzero(row).tolist()) for row in matrix]
