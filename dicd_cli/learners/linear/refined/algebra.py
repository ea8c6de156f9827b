"""Small dense linear algebra on the leading part of preallocated arrays."""

import math

from dicd_cli.arrays import Floats
from dicd_cli.learners.linear.refined.compilation import kernel

# A variable with less than this share of its variance left by those before it adds nothing.
SINGULAR = 1e-13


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
    """Replace the lower triangle by its Cholesky factor, and return the last squared pivot.

    The diagonal holds the pivots' reciprocals. That of a singular variable is 0, which gives
    the variable a coefficient of 0 in every solve.
    """
    residual = 0.0
    for column in range(size):
        top = gram[column]
        residual = top[column] - dot(top, top, column)
        top[column] = 1 / math.sqrt(residual) if residual > SINGULAR * top[column] else 0.0
        for row in range(column + 1, size):
            gram[row, column] = (gram[row, column] - dot(gram[row], top, column)) * top[column]
    return residual


@kernel
def solve_lower(factor: Floats, vector: Floats, size: int) -> None:
    """vector <- L⁻¹ vector"""
    for row in range(size):
        vector[row] = (vector[row] - dot(factor[row], vector, row)) * factor[row, row]


@kernel
def solve_upper(factor: Floats, vector: Floats, size: int) -> None:
    """vector <- L⁻ᵀ vector"""
    for row in range(size - 1, -1, -1):
        vector[row] *= factor[row, row]
        add_multiple(vector, -vector[row], factor[row], row)
