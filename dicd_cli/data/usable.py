"""The columns that a fit can use: numbers that vary within an environment."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats
from dicd_cli.data.remarks import Remarks

Columns = dict[str, Floats]


def is_two_valued(values: Floats) -> bool:
    return bool(((values == values.min()) | (values == values.max())).all())


def keep_varying(
    numbers: Columns,
    environment_of_row: NDArray[np.intp],
    group_of: Mapping[str, str],
    is_sampled: bool,
    remarks: Remarks,
) -> Columns:
    first_of_own = np.unique(environment_of_row, return_index=True)[1][environment_of_row]
    flat = [name for name, values in numbers.items() if (values == values[first_of_own]).all()]
    constant = [name for name in flat if np.ptp(numbers[name]) == 0]
    remarks.leave_out(
        [name for name in constant if name not in group_of],
        "constant" + " in the sample" * is_sampled,
    )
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
