"""Measurement invariance: which items work differently in which environments.

Environments may differ in their latents, which moves all of a latent's items in proportion to
their loadings. So the means of the items in environment e are

    ν + Λ α[e] + δ[e]

where δ is 0 for an invariant item. Loadings have the same form, with a latent's scale as α, and so
has the noise, with no α. Weighted least squares gives a score test of each δ. The worst is set
free, and the rest are tested again, until none departs.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.model.factors.cfa import Estimates, Solution
from dicd_cli.model.factors.items import Items, Margins
from dicd_cli.model.factors.pattern import Pattern
from dicd_cli.model.shifts import LEAST_RATIO, LEVEL

# The chance that invariant items give any departure, in each of the three tests.
_TABLE_LEVEL = 0.01

# With enough rows every item differs. These are the least that count, in its standard deviations.
LEAST_INTERCEPT = 0.2
LEAST_LOADING = 0.15

# With many environments, this share of them can be set free at once, which keeps the rounds few.
_AT_ONCE = 0.05

# With fewer rows, an environment's mean is too far from normal for a test.
_FEWEST_ROWS = 5

# Of the variance that an estimate would have alone: with less left over, nothing can be tested.
_UNTESTABLE = 1e-6

# A latent's log deviation varies by about this between environments, until their own fits tell.
_SCALE_SPREAD = 0.2
_MEDIAN_VARIANCE = math.pi / 2  # over that of the mean

_NO_EFFECT = 1e-12  # an allowance for rounding


class Departures(NamedTuple):
    """The first three are (environments, figures), and NaN where there is no test."""

    sizes: Floats  # δ
    p: Floats
    departs: Mask
    shared: Floats  # ν
    own: Floats  # α: (environments, latents), with a weighted mean of 0
    own_variances: Floats


class Invariance(NamedTuple):
    """All is in the items' standard deviations within environments, and NaN where unknown."""

    intercepts: Departures  # by item
    loadings: Departures  # by edge from a latent to an item, with any reversal undone
    noises: Departures  # by item, in logarithms
    means: Floats  # (environments, items)
    from_latents: Floats  # (environments, items): Λ α
    relative_loadings: Floats  # by edge: over what the shared loading and α would give
    latent_means: Estimates  # (environments, factors), in the latents' standard deviations


def compare(
    pattern: Pattern, items: Items, shared: Solution, own: Mapping[int, Solution]
) -> Invariance:
    """`own` has the fits of the environments that are large enough for one."""
    rows, (causes, effects) = items.rows, (each[pattern.is_loading] for each in pattern.ends)
    is_child = effects[:, None] == np.arange(len(pattern.items))
    # A covariate may differ as it likes.
    bounds = np.where(is_child.any(axis=0), 1, np.inf)
    loadings, errors = np.full((2, len(rows), len(causes)), np.nan)
    noises, noise_errors = np.full((2, *items.is_reversed.shape), np.nan)
    for place, solution in own.items():
        is_known = np.where(solution.sample.is_known.any(axis=0), 1, np.nan)
        loadings[place], errors[place] = solution.loadings(causes, effects) * is_known[effects]
        noises[place], noise_errors[place] = solution.log_noises() * is_known
    margins = _with_binary_scales(pattern, items, shared, Estimates(noises, noise_errors))
    means, deviations = margins.means / items.units, margins.deviations / items.units

    # Standardised loadings would differ wherever the noise does.
    spreads, scales = margins.log_deviation_variances, deviations[:, effects]
    variances = scales**2 * (errors**2 + loadings**2 * spreads[:, effects])
    design = shared.model.weights[0, causes, effects, None] * (causes[:, None] == pattern.factors)
    of_loadings = find_departures(
        loadings * scales, variances, design, LEAST_LOADING * bounds[effects], rows
    )
    relative = loadings * scales / ((1 + of_loadings.own) @ design.T)

    noises = np.where(items.is_cut, np.nan, noises + np.log(deviations.clip(1e-300)))
    design, least = np.empty((len(bounds), 0)), math.log(LEAST_RATIO) * bounds
    of_noises = find_departures(noises, noise_errors**2 + spreads, design, least, rows)

    # What the latents add to a mean's error moves all their items, as α does.
    common = (1 - shared.uniquenesses) * np.minimum(deviations, 1) ** 2 / rows[:, None]
    variances = deviations**2 * margins.mean_variances - common
    variances = np.maximum(variances, shared.uniquenesses / margins.rows.clip(1))
    # With another loading an item has no comparable intercept.
    is_free = items.is_reversed | (margins.rows < _FEWEST_ROWS) | (of_loadings.departs @ is_child)
    moves = shared.effects[_movers(pattern)]
    design, variances = moves[:, : len(bounds)].T, np.where(is_free, np.nan, variances)
    of_means = find_departures(means, variances, design, LEAST_INTERCEPT * bounds, rows)

    levels, moves = np.nan_to_num(of_means.own), moves[:, pattern.factors]
    is_unknown = np.isnan(of_means.own) @ (np.abs(moves) > _NO_EFFECT)
    variances = np.nan_to_num(of_means.own_variances) @ moves**2 + 1 / rows[:, None]
    latent_means = Estimates(np.where(is_unknown, np.nan, levels @ moves), np.sqrt(variances))
    return Invariance(
        of_means, of_loadings, of_noises, means, levels @ design.T, relative, latent_means
    )


def _with_binary_scales(
    pattern: Pattern, items: Items, shared: Solution, noises: Estimates
) -> Margins:
    """Two levels do not show a response's deviation, so it follows from that of its latent.

    With the same noise everywhere, each item's ratio of signal to noise gives that. Their median
    counts. `noises` are the standardised ones, in logarithms.
    """
    margins, (causes, effects) = items.margins, (each[pattern.is_loading] for each in pattern.ends)
    if not items.is_binary.any():
        return margins
    common = (1 - shared.uniquenesses).clip(1e-3)
    own_common = (-np.expm1(2 * noises.values)).clip(1e-3)
    log_scales = np.log(own_common / common * shared.uniquenesses) / 2 - noises.values
    scales, doubts = np.zeros(log_scales.shape), np.full(log_scales.shape, _SCALE_SPREAD**2)
    for children in (effects[causes == factor] for factor in pattern.factors):
        known = np.isfinite(log_scales[:, children]).sum(axis=1) > 1
        cells = np.ix_(known, children)
        scales[cells] = np.nanmedian(log_scales[cells], axis=1, keepdims=True)
        information = np.nansum((own_common / noises.errors.clip(1e-3))[cells] ** 2, axis=1)
        doubts[cells] = _MEDIAN_VARIANCE / (information[:, None] + _SCALE_SPREAD**-2)
    deviations = np.sqrt(shared.uniquenesses + common * np.exp(2 * scales))
    doubts *= (1 - shared.uniquenesses / deviations**2) ** 2
    cuts = np.zeros(len(common))
    cuts[items.is_cut] = items.thresholds[:, 1]
    above = margins.means - cuts
    scaled = (
        margins.rows,
        cuts + deviations * above,
        np.where(np.isnan(above), np.nan, deviations),
        margins.mean_variances + doubts * above**2,
        margins.log_deviation_variances,
    )
    return Margins(*np.where(items.is_binary, scaled, margins))


def _movers(pattern: Pattern) -> Places:
    """The nodes whose means may differ between environments: those that cause an item."""
    causes, effects = pattern.ends
    observed = causes[causes < len(pattern.items)]
    return np.union1d(causes[effects < len(pattern.items)], observed)


def find_departures(
    values: Floats, variances: Floats, design: Floats, least: Floats, rows: Places
) -> Departures:
    """From independent estimates, (environments, figures). `design` is (figures, latents).

    One with no variance is free from the start. Of two environments that disagree, the one with
    fewer `rows` departs. `least` is the size that each figure's δ must exceed.
    """
    from scipy.sparse.csgraph import connected_components

    is_known = np.isfinite(values + variances) & (variances > 0)
    weights = np.where(is_known, 1 / np.where(is_known, variances, 1), 0)
    critical = -ndtri(min(LEVEL, _TABLE_LEVEL / max(is_known.sum(), 1)) / 2)
    sizes, z = np.full((2, *values.shape), np.nan)
    departs, shared = np.zeros(values.shape, bool), np.zeros(values.shape[1])
    own, own_variances = np.full((2, len(values), design.shape[1]), np.nan)
    used = np.flatnonzero(np.isfinite(values).any(axis=1))

    # Figures that share no latent have no bearing on one another.
    acts = np.abs(design) > _NO_EFFECT
    count, labels = connected_components(acts @ acts.T, directed=False)
    for figures in (np.flatnonzero(labels == each) for each in range(count)):
        if not len(used):
            break
        latents, cells = np.flatnonzero(acts[figures].any(axis=0)), np.ix_(used, figures)
        block = _Block(values[cells], weights[cells], design[np.ix_(figures, latents)], rows[used])
        sizes[cells], z[cells], departs[cells] = block.search(critical, least[figures])
        shared[figures], own[np.ix_(used, latents)], own_variances[np.ix_(used, latents)] = (
            block.estimates()
        )
    return Departures(sizes, 2 * ndtr(-np.abs(z)), departs, shared, own, own_variances)


class _Block:
    """The least-squares fit of some figures. A weight of 0 sets an estimate free."""

    def __init__(self, values: Floats, weights: Floats, design: Floats, rows: Places) -> None:
        self._values, self._weights, self._design, self._rows = values, weights, design, rows

    def search(self, critical: float, least: Floats) -> tuple[Floats, Floats, Mask]:
        """The sizes, the z statistics, and which depart."""
        departs, earlier = np.zeros(self._values.shape, bool), np.zeros(self._values.shape)
        while True:
            sizes, z = self._tests()
            clear = np.where((np.abs(z) > critical) & (np.abs(sizes) > least), np.abs(z), 0)
            if not clear.any():
                break
            figure = clear.max(axis=0).argmax()
            worst = np.lexsort((-np.arange(len(z)), self._rows, -clear[:, figure].round(4)))
            worst = worst[: min(math.ceil(_AT_ONCE * len(z)), np.count_nonzero(clear[:, figure]))]
            departs[worst, figure], earlier[worst, figure] = True, z[worst, figure]
            self._weights[worst, figure] = 0
        shared, own, _ = self.estimates()
        residuals = self._values - shared - np.nan_to_num(own) @ self._design.T
        return np.where(np.isnan(sizes), residuals, sizes), np.where(departs, earlier, z), departs

    def estimates(self) -> tuple[Floats, Floats, Floats]:
        """ν, α, and the variances of α."""
        weighted, inverses, left, inverse = self._matrices()
        known = np.nan_to_num(self._values)
        shared = inverse @ np.vecdot(left, known[:, None]).sum(axis=0)
        own = np.vecdot(inverses @ weighted.mT, (known - shared)[:, None])
        variances = inverses.diagonal(0, 1, 2)
        shares = self._rows[:, None] * (variances > 0)
        centre = (shares * own).sum(axis=0) / shares.sum(axis=0).clip(1)
        shared += self._design @ centre
        own = np.where(variances > 0, own - centre, np.nan)
        # A figure that is free everywhere takes the mean that is left.
        residuals = self._values - np.nan_to_num(own) @ self._design.T
        residuals = np.nansum(residuals, axis=0) / np.isfinite(residuals).sum(axis=0).clip(1)
        return np.where(self._weights.any(axis=0), shared, residuals), own, variances

    def _tests(self) -> tuple[Floats, Floats]:
        """Each δ as it would be were it alone set free, and its z."""
        _, _, left, inverse = self._matrices()
        known = np.nan_to_num(self._values)
        shared = inverse @ np.vecdot(left, known[:, None]).sum(axis=0)
        scores = np.vecdot(left, (known - shared)[:, None])
        information = left.diagonal(0, 1, 2) - (left @ inverse * left).sum(axis=2)
        is_testable = (information > _UNTESTABLE * self._weights) & (self._weights > 0)
        information = np.where(is_testable, information, np.nan)
        return scores / information, scores / np.sqrt(information)

    def _matrices(self) -> tuple[Floats, Floats, Floats, Floats]:
        """W Λ, (Λᵀ W Λ)⁻¹, the weights M that are left once α is fitted, and (Σ M)⁻¹."""
        weights, design = self._weights, self._design
        weighted = weights[..., None] * design
        inverses = np.linalg.pinv(design.T @ weighted, 1e-10, hermitian=True)
        left = weights[..., None] * np.eye(len(design)) - weighted @ inverses @ weighted.mT
        sizes, axes = np.linalg.eigh(left.sum(axis=0))
        is_kept = sizes > 1e-10 * weights.sum()
        return (
            weighted,
            inverses.astype(float),
            left,
            axes[:, is_kept] / sizes[is_kept] @ axes[:, is_kept].T,
        )
