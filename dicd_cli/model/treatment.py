"""Doubly robust estimates of a total effect, from cross-fitted regressions.

With x the cause, y the outcome and z the covariates, each estimate has one form:

    θ = mean(d) + Σ α r / Σ α s

For two levels of x it is augmented inverse probability weighting. There d is the difference that
the regression of y predicts for a row, r that regression's residual, s the indicator of the later
level, and α the signed inverse of the chance of the row's own level. For a number it is the
partially linear model: d is 0, and r and s are the residuals of y and x given z, with α ∝ s. See
Chernozhukov and others (2018), "Double/debiased machine learning".

α is centred within each environment or cluster, so that no level of theirs can confound.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri, stdtrit

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.clusters import is_nested
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.model.nuisance import CrossFit, assign_folds

# A row overlaps poorly if its chance of some level is under this share of that level's frequency.
RARELY = 0.1

_FEWEST_GROUPS = 20  # Fewer are too few to fill the folds evenly.
_FEWEST_ROWS = 3  # at each level, for an estimate
_DIFFERENT = 0.01  # the level at which environments are said to differ
_PRIOR_ROWS = 10  # of the pooled variance, in that of each environment
_PRIOR_UNITS = 4  # of the variance that even noise would give, in the robust one
_FIXED = 1e-9  # A cause whose residuals keep less of its variance has none to learn from.


@dataclass(frozen=True, eq=False)
class Study:
    """Rows with no gaps. Each array has one entry for each."""

    cause: Floats  # or the place of its level, in which 0 is the reference
    levels: int  # 0 for a number
    outcomes: Floats  # (outcomes, rows)
    covariates: Floats  # (rows, covariates)
    weights: Floats
    environments: Places
    groups: Places  # whose own levels are no evidence
    units: Places  # that are independent
    has_indicators: bool  # whether the covariates tell all groups apart


class Estimate(NamedTuple):
    value: float
    variance: float
    freedom: float
    rows: int
    reference: float  # the mean outcome at the reference level
    bias_scale: float  # the deviation of r times that of α, which scales a confounder's bias

    @property
    def half_width(self) -> float:
        return float(stdtrit(self.freedom, 0.975) * np.sqrt(self.variance))


# By contrast and then outcome. None where the rows hold no comparison.
Estimates = list[Estimate | None]


class Findings(NamedTuple):
    overall: Estimates
    by_environment: list[Estimates]
    differs: bool  # between the environments
    poor_overlap: Floats  # (levels,), the share of the rows that hardly ever get each
    explained: float  # the share of a numeric cause's variance within groups
    uncompared: int  # the most rows that a contrast loses, since their group lacks a level


class _Terms(NamedTuple):
    """Of each row, as in the formula above."""

    population: Floats  # its weight in the mean of d
    d: Floats
    alpha: Floats
    r: Floats
    s: Floats
    reference: Floats  # what the regression predicts at that level


def estimate(study: Study, of_treated: bool, seed: int) -> Findings:
    strata = study.cause.astype(np.intp) * bool(study.levels)
    strata = strata * (study.environments.max() + 1) + study.environments
    # A level that is estimated from a small group gives its rows away, so they share a fold.
    is_by_group = not study.has_indicators and study.groups.max() >= _FEWEST_GROUPS
    folds = assign_folds(
        study.groups if is_by_group else study.units, strata, np.random.default_rng(seed)
    )
    ends = np.column_stack([study.cause, *study.outcomes])
    fit = CrossFit(study.covariates, ends, study.weights, folds, seed)
    poor, explained, uncompared = np.zeros(study.levels), 0.0, 0
    if study.levels:
        chances = _propensities(study, fit)
        poor = (chances < RARELY * chances.mean(axis=1, keepdims=True)).mean(axis=1)
        terms = list(_of_levels(study, fit, chances, of_treated))
        present = [x for x in range(1, study.levels) if (study.cause == x).any()]
        uncompared = max(int((~_has_both(study, x)).sum()) for x in present)
    else:
        terms = list(_of_number(study, fit))
        within = _centred(study.cause, study.groups, study.weights)
        unit = np.abs(within).max() or 1
        explained = 1 - float(
            np.square(terms[0].s / unit).sum() / max(np.square(within / unit).sum(), 1)
        )
    members, overall, parts, differs = rows_by_environment(study.environments), [], [], []
    for own in terms:
        noise = float(np.average(own.r**2, weights=(own.alpha != 0) + _FIXED))
        parts.append([_solve(own, noise, study, rows) for rows in members])
        differs.append(_differ(parts[-1]))
        own = own if study.levels else _reweighted(own, study.environments, differs[-1])
        overall.append(_solve(own, noise, study, np.arange(len(folds))))
    by_environment = [list(each) for each in zip(*parts, strict=True)]
    overall = [None] * len(terms) if explained > 1 - _FIXED else overall
    return Findings(overall, by_environment, any(differs), poor, explained, uncompared)


def _differ(estimates: Estimates) -> bool:
    """By Cochran's Q, with each error widened as its interval is."""
    known = [(x.value, x.half_width / ndtri(0.975)) for x in estimates if x and x.variance]
    if len(known) < 2:
        return False
    values, errors = np.transpose(known)
    mean = np.average(values, weights=(errors.min() / errors) ** 2)
    return bool(chdtrc(len(known) - 1, np.square((values - mean) / errors).sum()) < _DIFFERENT)


def _reweighted(terms: _Terms, environments: Places, by_rows: bool) -> _Terms:
    """Environments count by their precision. If their slopes differ, they count by their rows."""
    residuals = (
        terms.s
        if by_rows
        else terms.r - terms.s * (terms.alpha @ terms.r) / (terms.alpha @ terms.s or 1)
    )
    squares = np.square(residuals / (np.abs(residuals).max() or 1)) + _FIXED**2
    variances = np.bincount(environments, squares) + _PRIOR_ROWS * squares.mean()
    variances /= np.bincount(environments) + _PRIOR_ROWS
    return terms._replace(alpha=terms.alpha / variances[environments])


def _of_number(study: Study, fit: CrossFit) -> Iterator[_Terms]:
    groups, weights = study.groups, study.weights
    cause, *outcomes = _less_levels(study, fit, np.vstack([study.cause, study.outcomes]))
    s = _centred(cause - fit.means(cause), groups, weights)
    s *= _varies(study.cause, groups)
    alpha, zero = weights * s / (np.abs(s).max() or 1), np.zeros(len(s))
    for outcome in outcomes:
        r = _centred(outcome - fit.means(outcome), groups, weights)
        yield _Terms(weights, zero, alpha, r, s, zero)


def _less_levels(study: Study, fit: CrossFit, targets: Floats) -> Floats:
    if study.has_indicators:
        return targets
    indicators = study.cause == np.arange(1, study.levels)[:, None]
    return fit.less_levels(targets, indicators.astype(float), study.groups)


def _propensities(study: Study, fit: CrossFit) -> Floats:
    """(levels, rows)"""
    found = [fit.chances(study.cause == level) for level in range(study.levels == 2, study.levels)]
    chances = np.array([1 - found[0], *found] if study.levels == 2 else found).clip(_FIXED)
    return np.asarray(chances / chances.sum(axis=0))


def _of_levels(study: Study, fit: CrossFit, chances: Floats, of_treated: bool) -> Iterator[_Terms]:
    levels, rows = study.cause.astype(np.intp), np.arange(len(study.cause))
    outcomes = _less_levels(study, fit, study.outcomes)
    means = fit.means_at_levels(outcomes, levels, study.levels)
    # The floor of Gruber and others (2022), which falls as the rows grow, and here with frequency.
    floors = 5 / np.sqrt(len(rows)) / np.log(len(rows)) * 2 * chances.mean(axis=1)
    own = np.maximum(chances, floors[:, None].clip(None, RARELY))[levels, rows]
    for level in range(1, study.levels):
        weights, is_level = study.weights * _has_both(study, level), levels == level
        compared = weights * (is_level | (levels == 0))
        inverses = np.where(is_level, 1, chances[level] / own) if of_treated else 1 / own
        alpha = compared * _centred(np.where(is_level, inverses, -inverses), study.groups, compared)
        population = weights * is_level if of_treated else weights
        s = _centred(is_level * 1.0, study.groups, compared)
        for outcome, mean in zip(outcomes, means, strict=True):
            r = _centred(outcome - mean[levels, rows], study.groups, compared)
            reference = outcome - mean[levels, rows] + mean[0]
            yield _Terms(population, mean[level] - mean[0], alpha, r, s, reference)


def _has_both(study: Study, level: int) -> Mask:
    """(rows,): whether its group has the level and the reference."""
    counts = [np.bincount(study.groups, study.cause == each) for each in (0, level)]
    return np.asarray((np.minimum(*counts) > 0)[study.groups])


def _varies(values: Floats, groups: Places) -> Mask:
    """(rows,): whether they do in its group."""
    one = np.empty(groups.max() + 1)
    one[groups] = values
    return np.asarray((np.bincount(groups, values != one[groups]) > 0)[groups])


def _centred(values: Floats, groups: Places, weights: Floats) -> Floats:
    totals = np.bincount(groups, weights)
    return np.asarray(values - (np.bincount(groups, weights * values) / (totals + 1e-300))[groups])


def _solve(terms: _Terms, noise: float, study: Study, rows: Places) -> Estimate | None:
    """`noise` is the mean square of r in all rows."""
    population, d, alpha, r, s, reference = (each[rows] for each in terms)
    fewest = min(np.count_nonzero(alpha[side]) for side in (s > 0, s < 0))
    if fewest < _FEWEST_ROWS or (total := alpha @ s) <= 0:
        return None
    shares, alpha = population / population.sum(), alpha / total
    plain, correction = shares @ d, alpha @ r
    errors = r - correction * s
    units, groups = (
        np.unique(x[rows], return_inverse=True)[1] for x in (study.units, study.groups)
    )
    if not is_nested(groups, units):  # Centring took a degree of freedom from each group.
        sizes = np.bincount(groups, alpha != 0)[groups]
        errors *= np.sqrt(sizes / np.maximum(sizes - 1, 1))
    robust = np.square(np.bincount(units, shares * (d - plain) + alpha * errors)).sum()
    # Satterthwaite's degrees of freedom: a few heavy units are as few as they are.
    loads = np.bincount(units, np.square(alpha / np.abs(alpha).max()))
    if (freedom := loads.sum() ** 2 / (loads @ loads) - 1) < _FIXED and not units.any():
        return None
    freedom = max(freedom, 1)
    # With few units the sandwich is often too small, so what even noise would give is blended in.
    even = (alpha @ alpha) * min(noise, np.inf if study.levels else np.mean(errors**2))
    variance = (robust * (freedom + 1) + _PRIOR_UNITS * max(even, robust)) / (
        freedom + _PRIOR_UNITS
    )
    bias_scale = np.sqrt(
        (alpha @ alpha) * np.square(errors[alpha != 0]).mean() * (alpha != 0).sum()
    )
    reference_mean = shares @ (reference - correction * (s > 0))
    return Estimate(
        float(plain + correction),
        float(variance),
        float(freedom),
        int(np.count_nonzero(alpha)),
        float(reference_mean),
        float(bias_scale),
    )


def pooled(copies: Sequence[Estimate | None]) -> Estimate | None:
    """Rubin's rules, for estimates from several imputations, or from several draws of the folds."""
    known = [each for each in copies if each]
    if len(known) < 2:
        return known[0] if known else None
    mean = Estimate(*np.mean(known, axis=0).tolist())
    between = float(np.var([each.value for each in known], ddof=1)) * (1 + 1 / len(known))
    variance = mean.variance + between
    spread = mean.variance**2 / mean.freedom + between**2 / (len(known) - 1)
    freedom = variance**2 / spread if spread else mean.freedom
    return mean._replace(variance=variance, freedom=freedom, rows=known[0].rows)


def robustness(size: float, bias_scale: float) -> float:
    """The share of the residual variance, of both ends, by which a confounder makes such a bias.

    It is the robustness value of Cinelli and Hazlett (2020), with the bound on bias of Chernozhukov
    and others (2022), "Long story short".
    """
    if size <= 0 or not bias_scale:
        return float(size > 0)
    return float(2 / (1 + np.sqrt(1 + 4 * (bias_scale / size) ** 2)))


def e_value(risk: float, other: float) -> float | None:
    """The risk ratio with both ends by which a confounder explains two risks' difference.

    See VanderWeele and Ding (2017).
    """
    if not 0 < min(risk, other) <= max(risk, other) < 1:
        return None
    ratio = max(risk, other) / min(risk, other)
    return float(ratio + np.sqrt(ratio * (ratio - 1)))
