"""Tests of dependence among ranked nodes. By Lemma 3, one that depends on none has no parent."""

import math

import numpy as np
from scipy.special import ndtri

from dicd_cli.arrays import Floats, Mask
from dicd_cli.deadlines import check_deadline

# The chance that independent columns get a latent, by the pairs' tests or by the top eigenvalue,
# and the quantile of the Tracy-Widom distribution at that level.
_LEVEL = 0.001
_TRACY_WIDOM = 3.27

# With enough rows every correlation is significant. A smaller one than this is no evidence.
_LEAST_CORRELATION = 0.05

# Once the table as a whole is dependent, a correlation this large is tested at this level for each
# node. From about 300 rows on it passes the strict test too. Both are tuned on small tables.
_LARGE_CORRELATION = 0.3
_LEVEL_IF_LARGE = 0.02

# Tuned: far out, ranks with ties have longer tails than normal values do.
_LEAST_VARIANCE_INFLATION = 1.1

# Tuned: a sum of products must rest on about this many rows, or two rare values may meet by chance.
_FEWEST_EFFECTIVE_ROWS = 6

# Keeps z finite for a node that copies another, and r for one that is constant.
_TINY = 1e-9

Rows = int | Floats  # the same for all pairs, or each pair's `ranks.effective_rows`


def find_dependent(values: Floats, free_rows: Rows) -> Mask:
    """Which of the standardised nodes, (nodes, rows), depend on another, also in a U shape."""
    squares = values**2 - 1
    squares -= values * (squares * values).mean(1, keepdims=True)
    sizes, linear = _z_statistics(values, values, free_rows)
    quadratic = _z_statistics(values, squares, free_rows)[1]
    for each in (linear, quadratic):
        np.fill_diagonal(each, 0)
    related = np.maximum(linear, quadratic) > _bonferroni(_LEVEL, 2 * linear.size)
    large = (sizes > _LARGE_CORRELATION) & (linear > _bonferroni(_LEVEL_IF_LARGE, len(values)))
    if (large & ~related).any() and _share_a_factor(values, float(np.mean(free_rows))):
        related |= large
    return np.asarray((related | related.T).any(0))


def are_correlated(first: Floats, second: Floats, free_rows: Rows, level: float) -> Mask:
    """For each pair of centred nodes. `level` is the family-wise error rate."""
    z = _z_statistics(first, second, free_rows)[1]
    return z > _bonferroni(level, z.size)


def least_correlation(nodes: int, free_rows: int) -> float:
    """The size above which one among so many nodes counts, by Fisher's z and with no rows read."""
    z = _bonferroni(_LEVEL, nodes**2) * math.sqrt(_LEAST_VARIANCE_INFLATION / free_rows)
    return max(math.tanh(z), _LEAST_CORRELATION)


def _bonferroni(level: float, tests: int) -> float:
    """The two-sided critical value of z."""
    return float(-ndtri(level / (2 * tests)))


def _z_statistics(first: Floats, second: Floats, free_rows: Rows) -> tuple[Floats, Floats]:
    """The size of each pair's correlation, and its z: the root of the likelihood-ratio χ².

    Its variance is robust to heteroscedasticity, so a noise size that all columns share is no
    evidence.
    """
    check_deadline()
    rows = first.shape[1]
    a, b = (each / (each.std(1, keepdims=True) + _TINY) for each in (first, second))
    a2, b2 = a * a, b * b
    r, squares = a @ b.T / rows, a2 @ b2.T / rows
    # The mean of a² (b - r a)² over its value for independent residuals.
    inflation = squares - 2 * r * (a2 * a @ b.T / rows) + r**2 * (a2 * a2).mean(1, keepdims=True)
    sizes = np.minimum(np.abs(r), 1 - _TINY)
    inflation /= 1 - sizes**2
    # From few rows it is often too small by chance, so none is taken as under the median.
    inflation = np.maximum(inflation, max(np.median(inflation), _LEAST_VARIANCE_INFLATION))
    counts = (sizes > _LEAST_CORRELATION) & (free_rows * r**2 > _FEWEST_EFFECTIVE_ROWS * squares)
    ratios = -np.maximum(free_rows - 1, 0) * np.log1p(-(sizes**2))
    return sizes, counts * np.sqrt(ratios / inflation)


def _share_a_factor(values: Floats, free_rows: float) -> bool:
    """Whether the top eigenvalue, which pools all pairs, is past that of noise (Johnstone 2001).

    Rows of unequal size count as fewer, or a few wide ones would pass for a factor.
    """
    weights = (values**2).sum(0)
    rows = free_rows * weights.mean() * (weights**2).mean() / (weights**3).mean()
    top = rows * np.linalg.eigvalsh(values @ values.T / len(weights))[-1]
    long, wide = math.sqrt(rows), math.sqrt(len(values))
    scale = (long + wide) * math.cbrt(1 / long + 1 / wide)
    return bool(top > (long + wide) ** 2 + _TRACY_WIDOM * scale)
