"""Lemma 3: a node that depends on no other has no parent."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dicd_cli.tables.moments import Floats

# The chance that a table of independent columns gets a latent.
FALSE_ALARMS = 0.001

# With enough rows every correlation is significant. A smaller one than this is no evidence.
LEAST_CORRELATION = 0.05


def find_dependent(values: Floats, free_rows: int) -> NDArray[np.bool_]:
    """Which of the standardised nodes, (nodes, rows), depend on another, also in a U shape."""
    count = len(values)
    squares = values**2 - 1
    squares -= values * (squares * values).mean(1, keepdims=True)
    related = are_correlated(values, np.vstack([values, squares]), free_rows, FALSE_ALARMS)
    related = related[:, :count] | related[:, count:]
    np.fill_diagonal(related, False)
    return np.asarray((related | related.T).any(0))


def are_correlated(
    first: Floats, second: Floats, free_rows: int, false_alarms: float
) -> NDArray[np.bool_]:
    """For each pair of centred nodes. `false_alarms` bounds the chance of any wrong True.

    Each sum of products is judged by its own spread, so two rare values that meet in one row, or
    a noise size that all columns share, are no evidence.
    """
    products = np.abs(first @ second.T)
    spreads = np.sqrt(first**2 @ (second**2).T * first.shape[1] / free_rows)
    sizes = np.outer(np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1))
    cut = -ndtri(false_alarms / (2 * products.size))
    correlated: NDArray[np.bool_] = products > np.maximum(cut * spreads, LEAST_CORRELATION * sizes)
    return correlated
