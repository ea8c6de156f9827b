"""The score of one variable given its parents, by reweighted least squares on the moments."""

import math

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.learners.linear.refined.algebra import (
    add_multiple,
    clear,
    dot,
    factorise,
    solve_upper,
)
from dicd_cli.learners.linear.refined.compilation import inlined, kernel
from dicd_cli.learners.linear.refined.mechanisms import choose_leavers, fit_own_mechanisms
from dicd_cli.learners.linear.refined.memory import Regression
from dicd_cli.learners.linear.refined.problem import (
    FEWEST_ROWS_FOR_A_VARIANCE,
    SMALLEST_VARIANCE,
    Problem,
)
from dicd_cli.learners.linear.refined.states import (
    INVARIANT,
    cheapest_plan,
    own_cost,
)

# Reweighting stops once a round gains less than this. The next would gain about a tenth as much.
NEGLIGIBLE_GAIN = 1.0
MOST_ROUNDS = 8


@inlined
def regress(problem: Problem, fit: Regression, k: int) -> tuple[float, float]:
    """Fit `fit.members[k]` on the k members before it.

    Returns the score and the weighted residual sum of squares.
    """
    child = fit.members[k]
    rows, distinct = problem.rows[child], problem.distinct[child]
    _gather(problem, fit, k)
    # The first round gives every environment its own intercept, so that shifts cannot bias it.
    for e in range(len(rows)):
        fit.weights[e], fit.level_weights[e] = rows[e], 0.0
        fit.residuals.price_shares[e] = 0.0 if problem.targeted[child, e] else 1.0
    best, squares = math.inf, 0.0
    for done in range(MOST_ROUNDS):
        squares = _solve(fit, k)
        _measure_residuals(fit, rows, distinct, k)
        if done == 0:
            fit_own_mechanisms(fit, rows, distinct, k, problem.prices.state_parameter)
        plan, cost = cheapest_plan(
            fit.residuals, rows, problem.common_variance[child], problem.prices, fit.account
        )
        gain, best = best - cost, min(best, cost)
        leaving = choose_leavers(fit, rows, plan)
        if (gain < NEGLIGIBLE_GAIN and not leaving) or done == MOST_ROUNDS - 1 or len(rows) == 1:
            break
        _reweight(fit, rows, plan)
    return best + k * problem.prices.edge, squares


@kernel
def _reweight(fit: Regression, rows: Floats, plan: int) -> None:
    for e in range(len(rows)):
        weight = fit.account.weights[plan, e]
        fit.weights[e] = rows[e] / fit.residuals.variances[e] if fit.staying[e] else weight
        fit.level_weights[e] = weight if fit.account.states[plan, e] == INVARIANT else 0.0


@kernel
def centre_means(means: Floats, level_weights: Floats, centre: Floats, size: int) -> None:
    """centre <- the weighted mean over the environments that share the intercept."""
    total = 0.0
    for weight in level_weights:
        total += weight
    clear(centre, size)
    for e in range(len(level_weights)):
        if level_weights[e]:
            add_multiple(centre, level_weights[e] / total, means[e], size)


@kernel
def _gather(problem: Problem, fit: Regression, k: int) -> None:
    members = fit.members
    for e in range(len(problem.means)):
        for a in range(k + 1):
            fit.means[e, a] = problem.means[e, members[a]]
            source, target = problem.covariances[e, members[a]], fit.blocks[e, a]
            for b in range(k + 1):
                target[b] = source[np.uint64(members[b])]


@kernel
def _solve(fit: Regression, k: int) -> float:
    """Weighted least squares for the shared coefficients. Returns the residual sum of squares."""
    centre = fit.spare_vector
    centre_means(fit.means, fit.level_weights, centre, k + 1)
    for a in range(k + 1):
        target = fit.factor[a]
        clear(target, a + 1)
        for e in range(len(fit.weights)):
            within, means, weight = fit.blocks[e, a], fit.means[e], fit.weights[e]
            between = fit.level_weights[e] * (means[a] - centre[a])
            for b in range(a + 1):
                target[b] += weight * within[b] + between * (means[b] - centre[b])
    squares = factorise(fit.factor, k + 1)
    for a in range(k):
        fit.contrast[a] = fit.factor[k, a]
    solve_upper(fit.factor, fit.contrast, k)
    fit.contrast[k] = -1.0
    return squares


@kernel
def _measure_residuals(fit: Regression, rows: Floats, distinct: Floats, k: int) -> None:
    residuals = fit.residuals
    for e in range(len(rows)):
        for a in range(k + 1):
            fit.gradients[e, a] = dot(fit.blocks[e, a], fit.contrast, k + 1)
        variance = max(dot(fit.gradients[e], fit.contrast, k + 1), SMALLEST_VARIANCE)
        residuals.means[e] = dot(fit.means[e], fit.contrast, k + 1)
        residuals.variances[e] = variance
        enough = distinct[e] >= FEWEST_ROWS_FOR_A_VARIANCE
        residuals.own_noise_costs[e] = own_cost(rows[e], variance) if enough else math.inf
