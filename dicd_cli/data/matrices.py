"""A correlation or covariance matrix that is given in place of the rows it was computed from."""

from itertools import product

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import NO_ENVIRONMENT, rows_by_environment
from dicd_cli.errors import InputError

# Means, standard deviations and counts may stand beside the matrix, as rows or as columns.
_MOST_MARGINS = 3

_ROUNDING = 0.01  # of a correlation with two decimals


def refuse_matrix(recorded: Dataset, label: str) -> None:
    """`recorded` still has its gaps. With environments, each must be a matrix."""
    counts = np.bincount(recorded.environment_of_row - NO_ENVIRONMENT)[1:]
    if not len(counts) or (np.abs(counts - len(recorded.columns)) > _MOST_MARGINS).any():
        return
    for rows in rows_by_environment(recorded.environment_of_row):
        if not (kind := _kind_within(recorded.cells[rows])):
            return
    raise InputError(
        f"The numbers in {label} are a {kind} matrix. dicd needs the rows that it was computed"
        " from: one for each observation, with a column for each variable."
    )


def _kind_within(cells: Floats) -> str | None:
    (rows, columns), longest = cells.shape, max(cells.shape)
    for top, left in product(range(_MOST_MARGINS + 1), repeat=2):
        for size in range(min(rows - top, columns - left), max(longest - _MOST_MARGINS, 2) - 1, -1):
            if 2 * size > longest and (kind := _kind(cells[top:, left:][:size, :size])):
                return kind
    return None


def _kind(square: Floats) -> str | None:
    """One triangle may be empty or 0, and the diagonal of correlations may be empty."""
    # The first row and column rule out most tables, however wide.
    if not _mirrors(square[0, 1:], square[1:, 0]) and not (square.diagonal() == 1).all():
        return None
    above = np.triu_indices(len(square), 1)
    upper, lower, diagonal = square[above], square.T[above], square.diagonal()
    entries = np.concatenate([upper, lower])
    sizes = np.abs(entries[np.isfinite(entries) & (entries != 0)])
    if len(sizes) < len(upper) / 2:
        return None
    is_mirrored = _mirrors(upper, lower)
    # Two groups' correlations may share a matrix, and a triangle may lack its diagonal.
    is_triangle = np.isnan(upper).all() or np.isnan(lower).all()
    is_blank = is_mirrored and np.isnan(diagonal).all()
    are_fractions = sizes.max() <= 1 and np.median(sizes) < 1
    if are_fractions and ((diagonal == 1).all() or is_blank or is_triangle):
        return "correlation"
    if not is_mirrored or not (diagonal > 0).all():
        return None
    deviations = np.sqrt(diagonal)
    ratios = np.abs(square) / deviations / deviations[:, None]
    return None if (ratios > 1 + _ROUNDING).any() else "covariance"


def _mirrors(upper: Floats, lower: Floats) -> bool:
    """Whether they agree where both have a value, or one of them is left blank."""
    if not (np.nan_to_num(upper).any() and np.nan_to_num(lower).any()):
        return True
    is_known = ~np.isnan(upper) & ~np.isnan(lower)
    return bool(is_known.any() and np.allclose(upper[is_known], lower[is_known], _ROUNDING, 0))
