"""Where to try a hidden cause. A graph without it joins its children in a clique."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.model.confounders import ConfoundedGraph

# In penalties of an edge. Under what a hidden cause needs, so that near ties are tried too.
_LEAST_SYMPTOM = 0.1

# A cause is wide if it has more children than this, and most of the columns.
MOST_NARROW = 8

# Among so few columns, an edge in two triangles needs no symptom. Those proposals are quick.
_MOST_UNSCREENED = 8

# A cause of all columns is tried where the usual one is in so many triangles. In a sparse graph
# most are in none.
_DENSE_TRIANGLES = 3


class Proposal(NamedTuple):
    children: Places
    replaced: tuple[int, ...] = ()  # the hidden causes that it takes the place of
    turned: tuple[tuple[int, int], ...] = ()  # the edges that it reverses


def proposals(
    graph: ConfoundedGraph,
    eligible: Mask,
    symptom: Callable[[int, int], tuple[float, Proposal]],
    screened: bool,
) -> Iterator[Proposal]:
    """In turn the clique with the most edges, and the pair with the clearest symptoms.

    If they are `screened`, a clique needs an edge with a symptom, or one at a hidden cause's child.
    """
    loadings, sizes = graph.loadings, graph.loadings.sum(axis=1)
    narrow = loadings[~is_wide(loadings, eligible)]  # A wide one would join every pair.
    joined = (graph.edges | graph.edges.T | narrow.T @ narrow) & eligible & eligible[:, None]
    np.fill_diagonal(joined, False)

    cliques, pairs, is_small = set(), [], eligible.sum() <= _MOST_UNSCREENED
    for ends in np.argwhere(graph.edges & joined).tolist():
        gain, pair = symptom(*ends)
        if is_clear := gain > _LEAST_SYMPTOM or not screened:
            pairs.append((gain, pair))
        is_crowded = is_small and (joined[ends[0]] & joined[ends[1]]).sum() > 1
        is_suspect = is_clear or is_crowded or narrow[:, ends].any()
        if is_suspect and len(clique := _clique_of(ends, joined)) > 2:
            cliques.add(clique)
        if is_crowded:
            cliques.add(tuple(np.union1d(ends, np.flatnonzero(joined[ends].all(axis=0))).tolist()))

    def edges_in(clique: tuple[int, ...]) -> int:
        return int(graph.edges[np.ix_(clique, clique)].sum())

    pairs.sort(key=lambda each: each[0])
    for clique in sorted(
        cliques,
        key=lambda each: (
            -edges_in(each)
            - len(each)
            + 2 * (len(each) * (len(each) - 1) - joined[np.ix_(each, each)].sum()),
            each,
        ),
    ):
        inside = loadings[:, clique].sum(axis=1)
        within = np.flatnonzero((inside >= 2) & (inside >= sizes - 1))
        children = np.union1d(clique, np.nonzero(loadings[within])[1])
        if len(within) > 1 or (len(within) and len(children) > sizes[within[0]]):
            yield Proposal(children, tuple(within.tolist()))
        if not len(within) or edges_in(clique) >= 3:
            yield Proposal(np.array(clique))
        if pairs:
            yield pairs.pop()[1]
    yield from (pair for _, pair in reversed(pairs))


def is_wide(loadings: Mask, eligible: Mask) -> Mask:
    """(hidden,)"""
    return np.asarray(loadings.sum(axis=1) > max(eligible.sum() / 2, MOST_NARROW))


def triangles(edges: Mask, eligible: Mask) -> Floats:
    """How many each eligible node is in."""
    joined = (edges | edges.T)[np.ix_(eligible, eligible)].astype(float)
    return np.asarray((joined @ joined * joined).sum(axis=1) / 2)


def is_dense(edges: Mask, eligible: Mask) -> bool:
    return bool(np.median(triangles(edges, eligible)) >= _DENSE_TRIANGLES)


def _clique_of(ends: list[int], joined: Mask) -> tuple[int, ...]:
    """Grown by the common neighbour that is joined to most of the others."""
    members = list(ends)
    while len(common := np.flatnonzero(joined[members].all(axis=0))):
        members.append(int(common[joined[np.ix_(common, common)].sum(axis=1).argmax()]))
    return tuple(sorted(members))
