"""A variable's prediction from its parents by a smooth curve, which the environments share."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import ndtri

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.sampling import rows_by_environment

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
    channels = standardised(columns)
    if columns.shape[1] == 1:
        return channels
    axes = np.linalg.eigh(channels.T @ channels)[1][:, ::-1][:, :_MOST_COMPONENTS]
    return standardised(channels @ axes)


def steps(inputs: Floats) -> Floats:
    """(rows, inputs, steps)"""
    return np.asarray(np.tanh(2 * (inputs[:, :, None] - _STEPS)))


class Curves:
    """Ridge regressions on the same inputs' steps and bumps. Each environment has its own level."""

    def __init__(self, inputs: Floats, environment_of_row: Places) -> None:
        self._environment_of_row, self._features = environment_of_row, _features(inputs)
        within = self.centred(self._features)
        sizes, self._axes = np.linalg.eigh(within.T @ within)
        self._sizes, self._turned = np.maximum(sizes, 0), within @ self._axes
        self._shrinkers = 1 / (self._sizes + _RIDGES[:, None])  # (ridges, features)
        self._leverages = np.square(self._turned) @ self._shrinkers.T  # (rows, ridges)

    def centred(self, values: Floats) -> Floats:
        groups = self._environment_of_row
        members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
        return np.asarray(values - (members @ values / np.bincount(groups)[:, None])[groups])

    def residuals(self, targets: Floats) -> Floats:
        """(rows, targets). No row's own target enters its prediction."""
        targets = self.centred(targets)
        ridges, slopes = self._fit(targets)
        return np.asarray((targets - self._turned @ slopes) / (1 - self._leverages[:, ridges]))

    def predict(self, target: Floats) -> Floats:
        """As for `residuals`, but with the level that the inputs give each environment."""
        targets = self.centred(target[:, None])
        levels = (self._features @ self._axes - self._turned) @ self._fit(targets)[1]
        return np.asarray(levels + targets - self.residuals(targets))[:, 0]

    def held_out_residuals(self, target: Floats) -> Floats:
        """Each environment's, under the curve of the others."""
        left = self.centred(target[:, None])
        ridge, overlaps = _RIDGES[self._fit(left)[0]], self._turned.T @ left
        for rows in rows_by_environment(self._environment_of_row):
            own = self._turned[rows]
            others = np.diag(self._sizes + ridge) - own.T @ own
            left[rows] -= own @ np.linalg.solve(others, overlaps - own.T @ left[rows])
        return left[:, 0]

    def _fit(self, targets: Floats) -> tuple[Places, Floats]:
        """The place of each centred target's ridge, and its slopes."""
        overlaps, shrinkers = self._turned.T @ targets, self._shrinkers
        gains = (shrinkers * (2 - self._sizes * shrinkers)) @ overlaps**2
        free = np.maximum(len(targets) - shrinkers @ self._sizes, 1)[:, None]
        ridges = ((np.square(targets).sum(axis=0) - gains) / free**2).argmin(axis=0)
        return ridges, shrinkers[ridges].T * overlaps


def _features(inputs: Floats) -> Floats:
    rows, width = inputs.shape
    if not width:
        return inputs
    centres = inputs[np.random.default_rng(0).choice(rows, min(_BUMPS, rows), replace=False)]
    widths = np.resize(_BUMP_WIDTHS, len(centres))
    bumps = np.exp(-cdist(inputs, centres, "sqeuclidean") / (2 * width * widths**2))
    return np.hstack([inputs, steps(inputs).reshape(rows, -1) / 2, bumps])


def standardised(columns: Floats) -> Floats:
    centred = columns - columns.mean(axis=0)
    spreads = centred.std(axis=0)
    return np.asarray(centred / np.where(spreads > 0, spreads, 1))
