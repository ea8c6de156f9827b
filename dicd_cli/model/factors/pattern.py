"""A graph with latents as the acyclic model that `sem.py` can fit.

A bidirected edge says that two nodes' noises correlate. Roots that all do so are given every edge
among them, in any order. Any other clique of k such nodes gets k − 1 further hidden causes, in the
pattern of a Cholesky factor.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dicd_cli.arrays import Mask, Places
from dicd_cli.graph.graph import Edge, Graph, joined_nodes, named_latents

# So many latents may correlate freely. Their pairs are parameters, whose cube is the time.
MOST_FREE_FACTORS = 40


@dataclass(frozen=True, eq=False)
class Pattern:
    """The nodes are the items, then the latents, and then any causes of correlated noise."""

    items: tuple[str, ...]
    latents: tuple[str, ...]
    edges: tuple[Edge, ...]  # the directed ones
    adjacency: Mask  # row is cause

    @classmethod
    def of(cls, graph: Graph, *, with_isolated: bool = False) -> "Pattern":
        """The graph has no undirected edge and no cycle."""
        latents = named_latents(graph)
        joined = joined_nodes(graph)
        items = tuple(x for x in graph.nodes if (with_isolated or x in joined) and x not in latents)
        edges = tuple(edge for edge in graph.edges if edge.directed)
        adjacency = replace(graph, nodes=items + latents, edges=edges).weights() != 0
        places = {name: place for place, name in enumerate(items + latents)}
        pairs = [(places[x.source], places[x.target]) for x in graph.edges if x.bidirected]
        return cls(
            items, latents, edges, _with_correlations(adjacency, pairs) if pairs else adjacency
        )

    @cached_property
    def ends(self) -> tuple[Places, Places]:
        """The causes and the effects of `edges`."""
        places = {name: place for place, name in enumerate(self.items + self.latents)}
        causes, effects = np.array([(places[x.source], places[x.target]) for x in self.edges]).T
        return causes, effects

    @cached_property
    def is_loading(self) -> Mask:
        """For each of `edges`, whether it leads from a latent to an item."""
        causes, effects = self.ends
        return (causes >= len(self.items)) & (effects < len(self.items))

    @cached_property
    def factors(self) -> Places:
        """The latents that have items."""
        return np.unique(self.ends[0][self.is_loading])

    def with_free_factors(self) -> Mask:
        """`adjacency` with only its loadings, and with `factors` that correlate freely."""
        adjacency, (causes, effects) = np.zeros_like(self.adjacency), self.ends
        adjacency[causes, effects] = self.is_loading
        adjacency[np.ix_(self.factors, self.factors)] = np.tri(len(self.factors), k=-1)
        return adjacency

    def name(self, node: int) -> str:
        return (self.items + self.latents)[node]


def _with_correlations(adjacency: Mask, pairs: list[tuple[int, int]]) -> Mask:
    import networkx as nx

    links, adjacency, causes = nx.Graph(pairs), adjacency.copy(), []
    for clique in sorted(map(sorted, nx.find_cliques(links))):
        if all(links.degree[x] < len(clique) and not adjacency[:, x].any() for x in clique):
            adjacency[np.ix_(clique, clique)] = np.tri(len(clique), k=-1, dtype=bool).T
        else:
            causes += [clique[first:] for first in range(len(clique) - 1)]
    whole = np.pad(adjacency, (0, len(causes)))
    for row, children in zip(whole[len(adjacency) :], causes, strict=True):
        row[children] = True
    return whole
