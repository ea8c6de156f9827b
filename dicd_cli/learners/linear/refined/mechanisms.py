"""Environments with coefficients of their own: their cost, and when they leave the shared fit."""

import math

from dicd_cli.arrays import Floats
from dicd_cli.learners.linear.refined.algebra import (
    dot,
    factorise,
    solve_lower,
)
from dicd_cli.learners.linear.refined.compilation import kernel
from dicd_cli.learners.linear.refined.memory import Regression
from dicd_cli.learners.linear.refined.problem import FEWEST_ROWS_FOR_A_VARIANCE
from dicd_cli.learners.linear.refined.states import (
    MECHANISM_CHANGED,
    Residuals,
    own_cost,
)

# A fit that leaves less of an environment's variance has found a copied column there, not a
# mechanism. Its reward would have no bound, and would bend the whole graph.
EXACT_SHARE = 1e-10

# An environment gets coefficients of its own only if a cheap estimate of the gain reaches a
# multiple of their price. A Newton step uses pooled covariances, so its gain can be too low.
NEWTON_SCREEN = 0.3
# The gain of becoming as quiet as the quietest environment is mostly too high. It catches what
# the Newton step misses when one environment's covariances swamp the pool.
QUIET_SCREEN = 4.0

# A hard intervention sets all coefficients to 0, so it has none to estimate. It must cost less
# than one, or the reversed arrow with a shifted intercept would tie with it.
HARD_INTERVENTION_PARAMETERS = 0.5


@kernel
def fit_own_mechanisms(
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
        costs[e], fit.cut_off[e] = math.inf, True
        if k == 0 or distinct[e] < FEWEST_ROWS_FOR_A_VARIANCE or n == total:
            continue
        costs[e] = own_cost(n, fit.blocks[e, k, k]) + HARD_INTERVENTION_PARAMETERS * price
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
            cost = own_cost(n, variance) + k * price
            if cost < costs[e] and variance > EXACT_SHARE * fit.blocks[e, k, k]:
                costs[e], fit.cut_off[e] = cost, False


@kernel
def choose_leavers(fit: Regression, rows: Floats, plan: int) -> bool:
    """Whether any environment of the last solve wants its own coefficients. Some of those are
    marked as staying for another round.

    One changed mechanism can bias the shared coefficients so much that every environment wants
    its own, and the others are content again once that one has left. Hard interventions go first
    unless they are the majority, and otherwise those that gain more than the average.
    """
    sharing, leaving, cut_off, total_relief = 0, 0, 0, 0.0
    for e in range(len(rows)):
        sharing += fit.weights[e] > 0
        fit.staying[e] = fit.weights[e] > 0 and fit.account.states[plan, e] == MECHANISM_CHANGED
        if fit.staying[e]:
            leaving += 1
            cut_off += fit.cut_off[e]
            total_relief += _relief(fit.residuals, rows, e)
    for e in range(len(rows)):
        if fit.staying[e] and 0 < 2 * cut_off <= sharing:
            fit.staying[e] = not fit.cut_off[e]
        elif fit.staying[e]:
            keen = leaving == 1 or _relief(fit.residuals, rows, e) > total_relief / leaving
            fit.staying[e] = not keen
    return leaving > 0


@kernel
def _relief(residuals: Residuals, rows: Floats, e: int) -> float:
    """What coefficients of its own would save an environment, for each row."""
    return float((residuals.own_noise_costs[e] - residuals.own_mechanism_costs[e]) / rows[e])
