"""Prior knowledge as learners take it: masks over a dataset's variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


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

    def among(self, variables: Sequence[str]) -> Constraints:
        """For these variables alone, in this order."""
        place_of = {name: place for place, name in enumerate(self.variables)}
        places = [place_of[name] for name in variables]
        cells = np.ix_(places, places)
        return Constraints(
            tuple(variables), self.forbidden[cells], self.required[cells], self.targeted[places]
        )

    def broken_by(self, adjacency: Mask) -> Mask:
        broken: Mask = adjacency & self.forbidden | ~adjacency & self.required
        return broken

    def suited(self, order: Sequence[int]) -> list[int]:
        """The order, changed so that it allows the required edges and respects any tiers."""
        if not self.binds_edges:
            return list(order)
        import networkx as nx

        # In tiers, the earlier a variable is, the more causes are forbidden to it.
        lateness = self.forbidden.sum(axis=1) - self.forbidden.sum(axis=0)
        ranks = list(zip(lateness.tolist(), np.argsort(order).tolist(), strict=True))
        required = nx.from_numpy_array(self.required, create_using=nx.DiGraph)
        return list(nx.lexicographical_topological_sort(required, key=ranks.__getitem__))
