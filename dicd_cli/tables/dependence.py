"""Columns that determine one another exactly, which no model with noise can describe."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg import lapack, solve_triangular

from dicd_cli.errors import InputError
from dicd_cli.tables.moments import Floats, Moments
from dicd_cli.wording import listed, quoted

# 1 - R² below which a column counts as computed from others. Valid dense graphs reach 1e-7.
EXACT_FIT = 1e-12

# 1 - R² below which it may be. A coarse column, such as 0 or 1, is always within half a step.
_CLOSE_FIT = 1e-3

# A standardised coefficient below this is rounding, and its column is not named.
NEGLIGIBLE_COEFFICIENT = 1e-5

# A value this many times the lower quartile of a column's sizes.
_DWARFING = 1e5


def refuse_dependent_columns(columns: Mapping[str, Floats], moments: Moments) -> None:
    find = _find_sum if moments.has_enough_rows else _find_copy
    if found := find(moments.pooled()):
        refuse_fit([list(columns)[place] for place in found], columns)


def refuse_fit(found: Sequence[str], columns: Mapping[str, Floats]) -> None:
    """`found` is a column, then those that determine it."""
    for name in found:
        refuse_dwarfing_value(name, columns[name])
    column, *others = found
    raise InputError(
        f"Column {quoted(column)} is an exact linear function of {listed(others)}, so no"
        " direction between them can be learned. Leave one of them out with --exclude."
    )


def find_rounded_dependence(columns: Mapping[str, Floats], moments: Moments) -> list[str]:
    """The columns that the others predict to within half of their own last digit."""
    if not moments.has_enough_rows:
        return []
    unexplained = 1 / np.abs(np.linalg.inv(moments.pooled()).diagonal())
    return [
        name
        for name, share, scale in zip(columns, unexplained, moments.scales, strict=True)
        if is_within_rounding(columns[name], share, scale)
    ]


def is_within_rounding(values: Floats, share: float, scale: float) -> bool:
    """`share` is the part of the variance, `scale` squared, that a fit leaves unexplained."""
    return bool(share < _CLOSE_FIT and scale * share**0.5 < np.diff(np.unique(values)).min() / 2)


def refuse_dwarfing_value(name: str, values: Floats) -> None:
    """Beside such a value the other rows count for nothing, and any fit looks exact."""
    sizes = np.abs(values)
    largest = int(sizes.argmax())
    if sizes[largest] / _DWARFING > np.quantile(sizes[sizes > 0], 0.25):
        raise InputError(
            f"Column {quoted(name)} has the value {values[largest]:.12g}, which dwarfs the others."
            f" If it is a code for a missing value, add --na {values[largest]:.17g}"
        )


def _find_sum(correlations: Floats) -> list[int]:
    """The first column that earlier ones determine, then those columns."""
    factor, failed_at = lapack.dpotrf(correlations, lower=True)
    residuals = factor.diagonal() ** 2
    if failed_at:
        residuals[failed_at - 1 :] = 0
    if residuals.min() >= EXACT_FIT:
        return []
    column = int(np.argmax(residuals < EXACT_FIT))
    if column == 0:
        return [column]
    earlier = factor[:column, :column]
    half_solved = solve_triangular(earlier, correlations[:column, column], lower=True)
    coefficients = solve_triangular(earlier.T, half_solved)
    return [column, *np.flatnonzero(np.abs(coefficients) > NEGLIGIBLE_COEFFICIENT).tolist()]


def _find_copy(correlations: Floats) -> list[int]:
    pairs = np.argwhere(1 - np.tril(correlations, -1) ** 2 < EXACT_FIT)
    return pairs[0].tolist() if len(pairs) else []
