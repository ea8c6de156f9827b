"""Whether an equation among some columns holds to within their rounding.

The equation F(z) = 0 is linear or quadratic in z, the columns or their logarithms. Rounding z_j
moves F by at most |∂F/∂z_j| times half of its last digit. A dependence with noise of its own leaves
more than that, however strong it is. The fits are trimmed, so a few rows may be exceptions.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.sampling import quantile

# A column's digits are read from this many cells, and the longest twentieth of them is ignored.
_READ_CELLS = 60
_USUAL_CELLS = 0.95
_MOST_DIGITS = 12

# The relative error of arithmetic in single and in double precision, with some room.
_SINGLE, _DOUBLE = 1.2e-7, 1e-14

# The least and the most that is put down to arithmetic, in standard deviations.
_ARITHMETIC = (5e-7, 1e-4)

# Values that are this many standard deviations apart are codes or counts, and were not rounded.
_COARSE = 0.5

# Cells are clipped beyond the middle 90% by this share of its range: at 2.5 standard deviations.
_MIDDLE, _MARGIN = 0.9, 0.25

# Each round drops the rows beyond so many times this quantile of the errors. That keeps all of a
# rounding error, which is bounded, and withstands 40% of exceptions.
_ROUNDS = 4
_TRIM_QUANTILE, _TRIM_FACTOR = 0.6, 2.5
_RIDGE = 1e-14

# The equation must hold in this share of the rows. The root of the summed squares of the bounds,
# times the factor, covers all of one rounding error and 97% of a sum of many.
_HOLDING = 0.9
_TOLERANCE = 1.25

# A uniform error is under 0.9 of its bound in 90% of the rows. If the equation's errors are under
# this share of a column's bound, it was computed from that column as it stands.
_UNROUNDED = 0.6

# An equation says nothing of a column that it fixes to no better than this, in standard deviations.
_LOOSEST = 0.25

# An equation with p terms counts once 2p + _SPARE_ROWS different rows show it.
_SPARE_ROWS = 15


class Form(NamedTuple):
    """How the first column of an equation is written in terms of the others."""

    log_of_first: bool = False
    log_of_others: bool = False
    is_quadratic: bool = False


class Scores(NamedTuple):
    """Standardised columns. Each array is (..., rows)."""

    values: Floats
    clipped: Floats
    rounding: Floats  # the most by which rounding to the last digit moved a value
    arithmetic: Floats  # the same for the machine's own rounding
    is_counted: Mask  # not at a value that most rows share, where any equation could hold


@dataclass(frozen=True)
class Equation:
    """One that holds. The arrays have an entry for each of its columns."""

    share: float  # of the rows in which it holds
    slopes: Floats  # the typical size of ∂F/∂z
    rounding: Floats  # the typical bound on what a column's rounding adds to F; 0 if it adds none
    is_unrounded: Mask  # the equation is too exact for the column to have been rounded after it
    is_determined: Mask


def typical_steps(values: Floats) -> Floats:
    """For each line, the unit of the last digit of a value of typical size."""
    sizes = np.abs(values[:, :_READ_CELLS]).mean(axis=1)
    unit, digits = _last_digits(values)
    return np.asarray(np.maximum(unit, 10 ** (np.floor(np.log10(sizes)) + 1 - digits)))


def _last_digits(values: Floats) -> tuple[Floats, Floats]:
    """For each line: the unit of its last decimal, and its number of significant digits."""
    sizes = np.abs(values[:, :_READ_CELLS])
    exponents = np.floor(np.log10(sizes))
    shifted = (sizes / 10**exponents)[..., None] * 10.0 ** np.arange(_MOST_DIGITS)
    is_single = (sizes == sizes.astype(np.float32)).all(axis=1) & (sizes % 1 > 0).any(axis=1)
    error = np.where(is_single, _SINGLE, _DOUBLE)[:, None, None] * shifted
    digits = 1.0 + (np.abs(shifted - shifted.round()) > error).sum(axis=2)
    # A zero tells nothing, and is sorted last as NaN.
    ranks = (_USUAL_CELLS * ((sizes > 0).sum(axis=1) - 1)).astype(int)
    both = np.sort(np.where(sizes > 0, [digits - 1 - exponents, digits], np.nan))
    decimals, most = both[:, np.arange(len(sizes)), ranks]
    return np.nan_to_num(10**-decimals), np.nan_to_num(most, nan=_MOST_DIGITS)


def standardised(values: Floats) -> tuple[Scores, Scores]:
    """Of each line, and of the logarithms of its sizes. A two-valued line has no logarithms."""
    ordered, sizes = np.sort(values), np.abs(values)
    middle = quantile(ordered, 0.5)[:, None]
    ends = ordered[:, :1], ordered[:, -1:]
    is_counted = np.ones(values.shape, bool)
    for tied in (middle, *ends):
        is_tied = values == tied
        is_counted &= ~(is_tied & (is_tied.mean(axis=1, keepdims=True) > 1 - _TRIM_QUANTILE))
    is_two_valued = ((values == ends[0]) | (values == ends[1])).all(axis=1, keepdims=True)
    least = sizes.min(axis=1, keepdims=True, where=sizes > 0, initial=np.inf)
    sizes = np.maximum(sizes, np.nan_to_num(least, posinf=1) / 2)
    logs = np.log10(sizes)
    unit, digits = _last_digits(values)
    steps = np.maximum(unit[:, None], 10 ** (np.floor(logs) + 1 - digits[:, None]))
    steps *= digits[:, None] < _MOST_DIGITS

    def scores(own: Floats, slopes: Floats | float, is_counted: Mask) -> Scores:
        clipped = clip(own)
        size = np.abs(clipped).max(axis=1, keepdims=True)  # keeps the squares in range
        centre, spread = (
            size * of(clipped / size, axis=1, keepdims=True) for of in (np.mean, np.std)
        )
        spread[~(spread > 0)] = 1
        own, clipped, slopes = (own - centre) / spread, (clipped - centre) / spread, slopes / spread
        rounding = steps * slopes / 2
        rounding[quantile(np.sort(rounding), 0.5) > _COARSE / 2] = 0
        arithmetic = np.clip(_SINGLE * sizes * slopes, *_ARITHMETIC)
        return Scores(own, clipped, rounding, arithmetic, is_counted)

    logs, slopes = np.where(is_two_valued, values, logs), 1 / (sizes * np.log(10))
    slopes = np.where(is_two_valued, 1, slopes)
    return scores(values, 1.0, is_counted), scores(logs, slopes, is_counted & (values != 0))


def clip(values: Floats) -> Floats:
    """Each line without its far tails, unless they are all that varies."""
    ordered = np.sort(values)
    low, high = (quantile(ordered, (1 + side * _MIDDLE) / 2)[:, None] for side in (-1, 1))
    margin = np.where(high > low, _MARGIN * (high - low), np.inf)
    return np.clip(values, low - margin, high + margin)


def _gathered(scales: tuple[Scores, Scores], form: Form, members: Places) -> Scores:
    """`members` is (equations, columns), and so is the start of each array's shape."""
    pairs = zip(scales[form.log_of_first], scales[form.log_of_others], strict=True)
    parts: list[Any] = [np.hstack([a[members[:, :1]], b[members[:, 1:]]]) for a, b in pairs]
    return Scores(*parts)


def may_hold(scales: tuple[Scores, Scores], form: Form, members: Places) -> Mask:
    """For a batch of equations at once: whether most errors are within the bound."""
    scores = _gathered(scales, form, members)
    errors, slopes = _fit(scores, form, _ROUNDS)
    bounds = _bounds(slopes, scores.rounding + scores.arithmetic)
    return _quantiles(errors / bounds, scores.is_counted[:, 0], _TRIM_QUANTILE) <= 1


def equation(values: Floats, form: Form) -> Equation | None:
    """Among the lines of `values`, if there is one of this form."""
    scores = _gathered(standardised(values), form, np.arange(len(values))[None])
    is_counted = scores.is_counted[0, 0]
    # Any column of two values solves a quadratic equation.
    counts = np.sort(np.unique(values[0, is_counted], return_counts=True)[1])
    if counts[-2:].sum() >= _TRIM_QUANTILE * counts.sum():
        return None
    projection = np.random.default_rng(0).random(len(values)) @ scores.values[0][:, is_counted]
    terms = len(values) * (len(values) + 3) // 2 if form.is_quadratic else len(values)
    if len(np.unique(projection.astype(np.float32))) < 2 * terms + _SPARE_ROWS:
        return None
    fitted = (*_fit(scores, form, 2 * _ROUNDS), scores.rounding, scores.arithmetic)
    errors, slopes, rounding, arithmetic = (each[0][..., is_counted] for each in fitted)
    is_unrounded = quantile(np.sort(errors / (slopes * rounding)), _HOLDING) < _UNROUNDED
    rounding[is_unrounded] = 0
    tolerances = _TOLERANCE * _bounds(slopes, rounding + arithmetic)
    holds = errors <= tolerances
    is_determined = quantile(np.sort(tolerances / slopes), _HOLDING) <= _LOOSEST
    if holds.mean() < _HOLDING or not is_determined[0]:
        return None
    typical = np.median([slopes, slopes * rounding], axis=2)
    share = 1 - np.mean(errors > _TRIM_FACTOR * tolerances)
    return Equation(float(share), typical[0], typical[1], is_unrounded, is_determined)


def _fit(scores: Scores, form: Form, rounds: int) -> tuple[Floats, Floats]:
    """|F| as (equations, rows), and |∂F/∂z| as (equations, columns, rows).

    F = uᵀ Q u with u = (1, z), and the first column's own coefficient is 1. Least squares weighs
    each row by its bound, and starts from the rows in which no value is far out.
    """
    count, width, rows = scores.values.shape
    u = np.hstack([np.ones((count, 1, rows)), scores.values])
    first, second = np.nonzero(~np.tri(width + 1, k=-1, dtype=bool))
    is_term = ((first == 0) | form.is_quadratic) & ((first != 0) | (second != 1))
    first, second = first[is_term], second[is_term]
    design, target = u[:, first] * u[:, second], u[:, 1]
    is_counted, moves = scores.is_counted[:, 0], scores.rounding + scores.arithmetic
    weights = (is_counted & (scores.values == scores.clipped).all(axis=1)).astype(float)
    matrix, diagonal = np.zeros((count, width + 1, width + 1)), np.arange(len(first))
    matrix[:, 0, 1] = 1
    for _ in range(rounds):
        weighted = design * weights[:, None]
        gram = weighted @ design.mT
        gram[:, diagonal, diagonal] += _RIDGE * gram[:, diagonal, diagonal] + _RIDGE
        coefficients = np.linalg.solve(gram, weighted @ target[..., None]).mT
        errors = np.abs(target - (coefficients @ design)[:, 0])
        matrix[:, first, second] = -coefficients[:, 0]
        slopes = np.abs((matrix + matrix.mT)[:, 1:] @ u)
        bounds = _bounds(slopes, moves)
        ratios = errors / bounds
        cut = _TRIM_FACTOR * _quantiles(ratios, is_counted, _TRIM_QUANTILE)
        weights = np.where(is_counted & (ratios <= cut[:, None]), bounds**-2, 0)
    return errors, slopes


def _bounds(slopes: Floats, moves: Floats) -> Floats:
    parts = slopes * moves
    squares: Floats = np.einsum("...jr,...jr->...r", parts, parts)
    return np.sqrt(squares + _DOUBLE**2)


def _quantiles(values: Floats, is_counted: Mask, share: float) -> Floats:
    ranks = (share * is_counted.sum(axis=1)).astype(int)
    ordered = np.sort(np.where(is_counted, values, np.inf))
    return np.asarray(ordered[np.arange(len(values)), ranks])
