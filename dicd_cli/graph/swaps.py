"""A walk over pairings of two graphs' latents, one swap a step, towards those that agree most.

A pairing gives each row of the estimate's wiring a row of the truth's. The SHD is the number of
edges in both graphs, less `AGREEMENT` summed over all pairs of nodes.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dicd_cli.graph.wiring import Indices, Wiring

# By the estimate's link and the truth's: a right edge saves 2, a reversed or undirected one 1.
AGREEMENT = np.array([[0, 0, 0, 0], [0, 2, 1, 1], [0, 1, 2, 1], [0, 1, 1, 2]])


def walk(
    guess: Wiring, true: Wiring, worth: NDArray[np.float64], start: Indices, steps: int
) -> Iterator[Indices]:
    """Tabu search. `worth[i, a]` is what pairing i with a gains, whatever the other pairs are.

    Each step takes the best swap, even at a loss, that does not undo a recent one. So a subtree
    can move a latent at a time, where no single swap would pay.
    """
    size, pairing = len(start), start.copy()
    rng = np.random.default_rng(0)
    joined = np.nonzero(guess.among)
    links = guess.among[joined]

    def support(row: int) -> NDArray[np.int64]:
        """What each pair would gain from its edges to this row and this row's partner."""
        return AGREEMENT[guess.among[:, row]][:, true.among[:, pairing[row]]]

    gains = worth + sum(support(row) for row in range(size))
    barred_until = np.zeros((size, size), dtype=int)
    height = peak = 0.0
    for step in range(steps):
        # change[i, j] is the gain from swapping the partners of i and j. `gains` counts an edge
        # between these two twice before the swap, and not at all after it.
        moved = gains[:, pairing] - gains[np.arange(size), pairing][:, None]
        change = moved + moved.T
        ends = pairing[joined[0]], pairing[joined[1]]
        change[joined] += (
            AGREEMENT[links, true.among[ends]] + AGREEMENT[links, true.among[ends[::-1]]]
        )

        barred = barred_until[:, pairing] > step
        blank = (np.arange(size) >= len(guess.latents)) | (pairing >= len(true.latents))
        idle = np.outer(blank, blank) | np.eye(size, dtype=bool)
        allowed = ~idle & (~(barred | barred.T) | (height + change > peak + 1e-9))
        if not allowed.any():
            continue
        first, second = divmod(int(np.where(allowed, change, -np.inf).argmax()), size)

        height += change[first, second]
        peak = max(peak, height)
        # Bars of random length keep the walk from going round in a circle.
        rows = [first, second]
        barred_until[rows, pairing[rows]] = step + 1 + rng.integers(1, 2 * size + 1, 2)
        gains -= support(first) + support(second)
        pairing[rows] = pairing[rows[::-1]]
        gains += support(first) + support(second)
        yield pairing.copy()
