"""The compiled score, against plain regressions on the rows."""

import itertools

import numpy as np
import pytest

from dicd_cli.data.moments import Moments
from dicd_cli.learners.linear.refined.parents import (
    IS_PARENT,
    new_scorer,
    score_family,
)
from dicd_cli.learners.linear.refined.score import new_problem
from dicd_cli.learners.linear.refined.statistics import score_parents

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
    problem = new_problem(moments, 2 * np.log(len(values)), common)
    return new_scorer(problem), values / moments.scales


def plain_cost(values, rows, *extra):
    """−2 log-likelihood, less its constant, of least squares with an intercept."""
    design = np.column_stack([values[:, :2], np.ones(len(values)), *extra])[rows]
    coefficients, squares, *_ = np.linalg.lstsq(design, values[rows, CHILD])
    return len(design) * (np.log(squares[0] / len(design)) + 1), coefficients[:2]


@pytest.mark.parametrize("sites", [SITE, 0 * SITE], ids=["five sites", "one site"])
def test_an_invariant_variable_scores_as_the_pooled_regression(sites):
    scorer, values = scorer_for(table(), sites)
    cost, coefficients = plain_cost(values, slice(None))
    score = score_parents(scorer, CHILD, PARENTS)
    assert score == pytest.approx(cost + 2 * scorer.problem.penalties.edge)
    np.testing.assert_allclose(scorer.fit.contrast[:2], coefficients)


def test_a_shifted_site_is_penalised_for_its_intercept():
    scorer, values = scorer_for(table(shift=5))
    penalties = scorer.problem.penalties
    expected = plain_cost(values, slice(None), ODD)[0] + 2 * penalties.edge + penalties.parameter
    assert score_parents(scorer, CHILD, PARENTS) == pytest.approx(expected)


@pytest.mark.parametrize("slope", [3, -1, 0.1])
def test_a_changed_mechanism_is_fitted_apart(slope):
    scorer, values = scorer_for(table(slope=slope, shift=1))
    penalties = scorer.problem.penalties
    rest, coefficients = plain_cost(values, ~ODD)
    expected = rest + plain_cost(values, ODD)[0] + 2 * penalties.edge + 4 * penalties.parameter
    score = score_parents(scorer, CHILD, PARENTS)
    assert expected - 3 * penalties.parameter < score <= expected + 1e-6
    np.testing.assert_allclose(scorer.fit.contrast[:2], coefficients, rtol=0.01)


def test_changed_noise_reaches_the_weighted_optimum():
    scorer, values = scorer_for(table(shift=9, deviation=4))
    design = np.column_stack([values[:, :2], ODD, ~ODD])
    deviations = np.ones(len(values))
    for _ in range(50):
        solution = np.linalg.lstsq(design / deviations[:, None], values[:, CHILD] / deviations)[0]
        errors = values[:, CHILD] - design @ solution
        deviations = np.where(ODD, errors[ODD].std(), errors[~ODD].std())
    penalties = scorer.problem.penalties
    expected = (2 * np.log(deviations) + 1).sum() + 2 * penalties.edge + 2 * penalties.parameter
    # Its own variance at every site is an option too, which may be a little cheaper.
    assert expected - penalties.parameter < score_parents(scorer, CHILD, PARENTS) < expected + 0.1


def test_a_site_where_the_child_is_constant_is_left_out():
    scorer, values = scorer_for(table(slope=0, deviation=0, shift=7))
    expected = plain_cost(values, ~ODD)[0] + 2 * scorer.problem.penalties.edge
    assert score_parents(scorer, CHILD, PARENTS) == pytest.approx(expected)


def test_a_variable_is_penalised_for_leaving_the_common_variance():
    def score(common_variance):
        scorer = scorer_for(table(), common_variance=common_variance)[0]
        return score_parents(scorer, CHILD, PARENTS), scorer.problem.penalties.own_scale

    free, penalty = score(None)
    assert free <= score(1.0)[0] < free + 5
    assert score(3.0)[0] == pytest.approx(free + penalty)


@pytest.mark.parametrize("odd_site", [{}, {"deviation": 4}, {"slope": 0, "deviation": 1e-3}])
def test_every_family_that_one_change_improves_ranks_a_change_that_does(odd_site):
    scorer = scorer_for(table(**odd_site))[0]
    for members in itertools.product([0, 1], repeat=3):
        family, ranked = np.array([*members, 0], np.uint8), np.zeros(4, np.uint8)
        score = score_family(scorer, CHILD, family, ranked)
        toggled = family.astype(bool) ^ np.eye(4, dtype=bool)[:3]
        better = [x for x in range(3) if score_parents(scorer, CHILD, toggled[x]) < score]
        assert bool(better) == (members != (1, 1, 0))
        assert not better or any(ranked[x] > IS_PARENT for x in better)
