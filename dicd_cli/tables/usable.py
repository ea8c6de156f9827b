"""The columns that a fit can use: numbers that vary within an environment."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dicd_cli.tables.moments import Floats
from dicd_cli.tables.numbers import to_numbers
from dicd_cli.tables.remarks import Remarks
from dicd_cli.tables.rows import FEWEST_ROWS
from dicd_cli.wording import counted

Columns = dict[str, Floats]


def read_numbers(
    table: pa.Table, names: Sequence[str], row_numbers: NDArray[np.intp], remarks: Remarks
) -> tuple[Columns, list[str]]:
    """The columns of numbers, and the names of those that hold something else."""
    if "" in names:
        remarks.notes.append(f"Left out {counted(names.count(''), 'column')} with no name.")
    numbers: Columns = {}
    text, empty, counters = [], [], []
    for name in filter(None, names):
        values = to_numbers(table[name], name, row_numbers)
        if values is None:
            text.append(name)
        elif np.isnan(values).all():
            empty.append(name)
        elif len(values) >= FEWEST_ROWS and (np.diff(values) == 1).all():
            counters.append(name)
        else:
            numbers[name] = values
    remarks.leave_out(text, "not numbers")
    remarks.leave_out(empty, "empty")
    remarks.leave_out(counters, "row numbers")
    return numbers, text


def is_two_valued(values: Floats) -> bool:
    return bool(((values == values.min()) | (values == values.max())).all())


def keep_varying(
    numbers: Columns,
    environment_of_row: NDArray[np.intp],
    group_of: Mapping[str, str],
    remarks: Remarks,
) -> Columns:
    first_of_own = np.unique(environment_of_row, return_index=True)[1][environment_of_row]
    flat = [name for name, values in numbers.items() if (values == values[first_of_own]).all()]
    constant = [name for name in flat if np.ptp(numbers[name]) == 0]
    remarks.leave_out([name for name in constant if name not in group_of], "constant")
    remarks.leave_out(
        [name for name in flat if name not in constant],
        "constant within each environment, so its effect cannot be told from the environment's",
    )
    varying = {name: values for name, values in numbers.items() if name not in flat}
    left = {group_of[name] for name in varying if name in group_of}
    remarks.leave_out(
        [group for group in dict.fromkeys(group_of.values()) if group not in left],
        "a group needs a column of numbers that vary",
    )
    return varying
