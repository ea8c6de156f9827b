"""Changes to a graph that move one variable up or down the causal order.

A move lists the families that it would change, each with generous candidates: the fit then
drops those that it does not need.
"""

from collections.abc import Iterator, Sequence

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from dicd_cli.learners.mlp.refined.families import Family

Move = tuple[Family, ...]
Parents = Sequence[set[int]]

# The most neighbours that a variable passes in one move.
DEPTH = 4


def parents_in(adjacency: NDArray[np.bool_]) -> Parents:
    """Row is cause, column is effect."""
    return [set(np.flatnonzero(column).tolist()) for column in adjacency.T]


def as_digraph(parents: Parents) -> nx.DiGraph:
    return nx.DiGraph(dict(enumerate(parents))).reverse(copy=False)


def causal_order(parents: Parents, ranks: Sequence[float]) -> list[int]:
    """Where the graph leaves a choice, the lowest rank goes first."""
    return list(nx.lexicographical_topological_sort(as_digraph(parents), key=ranks.__getitem__))


def moves_in(parents: Parents, order: Sequence[int]) -> Iterator[Move]:
    for place, variable in enumerate(order):
        yield from _past_children(parents, variable, order[place + 1 :])
        yield from _past_parents(parents, variable, order[:place])


def _past_children(parents: Parents, variable: int, later: Sequence[int]) -> Iterator[Move]:
    """Each child that is passed becomes a parent, and may take over the variable's parents."""
    changed: list[Family] = []
    candidates = set(parents[variable])
    for child in [each for each in later if variable in parents[each]][:DEPTH]:
        others = parents[child] - {variable}
        changed.append(Family.of(child, others | parents[variable]))
        candidates |= {child, *others}
        yield (*changed, Family.of(variable, candidates))


def _past_parents(parents: Parents, variable: int, earlier: Sequence[int]) -> Iterator[Move]:
    """Each parent that is passed becomes a child, and may hand its own parents over."""
    changed: list[Family] = []
    candidates = set(parents[variable])
    for parent in [each for each in reversed(earlier) if each in parents[variable]][:DEPTH]:
        before = set(earlier[: earlier.index(parent)])
        changed.append(Family.of(parent, {variable} | parents[parent] | parents[variable] & before))
        candidates = (candidates | parents[parent]) & before
        yield (*changed, Family.of(variable, candidates))
