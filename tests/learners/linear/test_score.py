"""The compiled score, against plain regressions on the rows."""

import itertools

import numpy as np
import pytest

from dicd_cli.data.moments import Moments
from dicd_cli.learners.linear.refined.hints import IS_PARENT
from dicd_cli.learners.linear.refined.problem import pose
from dicd_cli.learners.linear.refined.scorer import fit_family, new_scorer, score_family

SITES, ROWS = 5, 400
SITE = np.repeat(np.arange(SITES), ROWS)
ODD = SITE == 2
PARENTS = np.array([True, True, False, False])
CHILD = 3


def table(shift=0, deviation=1, slope=1):
    """Column 3 depends on columns 0 and 1. The arguments say how the odd site differs."""
    rng = np.random.default_rng(1)
    values = rng.normal(size=(len(SITE), 4))
    values[:, 1] += values[:, 0] + SITE / 2
    signal = values[:, 0] - 2 * values[:, 1]
    values[:, 3] = np.where(
        ODD, slope * signal + shift + deviation * values[:, 3], signal + values[:, 3]
    )
    return values


def scorer_for(values, sites=SITE, common_variance=None):
    """The scorer, and the values in its standard units."""
    moments = Moments.from_rows(values, sites)
    common = None if common_variance is None else common_variance / moments.scales**2
    return new_scorer(pose(moments, 2.0, common)), values / moments.scales


def plain_cost(values, rows, *extra):
    """−2 log-likelihood, less its constant, of least squares with an intercept."""
    design = np.column_stack([values[:, :2], np.ones(len(values)), *extra])[rows]
    coefficients, squares, *_ = np.linalg.lstsq(design, values[rows, CHILD])
    return len(design) * (np.log(squares[0] / len(design)) + 1), coefficients[:2]


@pytest.mark.parametrize("sites", [SITE, 0 * SITE], ids=["five sites", "one site"])
def test_an_invariant_variable_scores_as_the_pooled_regression(sites):
    scorer, values = scorer_for(table(), sites)
    cost, coefficients = plain_cost(values, slice(None))
    fit = fit_family(scorer, CHILD, PARENTS)
    assert fit.score == pytest.approx(cost + 2 * scorer.problem.prices.edge)
    np.testing.assert_allclose(fit.coefficients, coefficients)


def test_a_shifted_site_pays_for_its_intercept():
    scorer, values = scorer_for(table(shift=5))
    prices = scorer.problem.prices
    expected = plain_cost(values, slice(None), ODD)[0] + 2 * prices.edge + prices.state_parameter
    assert fit_family(scorer, CHILD, PARENTS).score == pytest.approx(expected)


@pytest.mark.parametrize("slope", [3, -1, 0.1])
def test_a_changed_mechanism_is_fitted_apart(slope):
    scorer, values = scorer_for(table(slope=slope, shift=1))
    prices = scorer.problem.prices
    rest, coefficients = plain_cost(values, ~ODD)
    expected = rest + plain_cost(values, ODD)[0] + 2 * prices.edge + 4 * prices.state_parameter
    fit = fit_family(scorer, CHILD, PARENTS)
    assert expected - 3 * prices.state_parameter < fit.score <= expected + 1e-6
    np.testing.assert_allclose(fit.coefficients, coefficients, rtol=0.01)


def test_changed_noise_reaches_the_weighted_optimum():
    scorer, values = scorer_for(table(shift=9, deviation=4))
    design = np.column_stack([values[:, :2], ODD, ~ODD])
    deviations = np.ones(len(values))
    for _ in range(50):
        solution = np.linalg.lstsq(design / deviations[:, None], values[:, CHILD] / deviations)[0]
        errors = values[:, CHILD] - design @ solution
        deviations = np.where(ODD, errors[ODD].std(), errors[~ODD].std())
    prices = scorer.problem.prices
    expected = (2 * np.log(deviations) + 1).sum() + 2 * prices.edge + 2 * prices.state_parameter
    # Its own variance at every site is an offer too, which may be a little cheaper.
    assert (
        expected - prices.state_parameter
        < fit_family(scorer, CHILD, PARENTS).score
        < expected + 0.1
    )


def test_a_site_where_the_child_is_constant_is_left_out():
    scorer, values = scorer_for(table(slope=0, deviation=0, shift=7))
    expected = plain_cost(values, ~ODD)[0] + 2 * scorer.problem.prices.edge
    assert fit_family(scorer, CHILD, PARENTS).score == pytest.approx(expected)


def test_a_variable_pays_to_leave_the_common_variance():
    def score(common_variance):
        scorer = scorer_for(table(), common_variance=common_variance)[0]
        return fit_family(scorer, CHILD, PARENTS).score, scorer.problem.prices.own_scale

    free, price = score(None)
    assert free <= score(1.0)[0] < free + 5
    assert score(3.0)[0] == pytest.approx(free + price)


@pytest.mark.parametrize("odd_site", [{}, {"deviation": 4}, {"slope": 0, "deviation": 1e-3}])
def test_every_family_that_one_change_improves_has_a_hint_that_does(odd_site):
    scorer = scorer_for(table(**odd_site))[0]
    for members in itertools.product([0, 1], repeat=3):
        family, hinted = np.array([*members, 0], np.uint8), np.zeros(4, np.uint8)
        score = score_family(scorer, CHILD, family, hinted)
        toggled = family.astype(bool) ^ np.eye(4, dtype=bool)[:3]
        better = [x for x in range(3) if fit_family(scorer, CHILD, toggled[x]).score < score]
        assert bool(better) == (members != (1, 1, 0))
        assert not better or any(hinted[x] > IS_PARENT for x in better)
