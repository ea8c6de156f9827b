"""Graph matching: which true latent each estimated one stands for. Their names mean nothing.

The best matching has the least SHD; among those, the most columns under the right latents; and
among those, the most similar latents. That is a quadratic assignment problem. A linear assignment
on similarity gives the start, and tabu search improves it.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.graph.algorithms import marks_of
from dicd_cli.graph.graph import Graph, distances_to_columns, heights

# A link is a pair's two cells of `marks_of` as two bits: 0 is no edge, 1 an edge from the row's
# node to the column's, 2 the reverse, and 3 an undirected edge.
_PARENT = 1

# The SHD is the number of edges in both graphs, less this summed over all pairs of nodes. By the
# estimate's link and the truth's: a right edge saves 2, a reversed or undirected one 1.
_AGREEMENT = np.array([[0, 0, 0, 0], [0, 2, 1, 1], [0, 1, 2, 1], [0, 1, 1, 2]])

# Tuned: enough for the best of all permutations, on random graphs small enough to try them all.
_STEPS_PER_PAIR = 2

# A step takes time in the square of the number of latents, so large graphs get no more than this.
_MOST_STEPS = 1000


@dataclass(frozen=True)
class _Links:
    """A row for each of `latents`, then blank rows, so that both graphs have as many."""

    latents: tuple[str, ...]
    among: Places  # (rows, rows), with a diagonal of 0
    to_columns: Places  # (rows, columns)
    loops: Mask  # (rows,)

    def same_as(self, other: "_Links") -> bool:
        return (
            np.array_equal(self.among, other.among)
            and np.array_equal(self.to_columns, other.to_columns)
            and np.array_equal(self.loops, other.loops)
        )

    def isolated(self) -> Mask:
        return np.asarray(~np.hstack([self.among, self.to_columns]).any(axis=1))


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
    guess = _links(estimate, estimated_latents, columns, size)
    true = _links(truth, true_latents, columns, size)

    similarity = np.zeros((size, size))
    similarity[: len(guess.latents), : len(true.latents)] = _similarity(
        *_below(estimate, guess.latents, columns), *_below(truth, true.latents, columns)
    )
    linear = _linear_agreement(guess, true)
    parents, true_parents = guess.to_columns == _PARENT, true.to_columns == _PARENT

    # A pairing gives each row of `guess` a row of `true`.
    def objective(pairing: Places) -> tuple[int, int, float]:
        pairs = np.arange(size), pairing
        agreement = linear[pairs].sum() + _quadratic_agreement(guess, true, pairing).sum() // 2
        placed = (parents == true_parents[pairing]).all(axis=0).sum()
        return agreement, placed, similarity[pairs].sum().round(9)

    if guess.same_as(true):
        # Graphs that differ only in names have their rows in the same order, however symmetric.
        best = np.arange(size)
    else:
        start = linear_sum_assignment(similarity, maximize=True)[1]
        # The same three steer the search, each scaled to less than a unit of the one before.
        ties = (_placement(parents, true_parents) + similarity / (size + 1)) / (len(columns) + 1)
        best = max(chain([start], _tabu_search(guess, true, linear + ties, start)), key=objective)

    # Two latents with no edge in common were only left over, unless neither has any edge.
    shared = linear[np.arange(size), best] + _quadratic_agreement(guess, true, best).sum(axis=1)
    matched = (shared > 0) | (guess.isolated() & true.isolated()[best])
    found = {
        name: true.latents[best[row]]
        for row, name in enumerate(guess.latents)
        if matched[row] and best[row] < len(true.latents)
    }
    return {name: found[name] for name in estimated_latents if name in found}


def _links(graph: Graph, latents: Sequence[str], columns: Sequence[str], rows: int) -> _Links:
    """The latents are put in an order that does not depend on their names."""
    count, blank = len(latents), rows - len(latents)
    marks = marks_of(graph, [*latents, *columns])
    links = np.pad((marks[:count] != 0) + 2 * (marks.T[:count] != 0), ((0, blank), (0, 0)))
    among, to_columns = np.pad(links[:, :count], ((0, 0), (0, blank))), links[:, count:]
    loops = among.diagonal() != 0
    np.fill_diagonal(among, 0)

    colours = [(bool(loops[row]), to_columns[row].tolist()) for row in range(count)]
    order = [*_canonical_order(colours, among[:count]), *range(count, rows)]
    names = tuple(latents[row] for row in order[:count])
    return _Links(names, among[np.ix_(order, order)], to_columns[order], loops[order])


def _canonical_order(colours: list[Any], among: Places) -> list[int]:
    """Colour refinement: rank the latents by their colours, then by their neighbours' ranks.

    Latents that stay tied are nearly always interchangeable, so any one of them may go first.
    """
    neighbours = [[(int(row[n]), int(n)) for n in np.flatnonzero(row)] for row in among]
    ranks = _ranks(colours)
    while tied := [rank for rank, count in Counter(ranks).items() if count > 1]:
        around = [sorted((link, ranks[node]) for link, node in links) for links in neighbours]
        finer = _ranks(list(zip(ranks, around, strict=True)))
        if finer == ranks:
            first = ranks.index(min(tied))
            finer = _ranks([(rank, row != first) for row, rank in enumerate(ranks)])
        ranks = finer
    return sorted(range(len(ranks)), key=ranks.__getitem__)


def _ranks(keys: list[Any]) -> list[int]:
    """For each key, how many are smaller."""
    ordered = sorted(keys)
    return [bisect_left(ordered, key) for key in keys]


def _below(graph: Graph, latents: Sequence[str], columns: Sequence[str]) -> tuple[Floats, Places]:
    """Which columns are below each latent, (latents, columns), and each latent's height."""
    below, height = distances_to_columns(graph, latents), heights(graph, latents)
    return (
        np.array([[column in below[name] for column in columns] for name in latents], dtype=float),
        np.array([height[name] for name in latents]),
    )


def _similarity(below: Floats, height: Places, true_below: Floats, true_height: Places) -> Floats:
    """From 0 to 1: the Jaccard index of the columns below, divided by 1 + the gap in height."""
    both = below @ true_below.T
    either = np.add.outer(below.sum(axis=1), true_below.sum(axis=1)) - both
    gap = np.abs(np.subtract.outer(height, true_height))
    return np.asarray(both / np.maximum(either, 1) / (1 + gap))


def _linear_agreement(guess: _Links, true: _Links) -> Floats:
    """What each pair of latents agrees on whatever the others do: its columns, and a self-loop."""
    total = _AGREEMENT[_PARENT, _PARENT] * np.outer(guess.loops, true.loops).astype(np.float64)
    for link, agreement in enumerate(_AGREEMENT.astype(float)):
        total += (guess.to_columns == link) @ agreement[true.to_columns].T
    return np.asarray(total)


def _quadratic_agreement(guess: _Links, true: _Links, pairing: Places) -> Places:
    """The agreement between latents, with each edge in two cells."""
    return _AGREEMENT[guess.among, true.among[np.ix_(pairing, pairing)]]


def _placement(parents: Mask, true_parents: Mask) -> Floats:
    """The columns that each pair helps to place. One with k parents in both graphs gives 1/k."""
    count = parents.sum(axis=0)
    share = (count == true_parents.sum(axis=0)) / np.maximum(count, 1)
    return np.asarray((parents * share) @ true_parents.T)


def _tabu_search(guess: _Links, true: _Links, linear: Floats, start: Places) -> Iterator[Places]:
    """The pairings visited. `linear[i, a]` is the gain from pairing i with a, whatever the rest.

    Each step takes the best swap, even at a loss, that does not undo a recent one. So a subtree
    can move a latent at a time, where no single swap would gain.
    """
    size, pairing = len(start), start.copy()
    rng = np.random.default_rng(0)
    joined = np.nonzero(guess.among)
    links = guess.among[joined]

    def support(row: int) -> Places:
        """What each pair would gain from its edges to this row and this row's partner."""
        return _AGREEMENT[guess.among[:, row]][:, true.among[:, pairing[row]]]

    gains = linear + sum(support(row) for row in range(size))
    tabu_until = np.zeros((size, size), dtype=int)
    value = best = 0.0
    for step in range(min(_STEPS_PER_PAIR * size**2, _MOST_STEPS)):
        # change[i, j] is the gain from swapping the partners of i and j. `gains` counts an edge
        # between these two twice before the swap, and not at all after it.
        moved = gains[:, pairing] - gains[np.arange(size), pairing][:, None]
        change = moved + moved.T
        ends = pairing[joined[0]], pairing[joined[1]]
        change[joined] += (
            _AGREEMENT[links, true.among[ends]] + _AGREEMENT[links, true.among[ends[::-1]]]
        )

        tabu = tabu_until[:, pairing] > step
        blank = (np.arange(size) >= len(guess.latents)) | (pairing >= len(true.latents))
        idle = np.outer(blank, blank) | np.eye(size, dtype=bool)
        # Aspiration: a tabu swap is allowed if it beats the best so far, by more than rounding.
        allowed = ~idle & (~(tabu | tabu.T) | (value + change > best + 1e-9))
        if not allowed.any():
            continue
        first, second = divmod(int(np.where(allowed, change, -np.inf).argmax()), size)

        value += change[first, second]
        best = max(best, value)
        # A tenure of random length keeps the search from cycling.
        rows = [first, second]
        tabu_until[rows, pairing[rows]] = step + 1 + rng.integers(1, 2 * size + 1, 2)
        gains -= support(first) + support(second)
        pairing[rows] = pairing[rows[::-1]]
        gains += support(first) + support(second)
        yield pairing.copy()
