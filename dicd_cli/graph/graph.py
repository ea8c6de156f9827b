"""A graph of named variables, whose edges are directed, undirected or bidirected.

A node is one of a table's columns, unless its name marks it as a latent variable.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.choices import Direction, Evidence
from dicd_cli.errors import InputError
from dicd_cli.notes import Note
from dicd_cli.wording import HIDDEN_PREFIX, LATENT_PREFIX, listed, quoted

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

# For an edge with no effect at all, as a required one may be. A weight of 0 stands for no edge.
LEAST_WEIGHT = float(np.finfo(float).tiny)

EndMark = Literal["tail", "arrow"]
Circles = Literal["o-o", "o->"]


@dataclass(frozen=True)
class Edge:
    """`source` causes `target`, unless `directed` is false.

    Then the edge is undirected, or if `bidirected` it stands for a hidden common cause.

    `weight` is the change in the target for one unit of the source, in the data's own units, or the
    strength where an end is nominal. `strength` runs from 0 to 1: the size of the partial
    correlation. Another tool's graph may lack both. `low` and `high` bound a 95% interval of the
    weight, which takes the graph as given. `odds_ratio` is that of a binary or ordinal target's
    higher levels, for one unit of the source.

    `direction` says whether the arrow is known, and `evidence` what decided that. `margin` is how
    much worse the best graph with the reverse edge scores. `invariance_p` tests that the
    coefficient is the same in every environment. `support` is the share of resampled fits that
    join the two ends, and `direction_support` the share of those that point this way.

    `lag` is the steps of time from cause to effect, in a graph that has earlier values. Unless it
    is 0, the source is such a value, with a name like `x[t-1]`.

    `circles` are the marks of an edge from a partial ancestral graph, which is not directed and may
    stand for a hidden cause. `o->` adds that the target does not cause the source.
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
    bidirected: bool = False
    low: float | None = None
    high: float | None = None
    odds_ratio: float | None = None
    lag: int | None = None
    circles: Circles | None = None

    def __post_init__(self) -> None:
        if self.directed and self.bidirected:
            raise InputError(
                f"The edge between {quoted(self.source)} and {quoted(self.target)} cannot be both"
                " directed and bidirected. Give directed=False or bidirected=False."
            )

    @property
    def marks(self) -> tuple[EndMark, EndMark]:
        """At the source's end, and at the target's. An edge with `circles` counts as undirected."""
        if self.bidirected:
            return "arrow", "arrow"
        return "tail", "arrow" if self.directed else "tail"

    def attributes(self) -> dict[str, Any]:
        """Those of `ATTRIBUTES` that the edge has."""
        return {key: value for key in ATTRIBUTES if (value := getattr(self, key)) is not None}


_STRUCTURE = ("source", "target", "directed", "bidirected", "circles")
ATTRIBUTES = tuple(each.name for each in fields(Edge) if each.name not in _STRUCTURE)


@dataclass(frozen=True)
class Graph:
    """Nodes and edges. The graphs that dicd learns are acyclic; one that it reads need not be.

    `lists_all_nodes` is false for a graph read from an edge list, which omits isolated nodes.
    No matrix or `DiGraph` can hold a bidirected edge, so asking for one is then an `InputError`.
    `notes` tell of choices that were made in reading it.
    """

    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    lists_all_nodes: bool = True
    notes: tuple[Note, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def from_weights(
        cls, nodes: tuple[str, ...], weights: Floats, strengths: Floats | None = None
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

    def weights(self) -> Floats:
        """Row is cause, column is effect, in the order of `nodes`.

        An edge with no weight is a 1, and an undirected edge fills both of its cells.
        """
        refuse_bidirected(self, "A matrix of weights")
        index = {name: place for place, name in enumerate(self.nodes)}
        matrix = np.zeros((len(index), len(index)))
        for source, target, edge in arcs(self):
            matrix[index[source], index[target]] = edge.weight or 1.0
        return matrix

    def to_adjacency(self) -> pd.DataFrame:
        """`weights`, with names on both axes."""
        import pandas as pd

        return pd.DataFrame(self.weights(), index=list(self.nodes), columns=list(self.nodes))

    def to_networkx(self) -> nx.DiGraph:
        """Edges carry their attributes. An undirected one is two arcs."""
        import networkx as nx

        refuse_bidirected(self, "A networkx DiGraph")
        digraph = nx.DiGraph()
        digraph.add_nodes_from(self.nodes)
        for source, target, edge in arcs(self):
            digraph.add_edge(source, target, **edge.attributes())
        return digraph


def arcs(graph: Graph) -> Iterator[tuple[str, str, Edge]]:
    """Each edge from its source to its target, and back again if it is not directed."""
    for edge in graph.edges:
        yield edge.source, edge.target, edge
        if not edge.directed:
            yield edge.target, edge.source, edge


def without_bidirected(graph: Graph) -> Graph:
    return replace(graph, edges=tuple(edge for edge in graph.edges if not edge.bidirected))


def refuse_bidirected(graph: Graph, subject: str) -> None:
    """For whatever knows only directed and undirected edges. `subject` starts the message."""
    for edge in graph.edges:
        if edge.bidirected:
            raise InputError(
                f"{subject} cannot take the bidirected edge {quoted(edge.source)} <->"
                f" {quoted(edge.target)}. Remove it, or make its hidden cause a node."
            )


def assemble(
    nodes: Iterable[str], edges: Iterable[Edge], label: str, *, lists_all_nodes: bool = True
) -> Graph:
    """A graph with distinct names and at most one edge between two nodes, beside a bidirected one.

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

    merged: dict[tuple[frozenset[str], bool], Edge] = {}
    for edge in edges:
        key = edge_ends(edge), edge.bidirected
        merged[key] = _merge(merged[key], edge) if key in merged else edge
    if unknown := {name for ends, _ in merged for name in ends}.difference(names):
        raise InputError(
            f"Cannot read {label}: its edges name {listed(sorted(unknown))}, which its nodes lack."
            " Add them to the nodes."
        )
    return Graph(names, tuple(merged.values()), lists_all_nodes)


def renamed(graph: Graph, names: Mapping[str, str]) -> Graph:
    if not names:
        return graph
    new = {name: names.get(name, name) for name in graph.nodes}
    edges = (replace(e, source=new[e.source], target=new[e.target]) for e in graph.edges)
    return replace(graph, nodes=tuple(new.values()), edges=tuple(edges))


def edge_ends(edge: Edge) -> frozenset[str]:
    """The nodes that an edge joins, whichever way it points."""
    return frozenset((edge.source, edge.target))


def joined_nodes(graph: Graph) -> set[str]:
    """Those that have an edge."""
    return {end for edge in graph.edges for end in (edge.source, edge.target)}


def _merge(first: Edge, second: Edge) -> Edge:
    """One edge for two between the same nodes. It keeps what they agree on."""
    agreed = dict(first.attributes().items() & second.attributes().items())
    directed = first.directed and second.directed and first.source == second.source
    if first.circles and second.circles:
        is_same = (first.circles, first.source) == (second.circles, second.source)
        agreed["circles"] = first.circles if is_same else "o-o"
    ends = first.source, first.target
    return Edge(*ends, directed=directed, bidirected=first.bidirected, **agreed)


def shows_directions(graph: Graph) -> bool:
    """The arrows of a hierarchy point down by the model's assumption, so none is singled out."""
    stated = {edge.direction for edge in graph.edges if edge.directed} - {None}
    return bool(stated - {"untested"} if named_latents(graph) else stated)


def marked_direction(edge: Edge) -> Direction | None:
    """In a graph that shows directions, an arrow that states none must not pass for known."""
    return (edge.direction or "untested") if edge.directed else None


def grounds(edge: Edge) -> Evidence | Literal["time order"] | None:
    """Its `evidence`, but for the order of time, which files record as knowledge."""
    return "time order" if edge.lag and edge.evidence in (None, "knowledge") else edge.evidence


def latent_name(number: int) -> str:
    return f"{LATENT_PREFIX}{number}"


def named_latents(graph: Graph) -> tuple[str, ...]:
    """The nodes whose names mark them as latent."""
    return tuple(name for name in graph.nodes if name.startswith(LATENT_PREFIX))


def measured_nodes(graph: Graph) -> list[str]:
    return [name for name in graph.nodes if not name.startswith(LATENT_PREFIX)]


def hidden_name(number: int) -> str:
    return f"{HIDDEN_PREFIX}{number}"


def hidden_causes(names: Iterable[str], variables: Collection[str]) -> tuple[str, ...]:
    """Those that name a hidden common cause. A table's own variable is none, whatever its name."""
    return tuple(x for x in names if x.startswith(HIDDEN_PREFIX) and x not in variables)


def heights(graph: Graph, latents: Collection[str]) -> dict[str, int]:
    """Each latent's layer: the most edges on its shortest way down to any column, at least 1."""
    return {
        latent: max(below.values(), default=1)
        for latent, below in distances_to_columns(graph, latents).items()
    }


def distances_to_columns(graph: Graph, latents: Collection[str]) -> dict[str, dict[str, int]]:
    """For each latent, the columns that it reaches through latents alone, and in how few edges."""
    children: dict[str, list[str]] = defaultdict(list)
    for source, target, edge in arcs(graph):
        if not edge.bidirected:  # neither of its ends is below the other
            children[source].append(target)
    hidden = set(latents)

    def columns_below(latent: str) -> Iterator[tuple[str, int]]:
        seen, level, distance = {latent}, [latent], 0
        while level:
            distance += 1
            reached = dict.fromkeys(c for node in level for c in children[node] if c not in seen)
            seen.update(reached)
            yield from ((node, distance) for node in reached if node not in hidden)
            level = [node for node in reached if node in hidden]

    return {latent: dict(columns_below(latent)) for latent in latents}
