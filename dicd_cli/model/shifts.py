"""In which environments a variable's mechanism, mean or noise departs from the rest.

"The rest" is the environments that agree. Starting from all, the one that departs most is set
aside, and so on until none of those left departs from the others.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtr, fdtrc

from dicd_cli.arrays import Floats, Mask
from dicd_cli.model.regression import GAUSSIAN_KURTOSIS, Regression, times

# Of each of the three tests. A table has hundreds of pairs of a variable and an environment.
LEVEL = 0.001

# With enough rows everything differs, so a departure must also be this large: in noise standard
# deviations for the mean and the mechanism, and as a ratio of them for the noise.
LEAST_SHIFT = 0.15
LEAST_RATIO = 1.15

# With many environments, this share of them can be set aside at once, which keeps the rounds few.
_AT_ONCE = 0.05


class Test(NamedTuple):
    """Every array is (environments,), and NaN where there is no test."""

    size: Floats
    p: Floats
    statistic: Floats  # orders the environments where p underflows
    departs: Mask


class Shifts(NamedTuple):
    mean: Test
    noise: Test
    mechanism: Test
    reference: Mask  # the environments that share one set of coefficients
    variances: Floats  # of the noise: each environment's own if it departs, and last the rest's

    @property
    def tests(self) -> tuple[Test, Test, Test]:
        return self.mean, self.noise, self.mechanism

    @property
    def any(self) -> Mask:
        return self.mean.departs | self.noise.departs | self.mechanism.departs


def find_shifts(fit: Regression, kurtosis: float) -> Shifts:
    """`kurtosis` is that of the noise. Long tails make a variance less certain."""
    testable, everywhere = fit.is_testable, np.ones(len(fit.counts), bool)
    with np.errstate(divide="ignore", invalid="ignore"):
        has_noise = testable & (not fit.is_binary)
        noise, quiet = _against_rest(partial(_noise_test, fit, kurtosis), has_noise)
        unit = _mean_variance(fit, quiet) if quiet.any() else fit.pooled_noise
        mechanism, sharing = _against_rest(
            partial(_mechanism_test, fit, unit), testable & (fit.ranks > 0)
        )
        weights = fit.counts / fit.noise * (sharing if sharing.any() else everywhere)
        mean, _ = _against_rest(partial(_mean_test, fit, unit, weights), everywhere)
        reference = _reference(fit, unit, mechanism.departs)
    # Where the variable is held constant it has no noise, which says nothing of the others'.
    varies = fit.totals > 0
    usual = _mean_variance(fit, own) if (own := quiet & varies).any() else fit.pooled_noise
    variances = np.where(noise.departs | testable & ~varies & ~fit.is_binary, fit.noise, usual)
    return Shifts(mean, noise, mechanism, reference, np.append(variances, usual))


def _reference(fit: Regression, unit: float, departs: Mask) -> Mask:
    """The environments that agree, if there are two or more and the inputs have an effect there.

    Otherwise it is the largest in which they have one, with any that agree with it. So neither
    interventions that cut the variable off, however many, nor an average of unlike slopes give
    the shared coefficients.
    """
    varies = (fit.totals > 0) | ~fit.is_testable | fit.is_binary  # The others are held constant.
    agreeing = varies & ~departs
    if not (varies & departs).any():
        return agreeing if agreeing.any() else ~departs
    if (agreeing & fit.is_testable).sum() > 1 and _has_effect(fit, agreeing):
        return agreeing
    largest_first = np.lexsort((fit.noise / fit.totals, -fit.counts))
    alone = (np.arange(len(varies)) == place for place in largest_first if varies[place])
    if (anchor := next((each for each in alone if _has_effect(fit, each)), None)) is None:
        return varies
    return np.asarray(anchor | varies & ~_mechanism_test(fit, unit, anchor).departs)


def _has_effect(fit: Regression, environments: Mask) -> bool:
    """Wald's test of the shared slopes, at the level and least size of any departure."""
    weights = environments * fit.counts / fit.noise
    slopes = fit.pooled_slopes + fit.fit_on(weights)[0]
    wald = slopes @ np.tensordot(weights, fit.inputs, axes=1) @ slopes
    is_large = wald > LEAST_SHIFT**2 * (environments @ fit.counts)
    return bool(is_large and chdtrc(len(slopes), wald) < LEVEL)


def _against_rest(test: Callable[[Mask], Test], testable: Mask) -> tuple[Test, Mask]:
    """The last test, and the rest. If no two agree, each is held against all the others."""
    if testable.sum() < 2:
        nothing = np.full(len(testable), np.nan)
        return Test(nothing, nothing, nothing, np.zeros_like(testable)), testable
    rest = testable.copy()
    first = found = test(rest)
    while (departing := np.flatnonzero(found.departs & rest)).size:
        worst = departing[np.argsort(-found.statistic[departing], kind="stable")]
        rest[worst[: math.ceil(_AT_ONCE * rest.sum())]] = False
        if rest.sum() < 2:
            found, rest = first, testable
            break
        found = test(rest)
    size, p, statistic = (np.where(testable, each, np.nan) for each in found[:3])
    return Test(size, p, statistic, found.departs & testable), rest


def _of_others(values: Floats, rest: Mask) -> Floats:
    """For each environment, the sum over the rest without it. Environments are the first axis."""
    own = (values.T * rest).T
    return np.asarray(own.sum(axis=0) - own)


def _mean_variance(fit: Regression, rest: Mask) -> float:
    return float(np.average(fit.noise[rest], weights=fit.freedom[rest]))


def _noise_test(fit: Regression, kurtosis: float, rest: Mask) -> Test:
    """An F test, with the degrees of freedom that give a variance its true standard error."""
    freedom, others = fit.freedom, _of_others(fit.freedom, rest)
    usual = _of_others(freedom * fit.noise, rest) / others
    ratio = np.where(fit.totals > 0, fit.noise / usual, 0)
    worth = (GAUSSIAN_KURTOSIS - 1) / (max(kurtosis, GAUSSIAN_KURTOSIS) - 1)
    arguments = worth * freedom, worth * others, fit.noise / usual
    p = np.minimum(2 * np.minimum(fdtr(*arguments), fdtrc(*arguments)), 1)
    distance = np.abs(np.log(fit.noise / usual))
    departs = (p < LEVEL) & (distance > 2 * math.log(LEAST_RATIO))
    return Test(np.sqrt(ratio), p, distance**2 / (1 / freedom + 1 / others), departs)


def _mechanism_test(fit: Regression, unit: float, rest: Mask) -> Test:
    """Chow's test, with each environment weighted by its own noise."""
    weights = fit.counts / fit.noise
    of_others = fit.fit_on_others(weights * rest)
    gaps = fit.own_changes - of_others
    own = weights[:, None, None] * fit.inputs
    pull = times(own, gaps)
    # The share of an environment's gap that a joint fit would close counts for nothing.
    joint = np.asarray(np.linalg.pinv(own + _of_others(own, rest), hermitian=True), float)
    statistic = np.maximum((pull * (gaps - times(joint, pull))).sum(axis=1), 0)
    freedom = np.minimum(fit.freedom, _of_others(fit.freedom, rest))
    p = fdtrc(fit.ranks, freedom, statistic / fit.ranks)
    size = np.sqrt(np.maximum((gaps * times(fit.inputs, gaps)).sum(axis=1), 0) / unit)
    return Test(size, p, statistic, (p < LEVEL) & (size > LEAST_SHIFT))


def _mean_test(fit: Regression, unit: float, weights: Floats, rest: Mask) -> Test:
    """A t test of the residual's mean, with the error of the shared slopes."""
    changes, slope_errors = fit.fit_on(weights)
    counts, others = fit.counts, _of_others(fit.counts, rest)
    levels = fit.residual_means - fit.input_means @ changes
    gaps = levels - _of_others(counts * levels, rest) / others
    centres = _of_others(counts[:, None] * fit.input_means, rest) / others[:, None]
    offsets = fit.input_means - centres
    spreads = np.maximum(fit.variances_under(changes), fit.noise)
    variances = spreads / counts + _of_others(counts * spreads, rest) / others**2
    statistic = gaps**2 / (variances + (offsets @ slope_errors * offsets).sum(axis=1))
    freedom = np.where(fit.is_testable, fit.freedom, max(fit.freedom.sum(), 1))
    p, size = fdtrc(1, freedom, statistic), gaps / math.sqrt(unit)
    return Test(size, p, statistic, (p < LEVEL) & (np.abs(size) > LEAST_SHIFT))
