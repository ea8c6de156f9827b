"""A sortable table, and numbers as the page prints them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["name", "word", "number", "share", "p"]

# Smaller p-values differ only by how far the test's assumptions are trusted.
SMALLEST_P = 1e-4
# With more, an exponent is the shorter.
MOST_DECIMALS = 6


@dataclass(frozen=True)
class Column:
    """A name is the user's text, and a word is ours. `meaning` goes in the key under the table."""

    heading: str
    kind: Kind
    meaning: str = ""

    @property
    def numeric(self) -> bool:
        return self.kind not in ("name", "word")


@dataclass(frozen=True)
class Cell:
    """`value` is a number's exact value, which the script sorts by."""

    text: str
    value: float | None = None


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    rows: tuple[tuple[Cell, ...], ...]


def tabulate(values: Mapping[Column, Sequence[Any]]) -> Table:
    """None and NaN are empty cells, and a column of nothing else is left out."""
    cells = {column: [_cell(v, column.kind) for v in below] for column, below in values.items()}
    kept = {column: below for column, below in cells.items() if any(c.text for c in below)}
    return Table(tuple(kept), tuple(zip(*kept.values(), strict=True)))


def number_text(value: float) -> str:
    """Three significant digits, and no exponent for a number of everyday size."""
    text = f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:#.3g}".removesuffix(".")
    return text.replace("-", "−") if value else "0"


def interval_text(middle: float, reach: float) -> str:
    """Both to the second significant digit of `reach`, since later digits are noise."""
    decimals = 1 - math.floor(math.log10(reach)) if reach else None
    if decimals is None or not 0 <= decimals <= MOST_DECIMALS:
        return f"{number_text(middle)} ± {number_text(reach)}"
    return f"{middle:z,.{decimals}f} ± {reach:.{decimals}f}".replace("-", "−")


def p_text(value: float) -> str:
    return f"< {SMALLEST_P:g}" if value < SMALLEST_P else f"{value:#.2g}"


def _cell(value: Any, kind: Kind) -> Cell:
    if isinstance(value, str):
        return Cell(value)
    if value is None or math.isnan(value):
        return Cell("")
    if isinstance(value, int):
        return Cell(f"{value:,}", value)
    if kind == "share":
        return Cell(f"{value:.2f}", float(value))
    return Cell(p_text(value) if kind == "p" else number_text(value), float(value))
