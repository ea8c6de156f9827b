"""The score of one variable given its parents, by reweighted least squares on the moments."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicd_cli.learners.linear.refined.algebra import (
    add_multiple,
    clear,
    dot,
    factorise,
    solve_lower,
    solve_upper,
)
from dicd_cli.learners.linear.refined.compilation import inlined, kernel
from dicd_cli.learners.linear.refined.problem import FEWEST_ROWS_FOR_A_VARIANCE, Problem
from dicd_cli.learners.linear.refined.states import (
    INVARIANT,
    MECHANISM_CHANGED,
    Account,
    Residuals,
    cheapest_plan,
    new_account,
)
from dicd_cli.tables.moments import Floats

# Rounding makes a smaller residual variance meaningless, and 0 would score minus infinity.
SMALLEST_VARIANCE = 1e-12

# A fit that leaves less of an environment's variance has found a copied column there, not a
# mechanism. Its reward would have no bound, and would bend the whole graph.
EXACT_SHARE = 1e-10

# Reweighting stops once a round gains less than this. The next would gain about a tenth as much.
NEGLIGIBLE_GAIN = 1.0
MOST_ROUNDS = 8

# An environment gets coefficients of its own only if a cheap estimate of the gain reaches a
# multiple of their price. A Newton step uses pooled covariances, so its gain can be too low.
NEWTON_SCREEN = 0.3
# The gain of becoming as quiet as the quietest environment is mostly too high. It catches what
# the Newton step misses when one environment's covariances swamp the pool.
QUIET_SCREEN = 4.0

# A hard intervention sets all coefficients to 0, so it has none to estimate. It must cost less
# than one, or the reversed arrow with a shifted intercept would tie with it.
HARD_INTERVENTION_PARAMETERS = 0.5


class Regression(NamedTuple):
    """Working memory for one fit. With k parents, places 0..k-1 are theirs and k is the child's."""

    members: NDArray[np.int64]  # (places,), the variables
    blocks: Floats  # (environments, places, places), the members' covariances
    means: Floats  # (environments, places), the members' means
    weights: Floats  # (environments,), as in the last solve
    level_weights: Floats  # (environments,), the same, but 0 where the intercept is its own
    factor: Floats  # (places, places), the Cholesky factor of the weighted cross-products
    contrast: Floats  # (places,), the coefficients and then -1
    gradients: Floats  # (environments, places), covariances of the members with the residual
    spare_matrix: Floats  # (places, places)
    spare_vector: Floats  # (places,)
    residuals: Residuals
    account: Account


def new_regression(problem: Problem) -> Regression:
    environments, places = len(problem.means), problem.most_parents + 1
    return Regression(
        members=np.zeros(places, np.int64),
        blocks=np.zeros((environments, places, places)),
        means=np.zeros((environments, places)),
        weights=np.zeros(environments),
        level_weights=np.zeros(environments),
        factor=np.zeros((places, places)),
        contrast=np.zeros(places),
        gradients=np.zeros((environments, places)),
        spare_matrix=np.zeros((places, places)),
        spare_vector=np.zeros(places),
        residuals=Residuals(*np.zeros((4, environments))),
        account=new_account(environments),
    )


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
    best, squares = math.inf, 0.0
    for done in range(MOST_ROUNDS):
        squares = _solve(fit, k)
        _measure_residuals(fit, rows, distinct, k)
        if done == 0:
            _fit_own_mechanisms(fit, rows, distinct, k, problem.prices.state_parameter)
        plan, cost = cheapest_plan(
            fit.residuals, rows, problem.common_variance[child], problem.prices, fit.account
        )
        gain, best = best - cost, min(best, cost)
        leaving, mean_relief = _count_leavers(fit, rows, plan)
        if (gain < NEGLIGIBLE_GAIN and not leaving) or done == MOST_ROUNDS - 1 or len(rows) == 1:
            break
        _reweight(fit, rows, plan, mean_relief if leaving > 1 else -math.inf)
    return best + k * problem.prices.edge, squares


@kernel
def _relief(residuals: Residuals, rows: Floats, e: int) -> float:
    """What coefficients of its own would save an environment, for each row."""
    return float((residuals.own_noise_costs[e] - residuals.own_mechanism_costs[e]) / rows[e])


@kernel
def _count_leavers(fit: Regression, rows: Floats, plan: int) -> tuple[int, float]:
    """How many environments in the last solve want their own coefficients; their mean relief."""
    count, total = 0, 0.0
    for e in range(len(rows)):
        if fit.weights[e] and fit.account.states[plan, e] == MECHANISM_CHANGED:
            count += 1
            total += _relief(fit.residuals, rows, e)
    return count, total / max(count, 1)


@kernel
def _reweight(fit: Regression, rows: Floats, plan: int, least_relief: float) -> None:
    """Weigh the environments by their noise, and let only the keenest leavers go.

    One changed mechanism can bias the shared coefficients so much that every environment wants
    its own. The others are content again once that one has left.
    """
    for e in range(len(rows)):
        state, weight = fit.account.states[plan, e], fit.account.weights[plan, e]
        if (
            state == MECHANISM_CHANGED
            and fit.weights[e]
            and _relief(fit.residuals, rows, e) <= least_relief
        ):
            weight = rows[e] / fit.residuals.variances[e]
        fit.weights[e] = weight
        fit.level_weights[e] = weight if state == INVARIANT else 0.0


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
        residuals.own_noise_costs[e] = _own_cost(rows[e], variance) if enough else math.inf


@kernel
def _fit_own_mechanisms(
    fit: Regression, rows: Floats, distinct: Floats, k: int, price: float
) -> None:
    """Each environment's cost with coefficients of its own. Needs the first round's solve."""
    variances, costs = fit.residuals.variances, fit.residuals.own_mechanism_costs
    total, quietest = 0.0, math.inf
    for e in range(len(rows)):
        total += rows[e]
        if distinct[e] >= FEWEST_ROWS_FOR_A_VARIANCE:
            quietest = min(quietest, variances[e])
    for e in range(len(rows)):
        n = rows[e]
        costs[e] = math.inf
        if k == 0 or distinct[e] < FEWEST_ROWS_FOR_A_VARIANCE or n == total:
            continue
        costs[e] = _own_cost(n, fit.blocks[e, k, k]) + HARD_INTERVENTION_PARAMETERS * price
        if distinct[e] < FEWEST_ROWS_FOR_A_VARIANCE + 2 * k:
            continue
        # One Newton step from the pooled fit, which this environment has itself pulled closer.
        solve_lower(fit.factor, fit.gradients[e], k)
        step = total * dot(fit.gradients[e], fit.gradients[e], k) / (1 - n / total)
        newton_gain = n * step / variances[e]
        quiet_gain = n * math.log(variances[e] / quietest)
        if newton_gain > NEWTON_SCREEN * k * price or quiet_gain > QUIET_SCREEN * k * price:
            for a in range(k + 1):
                for b in range(a + 1):
                    fit.spare_matrix[a, b] = fit.blocks[e, a, b]
            variance = factorise(fit.spare_matrix, k + 1)
            if variance > EXACT_SHARE * fit.blocks[e, k, k]:
                costs[e] = min(costs[e], _own_cost(n, variance) + k * price)


@kernel
def _own_cost(rows: float, variance: float) -> float:
    """−2 log-likelihood, less its constant, of rows that have this variance and know it."""
    return rows * (math.log(max(variance, SMALLEST_VARIANCE)) + 1)
