"""Lemma 3: a node that depends on no other has no parent."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dicd_cli.arrays import Floats

# The chance that a table of independent columns gets a latent, by each of the two tests below.
FALSE_ALARMS = 0.001

# The point that the top eigenvalue of noise passes with that chance, on Tracy and Widom's scale.
_TRACY_WIDOM = 3.27

# With enough rows every correlation is significant. A smaller one than this is no evidence.
LEAST_CORRELATION = 0.05

# Once the table as a whole is dependent, a correlation this large needs only this chance for each
# node. From about 300 rows on it passes the strict cut too, so this helps small tables alone.
_LARGE_CORRELATION = 0.3
_FALSE_ADMISSIONS = 0.02

# The cuts lie far out, where ranks with ties have longer tails than normal values do.
_LEAST_WIDENING = 1.1

# A sum of products must rest on about this many rows: two rare values may meet by chance.
_FEWEST_WITNESSES = 6

# Keeps z finite for a node that copies another, and r for one that is constant.
_TINY = 1e-9


def find_dependent(values: Floats, free_rows: int) -> NDArray[np.bool_]:
    """Which of the standardised nodes, (nodes, rows), depend on another, also in a U shape."""
    count = len(values)
    squares = values**2 - 1
    squares -= values * (squares * values).mean(1, keepdims=True)
    sizes, evidence = _weigh(values, values, free_rows)
    bends = _weigh(values, squares, free_rows)[1]
    for each in (evidence, bends):
        np.fill_diagonal(each, 0)
    related = np.maximum(evidence, bends) > _cut(FALSE_ALARMS, 2 * evidence.size)
    large = (sizes > _LARGE_CORRELATION) & (evidence > _cut(_FALSE_ADMISSIONS, count))
    if (large & ~related).any() and _share_a_factor(values, free_rows):
        related |= large
    return np.asarray((related | related.T).any(0))


def are_correlated(
    first: Floats, second: Floats, free_rows: int, false_alarms: float
) -> NDArray[np.bool_]:
    """For each pair of centred nodes. `false_alarms` bounds the chance of any wrong True."""
    evidence = _weigh(first, second, free_rows)[1]
    return evidence > _cut(false_alarms, evidence.size)


def _cut(false_alarms: float, tests: int) -> float:
    return float(-ndtri(false_alarms / (2 * tests)))


def _weigh(first: Floats, second: Floats, free_rows: int) -> tuple[Floats, Floats]:
    """The size of each pair's correlation, and its z: the root of the likelihood-ratio χ².

    Its variance is widened where the residuals are large in the same rows as the nodes, so a noise
    size that all columns share is no evidence.
    """
    rows = first.shape[1]
    a, b = (each / (each.std(1, keepdims=True) + _TINY) for each in (first, second))
    a2, b2 = a * a, b * b
    r, squares = a @ b.T / rows, a2 @ b2.T / rows
    # The mean of a² (b - r a)² over its value for independent residuals.
    widening = squares - 2 * r * (a2 * a @ b.T / rows) + r**2 * (a2 * a2).mean(1, keepdims=True)
    sizes = np.minimum(np.abs(r), 1 - _TINY)
    widening /= 1 - sizes**2
    # From few rows it is often too small by chance, so none is taken as under the usual one.
    widening = np.maximum(widening, max(np.median(widening), _LEAST_WIDENING))
    counts = (sizes > LEAST_CORRELATION) & (free_rows * r**2 > _FEWEST_WITNESSES * squares)
    return sizes, counts * np.sqrt(-(free_rows - 1) * np.log1p(-(sizes**2)) / widening)


def _share_a_factor(values: Floats, free_rows: int) -> bool:
    """Whether the top eigenvalue, which pools all pairs, is past that of noise (Johnstone).

    Rows of unequal size count as fewer, or a few wide ones would pass for a factor.
    """
    weights = (values**2).sum(0)
    rows = free_rows * weights.mean() * (weights**2).mean() / (weights**3).mean()
    top = rows * np.linalg.eigvalsh(values @ values.T / len(weights))[-1]
    long, wide = math.sqrt(rows), math.sqrt(len(values))
    scale = (long + wide) * math.cbrt(1 / long + 1 / wide)
    return bool(top > (long + wide) ** 2 + _TRACY_WIDOM * scale)
