"""The rules that turn names and edges from any source into a graph."""

from collections import Counter
from collections.abc import Iterable

from dicd_cli.errors import InputError
from dicd_cli.graphs.graph import Edge, Graph
from dicd_cli.wording import listed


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
