"""A variable as rows of numbers: the inputs through which it acts, and the outputs to predict.

A continuous variable's inputs are its outputs too. A discrete one's outputs are successes in
trials, as `logistic` describes.
"""

from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.schema import Variable

# Each output costs a network. So a group is replaced by its leading principal components, and a
# variable with more levels has neighbouring ones pooled.
MAX_OUTPUTS = 16

# Beyond this many standard deviations a value grows as its logarithm, to bound its leverage.
TAIL_START = 4.0

# A count's variance is taken to exceed its mean by at least this share, which bounds its size r.
MIN_OVERDISPERSION = 0.1


class Channels(NamedTuple):
    inputs: Floats  # (inputs, rows), standardised
    outcomes: Floats  # (discrete outputs, 2, rows): successes and trials


def channels_of(variable: Variable, columns: Floats, units: Floats) -> Channels:
    """From its (rows, columns), without gaps. Dividing by `units` keeps their squares finite."""
    if not variable.is_discrete:
        return Channels(_components((columns / units).T), np.empty((0, 2, len(columns))))
    cells = columns[:, 0]
    inputs = variable.inputs(cells).T
    outcomes = _count(cells) if variable.kind == "count" else _chain(cells, variable)
    return Channels(standardised(inputs / np.abs(inputs).max(initial=1e-300)), outcomes)


def _count(cells: Floats) -> Floats:
    """It is winsorised at TAIL_START on the log scale, or one stray count would decide a slope."""
    logs = np.log1p(cells)
    cells = np.minimum(cells, np.ceil(np.expm1(logs.mean() + TAIL_START * logs.std())))
    mean = max(cells.mean(), 1 / len(cells))
    size = mean**2 / max(cells.var() - mean, MIN_OVERDISPERSION * mean)
    return np.array([[cells, cells + size]])


def _chain(cells: Floats, variable: Variable) -> Floats:
    """Continuation ratios: of the rows that reach each level, those that pass it.

    By the chain rule their losses add up to the variable's. Unordered levels go by frequency.
    """
    _, places, counts = np.unique(cells, return_inverse=True, return_counts=True)
    if variable.kind == "nominal":
        places = (-counts).argsort(kind="stable").argsort()[places]
    cuts = np.arange(max(len(counts) - 1, 1))
    if len(cuts) > MAX_OUTPUTS:
        shares = np.linspace(0, 1, MAX_OUTPUTS + 2)[1:-1]
        cuts = np.unique(np.quantile(places, shares, method="lower").clip(max=cuts[-1]))
    passed = places > np.array([-1, *cuts])[:, None]
    return np.stack([passed[1:], passed[:-1]], 1).astype(float)


def _components(columns: Floats) -> Floats:
    channels = standardised(columns)
    if len(channels) == 1:
        return channels
    variances, axes = np.linalg.eigh(channels @ channels.T / channels.shape[1])
    rank = (variances > 1e-9).sum()
    return standardised(axes[:, ::-1][:, : np.clip(rank, 1, MAX_OUTPUTS)].T @ channels)


def standardised(channels: Floats) -> Floats:
    """Mean 0 and variance 1, with the tails compressed beyond TAIL_START.

    Outliers inflate the scale that defines the tails, so it is found by fixed-point iteration.
    """
    centred = channels - np.median(channels, axis=1, keepdims=True)
    sizes = np.abs(centred) / _root_mean_square(centred)
    for _ in range(30):
        compressed = np.minimum(sizes, TAIL_START) + np.log1p(np.maximum(sizes - TAIL_START, 0))
        scales = _root_mean_square(compressed)
        if (scales > 0.99).all():
            break
        sizes /= scales
    values = np.sign(centred) * compressed
    values = values - values.mean(axis=1, keepdims=True)
    return np.asarray(values / _root_mean_square(values))


def _root_mean_square(channels: Floats) -> Floats:
    """(channels, 1), with 1 for a channel of zeros."""
    roots = np.sqrt(np.square(channels).mean(axis=1, keepdims=True))
    return np.where(roots > 0, roots, 1)
