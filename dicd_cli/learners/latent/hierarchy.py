"""A layered graph of latents above the columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.graph.latents import latent_name

# No rank constraint holds among fewer nodes, so they can only get one parent.
FEWEST_TESTABLE = 4


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Edges join adjacent layers only, which is part 2 of Condition 1. Layer 0 is the columns."""

    columns: tuple[str, ...]
    # The slides' M: a row for each latent of a layer, and a column for each node one layer down.
    masks: tuple[Mask, ...] = ()

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(mask) for mask in self.masks)

    @property
    def latents(self) -> tuple[str, ...]:
        return tuple(latent_name(number + 1) for number in range(sum(self.sizes)))

    @property
    def unplaced(self) -> list[str]:
        placed = self.masks[0].any(0) if self.masks else np.zeros(len(self.columns), bool)
        return [self.columns[place] for place in np.flatnonzero(~placed)]

    def names(self, layer: int) -> tuple[str, ...]:
        if layer == 0:
            return self.columns
        return self.latents[sum(self.sizes[: layer - 1]) : sum(self.sizes[:layer])]

    def roots(self) -> Iterator[tuple[str, list[str]]]:
        """Each latent that has no parent, and its children."""
        for layer, mask in enumerate(self.masks, 1):
            above = self.masks[layer] if layer < len(self.masks) else np.zeros((0, len(mask)))
            names, below = self.names(layer), self.names(layer - 1)
            for place in np.flatnonzero(~above.any(0)):
                yield names[place], [below[child] for child in np.flatnonzero(mask[place])]

    def graph(self, strengths: Sequence[Floats]) -> Graph:
        """`strengths` has the shapes of the masks."""
        edges = []
        for layer, (mask, sizes) in enumerate(zip(self.masks, strengths, strict=True), 1):
            names, below = self.names(layer), self.names(layer - 1)
            for parent, child in np.argwhere(mask):
                strength = float(sizes[parent, child])
                edges.append(Edge(names[parent], below[child], strength, strength))
        return Graph(self.columns + self.latents, tuple(edges))


def pure_children(mask: Mask) -> Mask:
    """The edges into nodes that have no other parent. Part 1 of Condition 1 wants two a row."""
    pure: Mask = mask & (mask.sum(0) == 1)
    return pure
