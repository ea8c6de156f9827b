"""Names and numbers as the fields of a graph file hold them."""

import math
from collections.abc import Mapping
from typing import Any, get_args

from dicd_cli.choices import Direction, Evidence
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge
from dicd_cli.io.tables.delimited import DELIMITERS, guard_formula
from dicd_cli.wording import quoted

_ABSENT = (None, "", "NA", "N/A", "n/a")

_SHARES = ("strength", "invariance_p", "support", "direction_support")
_WORDS = {"direction": get_args(Direction), "evidence": get_args(Evidence)}

# Every delimiter that the reader considers, so that no name can sway its choice.
_NEEDS_QUOTES = frozenset(f'{DELIMITERS}"\r\n')


def name_cell(name: str) -> str:
    """A name as a CSV cell."""
    cell = guard_formula(name)
    return cell if _NEEDS_QUOTES.isdisjoint(cell) else '"' + cell.replace('"', '""') + '"'


def number_text(value: float | None) -> str:
    """The shortest text that reads back as the same number."""
    return "" if value is None else repr(float(value))


def attribute_text(value: float | str | None) -> str:
    return value if isinstance(value, str) else number_text(value)


def finite_number(field: object) -> float | None:
    """The number in a field, with either decimal mark, or None if it holds anything else."""
    try:
        number = float(str(field).replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def parse_edge(
    source: str, target: str, fields: Mapping[str, object], *, directed: bool, label: str
) -> Edge:
    """An edge from a file's fields. `label` is the file's name in messages."""
    weight = fields.get("weight")
    coefficient = finite_number(weight)
    if coefficient is None and weight not in _ABSENT:
        raise InputError(
            f"Cannot read {label}: the weight of {quoted(source)} -> {quoted(target)} is"
            f" {quoted(weight)}. Write a finite number, or leave it out."
        )
    # A value that ours could not have is another tool's measure of the same name.
    known: dict[str, Any] = {key: fields[key] for key in _WORDS if fields.get(key) in _WORDS[key]}
    for key in _SHARES:
        if (share := finite_number(fields.get(key))) is not None and 0 <= share <= 1:
            known[key] = share
    margin = finite_number(fields.get("margin"))
    return Edge(source, target, coefficient, directed=directed, margin=margin, **known)
