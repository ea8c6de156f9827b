"""Where to try a hidden cause. A graph without it joins its children in a clique."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.model.confounders import ConfoundedGraph

# In penalties of an edge. Under what a hidden cause needs, so that near ties are tried too.
_LEAST_SYMPTOM = 0.1

# A cause is wide if it has more children than this, and most of the columns.
MOST_NARROW = 8

# Among so few columns, an edge in two triangles needs no symptom. Those proposals are quick.
MOST_UNSCREENED = 8


class Proposal(NamedTuple):
    children: Places
    replaced: tuple[int, ...] = ()  # the hidden causes that it takes the place of
    turned: tuple[tuple[int, int], ...] = ()  # the edges that it reverses
    promise: float = 0.0  # what its symptoms would gain, in penalties of an edge


class Pairs(NamedTuple):
    """The edges whose ends may share a hidden cause."""

    causes: Places
    effects: Places
    gains: Floats  # of their symptoms, in penalties of an edge
    turned: Mask  # (edges, observed): the cause's children that those gains take for its parents


def proposals(
    graph: ConfoundedGraph, eligible: Mask, pairs: Pairs, screened: bool
) -> Iterator[Proposal]:
    """In turn the clique with the most edges, and the pair with the clearest symptoms.

    If they are `screened`, a clique needs an edge with a symptom, or one at a hidden cause's child.
    """
    loadings, sizes = graph.loadings, graph.loadings.sum(axis=1)
    narrow = loadings[~is_wide(loadings, eligible)]  # A wide one would join every pair.
    joined = (graph.edges | graph.edges.T | narrow.T @ narrow) & eligible & eligible[:, None]
    np.fill_diagonal(joined, False)

    causes, effects, gains, turned = pairs
    is_clear = (gains > _LEAST_SYMPTOM) | (not screened)
    is_crowded = np.zeros_like(is_clear)
    if eligible.sum() <= MOST_UNSCREENED:
        is_crowded = (joined[causes] & joined[effects]).sum(axis=1) > 1
    is_child = np.asarray(narrow.any(axis=0))
    is_suspect = is_clear | is_crowded | is_child[causes] | is_child[effects]
    ends = np.column_stack([causes, effects])
    cliques = {_clique_of(each, joined) for each in ends[is_suspect].tolist()}
    for each in ends[is_crowded]:
        cliques.add(tuple(np.union1d(each, np.flatnonzero(joined[each].all(axis=0))).tolist()))
    by_edge = np.zeros(joined.shape)
    by_edge[causes, effects] = gains.clip(0)

    def rank(clique: tuple[int, ...]) -> tuple[int, tuple[int, ...]]:
        cells, size = np.ix_(clique, clique), len(clique)
        gaps = size * (size - 1) - joined[cells].sum()
        return 2 * gaps - graph.edges[cells].sum() - size, clique

    def pair(place: int) -> Proposal:
        others = tuple((int(causes[place]), x) for x in np.flatnonzero(turned[place]).tolist())
        return Proposal(np.sort(ends[place]), (), others, float(gains[place]))

    clearest = map(pair, np.argsort(gains, kind="stable")[::-1][: is_clear.sum()].tolist())
    for clique in sorted((each for each in cliques if len(each) > 2), key=rank):
        cells, inside = np.ix_(clique, clique), loadings[:, clique].sum(axis=1)
        # Each member's parents change once, so it counts with its clearest symptom.
        promise = float(by_edge[cells].max(axis=0).sum())
        within = np.flatnonzero((inside >= 2) & (inside >= sizes - 1))
        children = np.union1d(clique, np.nonzero(loadings[within])[1])
        if len(within) > 1 or (len(within) and len(children) > sizes[within[0]]):
            yield Proposal(children, tuple(within.tolist()), promise=promise)
        if not len(within) or graph.edges[cells].sum() >= 3:
            yield Proposal(np.array(clique), promise=promise)
        yield from islice(clearest, 1)
    yield from clearest


def is_wide(loadings: Mask, eligible: Mask) -> Mask:
    """(hidden,)"""
    return np.asarray(loadings.sum(axis=1) > max(eligible.sum() / 2, MOST_NARROW))


def triangles(edges: Mask, eligible: Mask) -> Floats:
    """(nodes, nodes): how many triangles of eligible nodes each edge is in."""
    edges = edges & eligible & eligible[:, None]
    (causes, effects), found = np.nonzero(edges), np.zeros(edges.shape)
    joined = np.packbits(edges | edges.T, axis=1)
    found[causes, effects] = np.bitwise_count(joined[causes] & joined[effects]).sum(axis=1)
    return found


def _clique_of(ends: list[int], joined: Mask) -> tuple[int, ...]:
    """Grown by the common neighbour that is joined to most of the others."""
    members = list(ends)
    while len(common := np.flatnonzero(joined[members].all(axis=0))):
        members.append(int(common[joined[np.ix_(common, common)].sum(axis=1).argmax()]))
    return tuple(sorted(members))
