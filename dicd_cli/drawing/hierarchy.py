"""The nodes of a graph with latents, sorted into layers and ordered within each."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from dicd_cli.drawing.seriation import Forest, Tree, seriate
from dicd_cli.graph.graph import Edge


@dataclass(frozen=True)
class Hierarchy:
    """`layers` maps each height to its latents, the highest first.

    `unplaced` are the columns with no edge, and `columns` the others. `parents` lists the latents
    above a node that an edge joins it to, led by the one that it is drawn with.
    """

    layers: dict[int, tuple[str, ...]]
    columns: tuple[str, ...]
    unplaced: tuple[str, ...]
    parents: dict[str, list[str]]

    @property
    def latents(self) -> tuple[str, ...]:
        return tuple(name for layer in self.layers.values() for name in layer)

    @property
    def nodes(self) -> tuple[str, ...]:
        return self.latents + self.columns + self.unplaced


def arrange(nodes: Sequence[str], edges: Sequence[Edge], heights: Mapping[str, int]) -> Hierarchy:
    """`heights` names the latents. A node goes with its strongest parent in the nearest layer."""
    parents = _parents(edges, heights)
    latents = sorted((name for name in nodes if name in heights), key=lambda name: -heights[name])
    places = _latent_places(latents, parents)
    layers = {
        height: tuple(sorted((n for n in places if heights[n] == height), key=places.__getitem__))
        for height in sorted(set(heights.values()), reverse=True)
    }

    def column_place(name: str) -> tuple[float, int, float]:
        """In its first parent's group, on the side that faces its other parents."""
        if not (above := parents.get(name)):
            return len(places), 0, 0
        return places[above[0]], heights[above[0]], fmean(places[parent] for parent in above)

    linked = {name for edge in edges for name in (edge.source, edge.target)}
    columns = [name for name in nodes if name not in heights]
    return Hierarchy(
        layers,
        tuple(sorted((name for name in columns if name in linked), key=column_place)),
        tuple(name for name in columns if name not in linked),
        parents,
    )


def _parents(edges: Sequence[Edge], heights: Mapping[str, int]) -> dict[str, list[str]]:
    parents = defaultdict(list)
    for edge in sorted(edges, key=lambda edge: -abs(edge.strength or 0)):
        lower, upper = sorted((edge.source, edge.target), key=lambda name: heights.get(name, 0))
        if heights.get(upper, 0) > heights.get(lower, 0):
            parents[lower].append(upper)
    return {name: sorted(above, key=heights.__getitem__) for name, above in parents.items()}


def _latent_places(latents: Sequence[str], parents: Mapping[str, list[str]]) -> dict[str, float]:
    """First parents make a forest, which no edge crosses. Every other parent is a tie within it."""
    below: dict[str | None, list[str]] = defaultdict(list)
    for name in latents:
        below[parents[name][0] if name in parents else None].append(name)

    def forest(parent: str | None) -> Forest:
        return tuple(Tree(name, forest(name)) for name in below[parent])

    ties = Counter(
        (name if name in latents else first, other)
        for name, (first, *others) in parents.items()
        for other in others
    )
    return seriate(forest(None), ties)
