"""After a fit, which single changes to the parents are worth a fit of their own.

A family is a row of one byte a variable: the lowest bit says whether it is a parent, and the
others how promising it is to change that, with 0 for not at all. The estimates hold the
environments' weights fixed, so one pass of forward substitution gives all of them.
"""

import math

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats
from dicd_cli.learners.linear.refined.algebra import SINGULAR, add_multiple, clear
from dicd_cli.learners.linear.refined.compilation import inlined, kernel
from dicd_cli.learners.linear.refined.memory import Regression
from dicd_cli.learners.linear.refined.problem import SMALLEST_VARIANCE, Problem
from dicd_cli.learners.linear.refined.regression import centre_means

Bytes = NDArray[np.uint8]

IS_PARENT = 1

# Of the 127 ranks, removals take the lowest: a set grows first, then shrinks.
REMOVAL_RANKS = 27
ADDITION_RANKS = 100
TOP_HINT = 2 * (REMOVAL_RANKS + ADDITION_RANKS)

# A change is hinted if it misses its price by no more than this factor: a new fit also changes
# the weights and states, which the estimate cannot see.
SLACK = 0.6

# Only the first parents need a look at each environment. Once they are in, an environment whose
# mechanism differs has its own coefficients, and no longer hides the others.
FEW_PARENTS = 4


def new_hint_memory(problem: Problem) -> Floats:
    """A row for each member of the largest family, and three for sums."""
    return np.zeros((problem.most_parents + 4, len(problem.rows)))


@inlined
def write_hints(
    problem: Problem,
    fit: Regression,
    k: int,
    squares: float,
    memory: Floats,
    family: Bytes,
) -> None:
    """Rank every change to `family`, whose k parents `fit` has just fitted."""
    variables, child = len(family), fit.members[k]
    totals, explained = memory[k + 1], memory[k + 2]
    _weighted_products(problem, fit, k, memory)
    # With a unit vector in a parent's column, the same substitution gives its coefficient and
    # its diagonal entry of the inverse.
    for a in range(k + 1):
        for b in range(k):
            memory[a, fit.members[b]] = a == b
    _substitute(fit.factor, k, memory, explained)

    rows, own_mechanisms = 0.0, 0
    for e in range(len(fit.weights)):
        if fit.weights[e]:
            rows += problem.rows[child, e]
        elif problem.rows[child, e]:
            own_mechanisms += 1
    prices = problem.prices
    dearest = prices.edge + own_mechanisms * prices.state_parameter
    least_to_add = -math.expm1(-SLACK * prices.edge / rows)
    most_to_remove = math.expm1(dearest / SLACK / rows)

    for x in range(variables):
        gain = memory[k, x] ** 2 / squares
        left = totals[x] - explained[x]
        if family[x] & IS_PARENT:
            rank = 0
            if gain <= most_to_remove * explained[x]:
                loss = gain / (most_to_remove * explained[x]) if explained[x] else 0.0
                rank = REMOVAL_RANKS - int((REMOVAL_RANKS - 1) * math.sqrt(loss))
            family[x] = 2 * rank + IS_PARENT
        elif (
            gain > least_to_add * left and left > SINGULAR * totals[x] and k < problem.most_parents
        ):
            family[x] = _addition_hint(gain / left)
        else:
            family[x] = 0
    if k < min(FEW_PARENTS, problem.most_parents) and len(fit.weights) > 1:
        _hint_changing_effects(problem, fit, k, memory, family)
    family[child] = 0


@kernel
def _addition_hint(explained_share: float) -> int:
    # The fourth root spreads the ranks over weak and strong effects alike.
    spread = math.sqrt(math.sqrt(min(explained_share, 1.0)))
    return 2 * (REMOVAL_RANKS + 1 + int((ADDITION_RANKS - 1) * spread))


@kernel
def _hint_changing_effects(
    problem: Problem, fit: Regression, k: int, memory: Floats, family: Bytes
) -> None:
    """Add the parents that pay only if some environment takes its own coefficients.

    An intervention that holds the child nearly still outweighs all other environments, and hides
    every parent from the shared estimate. So sum the evidence of each environment by itself.
    """
    variables, rows = len(family), problem.rows[fit.members[k]]
    gains, products = memory[0], memory[1]
    clear(gains, variables)
    total = 0.0
    for e in range(len(rows)):
        clear(products, variables)
        for a in range(k + 1):
            add_multiple(
                products, fit.contrast[a], problem.covariances[e, fit.members[a]], variables
            )
        weight = rows[e] / fit.residuals.variances[e]
        for x in range(variables):
            gains[x] += weight * products[x] ** 2 / (problem.variances[e, x] + SMALLEST_VARIANCE)
        total += rows[e]
    price = problem.prices.edge + (k + 1) * problem.prices.state_parameter
    for x in range(variables):
        # By chance alone, each environment gains 1.
        if family[x] == 0 and gains[x] > len(rows) + price:
            family[x] = _addition_hint(gains[x] / total)


@kernel
def _weighted_products(problem: Problem, fit: Regression, k: int, memory: Floats) -> None:
    """Rows 0..k <- each member's cross-products with all variables; row k+1 <- their squares."""
    variables = len(problem.rows)
    totals, centre, offsets = memory[k + 1], memory[k + 2], memory[k + 3]
    centre_means(problem.means, fit.level_weights, centre, variables)
    for a in range(k + 2):
        clear(memory[a], variables)
    for e in range(len(fit.weights)):
        weight, level_weight = fit.weights[e], fit.level_weights[e]
        for x in range(variables):
            offsets[x] = problem.means[e, x] - centre[x]
            totals[x] += weight * problem.variances[e, x] + level_weight * offsets[x] ** 2
        for a in range(k + 1):
            within, target = problem.covariances[e, fit.members[a]], memory[a]
            between = level_weight * offsets[fit.members[a]]
            for x in range(variables):
                target[x] += weight * within[x] + between * offsets[x]


@kernel
def _substitute(factor: Floats, k: int, memory: Floats, explained: Floats) -> None:
    """Rows 0..k-1 <- L⁻¹ times them; row k <- the residual's cross-products with all variables."""
    variables = len(explained)
    clear(explained, variables)
    for a in range(k + 1):
        target, multiples = memory[a], factor[a]
        # Four rows at a time, since this loop is bound by its loads and stores.
        for b in range(0, a - 3, 4):
            p, q, r, s = multiples[b], multiples[b + 1], multiples[b + 2], multiples[b + 3]
            first, second, third, fourth = memory[b], memory[b + 1], memory[b + 2], memory[b + 3]
            for x in range(variables):
                target[x] -= p * first[x] + q * second[x] + r * third[x] + s * fourth[x]
        for b in range(a - a % 4, a):
            add_multiple(target, -multiples[b], memory[b], variables)
        if a < k:
            reciprocal = multiples[a]
            for x in range(variables):
                target[x] *= reciprocal
                explained[x] += target[x] ** 2
