"""In which environments a variable's mechanism, mean or noise departs from the rest.

"The rest" is the environments that agree. Starting from all, the one that departs most is set
aside, and so on until none of those left departs from the others.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import fdtr, fdtrc

from dicd_cli.arrays import Floats, Mask
from dicd_cli.model.family import Family, times

# Of each of the three tests. A table has hundreds of pairs of a variable and an environment.
LEVEL = 0.001

# With enough rows everything differs, so a departure must also be this large: in noise standard
# deviations for the mean and the mechanism, and as a ratio of them for the noise.
LEAST_SHIFT = 0.15
LEAST_RATIO = 1.15

GAUSSIAN_KURTOSIS = 3.0

# With many environments, this share of them can be set aside at once.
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

    @property
    def any(self) -> Mask:
        return self.mean.departs | self.noise.departs | self.mechanism.departs


def find_shifts(family: Family, kurtosis: float) -> Shifts:
    """`kurtosis` is that of the noise. Long tails make a variance less certain."""
    testable, everywhere = family.is_testable, np.ones(len(family.counts), bool)
    with np.errstate(divide="ignore", invalid="ignore"):
        has_noise = testable & (not family.two_valued)
        noise, quiet = _against_rest(partial(_noise_test, family, kurtosis), has_noise)
        unit = _mean_variance(family, quiet) if quiet.any() else family.pooled_noise
        mechanism, sharing = _against_rest(
            partial(_mechanism_test, family, unit), testable & (family.ranks > 0)
        )
        weights = family.counts / family.noise * (sharing if sharing.any() else everywhere)
        mean, _ = _against_rest(partial(_mean_test, family, unit, weights), everywhere)
    return Shifts(mean, noise, mechanism)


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


def _mean_variance(family: Family, rest: Mask) -> float:
    return float(np.average(family.noise[rest], weights=family.freedom[rest]))


def _noise_test(family: Family, kurtosis: float, rest: Mask) -> Test:
    """An F test, with the degrees of freedom that give a variance its true standard error."""
    freedom, others = family.freedom, _of_others(family.freedom, rest)
    usual = _of_others(freedom * family.noise, rest) / others
    ratio = np.where(family.totals > 0, family.noise / usual, 0)
    worth = (GAUSSIAN_KURTOSIS - 1) / (max(kurtosis, GAUSSIAN_KURTOSIS) - 1)
    arguments = worth * freedom, worth * others, family.noise / usual
    p = np.minimum(2 * np.minimum(fdtr(*arguments), fdtrc(*arguments)), 1)
    distance = np.abs(np.log(family.noise / usual))
    departs = (p < LEVEL) & (distance > 2 * math.log(LEAST_RATIO))
    return Test(np.sqrt(ratio), p, distance**2 / (1 / freedom + 1 / others), departs)


def _mechanism_test(family: Family, unit: float, rest: Mask) -> Test:
    """Chow's test, with each environment weighted by its own noise."""
    weights = family.counts / family.noise
    of_others = family.fit_on_others(weights * rest)
    gaps = family.own_changes - of_others
    own = weights[:, None, None] * family.inputs
    pull = times(own, gaps)
    # The share of an environment's gap that a joint fit would close counts for nothing.
    joint = np.asarray(np.linalg.pinv(own + _of_others(own, rest), hermitian=True), float)
    statistic = np.maximum((pull * (gaps - times(joint, pull))).sum(axis=1), 0)
    freedom = np.minimum(family.freedom, _of_others(family.freedom, rest))
    p = fdtrc(family.ranks, freedom, statistic / family.ranks)
    size = np.sqrt(np.maximum((gaps * times(family.inputs, gaps)).sum(axis=1), 0) / unit)
    return Test(size, p, statistic, (p < LEVEL) & (size > LEAST_SHIFT))


def _mean_test(family: Family, unit: float, weights: Floats, rest: Mask) -> Test:
    """A t test of the residual's mean, with the error of the shared slopes."""
    changes, slope_errors = family.fit_on(weights)
    counts, others = family.counts, _of_others(family.counts, rest)
    levels = family.levels - family.input_means @ changes
    gaps = levels - _of_others(counts * levels, rest) / others
    centres = _of_others(counts[:, None] * family.input_means, rest) / others[:, None]
    offsets = family.input_means - centres
    spreads = np.maximum(family.spreads_under(changes), family.noise)
    variances = spreads / counts + _of_others(counts * spreads, rest) / others**2
    statistic = gaps**2 / (variances + (offsets @ slope_errors * offsets).sum(axis=1))
    freedom = np.where(family.is_testable, family.freedom, max(family.freedom.sum(), 1))
    p, size = fdtrc(1, freedom, statistic), gaps / math.sqrt(unit)
    return Test(size, p, statistic, (p < LEVEL) & (np.abs(size) > LEAST_SHIFT))
