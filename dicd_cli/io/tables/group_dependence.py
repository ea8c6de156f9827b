"""Dependence between variables when some are groups, inside which any dependence is allowed.

Wide or sparse groups fit exactly by chance: two pixels that are lit in one and the same row are
copies, and as many columns as rows determine anything. So a fit counts only if enough rows bear
it out.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack, solve_triangular

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.moments import Moments
from dicd_cli.io.tables import dependence
from dicd_cli.io.tables.dependence import EXACT_FIT, NEGLIGIBLE_COEFFICIENT

# 1 - R² below which a column adds nothing to its group. Far above EXACT_FIT, so that what is left
# of a group never looks dependent by itself.
_REDUNDANT = 1e-8

# A fit among k columns counts once it holds in k + _SPARE_ROWS different rows. Codes and flags
# have few different rows, and need _ROWS_PER_COLUMN * k rows of any kind.
_SPARE_ROWS = 5
_ROWS_PER_COLUMN = 10


@dataclass(frozen=True, eq=False)
class _Rows:
    values: list[Floats]  # by column
    environment_of_row: Places

    def departures(self, columns: Places) -> Floats:
        """(rows, columns) less each environment's medians, without the rows that are then 0."""
        block = np.column_stack([self.values[column] for column in columns])
        for environment in range(self.environment_of_row.max() + 1):
            own = self.environment_of_row == environment
            block[own] -= np.quantile(block[own], 0.5, axis=0, method="lower")
        moved: Floats = block[block.any(axis=1)]
        return moved

    def bear_out(self, columns: Places) -> bool:
        moved = self.departures(columns)
        if len(moved) >= _ROWS_PER_COLUMN * len(columns):
            return True
        # An image that recurs in another environment is no new evidence, so compare raw rows.
        raw = np.column_stack([self.values[column] for column in columns])
        different = min(len(moved), len({row.tobytes() for row in raw}))
        return different >= len(columns) + _SPARE_ROWS


def check_dependence(
    columns: Mapping[str, Floats],
    moments: Moments,
    variable_of_column: Places,
    environment_of_row: Places,
) -> list[str]:
    """Refuse exact dependence between variables. Return the lone columns that come close to it."""
    names = list(columns)
    is_lone = np.bincount(variable_of_column)[variable_of_column] == 1
    rounded = []
    if is_lone.any():
        lone = {names[place]: columns[names[place]] for place in np.flatnonzero(is_lone)}
        of_lone = moments if is_lone.all() else moments.reordered(np.flatnonzero(is_lone))
        dependence.refuse_dependent_columns(lone, of_lone)
        rounded = dependence.find_rounded_dependence(lone, of_lone)
    if is_lone.all():
        return rounded

    correlations = moments.pooled()
    for place in np.flatnonzero(correlations.diagonal() == 0):
        dependence.refuse_dwarfing_value(names[place], columns[names[place]])
    rows = _Rows(list(columns.values()), environment_of_row)
    tested = _choose_tested(correlations, variable_of_column, moments.free_rows - _SPARE_ROWS)
    basis, sums = _eliminate(correlations, tested, EXACT_FIT)
    fits: dict[int, list[str]] = {}
    for fit in (*_find_copies(correlations, variable_of_column), *sums):
        if np.ptp(variable_of_column[fit]) > 0 and rows.bear_out(fit):
            # The message starts from a lone column if there is one: that is the one to leave out.
            found = sorted(fit, key=lambda place: (not is_lone[place], place != fit[0], place))
            fits.setdefault(found[0], [names[place] for place in found])
    if fits:
        dependence.refuse_fits(list(fits.values()), columns)

    basis = basis[[names[place] not in rounded for place in basis]]
    # With fewer rows to spare, a regression comes close by chance.
    if 0 < len(basis) <= moments.free_rows / 2:
        close = _find_rounded(correlations, basis, is_lone, moments.scales, rows)
        rounded += [names[place] for place in close]
    return [name for name in names if name in rounded]


def _choose_tested(correlations: Floats, variable_of_column: Places, room: int) -> Places:
    """Columns that span each variable, for as many of the narrowest variables as have room."""
    spans = [
        _eliminate(correlations, np.flatnonzero(variable_of_column == variable), _REDUNDANT)[0]
        for variable in range(variable_of_column.max() + 1)
    ]
    spans.sort(key=len)
    widths = np.cumsum([len(span) for span in spans])
    return np.concatenate(spans)[: widths[widths <= room].max(initial=0)]


def _eliminate(
    correlations: Floats, columns: Places, tolerance: float
) -> tuple[Places, list[Places]]:
    """Independent columns that span `columns`, and each other column followed by its terms."""
    if len(columns) < 2:
        return columns, []
    block = correlations[np.ix_(columns, columns)]
    factor, pivots, rank, _ = lapack.dpstrf(block, tol=tolerance, lower=True)
    basis, others = np.split(columns[pivots - 1], [rank])
    coefficients = solve_triangular(factor[:rank, :rank], factor[rank:, :rank].T, "T", lower=True)
    is_term = np.abs(coefficients.T) > NEGLIGIBLE_COEFFICIENT
    return basis, [np.r_[each, basis[terms]] for each, terms in zip(others, is_term, strict=True)]


def _find_copies(correlations: Floats, variable_of_column: Places) -> Places:
    """(pairs, 2). Copies show even in a group too wide for a regression."""
    apart = variable_of_column[:, None] != variable_of_column
    return np.argwhere(np.tril(apart & (1 - correlations**2 < EXACT_FIT)))


def _find_rounded(
    correlations: Floats, basis: Places, is_lone: NDArray[np.bool_], scales: Floats, rows: _Rows
) -> Iterator[int]:
    precision = np.linalg.inv(correlations[np.ix_(basis, basis)])
    for place in np.flatnonzero(is_lone[basis]):
        column, share = basis[place], 1 / abs(precision[place, place])
        if (
            dependence.is_within_rounding(rows.values[column], share, scales[column])
            and len(rows.departures(basis[[place]])) >= _ROWS_PER_COLUMN
            and rows.bear_out(basis[np.abs(precision[place]) * share > NEGLIGIBLE_COEFFICIENT])
        ):
            yield int(column)
