"""Prior knowledge as learners take it: masks over a dataset's variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dicd_cli.arrays import Mask


@dataclass(frozen=True, eq=False)
class Constraints:
    """Row is cause, column is effect. The required edges are acyclic, and none is forbidden.

    An edge that would close a cycle with the required ones is among the forbidden.
    """

    variables: tuple[str, ...]
    forbidden: Mask  # (variables, variables), false on the diagonal
    required: Mask  # (variables, variables)
    targeted: Mask  # (variables, environments), where the variable is intervened on

    @classmethod
    def none(cls, variables: Sequence[str], environments: int) -> Constraints:
        edges = np.zeros((len(variables), len(variables)), bool)
        return cls(tuple(variables), edges, edges, np.zeros((len(variables), environments), bool))

    @property
    def binds_edges(self) -> bool:
        return bool(self.forbidden.any() or self.required.any())

    @property
    def allowed(self) -> Mask:
        return ~(self.forbidden | np.eye(len(self.variables), dtype=bool))

    def among(self, variables: Sequence[str]) -> Constraints:
        """For these variables alone, in this order."""
        place_of = {name: place for place, name in enumerate(self.variables)}
        places = [place_of[name] for name in variables]
        cells = np.ix_(places, places)
        return Constraints(
            tuple(variables), self.forbidden[cells], self.required[cells], self.targeted[places]
        )

    def without_edges(self) -> Constraints:
        """The targets alone."""
        edges = np.zeros_like(self.required)
        return Constraints(self.variables, edges, edges, self.targeted)

    def broken_by(self, adjacency: Mask) -> Mask:
        broken: Mask = adjacency & self.forbidden | ~adjacency & self.required
        return broken

    def suited(self, order: Sequence[int]) -> list[int]:
        """The order, changed so that it allows the required edges and respects any tiers."""
        if not self.binds_edges:
            return list(order)
        # In tiers, the earlier a variable is, the more causes are forbidden to it.
        lateness = self.forbidden.sum(axis=1) - self.forbidden.sum(axis=0)
        return order_allowing(self.required, sorted(order, key=lateness.__getitem__))


def order_allowing(adjacency: Mask, order: Sequence[int]) -> list[int]:
    """Causes before their effects in an acyclic graph, and otherwise as in `order`."""
    import networkx as nx

    digraph = nx.DiGraph(np.argwhere(adjacency).tolist())
    digraph.add_nodes_from(order)
    return list(nx.lexicographical_topological_sort(digraph, key=np.argsort(order).__getitem__))
