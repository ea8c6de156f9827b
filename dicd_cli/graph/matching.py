"""Which true latent each estimated one stands for. Their names mean nothing.

An assignment on the columns below each latent and on its height is improved by swaps. The best
matching has the least SHD; among those, the most columns under the right latents; and among
those, the most alike latents.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from dicd_cli.graph.graph import Graph
from dicd_cli.graph.latents import distances_to_columns, heights
from dicd_cli.graph.swaps import AGREEMENT, walk
from dicd_cli.graph.wiring import PARENT, Indices, Wiring, wire

# Enough for the best of all permutations, on random graphs small enough to try them all.
STEPS_PER_PAIR = 2

# A step takes time in the square of the number of latents, so large graphs get no more than this.
MOST_STEPS = 1000


def match_latents(
    estimate: Graph, truth: Graph, estimated_latents: Sequence[str], true_latents: Sequence[str]
) -> dict[str, str]:
    """The true latent of each estimated one that has one. Other nodes are matched by name.

    Each graph has at most one edge between two nodes.
    """
    if not estimated_latents or not true_latents:
        return {}
    from scipy.optimize import linear_sum_assignment

    columns = sorted(
        set(estimate.nodes).difference(estimated_latents)
        | set(truth.nodes).difference(true_latents)
    )
    size = max(len(estimated_latents), len(true_latents))
    guess = wire(estimate, estimated_latents, columns, size)
    true = wire(truth, true_latents, columns, size)

    likeness = np.zeros((size, size))
    likeness[: len(guess.latents), : len(true.latents)] = _likeness(
        _outline(estimate, guess.latents, columns), _outline(truth, true.latents, columns)
    )
    direct = _direct_agreement(guess, true)
    parents, true_parents = guess.to_columns == PARENT, true.to_columns == PARENT

    def merit(pairing: Indices) -> tuple[int, int, float]:
        pairs = np.arange(size), pairing
        agreement = direct[pairs].sum() + _mutual_agreement(guess, true, pairing).sum() // 2
        placed = (parents == true_parents[pairing]).all(axis=0).sum()
        return agreement, placed, likeness[pairs].sum().round(9)

    if guess.same_as(true):
        # Graphs that differ only in names have their rows in the same order, however symmetric.
        best = np.arange(size)
    else:
        start = linear_sum_assignment(likeness, maximize=True)[1]
        # The same three steer the walk, each scaled to less than a unit of the one before.
        ties = (_placement(parents, true_parents) + likeness / (size + 1)) / (len(columns) + 1)
        steps = min(STEPS_PER_PAIR * size**2, MOST_STEPS)
        best = max(chain([start], walk(guess, true, direct + ties, start, steps)), key=merit)

    # Two latents with no edge in common were only left over, unless neither has any edge.
    shared = direct[np.arange(size), best] + _mutual_agreement(guess, true, best).sum(axis=1)
    meant = (shared > 0) | (guess.isolated() & true.isolated()[best])
    found = {
        name: true.latents[best[row]]
        for row, name in enumerate(guess.latents)
        if meant[row] and best[row] < len(true.latents)
    }
    return {name: found[name] for name in estimated_latents if name in found}


_Outline = tuple[NDArray[np.float64], Indices]


def _outline(graph: Graph, latents: Sequence[str], columns: Sequence[str]) -> _Outline:
    """Which columns are below each latent, (latents, columns), and each latent's height."""
    below, height = distances_to_columns(graph, latents), heights(graph, latents)
    return (
        np.array([[column in below[name] for column in columns] for name in latents], dtype=float),
        np.array([height[name] for name in latents]),
    )


def _likeness(guess: _Outline, true: _Outline) -> NDArray[np.float64]:
    """From 0 to 1: the Jaccard index of the columns below, divided by 1 + the gap in height."""
    (below, height), (true_below, true_height) = guess, true
    both = below @ true_below.T
    either = np.add.outer(below.sum(axis=1), true_below.sum(axis=1)) - both
    gap = np.abs(np.subtract.outer(height, true_height))
    return np.asarray(both / np.maximum(either, 1) / (1 + gap))


def _direct_agreement(guess: Wiring, true: Wiring) -> NDArray[np.float64]:
    """What each pair of latents agrees on whatever the others do: its columns, and a self-loop."""
    total = np.outer(guess.loops, true.loops).astype(np.float64)
    total *= AGREEMENT[PARENT, PARENT]
    for link, agreement in enumerate(AGREEMENT.astype(float)):
        total += (guess.to_columns == link) @ agreement[true.to_columns].T
    return total


def _mutual_agreement(guess: Wiring, true: Wiring, pairing: Indices) -> NDArray[np.int64]:
    """The agreement between latents, with each edge in two cells."""
    return AGREEMENT[guess.among, true.among[np.ix_(pairing, pairing)]]


def _placement(parents: NDArray[np.bool_], true_parents: NDArray[np.bool_]) -> NDArray[np.float64]:
    """The columns that each pair helps to place. One with k parents in both graphs gives 1/k."""
    count = parents.sum(axis=0)
    share = (count == true_parents.sum(axis=0)) / np.maximum(count, 1)
    return np.asarray((parents * share) @ true_parents.T)
