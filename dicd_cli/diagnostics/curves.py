"""A variable's prediction from its parents by a smooth curve, which the environments share."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from dicd_cli.tables.moments import Floats, Places

# Each input gets smooth steps at these quantiles of a Gaussian, and all together get bumps.
_STEPS = ndtri(np.linspace(0.1, 0.9, 5))
_BUMPS = 96
_BUMP_WIDTHS = (0.7, 1.5)  # in roots of the number of inputs

# Of these, generalised cross-validation picks one.
_RIDGES = np.logspace(-4, 4, 17)

# A group of columns is replaced by so many principal components.
_MOST_COMPONENTS = 8


def components(columns: Floats) -> Floats:
    """(rows, channels), each with variance 1 or 0, from a variable's (rows, columns)."""
    channels = _standardised(columns)
    if columns.shape[1] == 1:
        return channels
    axes = np.linalg.eigh(channels.T @ channels)[1][:, ::-1][:, :_MOST_COMPONENTS]
    return _standardised(channels @ axes)


def predict(inputs: Floats, target: Floats, environment_of_row: Places) -> Floats:
    """Ridge regression on the steps and bumps. No row's own target enters its prediction."""
    features = _features(inputs)
    within, target = (_centred(each, environment_of_row) for each in (features, target[:, None]))
    sizes, axes = np.linalg.eigh(within.T @ within)
    sizes, turned = np.maximum(sizes, 0), within @ axes
    overlaps = (turned.T @ target)[:, 0]
    shrinkers = 1 / (sizes + _RIDGES[:, None])
    left = np.square(target).sum() - (shrinkers * (2 - sizes * shrinkers)) @ overlaps**2
    free = np.maximum(len(target) - shrinkers @ sizes, 1)
    best = shrinkers[(left / free**2).argmin()]
    residuals, leverages = target[:, 0] - turned @ (best * overlaps), np.square(turned) @ best
    return np.asarray(
        features @ (axes @ (best * overlaps)) - residuals * leverages / (1 - leverages)
    )


def _features(inputs: Floats) -> Floats:
    rows, width = inputs.shape
    steps = np.tanh(2 * (inputs[:, :, None] - _STEPS)).reshape(rows, -1)
    centres = inputs[np.random.default_rng(0).choice(rows, min(_BUMPS, rows), replace=False)]
    widths = np.resize(_BUMP_WIDTHS, len(centres))
    bumps = np.exp(-cdist(inputs, centres, "sqeuclidean") / (2 * width * widths**2))
    return np.hstack([inputs, steps / 2, bumps])


def _centred(values: Floats, environment_of_row: Places) -> Floats:
    counts = np.bincount(environment_of_row)
    means = np.array([np.bincount(environment_of_row, column) / counts for column in values.T])
    return np.asarray(values - means.T[environment_of_row])


def _standardised(columns: Floats) -> Floats:
    centred = columns - columns.mean(axis=0)
    spreads = centred.std(axis=0)
    return np.asarray(centred / np.where(spreads > 0, spreads, 1))
