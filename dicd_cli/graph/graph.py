"""A graph of named variables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dicd_cli.choices import Direction, Evidence
from dicd_cli.errors import InputError
from dicd_cli.wording import listed

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd


@dataclass(frozen=True)
class Edge:
    """`source` causes `target`.

    `weight` is the linear coefficient in the data's own units. `strength` runs from 0 to 1: the
    size of the partial correlation. Another tool's graph may lack both, and may leave an edge
    undirected.

    `direction` says whether the arrow is known, and `evidence` what decided that. `margin` is how
    much worse the best graph with the reverse edge scores. `invariance_p` tests that the
    coefficient is the same in every environment. `support` is the share of resampled fits that
    join the two ends, and `direction_support` the share of those that point this way.
    """

    source: str
    target: str
    weight: float | None = None
    strength: float | None = None
    directed: bool = True
    direction: Direction | None = None
    evidence: Evidence | None = None
    margin: float | None = None
    invariance_p: float | None = None
    support: float | None = None
    direction_support: float | None = None

    def attributes(self) -> dict[str, Any]:
        """Those of `ATTRIBUTES` that the edge has."""
        return {key: value for key in ATTRIBUTES if (value := getattr(self, key)) is not None}


ATTRIBUTES = tuple(f.name for f in fields(Edge) if f.name not in ("source", "target", "directed"))


@dataclass(frozen=True)
class Graph:
    """Nodes and edges. The graphs that dicd learns are acyclic; one that it reads need not be.

    `lists_all_nodes` is false for a graph read from an edge list, which omits isolated nodes.
    """

    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    lists_all_nodes: bool = True

    @classmethod
    def from_weights(
        cls,
        nodes: tuple[str, ...],
        weights: NDArray[np.float64],
        strengths: NDArray[np.float64] | None = None,
    ) -> Graph:
        """Row is cause, column is effect, and a weight of 0 is no edge."""
        edges = (
            Edge(
                nodes[cause],
                nodes[effect],
                float(weights[cause, effect]),
                None if strengths is None else float(strengths[cause, effect]),
            )
            for cause, effect in np.argwhere(weights)
        )
        return cls(nodes, tuple(edges))

    def weights(self) -> NDArray[np.float64]:
        """Row is cause, column is effect, in the order of `nodes`.

        An edge with no weight is a 1, and an undirected edge fills both of its cells.
        """
        index = {name: place for place, name in enumerate(self.nodes)}
        matrix = np.zeros((len(index), len(index)))
        for edge in self.edges:
            cause, effect = index[edge.source], index[edge.target]
            matrix[cause, effect] = edge.weight or 1.0
            if not edge.directed:
                matrix[effect, cause] = matrix[cause, effect]
        return matrix

    def to_adjacency(self) -> pd.DataFrame:
        """`weights`, with names on both axes."""
        import pandas as pd

        return pd.DataFrame(self.weights(), index=list(self.nodes), columns=list(self.nodes))

    def to_networkx(self) -> nx.DiGraph:
        """Edges carry their attributes. An undirected one is two arcs."""
        import networkx as nx

        digraph = nx.DiGraph()
        digraph.add_nodes_from(self.nodes)
        for edge in self.edges:
            known = edge.attributes()
            digraph.add_edge(edge.source, edge.target, **known)
            if not edge.directed:
                digraph.add_edge(edge.target, edge.source, **known)
        return digraph


# MERGED The rules that turn names and edges from any source into a graph.


def assemble(
    nodes: Iterable[str], edges: Iterable[Edge], label: str, *, lists_all_nodes: bool = True
) -> Graph:
    """A graph with distinct names and at most one edge between two nodes.

    A repeated edge counts once, and two opposite edges become one undirected edge. `label` is
    the source's name in messages.
    """
    names = tuple(nodes)
    if "" in names:
        raise InputError(f"Cannot read {label}: a node has an empty name. Name every node.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"Cannot read {label}: more than one node is named {listed(repeated)}."
            " Give each node a name of its own."
        )

    by_pair: dict[frozenset[str], Edge] = {}
    for edge in edges:
        by_pair[edge_ends(edge)] = _merge(by_pair.get(edge_ends(edge), edge), edge)
    if unknown := set().union(*by_pair).difference(names):
        raise InputError(
            f"Cannot read {label}: its edges name {listed(sorted(unknown))}, which its nodes lack."
            " Add them to the nodes."
        )
    return Graph(names, tuple(by_pair.values()), lists_all_nodes)


def edge_ends(edge: Edge) -> frozenset[str]:
    """The nodes that an edge joins, whichever way it points."""
    return frozenset((edge.source, edge.target))


def _merge(first: Edge, second: Edge) -> Edge:
    """One edge for two between the same nodes. It keeps what they agree on."""
    agreed = dict(first.attributes().items() & second.attributes().items())
    directed = first.directed and second.directed and first.source == second.source
    return Edge(first.source, first.target, directed=directed, **agreed)
