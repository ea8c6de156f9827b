"""The score of a discrete variable given its parents' inputs, by a generalised linear model.

    binary, nominal   multinomial logit, with a linear predictor for each level but the first
    ordinal           cumulative logit, P(y ≤ j) = σ(c_j − η)
    count             negative binomial, with mean exp η and dispersion θ

The score is −2 log marginal likelihood under Gaussian priors, by Laplace's approximation. That is
about log N a parameter, as in the BIC, but less where events are rare, and separation stays finite.

With M predictors, the parameters are M intercepts, M slopes for each input, and then the thresholds
c or log θ. Each environment may shift the intercepts. Newton's method eliminates those shifts one
environment at a time, so its work is linear in their number.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats
from dicd_cli.learners.linear.refined.algebra import (
    add_multiple,
    clear,
    dot,
    factorise,
    solve_lower,
    solve_upper,
)
from dicd_cli.learners.linear.refined.kernels import Record, kernel, padded
from dicd_cli.learners.linear.refined.score import Integers

CONTINUOUS, NOMINAL, ORDINAL, COUNT = range(4)

# Of the priors: weakly informative for a standardised input (Gelman and others, 2008), and for a
# shift such that it costs about the log of its environment's rows.
PRECISION, SHIFT_PRECISION = 2.5**-2, 2.0**-2
NO_SHIFTS = 1e12  # a precision that holds them at 0

MOST_PARAMETERS = 160  # Time grows as their square, and the penalty would seldom allow more.

# Once a step would gain less than this, the quadratic gives the rest to within a few hundredths.
NEGLIGIBLE_GAIN = 2.0
MOST_STEPS = 30

# Under separation each step gains 1/e of the one before, so all gain under twice the first. The
# rest allows for a log determinant that falls meanwhile.
MOST_GAIN = 3.0

_BATCH = 256  # rows, which then stay in the processor's cache
_LARGEST_PREDICTOR = 50.0
_LARGEST_STEP = 4.0  # of any parameter, since a rare level's first one would overshoot by far
_LARGEST_DISPERSION_STEP = 1.5  # The likelihood is not concave in log θ.
_DIFFERENCE = 1e-2  # in log θ, for the derivatives of log Γ


@dataclass(frozen=True, eq=False)
class Table(Record):
    """Rows in the order of their environments. Each imputed copy of a row is one of them."""

    kinds: Integers  # (variables,)
    spans: Integers  # (variables + 1,), where each one's inputs start
    inputs: Floats  # (inputs, rows), centred
    sizes: Integers  # (variables,), the numbers of levels, or of a count's values; else 0
    levels: NDArray[np.int32]  # (variables, rows)
    values: Floats  # (variables, levels), of counts
    starts: Floats  # (variables, levels): the intercepts and then the rest, with no parents
    environments: NDArray[np.int32]  # (rows,)
    weight: float  # of a row


@dataclass(frozen=True, eq=False)
class Glm(Record):
    """Working memory for one fit, on the first `rows`, each of which stands for its `weights`."""

    members: Integers  # the inputs
    rows: Integers
    weights: Floats
    parameters: Floats  # (2, parameters): the values, and the last step
    shifts: Floats  # (2, environments, M), likewise
    gradients: Floats  # (2, parameters): of the log posterior, and one environment's part
    hessians: Floats  # (2, parameters, parameters): negated, in the lower triangle, likewise
    eliminated: Floats  # (environments, M, parameters + 1): a shift's step, given the others'
    block: Floats  # (M + 1, M)
    batch: Floats  # (inputs + 1, rows), with ones first
    predictors: Floats  # (2, M, rows): exp η and η; then probabilities or weights, and residuals
    spare: Floats  # (2, rows)
    by_level: Floats  # (levels + 1,)


class Shape(NamedTuple):
    child: int
    inputs: int
    rows: int
    predictors: int  # M
    parameters: int


def new_glm(table: Table) -> Glm:
    environments, rows = table.environments[-1] + 1, len(table.environments)
    predictors = int((table.sizes * (table.kinds == NOMINAL) - 1).max(initial=1))
    size = min(predictors * (len(table.inputs) + 1) + table.starts.shape[1], MOST_PARAMETERS)
    return Glm(
        members=np.zeros(len(table.inputs), np.int64),
        rows=np.zeros(rows, np.int64),
        weights=np.zeros(rows),
        parameters=np.zeros((2, size)),
        shifts=np.zeros((2, environments, predictors)),
        gradients=np.zeros((2, size)),
        hessians=padded(2, size, size),
        eliminated=np.zeros((environments, predictors, size + 1)),
        block=padded(predictors + 1, predictors),
        batch=np.ones((size + 1, _BATCH)),
        predictors=np.zeros((2, predictors, _BATCH)),
        spare=np.zeros((2, _BATCH)),
        by_level=np.zeros(table.sizes.max() + 1),
    )


@kernel
def shape_of(table: Table, child: int, inputs: int, rows: int) -> Shape:
    kind, steps = table.kinds[child], table.sizes[child] - 1
    predictors = steps if kind == NOMINAL else 1
    extra = steps if kind == ORDINAL else int(kind == COUNT)
    return Shape(child, inputs, rows, predictors, predictors * (inputs + 1) + extra)


@kernel
def start(table: Table, glm: Glm, shape: Shape) -> None:
    """From the fit with no parents."""
    slopes = shape.predictors * shape.inputs
    clear(glm.parameters[0], shape.parameters)
    for i in range(shape.parameters - slopes):
        glm.parameters[0, i + slopes * (i >= shape.predictors)] = table.starts[shape.child, i]
    for e in range(len(glm.eliminated)):
        clear(glm.shifts[0, e], shape.predictors)


@kernel
def maximise(
    table: Table, glm: Glm, shape: Shape, precision: float, bar: float
) -> tuple[float, float, float]:
    """From the present parameters, with this prior on the shifts, unless it cannot beat `bar`.

    Returns the score, the part of it that is the shifts' penalty, and the deviance.
    """
    size, step = shape.parameters, glm.parameters[1]
    gradient, hessian = glm.gradients[0], glm.hessians[0]
    best, score, occam, deviance, length = math.inf, math.inf, 0.0, 0.0, 0.0
    for _ in range(MOST_STEPS):
        value, prior, shift_occam, gain = _evaluate(table, glm, shape, precision)
        if value + prior < best:
            best, occam, length = value + prior, shift_occam, 1.0
            score = best + occam + _log_determinant(hessian, size, PRECISION)
            solve_lower(hessian, gradient, size)
            gain += dot(gradient, gradient, size)
            deviance = value
            if gain < NEGLIGIBLE_GAIN or score - MOST_GAIN * gain > bar:
                return score - gain, occam, value - gain
            solve_upper(hessian, gradient, size)
            for i in range(size):
                step[i] = gradient[i]
                length = min(length, _LARGEST_STEP / abs(step[i]))
            for e in range(len(glm.eliminated)):
                for m in range(shape.predictors):
                    own = glm.eliminated[e, m]
                    glm.shifts[1, e, m] = own[size] - dot(own, step, size)
            factor = length
        else:
            length /= 2
            factor = -length
        add_multiple(glm.parameters[0], factor, step, size)
        for e in range(len(glm.eliminated)):
            add_multiple(glm.shifts[0, e], factor, glm.shifts[1, e], shape.predictors)
    return score, occam, deviance


@kernel
def _log_determinant(matrix: Floats, size: int, precision: float) -> float:
    """Of I + matrix / precision. Its factor, with the prior added, is left in `matrix`."""
    for i in range(size):
        matrix[i, i] += precision
        for j in range(i):
            matrix[j, i] = matrix[i, j]
    factorise(matrix, size)
    total = 0.0
    for i in range(size):
        total -= math.log(max(matrix[i, i] ** 2 * precision, 1e-300))
    return total


@kernel
def _evaluate(
    table: Table, glm: Glm, shape: Shape, precision: float
) -> tuple[float, float, float, float]:
    """The gradient and Hessian with the shifts eliminated, from one pass over the rows.

    Returns the deviance, −2 log prior, the shifts' log determinant, and the gain of their own step.
    """
    size, parameters, kind = shape.parameters, glm.parameters[0], table.kinds[shape.child]
    for i in range(size):
        glm.gradients[0, i], glm.gradients[1, i] = -PRECISION * parameters[i], 0.0
        clear(glm.hessians[0, i], i + 1)
        clear(glm.hessians[1, i], size)
    _prepare_levels(table, glm, shape)
    likelihood, prior, occam, gain = 0.0, PRECISION * dot(parameters, parameters, size), 0.0, 0.0
    first = 0
    while first < shape.rows:
        e, count = table.environments[glm.rows[first]], min(_BATCH, shape.rows - first)
        while table.environments[glm.rows[first + count - 1]] != e:
            count -= 1
        rows, weights = glm.rows[first : first + count], glm.weights[first : first + count]
        _predict(table, glm, shape, rows, glm.shifts[0, e])
        if kind == NOMINAL:
            likelihood += _multinomial(table.levels[shape.child], glm, shape, rows, weights)
        elif kind == ORDINAL:
            likelihood += _cumulative(table.levels[shape.child], glm, shape, rows, weights)
        else:
            likelihood += _negative_binomial(table, glm, shape, rows, weights)
        _accumulate(glm, shape, weights, kind == NOMINAL)
        first += count
        if first == shape.rows or table.environments[glm.rows[first]] != e:
            prior += precision * dot(glm.shifts[0, e], glm.shifts[0, e], shape.predictors)
            own_occam, own_gain = _eliminate(glm, shape, e, precision)
            occam, gain = occam + own_occam, gain + own_gain
    if kind == COUNT:
        likelihood += _gamma_terms(table.values[shape.child], glm, size - 1)
    return -2 * likelihood, prior, occam, gain


@kernel
def _prepare_levels(table: Table, glm: Glm, shape: Shape) -> None:
    """`by_level` gets exp(−c) of an ordinal's thresholds, or room to tally a count's values."""
    size = table.sizes[shape.child]
    clear(glm.by_level, len(glm.by_level))
    if table.kinds[shape.child] == ORDINAL:
        glm.by_level[0] = math.inf
        for level in range(1, size):
            glm.by_level[level] = math.exp(-glm.parameters[0, shape.inputs + level])


@kernel
def _predict(table: Table, glm: Glm, shape: Shape, rows: Integers, shift: Floats) -> None:
    count = len(rows)
    for a in range(shape.inputs):
        source, target = table.inputs[glm.members[a]], glm.batch[a + 1]
        for i in range(count):
            target[i] = source[rows[i]]
    for m in range(shape.predictors):
        eta, odds = glm.predictors[1, m], glm.predictors[0, m]
        for i in range(count):
            eta[i] = shift[m]
        for a in range(shape.inputs + 1):
            add_multiple(eta, glm.parameters[0, a * shape.predictors + m], glm.batch[a], count)
        for i in range(count):
            eta[i] = min(max(eta[i], -_LARGEST_PREDICTOR), _LARGEST_PREDICTOR)
            odds[i] = math.exp(eta[i])


@kernel
def _sum_of_logs(probabilities: Floats, weights: Floats) -> float:
    """Logarithms are slow, so a run of rows with one weight shares one, short of underflow."""
    total, product = 0.0, 1.0
    for i in range(len(weights)):
        product *= probabilities[i]
        if i + 1 == len(weights) or weights[i + 1] != weights[i] or product < 1e-200:
            total, product = total + weights[i] * math.log(product), 1.0
    return total


@kernel
def _multinomial(
    levels: NDArray[np.int32], glm: Glm, shape: Shape, rows: Integers, weights: Floats
) -> float:
    """The log-likelihood of a batch. Like the next two, it turns exp η into what a step needs."""
    shares, residuals, totals, count = glm.predictors[0], glm.predictors[1], glm.spare[0], len(rows)
    for i in range(count):
        totals[i] = 1.0
    for m in range(shape.predictors):
        add_multiple(totals, 1.0, shares[m], count)
    for m in range(shape.predictors):
        for i in range(count):
            shares[m, i] /= totals[i]
            residuals[m, i] = -weights[i] * shares[m, i]
    for i in range(count):
        m = levels[rows[i]] - 1
        own, first = shares[max(m, 0), i], 1 / totals[i]
        totals[i] = own if m >= 0 else first
        residuals[max(m, 0), i] += weights[i] * (m >= 0)
    return _sum_of_logs(totals, weights)


@kernel
def _cumulative(
    levels: NDArray[np.int32], glm: Glm, shape: Shape, rows: Integers, weights: Floats
) -> float:
    gradient, hessian, probabilities = glm.gradients[1], glm.hessians[1], glm.spare[0]
    for i in range(len(rows)):
        level, odds, weight = levels[rows[i]], glm.predictors[0, 0, i], weights[i]
        # P(y ≤ level) and P(y < level), and the derivatives of log p in their two thresholds.
        up, down = 1 / (1 + odds * glm.by_level[level + 1]), 1 / (1 + odds * glm.by_level[level])
        p = probabilities[i] = max(up - down, 0.0)
        by_up, by_down = up * (1 - up) / p, -down * (1 - down) / p
        both = weight * by_up * by_down
        upper = weight * by_up * (by_up - 1 + 2 * up)
        lower = weight * by_down * (by_down - 1 + 2 * down)
        glm.predictors[0, 0, i] = upper + lower + 2 * both
        glm.predictors[1, 0, i] = -weight * (by_up + by_down)
        # A threshold that the level lacks has derivatives of 0, which may go anywhere.
        below = shape.inputs + level
        above = min(below + 1, shape.parameters - 1)
        gradient[above] += weight * by_up
        gradient[below] += weight * by_down
        hessian[above, above] += upper
        hessian[below, below] += lower
        hessian[above, below] += both
        for a in range(shape.inputs + 1):
            hessian[above, a] -= (upper + both) * glm.batch[a, i]
            hessian[below, a] -= (lower + both) * glm.batch[a, i]
    return _sum_of_logs(probabilities, weights)


@kernel
def _negative_binomial(
    table: Table, glm: Glm, shape: Shape, rows: Integers, weights: Floats
) -> float:
    """But for the terms in log Γ. The dispersion is orthogonal to the other parameters."""
    last = shape.parameters - 1
    theta, likelihood, slope, curvature = math.exp(glm.parameters[0, last]), 0.0, 0.0, 0.0
    for i in range(len(rows)):
        level, mean, weight = (
            table.levels[shape.child, rows[i]],
            glm.predictors[0, 0, i],
            weights[i],
        )
        count, share = table.values[shape.child, level], mean / (theta + mean)
        log_rest = math.log(theta / (theta + mean))
        log_share = log_rest + glm.predictors[1, 0, i] - glm.parameters[0, last]
        glm.by_level[level] += weight
        likelihood += weight * (theta * log_rest + count * log_share)
        residual = count - (count + theta) * share
        information = (count + theta) * share * (1 - share)
        glm.predictors[0, 0, i], glm.predictors[1, 0, i] = weight * information, weight * residual
        slope += weight * (theta * log_rest - residual)
        curvature += weight * (information - theta * (log_rest + 2 * share))
    glm.gradients[1, last] += slope
    glm.hessians[1, last, last] += curvature
    return likelihood


@kernel
def _gamma_terms(values: Floats, glm: Glm, last: int) -> float:
    """Σ log Γ(y + θ) − log Γ(θ) − log y!, whose derivatives complete those in log θ."""
    sums, middle = glm.spare[0], 0.0
    for side in range(3):
        theta, sums[side] = math.exp(glm.parameters[0, last] + (side - 1) * _DIFFERENCE), 0.0
        for level in range(len(values)):
            weight = glm.by_level[level]
            if weight:
                sums[side] += weight * (math.lgamma(values[level] + theta) - math.lgamma(theta))
                middle -= weight * math.lgamma(values[level] + 1) if side == 1 else 0.0
    glm.gradients[0, last] += (sums[2] - sums[0]) / (2 * _DIFFERENCE)
    curvature = glm.hessians[0, last, last] - (sums[0] - 2 * sums[1] + sums[2]) / _DIFFERENCE**2
    least = abs(glm.gradients[0, last]) / _LARGEST_DISPERSION_STEP
    glm.hessians[0, last, last] = max(curvature, least)
    return middle + float(sums[1])


@kernel
def _accumulate(glm: Glm, shape: Shape, weights: Floats, is_multinomial: bool) -> None:
    """Add a batch to its environment's gradient and Hessian."""
    count, width, hessian = len(weights), shape.predictors, glm.hessians[1]
    shares, curvatures, weighted = glm.predictors[0], glm.spare[0], glm.spare[1]
    for m in range(width):
        for a in range(shape.inputs + 1):
            glm.gradients[1, a * width + m] += dot(glm.predictors[1, m], glm.batch[a], count)
        for n in range(m + 1):
            for i in range(count):
                own = weights[i] * ((m == n) - shares[n, i]) if is_multinomial else 1.0
                curvatures[i] = own * shares[m, i]
            for a in range(shape.inputs + 1):
                for i in range(count):
                    weighted[i] = curvatures[i] * glm.batch[a, i]
                for b in range(a + 1):
                    product = dot(weighted, glm.batch[b], count)
                    hessian[a * width + m, b * width + n] += product
                    if m != n and a != b:
                        hessian[a * width + n, b * width + m] += product


@kernel
def _eliminate(glm: Glm, shape: Shape, e: int, precision: float) -> tuple[float, float]:
    """Add an environment to the whole, less what its shift takes up (the Schur complement).

    A shift has the derivatives of the intercepts in its rows. Returns its log determinant and gain.
    """
    size, width = shape.parameters, shape.predictors
    solved, column = glm.eliminated[e], glm.block[len(glm.block) - 1]
    gradient, hessian = glm.gradients[1], glm.hessians[1]
    for m in range(width):
        for n in range(m + 1):
            glm.block[m, n] = hessian[n, m] = hessian[m, n]
    occam, gain = _log_determinant(glm.block, width, precision), 0.0
    for i in range(size + 1):
        for m in range(width):
            column[m] = hessian[i, m] if i < size else gradient[m] - precision * glm.shifts[0, e, m]
        solve_lower(glm.block, column, width)
        gain = dot(column, column, width)
        solve_upper(glm.block, column, width)
        for m in range(width):
            solved[m, i] = column[m]
    for i in range(size):
        glm.gradients[0, i] += gradient[i]
        add_multiple(glm.hessians[0, i], 1.0, hessian[i], i + 1)
        for m in range(width):
            glm.gradients[0, i] -= hessian[i, m] * solved[m, size]
            add_multiple(glm.hessians[0, i], -hessian[i, m], solved[m], i + 1)
        gradient[i] = 0.0
        clear(hessian[i], size)
    return occam, gain
