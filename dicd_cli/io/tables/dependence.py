"""Columns that determine one another exactly, which no model with noise can describe."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.linalg import lapack, solve_triangular

from dicd_cli.arrays import Floats
from dicd_cli.data.moments import Moments
from dicd_cli.errors import InputError
from dicd_cli.wording import listed, naming, pasteable, quoted

# 1 - R² below which a column counts as computed from others. Valid dense graphs reach 1e-7.
EXACT_FIT = 1e-12

# 1 - R² below which it may be. A coarse column, such as 0 or 1, is always within half a step.
_CLOSE_FIT = 1e-3

# A standardised coefficient below this is rounding, and its column is not named.
NEGLIGIBLE_COEFFICIENT = 1e-5

# Standardised coefficients that agree to this share are equal, as those of a copy are.
_TIE = 1e-6

# A value this many times the lower quartile of a column's sizes.
_DWARFING = 1e5


def refuse_dependent_columns(columns: Mapping[str, Floats], moments: Moments) -> None:
    find = _find_sums if moments.has_enough_rows else _find_copies
    names = list(columns)
    if fits := [[names[place] for place in fit] for fit in find(moments.pooled())]:
        refuse_fits(fits, columns)


def refuse_fits(fits: Sequence[Sequence[str]], columns: Mapping[str, Floats]) -> None:
    """Each fit is a column, then those that determine it."""
    for name in dict.fromkeys(name for fit in fits for name in fit):
        refuse_dwarfing_value(name, columns[name])
    (column, *others), computed = fits[0], [fit[0] for fit in fits]
    more = f" Other columns determine {listed(computed[1:])} too." if computed[1:] else ""
    raise InputError(
        f"Column {quoted(column)} is an exact linear function of {listed(others)}, so it has no"
        f" noise of its own, which every model needs.{more} Add"
        f" {pasteable(naming('--exclude', computed))}"
    )


def find_rounded_dependence(columns: Mapping[str, Floats], moments: Moments) -> list[str]:
    """Columns that the rest predict to within half of their own last digit.

    A total determines its items as they do it. It is the best predicted, so it is set aside first,
    and then they no longer count.
    """
    if not moments.has_enough_rows:
        return []
    names, precision = list(columns), np.linalg.inv(moments.pooled())
    found: list[int] = []
    suspects = list(range(len(names)))
    while suspects := [
        place
        for place in suspects
        if place not in found
        and is_within_rounding(
            columns[names[place]], 1 / abs(precision[place, place]), moments.scales[place]
        )
    ]:
        worst = suspects[_last_largest(np.abs(precision.diagonal()[suspects]))]
        found.append(worst)
        precision = precision - np.outer(
            precision[worst], precision[worst] / precision[worst, worst]
        )
    return [names[place] for place in sorted(found)]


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


def _find_sums(correlations: Floats) -> list[list[int]]:
    """Columns without which the rest are independent, each followed by those that determine it."""
    factor, failed_at = lapack.dpotrf(correlations, lower=True)
    if not failed_at and factor.diagonal().min() ** 2 >= EXACT_FIT:
        return []
    relations = _relations(correlations)
    computed = []
    for relation in relations:
        # A total varies more than its items, so its standardised coefficient is the largest.
        computed.append(column := _last_largest(np.abs(relation)))
        unit = relation / relation[column]
        relations -= np.outer(relations[:, column], unit)
        relation[:] = unit
    is_term = np.abs(relations) > NEGLIGIBLE_COEFFICIENT
    is_term[:, computed] = False
    return sorted(
        [column, *np.flatnonzero(terms).tolist()]
        for column, terms in zip(computed, is_term, strict=True)
    )


def _relations(correlations: Floats) -> Floats:
    """(relations, columns): weights whose sum is 0. A Cholesky factor that skips such columns."""
    factor = np.zeros_like(correlations)
    is_free = np.zeros(len(correlations), bool)
    for column in range(len(correlations)):
        left = correlations[column:, column] - factor[column:, :column] @ factor[column, :column]
        if left[0] >= EXACT_FIT:
            factor[column:, column], is_free[column] = left / left[0] ** 0.5, True
    relations = np.eye(len(correlations))[~is_free]
    basis, others = factor[is_free][:, is_free], factor[~is_free][:, is_free]
    relations[:, is_free] = -solve_triangular(basis, others.T, "T", lower=True).T
    return relations


def _last_largest(sizes: Floats) -> int:
    return int(np.flatnonzero(sizes >= (1 - _TIE) * sizes.max())[-1])


def _find_copies(correlations: Floats) -> list[list[int]]:
    is_copy = 1 - np.tril(correlations, -1) ** 2 < EXACT_FIT
    return [[column, int(row.argmax())] for column, row in enumerate(is_copy) if row.any()]
