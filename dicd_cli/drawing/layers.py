"""The nodes of a graph with latents, sorted into layers and ordered within each.

Each node is drawn with one of its parents, which makes a forest that no edge crosses. A local
search then reorders the forest's branches, to shorten the edges from all the other parents.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, permutations
from statistics import fmean

from dicd_cli.graph.graph import Edge

# Bounds the search to about a second. A trial costs one step for each latent and each link.
MOST_STEPS = 2_000_000

# Trees in order, each the name of its root and the forest below that.
_Forest = tuple[tuple[str, "_Forest"], ...]


@dataclass(frozen=True)
class Layers:
    """`by_height` maps each height to its latents, the highest first.

    `unplaced` are the columns with no edge, and `columns` the others. `parents` lists the latents
    above a node that an edge joins it to, led by the one that it is drawn with.
    """

    by_height: dict[int, tuple[str, ...]]
    columns: tuple[str, ...]
    unplaced: tuple[str, ...]
    parents: dict[str, list[str]]

    @property
    def latents(self) -> tuple[str, ...]:
        return tuple(name for layer in self.by_height.values() for name in layer)

    @property
    def nodes(self) -> tuple[str, ...]:
        return self.latents + self.columns + self.unplaced


def arrange(nodes: Sequence[str], edges: Sequence[Edge], heights: Mapping[str, int]) -> Layers:
    """`heights` names the latents. A node goes with its strongest parent in the nearest layer."""
    parents = _parents(edges, heights)
    latents = sorted((name for name in nodes if name in heights), key=lambda name: -heights[name])
    places = _latent_places(latents, parents)
    by_height = {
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
    return Layers(
        by_height,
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
    """The order of branches in which the links outside the forest are shortest in sum."""
    below: dict[str | None, list[str]] = defaultdict(list)
    for name in latents:
        below[parents[name][0] if name in parents else None].append(name)
    # A column lies beside its first parent, so its other parents are linked to that one.
    links = Counter(
        (name if name in latents else first, other)
        for name, (first, *others) in parents.items()
        for other in others
    )

    def forest_under(parent: str | None) -> _Forest:
        return tuple((name, forest_under(name)) for name in below[parent])

    def length(forest: _Forest) -> float:
        place = _places(forest)
        return sum(count * abs(place[one] - place[other]) for (one, other), count in links.items())

    best = forest_under(None)
    shortest, candidates = length(best), _rearrangements(best)
    for _ in range(MOST_STEPS // (len(latents) + len(links) + 1) if links else 0):
        if (candidate := next(candidates, None)) is None:
            break
        if (total := length(candidate)) < shortest:
            best, shortest, candidates = candidate, total, _rearrangements(candidate)
    return _places(best)


def _places(forest: _Forest) -> dict[str, float]:
    """The leaves are at 0, 1, 2 and so on, and any other node is at the middle of its leaves."""
    places: dict[str, float] = {}

    def visit(trees: _Forest, first: int) -> int:
        for name, branches in trees:
            end = visit(branches, first) if branches else first + 1
            places[name], first = (first + end - 1) / 2, end
        return first

    visit(forest, 0)
    return places


def _rearrangements(forest: _Forest) -> Iterator[_Forest]:
    """At any depth, one tree moved among its siblings, or a run of siblings mirrored."""
    for start, end in permutations(range(len(forest)), 2):
        rest = forest[:start] + forest[start + 1 :]
        yield (*rest[:end], forest[start], *rest[end:])
    for start, end in combinations_with_replacement(range(len(forest)), 2):
        yield forest[:start] + _mirrored(forest[start : end + 1]) + forest[end + 1 :]
    for place, (name, branches) in enumerate(forest):
        for rearranged in _rearrangements(branches):
            yield (*forest[:place], (name, rearranged), *forest[place + 1 :])


def _mirrored(forest: _Forest) -> _Forest:
    return tuple((name, _mirrored(branches)) for name, branches in reversed(forest))
