"""In which environments a variable's mechanism, mean or noise departs from the rest.

"The rest" is the environments that agree. Starting from all, the one that departs most is set
aside, and so on until none of those left departs from the others.

A small environment's own variance is too low where skewed noise spared it a far row, and the pooled
variance too low where it got one. So the tests of the mean and the mechanism take the larger.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, fdtr, fdtrc, ndtri

from dicd_cli.arrays import Floats, Mask
from dicd_cli.model.regression import (
    FEWEST_POINTS,
    Regression,
    bounded_precisions,
    quadratic,
    times,
    weighted_median,
    weighted_sum,
)
from dicd_cli.model.residuals import Residuals, least_excess, relative_efficiency

# Of each of the three tests. A table has hundreds of pairs of a variable and an environment.
LEVEL = 0.001

# Of a claim about all of a variable's environments. With up to ten, any departure reaches it.
CLEAR_LEVEL = 0.02

# With enough rows everything differs, so a departure must also be this large: in noise standard
# deviations for the mean and the mechanism, and as a ratio of them for the noise.
LEAST_SHIFT = 0.15
LEAST_RATIO = 1.15

# With many environments, this share of them can be set aside at once, which keeps the rounds few.
_AT_ONCE = 0.05

# No variance is taken to be under the pooled one, which is worth so many degrees of freedom more.
_POOLED_FREEDOM = 10


class Test(NamedTuple):
    """Every array is (environments,), and NaN where there is no test."""

    size: Floats
    p: Floats
    statistic: Floats  # orders the environments where p underflows
    departs: Mask

    @classmethod
    def empty(cls, environments: int) -> "Test":
        size, p, statistic = np.full((3, environments), np.nan)
        return cls(size, p, statistic, np.zeros(environments, bool))

    @property
    def chance(self) -> float:
        """The p-value that no environment departs, by the least p or by the sum of chi-squares."""
        if not self.departs.any():
            return 1.0
        p = self.p[np.isfinite(self.p)]
        # Each is held against the others, which takes one degree of freedom.
        freedom = max(len(p) - 1, 1)
        together = chdtrc(freedom, np.square(ndtri(p / 2)).mean() * freedom)
        return min(1.0, 2 * len(p) * float(p.min()), 2 * float(together))

    @property
    def clearly(self) -> Mask:
        """`departs`, unless so many environments would show as much by chance."""
        return self.departs & (self.chance < CLEAR_LEVEL)


class Shifts(NamedTuple):
    mean: Test
    noise: Test
    mechanism: Test
    reference: Mask  # the environments that share one set of coefficients
    variances: Floats  # of the noise: each environment's own if it departs, and last the rest's
    precisions: Floats  # (environments,), a row's weight in a fit of several

    @property
    def tests(self) -> tuple[Test, Test, Test]:
        return self.mean, self.noise, self.mechanism

    @property
    def any(self) -> Mask:
        return self.mean.departs | self.noise.departs | self.mechanism.departs


def find_shifts(
    fit: Regression, residuals: Residuals, is_seen: Mask, of_level: float, of_noise: float
) -> Shifts:
    """`is_seen` marks the environments that have evidence on the variable, given its parents.

    The last two are the shares of the fit's rows that count for a level and for a variance.
    """
    testable, everywhere = fit.is_testable, np.ones(len(fit.counts), bool)
    # Where the variable is held constant it has no noise, which says nothing of the others'.
    varies = fit.totals > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        noise, quiet = against_rest(_noise_test(fit, residuals, of_noise), testable)
        quiet = quiet if (is_noisy := noise.clearly).any() else testable
        unit = _mean_variance(fit, quiet) if quiet.any() else fit.pooled_noise
        usual = _mean_variance(fit, own) if (own := quiet & varies).any() else fit.pooled_noise
        variances = np.where(is_noisy | testable & ~varies, fit.noise, usual)
        precisions = bounded_precisions(1 / variances, fit.counts * varies, fit.points)

        slopes = _MechanismTest(fit, residuals, precisions, unit)
        mechanism, sharing = against_rest(slopes, testable & (fit.ranks > 0))
        sharing = sharing if (is_changed := mechanism.clearly).any() else everywhere
        levels = _mean_test(fit, residuals, precisions, unit, sharing, of_level)
        mean, _ = against_rest(levels, is_seen)
        reference = _reference(fit, slopes, is_changed)
    return Shifts(mean, noise, mechanism, reference, np.append(variances, usual), precisions)


def _reference(fit: Regression, test: "_MechanismTest", departs: Mask) -> Mask:
    """The environments that agree, if there are two or more and the inputs have an effect there.

    Otherwise it is the most typical of those in which they have one, with any that agree with it.
    So neither interventions that cut the variable off, however many, nor an average of unlike
    slopes give the shared coefficients.
    """
    varies = (fit.totals > 0) | ~fit.is_testable  # The others are held constant.
    agreeing = varies & ~departs
    if not (varies & departs).any():
        return agreeing if agreeing.any() else ~departs
    if (agreeing & fit.is_testable).sum() > 1 and test.has_effect(agreeing):
        return agreeing
    acting = varies & (fit.points >= FEWEST_POINTS) & test.has_own_effect()
    if not acting.any():
        return varies
    slopes = fit.own_changes
    typical = [weighted_median(each, fit.counts * acting) for each in slopes.T]
    distances = np.square(slopes - typical).sum(axis=1)
    anchor = np.arange(len(acting)) == np.where(acting, distances, np.inf).argmin()
    return np.asarray(anchor | varies & fit.is_testable & ~test(anchor).departs)


def against_rest(test: Callable[[Mask], Test], testable: Mask) -> tuple[Test, Mask]:
    """The last test, and the rest. If no two agree, each is held against all the others."""
    if testable.sum() < 2:
        return Test.empty(len(testable)), testable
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


def _noise_test(fit: Regression, residuals: Residuals, share: float) -> Callable[[Mask], Test]:
    """F tests of the residuals and of their normal scores, and the larger of the two p-values.

    The first has the degrees of freedom that give a variance its true standard error, but one
    outlier can mislead it. The second is exact for any noise, but a shifted level can mislead it.
    """
    freedom = fit.freedom * min(relative_efficiency(residuals.kurtosis()), 1)
    score_variances, score_freedom = residuals.score_variances(*_misplaced(fit, residuals))

    def compare(variances: Floats, freedom: Floats, rest: Mask) -> tuple[Floats, Floats]:
        others = _of_others(freedom := freedom * share, rest)
        ratio = variances * others / _of_others(freedom * variances, rest)
        below, above = fdtr(freedom, others, ratio), fdtrc(freedom, others, ratio)
        return ratio, 2 * np.minimum(below, above)

    def test(rest: Mask) -> Test:
        ratio, p = compare(fit.noise, freedom, rest)
        p = np.maximum(p, compare(score_variances, score_freedom, rest)[1])
        distance = np.abs(np.log(ratio))
        departs = (p < LEVEL) & (distance > 2 * math.log(LEAST_RATIO))
        statistic = distance**2 / (1 / fit.freedom + 1 / _of_others(fit.freedom, rest))
        return Test(np.sqrt(ratio * (fit.totals > 0)), p, statistic, departs)

    return test


def _misplaced(fit: Regression, residuals: Residuals) -> tuple[Mask, Mask]:
    """Where the pooled level, and where the pooled slopes, are clearly not an environment's own."""
    levels = fit.residual_means - weighted_median(fit.residual_means, fit.counts)
    spreads = np.maximum(fit.residual_variances, fit.pooled_noise)
    own_level = fit.counts * levels**2 > spreads * chdtri(1, LEVEL)
    if not len(fit.pooled_slopes):
        return own_level, np.zeros_like(own_level)
    # The pooled slopes have an error too, which one far row can make the larger.
    errors = fit.inputs @ residuals.hc3.sum(axis=0) @ fit.inputs / fit.counts.sum() ** 2
    variances = residuals.hc3 + errors * fit.counts[:, None, None] ** 2
    gains = fit.counts * quadratic(fit.inputs, fit.own_changes)
    noise = np.fmax(quadratic(variances, fit.own_changes) / gains, fit.pooled_noise)
    return own_level, fit.is_testable & (gains > noise * chdtri(fit.ranks, LEVEL))


class _MechanismTest:
    """Chow's test, with each environment weighted by its noise, and sandwich errors."""

    def __init__(
        self, fit: Regression, residuals: Residuals, precisions: Floats, unit: float
    ) -> None:
        self._fit, self._weights, self._unit = fit, fit.counts * precisions, unit
        # Each environment's information, and two estimates of the variance of its score.
        self._information = self._weights[:, None, None] * fit.inputs
        self._hc2, self._hc3 = (
            precisions[:, None, None] ** 2 * each for each in (residuals.hc2, residuals.hc3)
        )

    def __call__(self, rest: Mask) -> Test:
        fit, own = self._fit, self._information
        gaps = fit.own_changes - fit.fit_on_others(self._weights * rest)
        others, others_hc2 = _of_others(own, rest), _of_others(self._hc2, rest)
        # A joint fit would move the others' slopes by one part of the gap, and its own by the rest.
        joint = np.asarray(np.linalg.pinv(own + others, hermitian=True), float)
        theirs = times(joint, times(own, gaps))
        mine = gaps - theirs
        my_gain, their_gain = quadratic(own, mine), quadratic(others, theirs)
        excess = quadratic(others_hc2 + self._hc2, mine) / quadratic(others + own, mine)
        variance = np.maximum(quadratic(self._hc3, mine), my_gain * least_excess(excess, fit))
        variance += np.maximum(quadratic(_of_others(self._hc3, rest), theirs), their_gain)
        statistic = np.where(variance > 0, (my_gain + their_gain) ** 2 / variance, 0)
        freedom = np.minimum(fit.freedom, _of_others(fit.freedom, rest))
        p = fdtrc(fit.ranks, freedom + _POOLED_FREEDOM, statistic / fit.ranks)
        size = np.sqrt(np.maximum(quadratic(fit.inputs, gaps), 0) / self._unit)
        return Test(size, p, statistic, (p < LEVEL) & (size > LEAST_SHIFT))

    def has_effect(self, environments: Mask) -> bool:
        """Whether the slopes that these share differ from 0."""
        fit = self._fit
        slopes = fit.pooled_slopes + fit.fit_on(self._weights * environments)[0]
        information, hc3 = (
            each[environments].sum(axis=0) for each in (self._information, self._hc3)
        )
        return bool(_is_effect(slopes, information, hc3, environments @ fit.counts))

    def has_own_effect(self) -> Mask:
        slopes = self._fit.pooled_slopes + self._fit.own_changes
        return _is_effect(slopes, self._information, self._hc3, self._fit.counts)


def _is_effect(slopes: Floats, information: Floats, hc3: Floats, rows: Floats) -> Mask:
    """Wald's test, at the level and least size of any departure."""
    gain = quadratic(information, slopes)
    wald = gain**2 / np.maximum(quadratic(hc3, slopes), gain)
    return np.asarray((gain > LEAST_SHIFT**2 * rows) & (chdtrc(slopes.shape[-1], wald) < LEVEL))


def _mean_test(
    fit: Regression,
    residuals: Residuals,
    precisions: Floats,
    unit: float,
    sharing: Mask,
    share: float,
) -> Callable[[Mask], Test]:
    """A t test of the residual's mean, with the error of the slopes of the `sharing`."""
    counts, weights = fit.counts, precisions * sharing
    changes, inverse = fit.fit_on(counts * weights)
    slope_errors = inverse @ weighted_sum(weights**2, residuals.hc2) @ inverse
    levels = fit.residual_means - fit.input_means @ changes
    own = fit.variances_under(changes) * counts / np.maximum(counts - 1, 1)
    spreads = np.maximum(own, 1 / precisions)

    def test(rest: Mask) -> Test:
        others = _of_others(counts, rest)
        gaps = levels - _of_others(counts * levels, rest) / others
        offsets = (
            fit.input_means - _of_others(counts[:, None] * fit.input_means, rest) / others[:, None]
        )
        variances = spreads / counts + _of_others(counts * spreads, rest) / others**2
        statistic = gaps**2 / (variances / share + quadratic(slope_errors, offsets))
        freedom = np.minimum(counts - 1 + _POOLED_FREEDOM, max(fit.freedom.sum(), 1))
        p, size = fdtrc(1, freedom, statistic), gaps / math.sqrt(unit)
        return Test(size, p, statistic, (p < LEVEL) & (np.abs(size) > LEAST_SHIFT))

    return test
