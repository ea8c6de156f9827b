"""The few array routines that kernels need, since they cannot allocate and so cannot use numpy's.

Each works on the leading part of arrays that the caller provides. A matrix must be `padded`.
"""

import math

from dicd_cli.arrays import Floats
from dicd_cli.learners.linear.refined.kernels import LANES, kernel, load, repeat, store

# A variable with less than this share of its variance left by those before it adds nothing.
SINGULAR = 1e-13

_LARGE_PRIME = 2654435761  # Its multiples visit the places of any array in a scattered order.


@kernel
def dot(left: Floats, right: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += left[i] * right[i]
    return total


@kernel
def add_multiple(target: Floats, factor: float, source: Floats, size: int) -> None:
    for i in range(size):
        target[i] += factor * source[i]


@kernel
def clear(target: Floats, size: int) -> None:
    for i in range(size):
        target[i] = 0.0


@kernel
def factorise(gram: Floats, size: int) -> float:
    """Replace the upper triangle by its Cholesky factor U, and return the last squared pivot.

    The diagonal holds the pivots' reciprocals. That of a singular variable is 0, which gives
    the variable a coefficient of 0 in every solve.
    """
    residual = 0.0
    for a in range(size):
        row, first = gram[a], a & -LANES
        total = row[a]
        eliminate(gram, gram, a, first, size)
        residual = row[a]
        reciprocal = 1 / math.sqrt(residual) if residual > SINGULAR * total else 0.0
        for x in range(first, size, LANES):
            store(row, x, reciprocal * load(row, x))
        row[a] = reciprocal
    return residual


@kernel
def eliminate(factor: Floats, rows: Floats, a: int, first: int, size: int) -> None:
    """From column `first` on, row a loses each row b before it, times U[b, a]."""
    row, x = rows[a], first
    # Two sums at once, since each addition waits for the one before it.
    while x + LANES < size:
        left, right = load(row, x), load(row, x + LANES)
        for b in range(a):
            left -= factor[b, a] * load(rows[b], x)
            right -= factor[b, a] * load(rows[b], x + LANES)
        store(row, x, left)
        store(row, x + LANES, right)
        x += 2 * LANES
    if x < size:
        left = load(row, x)
        for b in range(a):
            left -= factor[b, a] * load(rows[b], x)
        store(row, x, left)


@kernel
def substitute(factor: Floats, rows: Floats, count: int, squares: Floats, size: int) -> None:
    """The first `count` rows <- U⁻ᵀ times them. `squares` gets each column's sum of squares."""
    for x in range(0, size, LANES):
        store(squares, x, repeat(0.0))
    for a in range(count):
        eliminate(factor, rows, a, 0, size)
        row, reciprocal = rows[a], factor[a, a]
        for x in range(0, size, LANES):
            solved = reciprocal * load(row, x)
            store(row, x, solved)
            store(squares, x, load(squares, x) + solved * solved)


@kernel
def solve_lower(factor: Floats, vector: Floats, size: int) -> None:
    """vector <- U⁻ᵀ vector"""
    for a in range(size):
        vector[a] *= factor[a, a]
        add_multiple(vector[a + 1 :], -vector[a], factor[a][a + 1 :], size - a - 1)


@kernel
def solve_upper(factor: Floats, vector: Floats, size: int) -> None:
    """vector <- U⁻¹ vector"""
    for a in range(size - 1, -1, -1):
        later = dot(factor[a][a + 1 :], vector[a + 1 :], size - a - 1)
        vector[a] = (vector[a] - later) * factor[a, a]


@kernel
def centre(vectors: Floats, weights: Floats, offsets: Floats, size: int) -> None:
    """offsets <- the vectors, less their mean if they have any weight"""
    count, total = len(weights), 0.0
    for i in range(count):
        total += weights[i]
    for x in range(0, size, LANES):
        mean = repeat(0.0)
        for i in range(count):
            mean += weights[i] * load(vectors[i], x)
        mean = (1 / total if total else 0.0) * mean
        for i in range(count):
            store(offsets[i], x, load(vectors[i], x) - mean)


@kernel
def weighted_median(values: Floats, weights: Floats) -> float:
    """Quickselect that narrows a range of values, and so needs no array to reorder."""
    low, high, median = -math.inf, math.inf, 0.0
    for turn in range(len(values)):
        # Taken in their own order, values with a trend would need quadratic time.
        candidate = values[turn * _LARGE_PRIME % len(values)]
        if low < candidate < high:
            balance = 0.0
            for i in range(len(values)):
                balance += weights[i] if values[i] <= candidate else -weights[i]
            if balance >= 0:
                high = median = candidate
            else:
                low = candidate
    return median
