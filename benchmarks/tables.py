"""Markdown tables and their cells."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

Rows = Iterator[list[object]]  # the header first


def markdown_lines(table: Sequence[Sequence[object]]) -> list[str]:
    header, *rows = (f"| {' | '.join(map(str, row))} |" for row in table)
    return [header, "|---" + "|--:" * (len(table[0]) - 1) + "|", *rows]


def mean(values: Iterable[float], decimals: int = 1) -> str:
    return f"{fmean(values):.{decimals}f}"


def share(part: int, whole: int) -> str:
    return f"{part / whole:.1%} of {whole:,}" if whole else "none"
