"""Environments that gaps cost most of their rows, and the columns to leave out to keep them."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dicd_cli.tables.checks.remedy import naming, pasteable
from dicd_cli.tables.dataset import Environment
from dicd_cli.tables.environments import NO_ENVIRONMENT
from dicd_cli.tables.moments import Floats, Places
from dicd_cli.tables.remarks import Remarks
from dicd_cli.wording import MOST_NAMES_LISTED, listed


def remark_on_losses(
    environments: Sequence[Environment],
    numbers: Mapping[str, Floats],
    environment_of_row: Places,
    remarks: Remarks,
) -> None:
    """`environments` count the rows before any thinning, and `numbers` has NaN in its gaps."""
    lost = [each.name for each in environments if each.rows_used == 0]
    halved = [each.name for each in environments if each.rows_dropped > each.rows_used > 0]
    if not lost and not halved:
        return
    losses = ", and ".join(
        f"{how_many} of {listed(places)}" if len(environments) > 1 else how_many
        for places, how_many in ((lost, "every row"), (halved, "over half of the rows"))
        if places
    )
    labelled = environment_of_row != NO_ENVIRONMENT
    gaps = {name: np.isnan(values)[labelled] for name, values in numbers.items()}
    names, kept = _worth_excluding(gaps, environment_of_row[labelled])
    mend = (
        f"To keep {kept:,} rows, add {pasteable(naming('--exclude', names))}"
        if names
        else "The gaps are in many columns: --columns narrows the table."
    )
    remarks.warnings.append(f"Missing values removed {losses}. {mend}")


def _worth_excluding(gaps: Mapping[str, NDArray[np.bool_]], homes: Places) -> tuple[list[str], int]:
    """A few columns without which every environment keeps half of its rows, and the rows kept.

    None are named if that takes many, or would leave under two.
    """
    sizes = np.bincount(homes)
    gaps_in_row = sum(gaps.values(), np.zeros(len(homes), np.intp))
    names: list[str] = []
    while (is_short := 2 * np.bincount(homes, gaps_in_row > 0) > sizes).any():
        if len(names) >= min(MOST_NAMES_LISTED, len(gaps) - 2):
            return [], 0
        # A column is to blame for its share of each row that a short environment loses.
        blame = is_short[homes] / sizes[homes] / np.maximum(gaps_in_row, 1)
        left = (name for name in gaps if name not in names)
        names.append(max(left, key=lambda name: blame[gaps[name]].sum()))
        gaps_in_row -= gaps[names[-1]]
    return names, int((gaps_in_row == 0).sum())
