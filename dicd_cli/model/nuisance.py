"""Cross-fitted regressions of unknown form: each row is predicted by fits that have not seen it.

No one learner suits every table, so several are stacked: a mean, a line, a line with the curves and
products that earn their place, a ridge on all curves, and boosted trees. The weights of the stack
are the non-negative least squares of the held-out predictions (Breiman, 1996).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.centring import group_means
from dicd_cli.data.sampling import random_rows
from dicd_cli.model.basis_regression import LeastSquares, basis_of
from dicd_cli.model.curves import mean_and_scale

# A long table has rows enough in two folds, and a fit takes at most so many.
_FOLDS, _FOLDS_IF_LONG, _LONG, _MOST_ROWS = 5, 2, 20_000, 40_000
_FEWEST_UNITS = 10  # With fewer clusters, the rows themselves go into folds.
_FEWEST_ROWS, _ROWS_FOR_TREES = 10, 200

# Small trees that stop early: they only mend what the smooth fit leaves.
_TREES = {
    "max_iter": 200,
    "max_leaf_nodes": 8,
    "early_stopping": True,
    "validation_fraction": 0.2,
    "n_iter_no_change": 5,
    "max_bins": 63,
}

_INVERSE_PENALTIES = 0.03, 10, 1  # of the two logistic lines, and of the logistic curves


def assign_folds(units: Places, strata: Places, rng: np.random.Generator) -> Places:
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
        self._features = basis_of(self._inputs)
        self._weights, self._folds, self._seed = weights, folds, seed
        self._everywhere = self._prepared(np.ones(len(folds), bool))

    def less_levels(self, targets: Floats, further: Floats, groups: Places) -> Floats:
        """(targets, rows), less each group's level in a regression with fixed effects.

        The (inputs, rows) `further` are in that regression too.
        """
        terms = np.vstack([_standardised(further.T).T, self._features], dtype=np.float32)
        means = np.array([np.bincount(groups, each) for each in terms]) / np.bincount(groups)
        rows = random_rows(len(groups), _MOST_ROWS)
        within = terms[:, rows] - means[:, groups[rows]].astype(np.float32)
        fit, found = LeastSquares(within, np.arange(len(rows)), self._weights[rows]), []
        for target in targets:
            own, scale = group_means(target[:, None], groups)[:, 0], mean_and_scale(target)[1]
            contrasts = (target - own[groups])[rows] / scale
            own -= scale * fit.selected(contrasts, len(further) + self._inputs.shape[1]) @ means
            found.append(target - own[groups] + own[groups].mean())
        return np.array(found)

    def means(self, target: Floats) -> Floats:
        """(rows,)"""
        mean, scale = mean_and_scale(target)
        predicted = self._held_out((target - mean) / scale, self._everywhere)
        return np.asarray(mean + scale * self._stacked(predicted, (target - mean) / scale))

    def chances(self, is_level: Mask) -> Floats:
        """(rows,)"""
        return self._stacked(self._held_out(is_level, self._everywhere), is_level.astype(float))

    def means_at_levels(self, targets: Floats, levels: Places, count: int) -> Floats:
        """(targets, levels, rows): the mean that each row would have at each level.

        The learners are fitted with a step for each level, and then to what is left at each level.
        """
        means, scales = mean_and_scale(targets.T)
        targets = ((targets.T - means) / scales).T
        are_level = levels == np.arange(count)[:, None]
        rows = random_rows(len(levels), _MOST_ROWS // 2)
        terms = np.vstack([are_level[1:, rows], self._features[:, rows]])
        whole = LeastSquares(terms, np.arange(len(rows)), self._weights[rows])
        given = count - 1 + self._inputs.shape[1]
        steps = [np.append(0, whole.selected(x[rows], given)[: count - 1]) for x in targets]
        pairs = zip(targets, steps, strict=True)
        shared = [self.means(target - own[levels]) for target, own in pairs]
        found = np.zeros((len(targets), *are_level.shape))
        for level in np.unique(levels):
            fits = self._prepared(is_level := are_level[level])
            for place, (target, common) in enumerate(zip(targets, shared, strict=True)):
                left = self._held_out(target - common, fits)
                own = np.column_stack([np.full(len(left), steps[place][level]), left])
                found[place, level] = common + self._stacked(own, target - common, is_level)
        return np.asarray(means[:, None, None] + scales[:, None, None] * found)

    def _prepared(self, is_used: Mask) -> list[LeastSquares]:
        """For each fold, on the used rows of the others."""
        found = []
        for fold in range(self._folds.max() + 1):
            rows = np.flatnonzero(is_used & (self._folds != fold))
            rows = rows if len(rows) else np.flatnonzero(is_used)
            rows = np.sort(rows[random_rows(len(rows), _MOST_ROWS)])
            found.append(LeastSquares(self._features, rows, self._weights[rows]))
        return found

    def _held_out(self, target: Floats | Mask, fits: Sequence[LeastSquares]) -> Floats:
        """(rows, learners). Where the rows are too few, each learner gives the mean."""
        found, is_chance = np.empty((len(target), 5)), target.dtype == bool
        for fold, fit in enumerate(fits):
            held, own = np.flatnonzero(self._folds == fold), target[fit.rows].astype(float)
            found[held] = np.average(own, weights=fit.weights)
            count = min(own.sum(), len(own) - own.sum()) if is_chance else len(own)
            if self._inputs.shape[1] and count >= _FEWEST_ROWS:
                learn = self._classified if is_chance else self._regressed
                found[held, 1:] = learn(fit, own, held)
        return found

    def _regressed(self, fit: LeastSquares, target: Floats, held: Places) -> Floats:
        width = self._inputs.shape[1]
        slopes = [fit.ridge(target, width), fit.ridge(target, None), fit.selected(target, width)]
        smooth = fit.predicted(target, np.array(slopes))
        boosted = smooth[held, -1]
        if len(target) >= _ROWS_FOR_TREES:
            trees = HistGradientBoostingRegressor(**_TREES, random_state=self._seed)
            trees.fit(self._inputs[fit.rows], target - smooth[fit.rows, -1], _uneven(fit.weights))
            boosted = boosted + trees.predict(self._inputs[held])
        return np.column_stack([smooth[held], boosted])

    def _classified(self, fit: LeastSquares, target: Floats, held: Places) -> Floats:
        def chances(learner: Any, inputs: Floats) -> Floats:
            learner.fit(inputs[fit.rows], target, _uneven(fit.weights))
            return np.asarray(learner.predict_proba(inputs[held])[:, 1])

        chosen = self._features[fit.selected(target, self._inputs.shape[1]) != 0].T.astype(float)
        tables = self._inputs, self._inputs, chosen if chosen.size else self._inputs
        found = [
            chances(LogisticRegression(C=inverse, solver="newton-cholesky"), inputs)
            for inverse, inputs in zip(_INVERSE_PENALTIES, tables, strict=True)
        ]
        trees = HistGradientBoostingClassifier(**_TREES, random_state=self._seed)
        last = chances(trees, self._inputs) if len(target) >= _ROWS_FOR_TREES else found[-1]
        return np.column_stack([*found, last])

    def _stacked(self, predicted: Floats, target: Floats, rows: Mask | None = None) -> Floats:
        """With one more equation, which makes the solution proportional to that of sum 1."""
        roots = np.sqrt(self._weights if rows is None else self._weights * rows)
        errors = (predicted - target[:, None]) * roots[:, None]
        errors /= np.linalg.norm(errors[:, 0]) or 1
        system = np.vstack([np.linalg.qr(errors).R, np.ones(predicted.shape[1])])
        shares = nnls(system, np.eye(len(system))[-1])[0]
        return np.asarray(predicted @ (shares / shares.sum()))


def _standardised(columns: Floats) -> Floats:
    means, scales = mean_and_scale(columns)
    return np.asarray((columns - means) / scales)


def _uneven(weights: Floats) -> Floats | None:
    """Trees are much quicker with none."""
    return weights if np.ptp(weights) else None
