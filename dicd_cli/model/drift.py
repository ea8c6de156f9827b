"""How much a mechanism has changed in a new table, and in what way.

Every size is √(2 D), for the Kullback-Leibler divergence D of a new row from the norm, given its
parents. So it is the shift of level, in deviations of the noise, that would be as easy to see.

    level    the mean residual
    slope    the root mean square of the residuals' regression on the parents
    spread   √(ρ² − 1 − 2 log ρ), for the ratio ρ of deviations

A size is then cut by what chance alone could give. It is 0 unless it is significant among all the
tests that are made, and the cut vanishes as the evidence grows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import fdtr, fdtrc, ndtri, stdtr

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.model.norms import NEGLIGIBLE, Norm, pseudoinverse
from dicd_cli.model.scoring import Family, moments_by

# A mechanism is known only near the parents' values that it was fitted on. So many deviations away,
# its own error is taken to be as large as its noise.
_REACH = 10.0

_ROWS_PER_SLOPE = 4
_FLAT = 1e-6  # A direction of the parents that keeps less of its variance tells of no slope.
_FARTHEST = 1e50  # deviations, so that squares stay in range
LEAST_P = 1e-300


class Change(NamedTuple):
    """By environment of the new table."""

    size: Floats  # as measured
    p: Floats
    amount: Floats  # a level's shift in deviations, or a ratio of deviations, or a share of rows

    def beyond_chance(self, level: float) -> Floats:
        """The size, less what would just be significant at this level."""
        shares = ndtri(level / 2) ** 2 / (ndtri(self.p.clip(LEAST_P) / 2) ** 2 + NEGLIGIBLE)
        return np.asarray(self.size * np.sqrt((1 - shares).clip(0)))


class Drift(NamedTuple):
    level: Change
    slope: Change
    spread: Change
    rows: Floats
    pivots: Mask  # whether the slopes turn about 0, and so account for the level
    is_partial: Mask  # whether some parent was lacking, so that only the level is judged
    level_for: Callable[[Floats], Change]  # `level`, for other (environments, 1) shifts


def measure(
    norm: Norm, family: Family, environments: Places, known: Places, unit_rows: float
) -> Drift:
    """The rows' `environments` rise, and `known` has the place of each one among the norm's."""
    width, count = family.terms.shape[1], len(known)
    terms = (family.terms - norm.origins[:width]) / norm.scales[:width]
    corrected, own = family.residuals - terms @ norm.slopes.T, known[environments]
    table = np.vstack([terms.T, (corrected / norm.units[own]).T]).T.clip(-_FARTHEST, _FARTHEST)
    is_whole = ~np.isnan(table.sum(axis=1))
    if not is_whole.all():
        table = table[is_whole]
    rows, means, scatters = moments_by(environments[is_whole], count, table)
    errors = _Errors(norm, rows, known, unit_rows)

    slope, explained, spent, pivots = _slope(norm, len(family.is_other), means, scatters, errors)
    squares = scatters.diagonal(axis1=1, axis2=2)[:, width:] - explained
    freedom = (rows - 1 - spent).clip(0)
    variances = squares.clip(0) / np.maximum(freedom, 1)[:, None]
    bounds = norm.bounds[:, known] / norm.units[known]
    shifts = means[:, width:] - means[:, width:].clip(*bounds)
    distances = _distances(means[:, :width] - norm.means[known, :width], norm.covariance)
    spread = errors.spread(variances, (norm.spreads[:, known] / norm.units[known]) ** 2, freedom)
    pivots = (np.abs(shifts - pivots) < np.abs(shifts) / 2).all(axis=1)
    trust = _trust(norm, np.flatnonzero(family.is_other), means, scatters, errors)
    slope, spread = (each._replace(size=each.size * trust) for each in (slope, spread))

    def level_for(shifts: Floats) -> Change:
        own = errors.level(shifts, distances)
        return own._replace(size=own.size * trust)

    level = level_for(shifts)
    is_partial = np.zeros(count, bool)
    values = (family.values - norm.origins[width:]) / norm.scales[width:]
    for place in np.flatnonzero(rows == 0).tolist():
        start, end = environments.searchsorted([place, place + 1])
        if found := _partly(norm, terms[start:end], values[start:end], known[place], unit_rows):
            is_partial[place], rows[place] = True, found[0]
            for figures, figure in zip(level, found[1], strict=True):
                figures[place] = figure[0]
    return Drift(level, slope, spread, rows, pivots, is_partial, level_for)


class _Errors:
    """What chance gives, in environments of so many rows, with the errors of the norm itself."""

    def __init__(self, norm: Norm, rows: Floats, known: Places, unit_rows: float) -> None:
        def effective(rows: Floats) -> Floats:
            rows = np.maximum(rows, 1)
            return np.asarray(rows / (1 + (np.minimum(rows, unit_rows) - 1) * norm.correlation))

        self.rows, self.new, self.known = rows, effective(rows), known
        self.old, self.all = effective(norm.rows[known]), float(effective(norm.rows[-1:])[0])
        self._kurtosis = norm.kurtosis

    def level(self, shifts: Floats, distances: Floats) -> Change:
        """Of the channel that has moved most. `distances` are those of the parents' means."""
        shift = np.take_along_axis(shifts, np.abs(shifts).argmax(axis=1)[:, None], 1)[:, 0]
        shift = shift * (self.rows > 0)
        z = np.abs(shift) / np.sqrt(1 / self.new + 1 / self.old + distances / self.all)
        # Student's t with the kurtosis that the mean of so many rows keeps.
        freedom = 4 + 6 * self.new / (self._kurtosis + NEGLIGIBLE)
        p = 2 * stdtr(np.minimum(freedom, self.all + 3), -z * np.sqrt(freedom / (freedom - 2)))
        return Change(np.abs(shift), np.minimum(p * shifts.shape[1], 1), shift)

    def spread(self, variances: Floats, bounds: Floats, freedom: Floats) -> Change:
        """A variance is measured against the nearer of its `bounds`. Only one channel has any."""
        variance = variances[:, 0] + NEGLIGIBLE
        is_tested = (freedom > 0) & (variances.shape[1] == 1)
        ratio = np.where(is_tested, variance / variance.clip(*bounds[..., 0]), 1)
        share = 2 / (2 + self._kurtosis)
        new = np.maximum(freedom * share * self.new / np.maximum(self.rows, 1), NEGLIGIBLE)
        figures = new, self.old * share, ratio
        p = np.where(ratio == 1, 1, 2 * np.minimum(fdtr(*figures), fdtrc(*figures)))
        return Change(np.sqrt((ratio - 1 - np.log(ratio)).clip(0)), p, np.sqrt(ratio))


def _slope(
    norm: Norm, inputs: int, means: Floats, scatters: Floats, errors: _Errors
) -> tuple[Change, Floats, Floats, Floats]:
    """Also the squares that the slopes explain, their number, and the level that they give."""
    width, rows = norm.slopes.shape[1], np.maximum(errors.rows, 1)
    sizes, axes = np.linalg.eigh(norm.covariance[:inputs, :inputs])
    whitening = axes[:, sizes > NEGLIGIBLE] / np.sqrt(sizes[sizes > NEGLIGIBLE])
    covariances = scatters / rows[:, None, None]
    # Along these axes the inputs are uncorrelated in both tables, and had variance 1.
    variances, axes = np.linalg.eigh(whitening.T @ covariances[:, :inputs, :inputs] @ whitening)
    axes = whitening @ axes
    is_used = (variances > _FLAT) & (rows >= _ROWS_PER_SLOPE * (inputs + 1))[:, None]
    variances = np.where(is_used, variances, 1)[..., None]
    slopes = axes.mT @ covariances[:, :inputs, width:] / variances * is_used[..., None]
    explained, spent = (slopes**2 * variances).sum(axis=1), is_used.sum(axis=1)
    noise = np.maximum(covariances.diagonal(axis1=1, axis2=2)[:, width:] - explained, 1)
    spreads = noise[:, None] / (errors.new[:, None, None] * variances) + 1 / errors.all
    statistic, count = (
        (slopes**2 / spreads / norm.unevenness).sum(axis=1).max(axis=1),
        np.maximum(spent, 1),
    )
    p = fdtrc(count, np.maximum(errors.new - 1 - spent, 1), statistic / count) * explained.shape[1]
    size = np.sqrt(explained.max(axis=1))
    from_zero = means[:, None, :inputs] + (norm.origins / norm.scales)[:inputs]
    change = Change(size, np.minimum(p, 1), size)
    return change, explained * rows[:, None], spent, (from_zero @ axes @ slopes)[:, 0]


def _trust(norm: Norm, others: Places, means: Floats, scatters: Floats, errors: _Errors) -> Floats:
    """From 1 down, as the rows' values of these inputs lie further from those that were fitted."""
    block, offsets = np.ix_(others, others), means[:, others] - norm.means[errors.known][:, others]
    spreads = (scatters[:, others][..., others] * pseudoinverse(norm.covariance[block])).sum(
        axis=(1, 2)
    )
    squares = _distances(offsets, norm.covariance[block]) + spreads / np.maximum(errors.rows, 1)
    return np.asarray((1 + (squares - len(others)).clip(0) / _REACH**2) ** -0.5)


def _distances(offsets: Floats, covariance: Floats) -> Floats:
    """Mahalanobis', squared. The offsets are of the covariance's first columns."""
    own = covariance[: offsets.shape[1], : offsets.shape[1]]
    return np.asarray(np.vecdot(offsets @ pseudoinverse(own), offsets))


def _partly(
    norm: Norm, terms: Floats, values: Floats, known: int, unit_rows: float
) -> tuple[int, Change] | None:
    """The rows and the level of one environment, by a regression on the terms that it does have."""
    if not (is_seen := ~np.isnan(values[:, 0])).any():
        return None
    terms, values, width = terms[is_seen], values[is_seen], terms.shape[1]
    has = np.flatnonzero(~np.isnan(terms).all(axis=0))
    if np.isnan(terms[:, has]).any(axis=1).all():
        has = has[:0]
    rows = np.asarray(~np.isnan(terms[:, has]).any(axis=1))
    covariance, weights = norm.covariance, np.eye(len(norm.covariance))[:, width:]
    own = covariance[np.ix_(has, has)]
    weights[has] = -pseudoinverse(own) @ covariance[has, width:]
    means = np.nan_to_num(np.hstack([terms, values])[rows].mean(axis=0))
    levels = (norm.means if known < 0 else norm.means[[known]]) @ weights
    shift = means @ weights - (means @ weights).clip(levels.min(axis=0), levels.max(axis=0))
    unit = np.sqrt(np.vecdot(weights.T @ covariance, weights.T).clip(NEGLIGIBLE))
    unit *= np.maximum(norm.units[known] / norm.units[-1], 1)
    errors = _Errors(norm, np.array([rows.sum()], float), np.array([known]), unit_rows)
    distance = _distances((means - norm.means[known])[None, has], own)
    return int(rows.sum()), errors.level((shift / unit)[None], distance)
