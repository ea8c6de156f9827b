"""Specification tests of a discrete variable, by its own likelihood."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from dicd_cli.arrays import Floats
from dicd_cli.model.curves import bounded, curve_terms
from dicd_cli.model.discrete import Family
from dicd_cli.model.fitted import Configuration
from dicd_cli.model.glm import Glm
from dicd_cli.model.likelihoods import Multinomial

# The distribution is checked at these quantiles, where a test's variance is at least so many rows'.
_QUANTILES = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9)
_LEAST_VARIANCE = 5.0

# A larger p-value fails in no table, so it needs no likelihood ratio.
_WORTH_CHECKING = 0.03

Result = tuple[Literal["nonlinear", "distribution"], float, float]  # with the share and the p-value


def discrete_tests(family: Family, configurations: Sequence[Configuration]) -> Iterator[Result]:
    """Parents that all have levels leave no curve, since their configurations were searched.

    A baseline only comes near a level on the scale of the link, so no test may depend on one.
    """
    is_own = np.array([not x.baseline_of for x in family.parents for _ in range(x.width)], bool)
    has_curves = not all(each.levels or each.baseline_of for each in family.parents)
    kind = family.child.kind
    has_shape = is_own.all() and (kind == "count" or (kind == "ordinal" and bool(family.parents)))
    if not (has_curves or has_shape):
        return
    family = family.distinct()
    fit = family.fit(family.inputs(configurations)).for_tests()
    inputs = fit.rows.design[:, 1 + np.flatnonzero(is_own)]
    # The fitted values stand for all sums and products of the parents.
    if inputs.shape[1] > 1 and is_own.all():
        fitted = fit.rows.design[:, 1:] * fit.rows.scales @ fit.coefficients
        fitted = fitted @ np.linalg.eigh(fitted.T @ fitted)[1][:, -1]
        inputs = np.column_stack([inputs, fitted / (fitted.std() or 1)])
    inputs = bounded(inputs)
    if has_curves:
        share, p, fit = _curve_test(fit, inputs)
        yield "nonlinear", share, p
    if has_shape:
        yield "distribution", *_distribution_test(fit, inputs)


def _curve_test(fit: Glm, inputs: Floats) -> tuple[float, float, Glm]:
    """Of the best term, as in Pregibon's link test. The fit takes it in, if it may be real."""
    is_inside = (inputs > inputs.min(axis=0)) & (inputs < inputs.max(axis=0))
    # The powers of an input with two values add nothing.
    is_new = np.pad(np.tile(is_inside.any(axis=0), 3), (0, inputs.shape[1] - 1), constant_values=1)
    terms = curve_terms(inputs.T)[is_new].T
    if not terms.size:
        return 0.0, 1.0, fit
    statistics = np.abs(fit.score_tests(terms))
    best, level = [int(statistics.argmax())], _WORTH_CHECKING / len(statistics)
    (statistic,) = fit.confirmed(terms[:, best], statistics[best], level)
    p = min(float(chdtrc(fit.width, statistic)) * len(statistics), 1.0)
    wider = fit.with_input(terms[:, best]) if p < _WORTH_CHECKING else fit
    return float(statistic / fit.rows.weights.sum()), p, wider


def _distribution_test(fit: Glm, inputs: Floats) -> tuple[float, float]:
    """Whether as many rows exceed each of some values as should, overall and along each input.

    That finds odds that are not proportional, and counts with too many zeros or too little spread.
    The variances make no allowance for the fit, so the test is conservative.
    """
    rows, likelihood = fit.rows, fit.rows.likelihood
    assert not isinstance(likelihood, Multinomial)
    values = np.quantile(rows.cells, _QUANTILES, method="inverted_cdf", weights=rows.weights)
    values = np.unique(values[values < rows.cells.max()])
    chances = likelihood.chances_above(values, fit.predictors, fit.shape)
    errors = (rows.cells[:, None] > values) - chances
    terms = np.hstack([rows.design[:, :1], inputs - np.average(inputs, 0, rows.weights)]).T
    terms /= np.abs(terms).max(axis=1, keepdims=True).clip(1e-300)
    squares = terms**2 * rows.weights
    expected = squares @ (chances * (1 - chances))
    is_tested, variances = expected > _LEAST_VARIANCE, np.maximum(expected, squares @ errors**2)
    sums = terms * rows.weights @ errors
    statistic = (sums[is_tested] ** 2 / variances[is_tested]).max(initial=0)
    p = min(float(chdtrc(1, statistic)) * max(int(is_tested.sum()), 1), 1.0)
    return float(statistic / rows.weights.sum()), p
