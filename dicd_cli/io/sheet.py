"""The tables that a run writes beside its graph, as CSV."""

import math
from collections.abc import Mapping, Sequence

from dicd_cli.io.graphs.tabular import name_cell

# Columns of equal length, by name. NaN is a figure that could not be estimated.
Sheet = Mapping[str, Sequence[object]]


def render_sheet(sheet: Sheet) -> str:
    rows = [sheet.keys(), *zip(*sheet.values(), strict=True)]
    return "".join(",".join(map(_cell, row)) + "\n" for row in rows)


def _cell(value: object) -> str:
    match value:
        case str():
            return name_cell(value)
        case bool():
            return str(value).lower()
        case float():
            return repr(value) if math.isfinite(value) else ""
    return str(value)
