"""Dequantising: the VAE sees a column of few levels with noise that fills the gaps between them.

A Gaussian likelihood would otherwise pay most for a latent that copies one two-valued column.
"""

from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.learners.latent.columns import rows_of_present
from dicd_cli.learners.latent.vae import LEAST_DEVIATION

# The noise's deviation over the gap. At 0.5 two levels just merge into one hump; under 0.35 a
# latent still gains by telling them apart.
_SHARE_OF_GAP = 0.4


class Blurred(NamedTuple):
    """Over the rows that are fitted, a column and its noise together have variance 1."""

    values: Floats  # (columns, rows), without the noise
    deviations: Floats  # (columns,), of the noise; 0 where the levels are close
    fitted_rows: Places


def blur(values: Floats, environment_of_row: Places, fitted_rows: Places) -> Blurred:
    fitted, squares = values[:, fitted_rows], np.zeros(len(values))
    for rows in rows_of_present(environment_of_row[fitted_rows]):
        squares += [_squared_gaps(column) for column in fitted[:, rows]]
    deviations = _SHARE_OF_GAP * np.sqrt(squares / len(fitted_rows))
    deviations[deviations < LEAST_DEVIATION] = 0
    scales = np.sqrt(fitted.var(1) + deviations**2)
    scales[scales == 0] = 1
    return Blurred(values / scales[:, None], deviations / scales, fitted_rows)


def _squared_gaps(column: Floats) -> float:
    """The sum over the rows, each to the nearest other level."""
    levels, counts = np.unique(column, return_counts=True)
    gaps = np.pad(np.diff(levels), 1, constant_values=np.inf)
    return float(counts @ np.minimum(gaps[:-1], gaps[1:]) ** 2) if len(levels) > 1 else 0.0
