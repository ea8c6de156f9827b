"""Given one variable's residuals, the cheapest account of how the environments differ.

Each environment takes one of four states, and pays for the parameters that are its own:

    invariant           nothing
    shifted             intercept
    noise changed       intercept and variance
    mechanism changed   intercept, variance and coefficients

A variable may also buy its own intercept, variance or both in all environments at once, at a
lower price each. That choice is its plan.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats
from dicd_cli.learners.linear.refined.compilation import kernel
from dicd_cli.learners.linear.refined.problem import (
    FEWEST_ROWS_FOR_A_VARIANCE,
    SMALLEST_VARIANCE,
    Prices,
)

INVARIANT, SHIFTED, NOISE_CHANGED, MECHANISM_CHANGED = range(4)

# A plan is a sum of these. COMMON_VARIANCE is the noise variance on offer to all variables.
OWN_INTERCEPTS, OWN_VARIANCES, COMMON_VARIANCE = 1, 2, 4

# States and shared parameters are updated in turn, and nearly always agree after two passes.
MOST_PASSES = 4

_LARGE_PRIME = 2654435761


class Residuals(NamedTuple):
    """One variable's residuals under the shared coefficients. Every array is (environments,)."""

    means: Floats
    variances: Floats
    own_noise_costs: Floats  # n (log variance + 1), or infinity with too few rows
    own_mechanism_costs: Floats  # the same under own coefficients, with their price
    price_shares: Floats  # of an own intercept and variance: 1, or 0 at a known intervention


class Account(NamedTuple):
    """Each plan's answer. Both arrays are (plans, environments)."""

    states: NDArray[np.int64]
    weights: Floats  # rows over noise variance: the weight in the fit of shared coefficients


def new_account(environments: int) -> Account:
    shape = (2 * COMMON_VARIANCE, environments)
    return Account(np.zeros(shape, np.int64), np.zeros(shape))


@kernel
def own_cost(rows: float, variance: float) -> float:
    """−2 log-likelihood, less its constant, of rows that have this variance and know it."""
    return rows * (math.log(max(variance, SMALLEST_VARIANCE)) + 1)


@kernel
def cheapest_plan(
    residuals: Residuals, rows: Floats, common_variance: float, prices: Prices, account: Account
) -> tuple[int, float]:
    """The best plan and its cost. `account` holds its states and weights."""
    # Medians make a start that a few changed environments cannot drag along.
    level = _weighted_median(residuals.means, rows)
    typical_variance = _weighted_median(residuals.variances, rows)
    best_plan, best_cost = 0, math.inf
    for plan in range(COMMON_VARIANCE + OWN_VARIANCES if common_variance else COMMON_VARIANCE):
        if len(rows) == 1 and plan & (OWN_INTERCEPTS | OWN_VARIANCES):
            continue
        variance = common_variance if plan & COMMON_VARIANCE else typical_variance
        cost = _settle(
            residuals,
            rows,
            plan,
            level,
            variance,
            prices,
            account.states[plan],
            account.weights[plan],
        )
        if common_variance and not plan & COMMON_VARIANCE:
            cost += prices.own_scale
        if cost < best_cost:
            best_plan, best_cost = plan, cost
    return best_plan, best_cost


@kernel
def _settle(
    residuals: Residuals,
    rows: Floats,
    plan: int,
    level: float,
    variance: float,
    prices: Prices,
    states: NDArray[np.int64],
    weights: Floats,
) -> float:
    """Choose states, refit the shared intercept and variance, and repeat. Returns the cost."""
    intercept_price = prices.plan_intercept if plan & OWN_INTERCEPTS else prices.state_parameter
    variance_price = prices.plan_variance if plan & OWN_VARIANCES else prices.state_parameter
    total = 0.0
    for done in range(MOST_PASSES):
        total, changed = 0.0, done == 0
        log_variance = math.log(variance)
        for e in range(len(rows)):
            n, spread = rows[e], residuals.variances[e]
            square = spread + (residuals.means[e] - level) ** 2
            state, cost, noise = SHIFTED, math.inf, variance
            if n == 0:
                cost = 0.0
            elif plan & OWN_VARIANCES and residuals.own_noise_costs[e] < math.inf:
                if not plan & OWN_INTERCEPTS:
                    state, cost, noise = INVARIANT, own_cost(n, square) + variance_price, square
            else:
                cost = n * (log_variance + spread / variance) + intercept_price
                invariant = n * (log_variance + square / variance)
                if invariant <= cost and not plan & OWN_INTERCEPTS:
                    state, cost = INVARIANT, invariant
            price = residuals.price_shares[e] * (intercept_price + variance_price)
            own_noise = residuals.own_noise_costs[e] + price
            if own_noise < cost:
                state, cost, noise = NOISE_CHANGED, own_noise, spread
            own_mechanism = residuals.own_mechanism_costs[e] + price
            if own_mechanism < cost:
                state, cost, noise = MECHANISM_CHANGED, own_mechanism, math.inf
            changed |= state != states[e]
            states[e], weights[e] = state, n / noise
            total += cost
        if not changed:
            break
        level = _shared_level(residuals, states, weights, level)
        if not plan & (OWN_VARIANCES | COMMON_VARIANCE):
            variance = _shared_variance(residuals, rows, states, level, variance)
    return total


@kernel
def _shared_level(
    residuals: Residuals, states: NDArray[np.int64], weights: Floats, previous: float
) -> float:
    total, weight = 0.0, 0.0
    for e in range(len(states)):
        if states[e] == INVARIANT:
            total += weights[e] * residuals.means[e]
            weight += weights[e]
    return total / weight if weight else previous


@kernel
def _shared_variance(
    residuals: Residuals, rows: Floats, states: NDArray[np.int64], level: float, previous: float
) -> float:
    total, count = 0.0, 0.0
    for e in range(len(states)):
        if states[e] <= SHIFTED:
            offset = residuals.means[e] - level if states[e] == INVARIANT else 0.0
            total += rows[e] * (residuals.variances[e] + offset**2)
            count += rows[e]
    return total / count if count >= FEWEST_ROWS_FOR_A_VARIANCE else previous


@kernel
def _weighted_median(values: Floats, weights: Floats) -> float:
    """Quickselect that narrows a range of values, and so needs no array to reorder."""
    low, high, median = -math.inf, math.inf, 0.0
    for turn in range(len(values)):
        # In their own order, values that drift with the site's name would take quadratic time.
        candidate = values[turn * _LARGE_PRIME % len(values)]
        if low < candidate < high:
            balance = 0.0
            for i in range(len(values)):
                balance += weights[i] if values[i] <= candidate else -weights[i]
            if balance >= 0:
                high = median = candidate
            else:
                low = candidate
    return median
