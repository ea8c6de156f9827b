"""How the search's inner loops, the kernels, are compiled.

Kernels cannot allocate, so they cannot use numpy's array routines. The few that they need are at
the end of this file, and work on the leading part of arrays that the caller provides.
"""

import contextlib
import gc
import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import TypeVar, cast

import numba
import numba.experimental.function_type  # Without it, only a compilation makes pointers known.
from numba.core import event

from dicd_cli.arrays import Floats
from dicd_cli.learners.linear.refined.cache import CheckedCache

Function = TypeVar("Function", bound=Callable[..., object])

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Sums may be reordered, so that they vectorise. Infinities keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    # Kernels never allocate. Without numba's runtime, passing a tuple of arrays does not count
    # references to each of them, which would cost more than the arithmetic.
    "_nrt": False,
}
_INNER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# A variable with less than this share of its variance left by those before it adds nothing.
SINGULAR = 1e-13

_LARGE_PRIME = 2654435761  # Its multiples visit the places of any array in a scattered order.

_POINTERS: dict[object, object] = {}


def entry(function: Function) -> Function:
    """A kernel that Python may call. Its machine code, with that of its callees, is cached."""
    compiled = numba.njit(function, **_OPTIONS)
    compiled._cache = CheckedCache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """A kernel that only other kernels may call, which makes it quicker to compile."""
    return cast(Function, numba.njit(function, **_INNER_OPTIONS))


def inlined(function: Function) -> Function:
    """A kernel that is pasted into its one caller, which saves a level of calls.

    A callee is copied into its caller and optimised again with it, at every level.
    """
    return cast(Function, numba.njit(function, inline="always", **_INNER_OPTIONS))


def by_pointer(function: Function, *arguments: object) -> Function:
    """An entry, compiled for arguments like these, as a value that kernels can hold and call.

    It is optimised once, however many levels of calls lie above it. Keep it out of tuples, whose
    types numba would then work out in Python, at milliseconds a call. For that reason too, an
    entry has one pointer, and its arguments must keep their types and layouts.
    """
    if function not in _POINTERS:
        dispatcher = cast(numba.core.dispatcher.Dispatcher, function)
        types = tuple(map(numba.typeof, arguments))
        dispatcher.compile(types)
        _POINTERS[function] = numba.types.CompileResultWAP(dispatcher.overloads[types])
    return cast(Function, _POINTERS[function])


@contextlib.contextmanager
def compiling(announce: Callable[[], None]) -> Iterator[None]:
    """Inside, entries are loaded or compiled. `announce` is called once, if one is not on disk."""
    was_collecting = gc.isenabled()
    gc.disable()  # Python's garbage collector would take a seventh of the time.
    try:
        with event.install_listener("numba:compile", _FirstCompile(announce)):
            yield
    finally:
        if was_collecting:
            gc.enable()


class _FirstCompile(event.Listener):  # type: ignore[misc]
    def __init__(self, announce: Callable[[], None]) -> None:
        self._announce_once = cache(announce)

    def on_start(self, _: object) -> None:
        self._announce_once()

    def on_end(self, _: object) -> None:
        pass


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


@kernel
def weighted_mean(vectors: Floats, weights: Floats, mean: Floats, size: int) -> None:
    """mean <- that of the rows of `vectors`, or 0 if they have no weight"""
    total = 0.0
    for weight in weights:
        total += weight
    clear(mean, size)
    for i in range(len(weights)):
        if weights[i]:
            add_multiple(mean, weights[i] / total, vectors[i], size)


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
