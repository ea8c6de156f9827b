"""Names and numbers as the fields of a graph file hold them."""

import math

from dicd_cli.errors import InputError
from dicd_cli.graphs.graph import Edge
from dicd_cli.tables.delimited import DELIMITERS, guard_formula
from dicd_cli.wording import quoted

_ABSENT = (None, "", "NA")

# Every delimiter that the reader considers, so that no name can sway its choice.
_NEEDS_QUOTES = frozenset(f'{DELIMITERS}"\r\n')


def name_cell(name: str) -> str:
    """A name as a CSV cell."""
    cell = guard_formula(name)
    return cell if _NEEDS_QUOTES.isdisjoint(cell) else '"' + cell.replace('"', '""') + '"'


def number_text(value: float | None) -> str:
    """The shortest text that reads back as the same number."""
    return "" if value is None else repr(float(value))


def finite_number(field: object) -> float | None:
    """The number that a field holds, or None if it holds anything else."""
    try:
        number = float(str(field))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def parse_edge(
    source: str, target: str, weight: object, strength: object, *, directed: bool, label: str
) -> Edge:
    """An edge from a file's fields. `label` is the file's name in messages."""
    coefficient = finite_number(weight)
    if coefficient is None and weight not in _ABSENT:
        raise InputError(
            f"Cannot read {label}: the weight of {quoted(source)} -> {quoted(target)} is"
            f" {quoted(weight)}. Write a finite number, or leave it out."
        )
    # Outside 0 to 1, a `strength` is another tool's measure, such as a change in score.
    share = finite_number(strength)
    if share is not None and not 0 <= share <= 1:
        share = None
    return Edge(source, target, coefficient, share, directed)
