"""Cross-fitted regressions of unknown form: each row is predicted by fits that have not seen it.

No one learner suits every table, so several are stacked: a mean, a line, a line with the curves and
products that earn their place, a ridge on all curves, and boosted trees. The weights of the stack
are the non-negative least squares of the held-out predictions (Breiman, 1996).
"""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.sampling import random_rows
from dicd_cli.model.curves import mean_and_scale

# A long table has rows enough in two folds, and a fit takes at most so many.
_FOLDS, _FOLDS_IF_LONG, _LONG, _MOST_ROWS = 5, 2, 20_000, 50_000
_FEWEST_UNITS = 10  # With fewer clusters, the rows themselves are dealt out.
_FEWEST_ROWS, _ROWS_FOR_TREES = 10, 200

# So many covariates get curves, and so many of those products. Trees see all.
_MOST_CURVED, _MOST_CROSSED = 40, 12
_KNOTS = np.linspace(0, 1, 9)[1:-1]  # quantiles
_FAR_OUT = 5.0  # standard deviations, beyond which only the line goes on

_MOST_TERMS = 60
_TERM_PENALTY = 6.0  # of deviance. Tuned: less than the BIC's, since bias costs more than noise.
_RIDGES = np.logspace(-1, 5, 13)
_COLLINEAR = 1e-8

_TREES = {"max_iter": 200, "max_leaf_nodes": 8, "early_stopping": True, "validation_fraction": 0.2}

Fit = Callable[[Floats], Floats]  # from (rows, features) to (rows, learners)


def deal_folds(units: Places, strata: Places, rng: np.random.Generator) -> Places:
    """(rows,). A unit stays together, and those that start in one stratum are spread evenly."""
    units = np.unique(units, return_inverse=True)[1]
    units = units if units.max() + 1 >= _FEWEST_UNITS else np.arange(len(units))
    firsts = np.unique(units, return_index=True)[1]
    ranks = np.lexsort((rng.random(len(firsts)), strata[firsts])).argsort()
    return np.asarray(ranks[units] % (_FOLDS if len(units) < _LONG else _FOLDS_IF_LONG))


class CrossFit:
    """Regressions on the same (rows, covariates). Those nearest to the `targets` get curves."""

    def __init__(
        self, covariates: Floats, targets: Floats, weights: Floats, folds: Places, seed: int
    ) -> None:
        inputs, targets = _standardised(covariates), _standardised(targets)
        # Sizes show the dependence that a U or a product hides from a correlation.
        targets = np.hstack([targets, _standardised(np.abs(targets))])
        products = np.hstack([inputs.T @ targets, _standardised(np.abs(inputs)).T @ targets])
        self._inputs = inputs[:, np.argsort(-np.square(products).sum(axis=1), kind="stable")]
        self._weights, self._folds, self._seed = weights, folds, seed

    def means(self, target: Floats) -> Floats:
        """(rows,)"""
        mean, scale = mean_and_scale(target)
        predicted = self._held_out((target - mean) / scale, np.ones(len(target), bool))
        return np.asarray(mean + scale * self._stacked(predicted, (target - mean) / scale))

    def chances(self, is_level: Mask) -> Floats:
        """(rows,)"""
        everywhere = np.ones(len(is_level), bool)
        return self._stacked(self._held_out(is_level, everywhere), is_level.astype(float))

    def means_at_levels(self, target: Floats, levels: Places) -> Floats:
        """(levels, rows): the mean that each row would have at each level.

        The learners are fitted once with a step for each level, and then to each level's own rows.
        """
        mean, scale = mean_and_scale(target)
        target, are_level = (target - mean) / scale, levels == np.arange(levels.max() + 1)[:, None]
        rows, count = random_rows(len(target), _MOST_ROWS), len(are_level) - 1
        terms = np.hstack([are_level[1:, rows].T, self._features[rows]])
        whole = _Regression(terms, target[rows], self._weights[rows])
        steps = np.append(0, whole.selected(count + self._inputs.shape[1])[:count])
        shared = self._held_out(target - steps[levels], np.ones(len(target), bool))
        found = []
        for step, is_level in zip(steps, are_level, strict=True):
            predicted = np.hstack([shared + step, self._held_out(target, is_level)])
            found.append(self._stacked(predicted, target, is_level))
        return np.asarray(mean + scale * np.array(found))

    @cached_property
    def _features(self) -> Floats:
        """The inputs, and then their curves and products."""
        inputs = self._inputs.clip(-_FAR_OUT, _FAR_OUT)
        terms = [a * b for a, b in combinations(inputs.T[:_MOST_CROSSED], 2)]
        for own in inputs.T[:_MOST_CURVED]:
            if len(values := np.unique(own)) > 2:
                knots = np.unique(np.quantile(own, _KNOTS, method="lower"))
                knots = knots[(values[0] < knots) & (knots < values[-1])]
                terms += [own**2, own**3, *(np.abs(own - x) for x in knots)]
        return np.column_stack([self._inputs, *map(_standardised, terms)])

    def _held_out(self, target: Floats | Mask, is_used: Mask) -> Floats:
        """(rows, learners), for all rows, from fits on those that are used."""
        found, rng = np.empty((len(target), 5)), np.random.default_rng(self._seed)
        learn = self._classifiers if target.dtype == bool else self._regressions
        for fold in np.unique(self._folds):
            is_held = self._folds == fold
            rows = rng.permutation(np.flatnonzero(is_used & ~is_held))[:_MOST_ROWS]
            rows = rows if len(rows) else np.flatnonzero(is_used)
            found[is_held] = np.average(target[rows], weights=self._weights[rows])
            rarest = np.bincount(target[rows], minlength=2).min() if target.dtype == bool else None
            if self._inputs.shape[1] and (len(rows) if rarest is None else rarest) >= _FEWEST_ROWS:
                fit = learn(self._features[rows], target[rows].astype(float), self._weights[rows])
                found[is_held, 1:] = fit(self._features[is_held])
        return found

    def _regressions(self, features: Floats, target: Floats, weights: Floats) -> Fit:
        width, own = self._inputs.shape[1], _Regression(features, target, weights)
        slopes = np.column_stack([own.ridge(width), own.ridge(None), own.selected(width)])

        def smooth(features: Floats) -> Floats:
            return np.asarray(own.level - own.means @ slopes + features @ slopes)

        trees = None
        if len(target) >= _ROWS_FOR_TREES:
            trees = HistGradientBoostingRegressor(**_TREES, random_state=self._seed)
            trees.fit(features[:, :width], target - smooth(features)[:, -1], _uneven(weights))

        def predict(features: Floats) -> Floats:
            found = smooth(features)
            left = trees.predict(features[:, :width]) if trees else 0
            return np.column_stack([found, found[:, -1] + left])

        return predict

    def _classifiers(self, features: Floats, target: Floats, weights: Floats) -> Fit:
        width = self._inputs.shape[1]
        chosen = np.flatnonzero(_Regression(features, target, weights).selected(width))
        fits = [
            (own, LogisticRegression(C=inverse, solver="newton-cholesky"))
            for own, inverse in ((slice(width), 0.03), (slice(width), 10), (chosen, 1))
        ]
        trees = HistGradientBoostingClassifier(**_TREES, random_state=self._seed)
        fits += [(slice(width), trees)] if len(target) >= _ROWS_FOR_TREES else fits[-1:]
        for own, learner in fits:
            learner.fit(features[:, own], target, _uneven(weights))
        return lambda rows: np.column_stack([x.predict_proba(rows[:, y])[:, 1] for y, x in fits])

    def _stacked(self, predicted: Floats, target: Floats, rows: Mask | None = None) -> Floats:
        """The weights sum to 1, by one more equation that outweighs the rest."""
        roots = np.sqrt(self._weights if rows is None else self._weights * rows)
        errors = (predicted - target[:, None]) * roots[:, None]
        errors /= np.linalg.norm(errors[:, 0]) or 1
        system = np.vstack([np.linalg.qr(errors).R, np.ones(predicted.shape[1])])
        shares = nnls(system, np.eye(len(system))[-1])[0]
        return np.asarray(predicted @ (shares / shares.sum()))


class _Regression:
    """Weighted least squares with an intercept, from the products of the features."""

    def __init__(self, features: Floats, target: Floats, weights: Floats) -> None:
        shares, roots = weights / weights.sum(), np.sqrt(weights / weights.mean())
        self.means, self.level, self._rows = shares @ features, shares @ target, len(target)
        centred, target = features - self.means, (target - self.level) * roots
        centred *= roots[:, None]
        self._gram, self._products = centred.T @ centred, target @ centred
        self._total = target @ target

    def ridge(self, width: int | None) -> Floats:
        """On so many features, with the penalty that generalised cross-validation picks."""
        sizes, axes = np.linalg.eigh(self._gram[:width, :width])
        products, shrinkers = self._products[:width] @ axes, 1 / (sizes + _RIDGES[:, None])
        left = self._total - (shrinkers * (2 - sizes * shrinkers)) @ products**2
        best = (left / np.maximum(self._rows - 1 - shrinkers @ sizes, 1e-3) ** 2).argmin()
        slopes = np.zeros(len(self._gram))
        slopes[:width] = axes @ (shrinkers[best] * products)
        return slopes

    def selected(self, given: int) -> Floats:
        """On the first features, and those that forward selection adds."""
        gram, most = self._gram, min(given + _MOST_TERMS, self._rows // 3)
        spreads, products, left = gram.diagonal().copy(), self._products.copy(), self._total
        factor, chosen = np.empty((len(gram), 0)), list[int]()
        for step in range(most):
            is_free = spreads > _COLLINEAR * self._rows
            gains = np.divide(products**2, spreads, np.zeros(len(gram)), where=is_free)
            best = step if step < given else int(gains.argmax())
            if step >= given and gains[best] * (self._rows - step) <= _TERM_PENALTY * left:
                break
            if is_free[best]:
                column = (gram[best] - factor @ factor[best]) / np.sqrt(spreads[best])
                products -= column * products[best] / np.sqrt(spreads[best])
                spreads, left = spreads - column**2, max(left - gains[best], 0)
                factor, chosen = np.column_stack([factor, column]), [*chosen, best]
        slopes = np.zeros(len(gram))
        slopes[chosen] = np.linalg.solve(gram[np.ix_(chosen, chosen)], self._products[chosen])
        return slopes


def _standardised(columns: Floats) -> Floats:
    means, scales = mean_and_scale(columns)
    return np.asarray((columns - means) / scales)


def _uneven(weights: Floats) -> Floats | None:
    """Trees are much quicker with none."""
    return weights / weights.mean() if np.ptp(weights) else None
