"""Markdown tables, printed a row at a time since a row can take minutes."""

from collections.abc import Iterable, Iterator
from statistics import fmean

Rows = Iterator[list[object]]  # the header first


def print_table(title: str, rows: Rows) -> None:
    print(f"## {title}\n")
    for number, row in enumerate(rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
        if number == 0:
            print("|---" + "|--:" * (len(row) - 1) + "|")
    print()


def mean(values: Iterable[float], decimals: int = 1) -> str:
    return f"{fmean(values):.{decimals}f}"


def share(part: int, whole: int) -> str:
    return f"{part / whole:.1%} of {whole:,}" if whole else "none"
