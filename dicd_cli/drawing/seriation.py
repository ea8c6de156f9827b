"""The order of a forest's branches that brings tied nodes nearest to each other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement, permutations

# Bounds the search to about a second. A trial costs one step for each node and each tie.
MOST_STEPS = 2_000_000


@dataclass(frozen=True)
class Tree:
    name: str
    branches: Forest


Forest = tuple[Tree, ...]
Ties = Mapping[tuple[str, str], int]


def seriate(forest: Forest, ties: Ties) -> dict[str, float]:
    """Each node's place, with the leaves at 0, 1, 2 and so on. Branches move only for a gain."""
    best = _length(forest, ties)
    trials = MOST_STEPS // (len(_places(forest)) + len(ties) + 1)
    variants = _variants(forest)
    for _ in range(trials if ties else 0):
        if (variant := next(variants, None)) is None:
            break
        if (length := _length(variant, ties)) < best:
            forest, best, variants = variant, length, _variants(variant)
    return _places(forest)


def _length(forest: Forest, ties: Ties) -> float:
    places = _places(forest)
    return sum(count * abs(places[one] - places[other]) for (one, other), count in ties.items())


def _places(forest: Forest) -> dict[str, float]:
    places: dict[str, float] = {}

    def visit(tree: Tree, first: int) -> int:
        end = first
        for branch in tree.branches:
            end = visit(branch, end)
        end = max(end, first + 1)
        places[tree.name] = (first + end - 1) / 2
        return end

    leaves = 0
    for tree in forest:
        leaves = visit(tree, leaves)
    return places


def _variants(forest: Forest) -> Iterator[Forest]:
    """At any depth, one tree moved among its siblings, or a run of siblings mirrored."""
    for start, end in permutations(range(len(forest)), 2):
        rest = forest[:start] + forest[start + 1 :]
        yield (*rest[:end], forest[start], *rest[end:])
    for start, end in combinations_with_replacement(range(len(forest)), 2):
        yield forest[:start] + _mirrored(forest[start : end + 1]) + forest[end + 1 :]
    for place, tree in enumerate(forest):
        for branches in _variants(tree.branches):
            yield (*forest[:place], Tree(tree.name, branches), *forest[place + 1 :])


def _mirrored(forest: Forest) -> Forest:
    return tuple(Tree(tree.name, _mirrored(tree.branches)) for tree in reversed(forest))
