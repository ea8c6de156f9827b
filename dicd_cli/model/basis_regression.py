"""Least squares on a basis of lines, products and splines, shrunk or selected."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Places

# So many covariates get curves, and so many of those products and bumps too.
_MOST_CURVED, _MOST_CROSSED = 40, 12
_KNOTS = np.linspace(0, 1, 9)[1:-1]  # quantiles
_BUMPS, _BUMP_WIDTH = np.array([0.03, 0.2, 0.4, 0.6, 0.8, 0.97]), 0.6  # quantiles, and deviations
_FAR_OUT = 5.0  # standard deviations, beyond which only the line goes on

_MOST_TERMS = 60
_TERM_PENALTY = 6.0  # of deviance. Tuned: less than the BIC's, since bias costs more than noise.
_RIDGES = np.logspace(-1, 5, 13)
_COLLINEAR = 1e-8

_CHUNK = 1024  # rows, whose features stay in the processor's cache

Features = NDArray[np.float32]  # (features, rows)


def basis_of(inputs: Floats) -> Features:
    """The inputs, and then their products and curves, all standardised."""
    near = np.ascontiguousarray(inputs.T, np.float32).clip(-_FAR_OUT, _FAR_OUT)
    terms = [a * b for a, b in combinations(near[:_MOST_CROSSED], 2)]
    for place, own in enumerate(near[:_MOST_CURVED]):
        values = np.sort(own)
        if ((values[0] < own) & (own < values[-1])).any():
            knots = np.unique(values[(_KNOTS * len(own)).astype(np.intp)])
            knots = knots[(values[0] < knots) & (knots < values[-1])]
            terms += [own * own, own * own * own, *(np.abs(own - x) for x in knots)]
            if place < _MOST_CROSSED:
                centres = np.unique(values[(_BUMPS * len(own)).astype(np.intp)])
                terms += [np.exp(-((own - x) ** 2) / (2 * _BUMP_WIDTH**2)) for x in centres]
    for term in terms:
        term -= term.mean()
        term /= term.std() or 1
    return np.vstack([inputs.T, *terms], dtype=np.float32)


class LeastSquares:
    """Weighted, and with an intercept, on some rows of the features. Targets are of those rows."""

    def __init__(self, features: Features, rows: Places, weights: Floats) -> None:
        self.rows, self.weights, self._features = rows, weights / weights.mean(), features
        sums, self._gram = np.zeros(len(features)), np.zeros((len(features), len(features)))
        for start in range(0, len(rows), _CHUNK):
            roots = np.sqrt(self.weights[start : start + _CHUNK])
            block = features.take(rows[start : start + _CHUNK], axis=1) * roots
            sums += block @ roots
            self._gram += block @ block.T
        self._means = sums / len(rows)
        self._gram -= np.outer(sums, self._means)
        self._axes: dict[int | None, tuple[Floats, Floats]] = {}

    def predicted(self, target: Floats, slopes: Floats) -> Floats:
        """(all rows, fits), from (fits, features)."""
        levels = np.average(target, weights=self.weights) - slopes @ self._means
        return np.asarray(levels + np.vstack([x.T @ slopes.T for x in self._chunks()]))

    def _chunks(self) -> Iterator[Features]:
        starts = range(0, self._features.shape[1], _CHUNK)
        return (self._features[:, start : start + _CHUNK] for start in starts)

    def _products(self, target: Floats) -> tuple[Floats, float]:
        """With each feature, and with itself."""
        target = target - np.average(target, weights=self.weights)
        spread = np.zeros(self._features.shape[1])
        spread[self.rows] = self.weights * target
        parts = zip(self._chunks(), range(0, len(spread), _CHUNK), strict=True)
        products = np.sum([x @ spread[start : start + _CHUNK] for x, start in parts], axis=0)
        return products, float(spread[self.rows] @ target)

    def ridge(self, target: Floats, width: int | None) -> Floats:
        """On so many features, with the penalty that generalised cross-validation picks."""
        if width not in self._axes:
            self._axes[width] = np.linalg.eigh(self._gram[:width, :width])
        (sizes, axes), (products, total) = self._axes[width], self._products(target)
        products, shrinkers = products[:width] @ axes, 1 / (sizes + _RIDGES[:, None])
        left = total - (shrinkers * (2 - sizes * shrinkers)) @ products**2
        best = (left / np.maximum(len(target) - 1 - shrinkers @ sizes, 1e-3) ** 2).argmin()
        slopes = np.zeros(len(self._gram))
        slopes[:width] = axes @ (shrinkers[best] * products)
        return slopes

    def selected(self, target: Floats, given: int) -> Floats:
        """On the first features, and those that forward selection adds."""
        gram, rows, (whole, left) = self._gram, len(target), self._products(target)
        spreads, products = gram.diagonal().copy(), whole.copy()
        factor, chosen = np.empty((len(gram), 0)), list[int]()
        for step in range(min(given + _MOST_TERMS, rows // 3)):
            is_free = spreads > _COLLINEAR * rows
            gains = np.divide(products**2, spreads, np.zeros(len(gram)), where=is_free)
            best = step if step < given else int(gains.argmax())
            if step >= given and gains[best] * (rows - step) <= _TERM_PENALTY * left:
                break
            if is_free[best]:
                column = (gram[best] - factor @ factor[best]) / np.sqrt(spreads[best])
                products -= column * products[best] / np.sqrt(spreads[best])
                spreads, left = spreads - column**2, max(left - gains[best], 0)
                factor, chosen = np.column_stack([factor, column]), [*chosen, best]
        slopes = np.zeros(len(gram))
        slopes[chosen] = np.linalg.solve(gram[np.ix_(chosen, chosen)], whole[chosen])
        return slopes
