"""All of the checks, in the order in which a user should mend what they find."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dicd_cli.arrays import Places
from dicd_cli.data.checks.left_out_text import find_left_out_text
from dicd_cli.data.checks.missing_codes import find_missing_codes
from dicd_cli.data.checks.site_coding import find_site_coding
from dicd_cli.data.checks.tails import find_tails
from dicd_cli.data.checks.time_order import find_time_order
from dicd_cli.data.findings import Finding
from dicd_cli.data.options import TableSettings
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.data.usable import Columns


@dataclass(frozen=True, eq=False)
class AsRecorded:
    """All of the table's rows. Codes show best there: one gappy column can drop a whole site."""

    numbers: Columns  # NaN in the gaps
    text: pa.Table
    env_cols: Sequence[str]
    labels: Sequence[str]
    environment_of_row: Places


@dataclass(frozen=True, eq=False)
class AsUsed:
    """The rows of the fit, after `--transform`."""

    numbers: Columns
    environment_of_row: Places
    is_used: NDArray[np.bool_]  # (the table's rows,)
    ranked: Collection[str]
    consecutive: Columns  # a sample has no neighbours, so these are its first rows
    consecutive_environments: Places
    rows: int  # in the whole table


def survey(recorded: AsRecorded, used: AsUsed, settings: TableSettings) -> tuple[Finding, ...]:
    """Check the columns of `used`. One that holds a code is not also blamed for its tails."""
    if not used.numbers:
        return ()
    raw = {name: recorded.numbers[name] for name in used.numbers}
    rows_of = rows_by_environment(used.environment_of_row)
    all_rows_of = (
        rows_of if used.is_used.all() else rows_by_environment(recorded.environment_of_row)
    )
    # A flat or huge column gives NaN in a ratio, and NaN passes no threshold.
    with np.errstate(all="ignore"):
        codes = find_missing_codes(raw, recorded.environment_of_row)
        coded = set(codes.columns if codes else ())
        coding = find_site_coding(
            _without(raw, coded),
            recorded.labels,
            all_rows_of,
            units_matter=settings.site_scale == "shared",
        )
        text = find_left_out_text(
            recorded.text, np.flatnonzero(used.is_used), used.numbers, rows_of, recorded.env_cols
        )
        unranked = _without(used.numbers, coded.union(used.ranked))
        tails = find_tails(unranked, used.environment_of_row, rows_of)
        runs = rows_by_environment(used.consecutive_environments)
        time = find_time_order(used.consecutive, runs, settings.thin, used.rows)
    return tuple(filter(None, [codes, *coding, text, *tails, time]))


def _without(numbers: Columns, names: Collection[str]) -> Columns:
    return {name: values for name, values in numbers.items() if name not in names}
