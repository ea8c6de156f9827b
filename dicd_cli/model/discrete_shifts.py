"""In which environments a discrete variable's intercept or coefficients depart from the rest.

Each test is Rao's, of the environment's score under the fit of the rest. Beside a rare event that
overstates the evidence, so it is cut by as much as the likelihood ratio falls short of it.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from dicd_cli.arrays import Floats, Mask
from dicd_cli.model.glm import PRIOR_SCALE, Glm
from dicd_cli.model.regression import FEWEST_POINTS, pseudo_inverses, quadratic, times
from dicd_cli.model.shifts import LEAST_SHIFT, LEVEL, Shifts, Test, against_rest

# Free intercepts would inflate the coefficients where environments are small (Neyman and Scott
# 1948), so their prior has the spread that they show. At this floor it is worth 16 rows of a binary
# variable, which leaves a large environment free.
_LEAST_SPREAD = 0.5

# An environment's own coefficients are fitted only if it has so many rows for each.
_ROWS_EACH = 2

# A direction in which an environment has less information than the prior is not tested.
_LEAST_INFORMATION = PRIOR_SCALE**-2

# A likelihood ratio is not worked out if every p-value is over this.
_WORTH_CHECKING = 0.01


def with_intercepts(pooled: Glm) -> Glm:
    """Refitted with each environment's own, of a spread found by the method of moments."""
    if len(pooled.own) == 1:
        return pooled
    scores, links = pooled.by_environment(1)
    variances = links.diagonal(axis1=1, axis2=2)
    excess = (scores**2 - variances).sum() / np.square(variances).sum().clip(_LEAST_INFORMATION)
    spread = np.sqrt(np.clip(excess, _LEAST_SPREAD**2, PRIOR_SCALE**2))
    return pooled.with_own(1, float(spread)).fitted()


def fitted_on(fit: Glm, environments: Mask) -> Glm:
    """Only these decide the shared parameters. The result has only their rows' weights."""
    if (environments | (fit.rows.counts == 0)).all() or not environments @ fit.rows.counts:
        return fit
    return replace(fit, rows=fit.rows.weighted(environments)).fitted()


def has_rows_for_slopes(fit: Glm) -> Mask:
    own = fit.rows.design.shape[1] * fit.width
    return np.asarray((fit.rows.counts >= FEWEST_POINTS + _ROWS_EACH * own) & (own > fit.width))


def restricted(fit: Glm, environments: Mask) -> Glm:
    """To the rows of these, numbered anew."""
    if environments.all():
        return fit
    return replace(fit, rows=fit.rows.within(environments), own=fit.own[environments]).fitted()


def find_discrete_shifts(fit: Glm) -> Shifts:
    """`fit` has an intercept for each environment. There is no noise to test."""
    rows, count = fit.rows, len(fit.own)
    varies = ~_is_held(fit)
    testable, untested = has_rows_for_slopes(fit) & varies, Test.empty(count)
    mechanism, sharing = untested, varies
    if testable.sum() > 1:
        large, columns = restricted(fit, testable), rows.design.shape[1]
        found, _ = against_rest(lambda rest: _test(large, rest, columns), testable[testable])
        mechanism = Test.empty(count)
        for whole, part in zip(mechanism, found, strict=True):
            whole[testable] = part
        if mechanism.clearly.any():
            sharing = varies & ~mechanism.departs
            if not (sharing & testable).any():  # No two agree, so the largest stands for all.
                sharing = np.arange(count) == (rows.counts * testable).argmax()
    pooled = fit.with_own(0).fitted()
    mean, _ = against_rest(
        lambda rest: _test(pooled, rest & sharing if (rest & sharing).sum() > 1 else rest, 1),
        (rows.counts > 0) & (rows.counts.sum() > FEWEST_POINTS),
    )
    return Shifts(mean, untested, mechanism, sharing, np.empty(0), np.ones(count))


def _is_held(fit: Glm) -> Mask:
    """Where it is constant at a middle value, which no intercept could bring about."""
    rows = fit.rows
    least, most = np.full(len(fit.own), np.inf), np.full(len(fit.own), -np.inf)
    np.minimum.at(least, rows.environments, rows.cells)
    np.maximum.at(most, rows.environments, rows.cells)
    is_inside = (least > least.min()) & (most < most.max()) & (fit.width == 1)
    return np.asarray((least == most) & is_inside & (rows.counts >= 2 * FEWEST_POINTS))


def _test(fit: Glm, rest: Mask, columns: int) -> Test:
    """That an environment has its own coefficients of the first columns, beyond those in `fit`."""
    theirs, free = fitted_on(fit, rest), fit.own.shape[1]
    null = fit if theirs is fit else replace(theirs, rows=fit.rows).fitted(moves_shared=False)
    scores, links = _less_nuisance(*null.by_environment(columns), free)
    information = links[..., free : columns * fit.width]
    # The fit leans towards an environment that is part of it, and is a further error for any other.
    lean = links @ theirs.information.covariance @ links.mT
    variances = information + np.where(rest, -1, 1)[:, None, None] * lean
    inverses, ranks = pseudo_inverses(variances, _LEAST_INFORMATION)
    own_inverses = pseudo_inverses(information, _LEAST_INFORMATION)[0]
    statistic = quadratic(inverses, scores) / theirs.overdispersion
    gaps = np.where(rest[:, None], times(inverses, scores), times(own_inverses, scores))
    size = np.sqrt(np.abs(quadratic(information, gaps)) / np.maximum(fit.rows.counts, 1))
    if columns == fit.width == 1:
        size = np.copysign(size, scores[:, 0])
    if (chdtrc(ranks, statistic) < _WORTH_CHECKING).any():
        start = null.with_own(columns)
        ratios = 2 * (start.fitted(moves_shared=False).own_objectives - start.own_objectives)
        statistic *= np.clip(ratios / quadratic(own_inverses, scores).clip(1e-300), 0, 1)
    p = np.where(ranks > 0, chdtrc(ranks, statistic), np.nan)
    size = np.where(ranks > 0, size, np.nan)
    return Test(size, p, statistic, (p < LEVEL) & (np.abs(size) > LEAST_SHIFT))


def _less_nuisance(scores: Floats, links: Floats, free: int) -> tuple[Floats, Floats]:
    """The efficient scores and information, given that the first `free` parameters are fitted."""
    inverses = np.linalg.inv(links[:, :free, :free] + _LEAST_INFORMATION * np.eye(free))
    slopes = links[:, free:, :free] @ inverses
    scores = scores[:, free:] - times(slopes, scores[:, :free])
    return scores, links[:, free:] - slopes @ links[:, :free]
