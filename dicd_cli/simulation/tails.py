"""Squares of squares: along a chain of them, one unusual row grows without bound."""

import numpy as np
import pandas as pd

from dicd_cli.errors import InputError
from dicd_cli.wording import listed

# In multiples of a column's median size. One such row outweighs the squares of a million others.
EXTREME_SIZE = 1000

_REMEDY = "Use a lower --degree or another --seed."


def check_tails(values: pd.DataFrame) -> tuple[str, ...]:
    """Refuse columns that overflowed, and return a warning for those with extreme rows."""
    if overflowed := [name for name in values if not np.isfinite(values[name]).all()]:
        raise InputError(f"Squares of squares overflow in {listed(overflowed)}. {_REMEDY}")
    extreme = [
        name
        for name, column in values.items()
        if column.abs().max() > EXTREME_SIZE * column.abs().median()
    ]
    if not extreme:
        return ()
    return (
        f"Squares of squares take some rows of {listed(extreme)} to over {EXTREME_SIZE:,} times"
        f" the usual size. {_REMEDY}",
    )
