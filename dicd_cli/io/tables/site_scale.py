"""`--site-scale free`: each column standardised within each environment."""

from collections.abc import Sequence

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Environment
from dicd_cli.data.remarks import Remarks
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.data.usable import Columns, is_two_valued
from dicd_cli.wording import listed

# Fewer rows tell little of a deviation: two would become -1 and 1 in every column.
FEWEST_ROWS_TO_SCALE = 5


def standardise_by_site(
    numbers: Columns,
    environment_of_row: Places,
    environments: Sequence[Environment],
    remarks: Remarks,
) -> Columns:
    """A two-valued column has no gain, and stays as it is."""
    first_rows = np.array([rows[0] for rows in rows_by_environment(environment_of_row)])
    scaled = {
        name: _standardised(values, environment_of_row, first_rows)
        for name, values in numbers.items()
        if not is_two_valued(values)
    }
    if not scaled:
        remarks.notes.append("--site-scale changed nothing: it leaves two-valued columns alone.")
        return numbers
    remarks.notes.append(
        f"Standardised {listed(scaled)} within each environment. Weights are in those units."
    )
    if tiny := [each.name for each in environments if each.rows_used < FEWEST_ROWS_TO_SCALE]:
        remarks.notes.append(
            f"With under {FEWEST_ROWS_TO_SCALE} rows, {listed(tiny)} took the median environment's"
            " scale."
        )
    return numbers | scaled


def _standardised(values: Floats, environment_of_row: Places, first_rows: Places) -> Floats:
    counts = np.bincount(environment_of_row)
    # From a row of its own, an environment where the column is constant is exactly 0.
    centred = values - values[first_rows][environment_of_row]
    centred /= np.abs(centred).max()  # so that the squares stay in range
    centred -= (np.bincount(environment_of_row, centred) / counts)[environment_of_row]
    squares = np.bincount(environment_of_row, centred**2)
    deviations = np.sqrt(squares / np.maximum(counts - 1, 1))
    is_known = (counts >= FEWEST_ROWS_TO_SCALE) & (deviations > 0)
    usual = np.median(deviations[is_known if is_known.any() else deviations > 0])
    scaled: Floats = centred / np.where(is_known, deviations, usual)[environment_of_row]
    return scaled
