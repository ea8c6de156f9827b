"""Smooth regression: ridge on a basis of sigmoids and Gaussian kernels, with levels by environment.

scipy.sparse and scipy.spatial are imported where they are used, since a linear run needs neither.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.centring import less_group_means
from dicd_cli.data.sampling import rows_by_environment

# Each input gets sigmoids at these quantiles of a Gaussian, and all together get kernels, centred
# on rows. The basis need only be rich enough, since the ridge decides how smooth the curve is.
# Saved curves depend on the knots and the widths.
_KNOTS = ndtri(np.linspace(0.1, 0.9, 5))
_KERNELS = 96
_KERNEL_WIDTHS = (0.7, 1.5)  # in turn, as multiples of the root of the number of inputs

# Of these, generalised cross-validation picks one.
_RIDGES = np.logspace(-4, 4, 17)


@dataclass(frozen=True, eq=False)
class Curve:
    """A fitted function of some inputs."""

    means: Floats  # (inputs,)
    scales: Floats  # (inputs,)
    centres: Floats  # (kernels, inputs), in standard units
    weights: Floats  # (features,), or (features, curves) for a nominal variable

    def __call__(self, inputs: Floats) -> Floats:
        """(rows, curves)"""
        features = _features((inputs - self.means) / self.scales, self.centres)
        return features @ self.weights.reshape(len(self.weights), -1)


class Smoother:
    """Fits curves of the same (rows, inputs) to any targets."""

    def __init__(self, inputs: Floats, environment_of_row: Places) -> None:
        self._environment_of_row = environment_of_row
        self._means, self._scales = mean_and_scale(inputs)
        inputs = (inputs - self._means) / self._scales
        rows = len(inputs)
        self._centres = inputs[np.random.default_rng(0).choice(rows, min(_KERNELS, rows), False)]
        self._features = _features(inputs, self._centres)
        within = self._centred(self._features)
        sizes, self._axes = np.linalg.eigh(within.T @ within)
        self._sizes, self._rotated = np.maximum(sizes, 0), within @ self._axes
        self._shrinkers = 1 / (self._sizes + _RIDGES[:, None])  # (ridges, features)
        self._leverages = np.square(self._rotated) @ self._shrinkers.T  # (rows, ridges)

    def _centred(self, values: Floats) -> Floats:
        return less_group_means(values, self._environment_of_row)

    def residuals(self, targets: Floats) -> Floats:
        """(rows, targets), by leave-one-out."""
        targets = self._centred(targets)
        ridges, slopes = self._solve(targets)
        return np.asarray((targets - self._rotated @ slopes) / (1 - self._leverages[:, ridges]))

    def fit(self, target: Floats) -> tuple[Curve, Floats]:
        """The curve of each column, and its value at each row with that row left out."""
        mean, scale = mean_and_scale(target)
        target = self._centred((target - mean) / scale)
        slopes = self._solve(target)[1]
        levels = (self._features @ self._axes - self._rotated) @ slopes
        weights = self._axes @ slopes * scale
        curve = Curve(self._means, self._scales, self._centres, weights.squeeze())
        return curve, scale * (levels + target - self.residuals(target))

    def variances(self, target: Floats) -> list[Floats]:
        """By environment: the target's, its residual's, and that with it left out."""
        groups, left = self._environment_of_row, self._centred(target)
        parts = [left.copy(), self.residuals(target), left]
        ridge, products = np.median(_RIDGES[self._solve(left)[0]]), self._rotated.T @ left
        for rows in rows_by_environment(groups):
            own = self._rotated[rows]
            others = np.diag(self._sizes + ridge) - own.T @ own
            left[rows] -= own @ np.linalg.solve(others, products - own.T @ left[rows])
        return [np.bincount(groups, np.vecdot(x, x)) / np.bincount(groups) for x in parts]

    def _solve(self, targets: Floats) -> tuple[Places, Floats]:
        """The place of each centred target's ridge, and its slopes."""
        products, shrinkers = self._rotated.T @ targets, self._shrinkers
        explained = (shrinkers * (2 - self._sizes * shrinkers)) @ products**2
        free = np.maximum(len(targets) - shrinkers @ self._sizes, 1)[:, None]
        ridges = ((np.square(targets).sum(axis=0) - explained) / free**2).argmin(axis=0)
        return ridges, shrinkers[ridges].T * products


def bounded(inputs: Floats) -> Floats:
    """Of standardised inputs, so that no few rows decide a test."""
    return np.asarray(np.tanh(inputs / 2))


def curve_terms(inputs: Floats) -> Floats:
    """(terms, rows), which would show a curve in `bounded` inputs, (inputs, rows).

    They are the inputs, their squares, their cubes, and each one's product with the last.
    """
    squares = inputs * inputs
    return np.vstack([inputs, squares, squares * inputs, inputs[:-1] * inputs[-1:]])


def mean_and_scale(columns: Floats) -> tuple[Floats, Floats]:
    """A constant column gets a scale of 1. No square overflows, whatever the units."""
    sizes = np.abs(columns).max(axis=0, initial=np.finfo(float).tiny)
    shrunk = columns / sizes
    scales = shrunk.std(axis=0) * sizes
    return shrunk.mean(axis=0) * sizes, np.where(scales > 0, scales, 1)


def sigmoids(inputs: Floats) -> Floats:
    """(rows, inputs, knots)"""
    return np.asarray(np.tanh(2 * (inputs[:, :, None] - _KNOTS)))


def _features(inputs: Floats, centres: Floats) -> Floats:
    from scipy.spatial.distance import cdist

    rows, width = inputs.shape
    if not width:
        return inputs
    widths = np.resize(_KERNEL_WIDTHS, len(centres))
    kernels = np.exp(-cdist(inputs, centres, "sqeuclidean") / (2 * width * widths**2))
    return np.hstack([inputs, sigmoids(inputs).reshape(rows, -1) / 2, kernels])
