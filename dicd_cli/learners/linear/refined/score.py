"""The score of a variable given its parents: −2 log-likelihood plus penalties. Lower is better.

The coefficients, intercept and noise variance are shared by the environments. Each environment
takes the best of four states, and is penalised for the parameters that are its own:

    invariant           none
    shifted             intercept
    noise changed       intercept and variance
    mechanism changed   intercept, variance and coefficients

The baseline, which the states depart from, may also give every environment its own intercept,
variance or both, at a lower penalty each. States and shared parameters are chosen in turn, by
iteratively reweighted least squares on the moments. N is the number of rows.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.moments import Moments
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.linear.refined.algebra import (
    centre,
    factorise,
    solve_upper,
    substitute,
    weighted_median,
)
from dicd_cli.learners.linear.refined.bounds import (
    FEWEST_ROWS_FOR_A_VARIANCE,
    credible_variance,
    rows_for_a_variance,
)
from dicd_cli.learners.linear.refined.kernels import (
    LANES,
    Record,
    kernel,
    lane_sum,
    load,
    padded,
    repeat,
    store,
)

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

FREE, FORBIDDEN, REQUIRED = range(3)
INVARIANT, SHIFTED, NOISE_CHANGED, MECHANISM_CHANGED = range(4)

# A baseline is a sum of these. COMMON_VARIANCE is the one noise variance of `--units shared`.
OWN_INTERCEPTS, OWN_VARIANCES, COMMON_VARIANCE = 1, 2, 4

# Rounding makes a smaller residual variance meaningless, and 0 would score minus infinity.
SMALLEST_VARIANCE = 1e-12

# For each row: more than any parent can gain, since −log SMALLEST_VARIANCE is 28.
PROHIBITIVE_PENALTY = 100.0

# A hard intervention sets all coefficients to 0, so it has none to estimate. It must count as less
# than one parameter, or the reversed arrow with a shifted intercept would tie with it.
HARD_INTERVENTION_PARAMETERS = 0.5

# Reweighting stops once a round gains less than this. The next would gain about a tenth as much.
NEGLIGIBLE_GAIN = 1.0
MOST_ROUNDS = 8

# Within a round, the states and the shared intercept and variance nearly always agree in two.
MOST_PASSES = 4

# Tuned, for speed against missed changes: an environment gets a regression of its own only if one
# of two estimates of the gain reaches this multiple of the penalty. A Newton step uses pooled
# covariances, and can be too low. The gain of reaching the least variance of any environment is
# mostly too high, and catches an environment whose covariances dominate the pool.
NEWTON_SCREEN, VARIANCE_SCREEN = 0.3, 4.0


@dataclass(frozen=True, eq=False)
class Penalties(Record):
    edge: float
    parameter: float  # one environment's own intercept, variance or coefficient
    baseline_intercept: float  # for each environment, if all have their own
    baseline_variance: float  # likewise
    own_scale: float  # for not taking the common variance
    violation: float  # for each forbidden edge that is present, or required one that is absent


@dataclass(frozen=True, eq=False)
class Problem(Record):
    """All that the search is given."""

    rows: Floats  # (variables, environments); 0 where the pair is left out of the score
    distinct: Floats  # (variables, environments); the rows that are evidence of a variance
    points: Floats  # (variables, environments); the points that are evidence of a close fit
    targeted: Mask  # (variables, environments); where a change is known, and so not penalised
    rules: Bytes  # (effects, causes); FREE, FORBIDDEN or REQUIRED
    means: Floats  # (environments, variables), padded
    covariances: Floats  # (environments, variables, variables or LANES if that is more)
    variances: Floats  # (environments, variables), padded
    common_variance: Floats  # (variables,); in each one's standard units, or 0 for none
    hashes: NDArray[np.uint64]  # (2, variables); random keys of a variable as child and as parent
    most_parents: int
    penalties: Penalties
    tolerance: float  # closer scores are a tie


@dataclass(frozen=True, eq=False)
class Residuals(Record):
    """One variable's residuals under the shared coefficients. Every array is (environments,)."""

    means: Floats
    variances: Floats  # see `credible_variance`
    own_noise_scores: Floats  # with a variance of its own, or infinity with too few rows
    own_mechanism_scores: Floats  # with coefficients of its own too, and their penalty
    untargeted: Floats  # 1, or 0 at a known intervention


@dataclass(frozen=True, eq=False)
class Regression(Record):
    """Working memory for one fit. With k parents, places 0..k-1 are theirs and k is the child's."""

    members: Integers  # (places,), the variables
    blocks: Floats  # (environments, places, places), the members' covariances
    means: Floats  # (environments, places), the members' means
    offsets: Floats  # (environments, places), those less their mean by `mean_weights`
    weights: Floats  # (environments,), in the last solve; 0 where the coefficients are its own
    mean_weights: Floats  # (environments,), the same, but 0 where the intercept is its own
    intervened: Mask  # (environments,), where own coefficients would all be 0
    deferred: Mask  # (environments,), see `_defer_changes`
    factor: Floats  # (places, places), the Cholesky factor of the weighted cross-products
    contrast: Floats  # (places,), the coefficients and then -1, and 0 in the rest of its lanes
    gradients: Floats  # (environments, places), covariances of the members with the residual
    steps: Floats  # (places, environments), for the Newton step of each
    spare: Floats  # (places, places)
    residuals: Residuals
    states: Integers  # (baselines, environments)
    precisions: Floats  # (baselines, environments), rows over noise variance


def new_problem(
    moments: Moments,
    edge: float,
    common_variance: Floats | None = None,
    constraints: Constraints | None = None,
) -> Problem:
    total, variables, counts = float(moments.counts.sum()), len(moments.scales), moments.counts
    # A variable held constant in an environment would make the likelihood unbounded.
    constant = (moments.variances.T == 0) & (counts >= FEWEST_ROWS_FOR_A_VARIANCE)
    constraints = constraints or Constraints.none([""] * variables, len(counts))
    targeted = np.zeros(constant.shape, bool)
    if len(counts) > 1:
        targeted |= constraints.targeted
    # The BIC's penalty for a parameter that is fitted to one environment's n rows. Centring noise
    # gains n log(n / (n − 1)), which under 7 rows comes too near to that.
    n = np.maximum(counts, 2)
    intercept_penalties = np.maximum(np.log1p(counts), 1 + n * np.log(n / (n - 1)))
    return Problem(
        rows=np.where(constant, 0.0, counts).copy(),
        distinct=np.where(constant, 0.0, rows_for_a_variance(moments).T).copy(),
        points=moments.points.T.copy(),
        targeted=targeted,
        rules=rules_of(constraints),
        means=_in_lanes(moments.means),
        covariances=(_in_lanes if variables < LANES else np.ascontiguousarray)(moments.covariances),
        variances=_in_lanes(moments.variances),
        common_variance=np.zeros(variables) if common_variance is None else common_variance,
        hashes=np.random.default_rng(0).integers(1, 2**64, (2, variables), np.uint64),
        most_parents=most_parents(moments),
        penalties=Penalties(
            edge=float(min(edge, PROHIBITIVE_PENALTY * total)),
            # Twice the BIC's, as there are many environments to find a change in.
            parameter=2 * math.log(total),
            baseline_intercept=float(intercept_penalties.mean()),
            baseline_variance=2.0,  # The AIC's. At the BIC's, mild shifts could direct no arrow.
            own_scale=4 * math.log(total),  # Tuned: the trust in `--units shared`.
            violation=2 * PROHIBITIVE_PENALTY * total * variables,
        ),
        tolerance=1e-6 * total,  # Rounding stays well below this.
    )


def _in_lanes(values: Floats) -> Floats:
    copy = padded(*values.shape)
    copy[..., : values.shape[-1]] = values
    return copy


def edge_penalty(sparsity: float, rows: float, min_strength: float) -> float:
    """max(c log N, −N log(1 − s²)), for a sparsity c, N rows and a least strength s.

    The first is the BIC's penalty, times c. The second is the likelihood-ratio statistic of a
    parent whose partial correlation is s.
    """
    return max(
        sparsity * math.log(rows), -math.log(max(1 - min_strength**2, SMALLEST_VARIANCE)) * rows
    )


def rules_of(constraints: Constraints) -> Bytes:
    rules = np.full(constraints.required.shape, FREE, np.uint8)
    rules[constraints.forbidden.T], rules[constraints.required.T] = FORBIDDEN, REQUIRED
    return rules


def most_parents(moments: Moments) -> int:
    """Half the degrees of freedom stay free, or enough parents would fit any child exactly."""
    return min(len(moments.scales) - 1, moments.free_rows // 2)


def new_regression(problem: Problem) -> Regression:
    environments, places = len(problem.means), problem.most_parents + 1
    return Regression(
        members=np.zeros(places, np.int64),
        blocks=padded(environments, places, places),
        means=padded(environments, places),
        offsets=padded(environments, places),
        weights=np.zeros(environments),
        mean_weights=np.zeros(environments),
        intervened=np.zeros(environments, bool),
        deferred=np.zeros(environments, bool),
        factor=padded(places, places),
        contrast=padded(places),
        gradients=padded(environments, places),
        steps=padded(places, environments),
        spare=padded(places, places),
        residuals=Residuals(*np.zeros((5, environments))),
        states=np.zeros((2 * COMMON_VARIANCE, environments), np.int64),
        precisions=np.zeros((2 * COMMON_VARIANCE, environments)),
    )


@kernel
def regress(problem: Problem, fit: Regression, k: int) -> tuple[float, float]:
    """Fit `fit.members[k]` on the k members before it.

    Returns the score and the weighted residual sum of squares.
    """
    child, penalties = fit.members[k], problem.penalties
    rows, distinct, points = problem.rows[child], problem.distinct[child], problem.points[child]
    _gather(problem, fit, k)
    # The first round gives every environment its own intercept, so that shifts cannot bias it.
    for e in range(len(rows)):
        fit.weights[e], fit.mean_weights[e] = rows[e], 0.0
        fit.residuals.untargeted[e] = 0.0 if problem.targeted[child, e] else 1.0
    best, squares = math.inf, 0.0
    for done in range(MOST_ROUNDS):
        squares = _solve(fit, k)
        usual = _measure_residuals(fit, rows, distinct, points, k)
        if done == 0:
            _fit_own_mechanisms(fit, rows, distinct, points, k, usual, penalties.parameter)
        baseline, score = _best_baseline(fit, rows, problem.common_variance[child], penalties)
        gain, best = best - score, min(best, score)
        changing = _defer_changes(fit, rows, baseline)
        if (gain < NEGLIGIBLE_GAIN and not changing) or done == MOST_ROUNDS - 1 or len(rows) == 1:
            break
        for e in range(len(rows)):
            weight = fit.precisions[baseline, e]
            fit.weights[e] = rows[e] / fit.residuals.variances[e] if fit.deferred[e] else weight
            fit.mean_weights[e] = weight if fit.states[baseline, e] == INVARIANT else 0.0
    return best + k * penalties.edge, squares


@kernel
def _gather(problem: Problem, fit: Regression, k: int) -> None:
    members = fit.members
    for e in range(len(problem.means)):
        for a in range(k + 1):
            fit.means[e, a] = problem.means[e, members[a]]
            source, target = problem.covariances[e, members[a]], fit.blocks[e, a]
            for b in range(k + 1):
                target[b] = source[members[b]]


@kernel
def _solve(fit: Regression, k: int) -> float:
    """Weighted least squares for the shared coefficients. Returns the residual sum of squares."""
    centre(fit.means, fit.mean_weights, fit.offsets, k + 1)
    for a in range(k + 1):
        for b in range(a & -LANES, k + 1, LANES):
            within, between = repeat(0.0), repeat(0.0)
            for e in range(len(fit.weights)):
                within += fit.weights[e] * load(fit.blocks[e, a], b)
                between += fit.mean_weights[e] * fit.offsets[e, a] * load(fit.offsets[e], b)
            store(fit.factor[a], b, within + between)
    squares = factorise(fit.factor, k + 1)
    store(fit.contrast, k & -LANES, repeat(0.0))
    for a in range(k):
        fit.contrast[a] = fit.factor[a, k]
    solve_upper(fit.factor, fit.contrast, k)
    fit.contrast[k] = -1.0
    return squares


@kernel
def _measure_residuals(
    fit: Regression, rows: Floats, distinct: Floats, points: Floats, k: int
) -> float:
    """Returns the usual variance, in which no environment counts for more than the child's own."""
    residuals, squares, total = fit.residuals, 0.0, 0.0
    for e in range(len(rows)):
        block, terms, levels = fit.blocks[e], repeat(0.0), repeat(0.0)
        for b in range(0, k + 1, LANES):
            gradient, contrast = repeat(0.0), load(fit.contrast, b)
            for a in range(k + 1):
                gradient += fit.contrast[a] * load(block[a], b)
            store(fit.gradients[e], b, gradient)
            terms += contrast * gradient
            levels += contrast * load(fit.means[e], b)
        variance = max(lane_sum(terms), SMALLEST_VARIANCE)
        residuals.means[e] = lane_sum(levels)
        residuals.variances[e] = variance
        squares += rows[e] * min(variance, fit.blocks[e, k, k])
        total += rows[e]
    usual = squares / max(total, 1.0)
    for e in range(len(rows)):
        residuals.own_noise_scores[e] = math.inf
        if distinct[e] >= FEWEST_ROWS_FOR_A_VARIANCE:
            variance = credible_variance(
                residuals.variances[e], fit.blocks[e, k, k], usual, points[e]
            )
            residuals.variances[e] = variance
            residuals.own_noise_scores[e] = _deviance(rows[e], variance)
    return usual


@kernel
def _deviance(rows: float, variance: float) -> float:
    """−2 log-likelihood, less its constant, of rows whose variance is estimated as this."""
    return rows * (math.log(max(variance, SMALLEST_VARIANCE)) + 1)


@kernel
def _fit_own_mechanisms(
    fit: Regression,
    rows: Floats,
    distinct: Floats,
    points: Floats,
    k: int,
    usual: float,
    penalty: float,
) -> None:
    """Each environment's score with coefficients of its own. Needs the first round's solve."""
    variances, scores = fit.residuals.variances, fit.residuals.own_mechanism_scores
    total, least_variance = 0.0, math.inf
    for e in range(len(rows)):
        total += rows[e]
        if distinct[e] >= FEWEST_ROWS_FOR_A_VARIANCE:
            least_variance = min(least_variance, variances[e])
        for a in range(k):
            fit.steps[a, e] = fit.gradients[e, a]
    substitute(fit.factor, fit.steps, k, fit.steps[k], len(rows))
    for e in range(len(rows)):
        n = rows[e]
        scores[e], fit.intervened[e] = math.inf, True
        if k == 0 or distinct[e] < FEWEST_ROWS_FOR_A_VARIANCE or n == total:
            continue
        scores[e] = _deviance(n, fit.blocks[e, k, k]) + HARD_INTERVENTION_PARAMETERS * penalty
        if points[e] < FEWEST_ROWS_FOR_A_VARIANCE + 2 * k:
            continue
        # One Newton step from the pooled fit, which this environment has itself pulled closer.
        step = total * fit.steps[k, e] / (1 - n / total)
        if (
            n * step / variances[e] > NEWTON_SCREEN * k * penalty
            or n * math.log(variances[e] / least_variance) > VARIANCE_SCREEN * k * penalty
        ):
            for a in range(k + 1):
                for b in range(a & -LANES, k + 1, LANES):
                    store(fit.spare[a], b, load(fit.blocks[e, a], b))
            variance = credible_variance(
                factorise(fit.spare, k + 1), fit.blocks[e, k, k], usual, points[e]
            )
            score = _deviance(n, variance) + k * penalty
            if score < scores[e]:
                scores[e], fit.intervened[e] = score, False


@kernel
def _best_baseline(
    fit: Regression, rows: Floats, common_variance: float, penalties: Penalties
) -> tuple[int, float]:
    """The baseline and its score. `fit` gets the states and precisions under each one."""
    # Medians make a start that is robust to a few changed environments.
    intercept = weighted_median(fit.residuals.means, rows)
    median_variance = weighted_median(fit.residuals.variances, rows)
    # No baseline scores under every environment's best fit, with the penalties that none escapes.
    best, best_score, floor, paying = 0, math.inf, 0.0, 0.0
    for e in range(len(rows)):
        if rows[e]:
            own = fit.residuals.own_noise_scores[e]
            floor += min(own, fit.residuals.own_mechanism_scores[e]) if own < math.inf else -own
            paying += fit.residuals.untargeted[e]
    for baseline in range(COMMON_VARIANCE + OWN_VARIANCES if common_variance else COMMON_VARIANCE):
        if len(rows) == 1 and baseline & (OWN_INTERCEPTS | OWN_VARIANCES):
            continue
        least = penalties.baseline_intercept if baseline & OWN_INTERCEPTS else 0.0
        least += penalties.baseline_variance if baseline & OWN_VARIANCES else 0.0
        if floor + paying * least > best_score:
            continue
        variance = common_variance if baseline & COMMON_VARIANCE else median_variance
        score = _choose_states(fit, rows, baseline, intercept, variance, penalties)
        if common_variance and not baseline & COMMON_VARIANCE:
            score += penalties.own_scale
        if score < best_score:
            best, best_score = baseline, score
    return best, best_score


@kernel
def _choose_states(
    fit: Regression,
    rows: Floats,
    baseline: int,
    intercept: float,
    variance: float,
    penalties: Penalties,
) -> float:
    """Choose states, refit the shared intercept and variance, and repeat. Returns the score."""
    residuals, states, precisions = fit.residuals, fit.states[baseline], fit.precisions[baseline]
    own_intercepts, own_variances = baseline & OWN_INTERCEPTS, baseline & OWN_VARIANCES
    intercept_penalty = penalties.baseline_intercept if own_intercepts else penalties.parameter
    variance_penalty = penalties.baseline_variance if own_variances else penalties.parameter
    total = 0.0
    for done in range(MOST_PASSES):
        total, changed = 0.0, done == 0
        log_variance = math.log(variance)
        for e in range(len(rows)):
            n, spread = rows[e], residuals.variances[e]
            square = spread + (residuals.means[e] - intercept) ** 2
            state, score, noise = SHIFTED, math.inf, variance
            if n == 0:
                score = 0.0
            elif own_variances and residuals.own_noise_scores[e] < math.inf:
                if not own_intercepts:
                    state, score, noise = INVARIANT, _deviance(n, square) + variance_penalty, square
            else:
                score = n * (log_variance + spread / variance) + intercept_penalty
                invariant = n * (log_variance + square / variance)
                if invariant <= score and not own_intercepts:
                    state, score = INVARIANT, invariant
            penalty = residuals.untargeted[e] * (intercept_penalty + variance_penalty)
            own_noise = residuals.own_noise_scores[e] + penalty
            if own_noise < score:
                state, score, noise = NOISE_CHANGED, own_noise, spread
            own_mechanism = residuals.own_mechanism_scores[e] + penalty
            if own_mechanism < score:
                state, score, noise = MECHANISM_CHANGED, own_mechanism, math.inf
            changed |= state != states[e]
            states[e], precisions[e] = state, n / noise
            total += score
        if not changed:
            break
        intercept, pooled = _shared_noise(residuals, rows, states, precisions, intercept)
        if pooled and not baseline & (OWN_VARIANCES | COMMON_VARIANCE):
            variance = pooled
    return total


@kernel
def _shared_noise(
    residuals: Residuals, rows: Floats, states: Integers, precisions: Floats, previous: float
) -> tuple[float, float]:
    """The shared intercept, and the shared variance about it, which is 0 with too few rows."""
    total, weight, squares, count = 0.0, 0.0, 0.0, 0.0
    for e in range(len(states)):
        if states[e] == INVARIANT:
            total += precisions[e] * residuals.means[e]
            weight += precisions[e]
    intercept = total / weight if weight else previous
    for e in range(len(states)):
        if states[e] <= SHIFTED:
            offset = residuals.means[e] - intercept if states[e] == INVARIANT else 0.0
            squares += rows[e] * (residuals.variances[e] + offset**2)
            count += rows[e]
    return intercept, squares / count if count >= FEWEST_ROWS_FOR_A_VARIANCE else 0.0


@kernel
def _defer_changes(fit: Regression, rows: Floats, baseline: int) -> bool:
    """Whether any environment of the last solve is better off with coefficients of its own.

    One changed mechanism can bias the shared coefficients so much that this holds for all. So
    only some are taken out of the next solve, and the rest are deferred. Hard interventions go
    first unless they are the majority, and otherwise those that gain more than the average.
    """
    sharing, changing, intervened, total_gain = 0, 0, 0, 0.0
    for e in range(len(rows)):
        sharing += fit.weights[e] > 0
        fit.deferred[e] = fit.weights[e] > 0 and fit.states[baseline, e] == MECHANISM_CHANGED
        if fit.deferred[e]:
            changing += 1
            intervened += fit.intervened[e]
            total_gain += _gain_per_row(fit.residuals, rows, e)
    for e in range(len(rows)):
        if fit.deferred[e] and 0 < 2 * intervened <= sharing:
            fit.deferred[e] = not fit.intervened[e]
        elif fit.deferred[e]:
            gain = _gain_per_row(fit.residuals, rows, e)
            fit.deferred[e] = changing > 1 and gain <= total_gain / changing
    return changing > 0


@kernel
def _gain_per_row(residuals: Residuals, rows: Floats, e: int) -> float:
    return float((residuals.own_noise_scores[e] - residuals.own_mechanism_scores[e]) / rows[e])
