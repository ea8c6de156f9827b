"""Lines with fewer or more cells than the header.

Excel drops trailing separators, so a short line is usually a row with gaps in its last columns.
But it may also be a footer, half of a broken line, or the end of a file that was cut off.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise

from dicd_cli.wording import MOST_NAMES_LISTED, counted, quoted

Lines = Mapping[int, Sequence[str]]  # each line's cells, by its number

_NUMBER = re.compile(r"[+\-−]?[\d.,]*\d([eE][+-]?\d+)?")


def find_damage(short: Lines, full: Lines, width: int, *, is_cut: bool) -> dict[int, str]:
    """Which short lines are no rows, and what each seems to be.

    `full` are the other lines, and `is_cut` says that the last of all has no line break.
    """
    lines = {**short, **full}
    last, lengths = max(lines), [len(lines[number]) for number in sorted(lines)]
    if len(lines) > 2 and all(b == a + 1 for a, b in pairwise(lengths)):
        return {}  # The lower triangle of a matrix, which is refused as that.
    if not full and len(set(lengths)) == 1:
        return dict.fromkeys(short, "")  # The header may be at fault.
    damage = dict.fromkeys(_remarks(short, full), "a title or a footer")
    broken = list(_broken_lines(short, width))
    rows = short.keys() - damage.keys() - {number for run in broken for number in run}
    # Two rows with gaps may add up to one by chance, but then others are as short.
    usual = {len(short[number]) for number in rows}
    for run in broken:
        is_odd = any(number in damage or len(short[number]) not in usual for number in run)
        if is_odd and run[0] not in damage:
            damage |= dict.fromkeys(run, "part of a line that was broken")
    if last in rows and (is_cut or len(rows) == 1):
        damage[last] = "the end of a file that was cut off"
    elif len(rows) == 1 and usual == {1}:
        damage |= dict.fromkeys(rows, "part of a line that was broken")
    return damage


def _remarks(short: Lines, full: Lines) -> Iterator[int]:
    """Lines of one cell, or below the last full one, that do not start as any row does."""
    end = max(full, default=0)
    if not (doubtful := [n for n, cells in short.items() if n > end or len(cells) == 1]):
        return
    rows = [cells for cells in (*full.values(), *short.values()) if len(cells) > 1]
    starts = Counter(_form(cells[0]) for cells in rows)
    are_names = 2 * len(starts) > len(rows)
    for number in doubtful:
        first, *others = short[number]
        is_named_row = are_names and any(_NUMBER.fullmatch(cell.strip()) for cell in others)
        if starts[_form(first)] <= bool(others) and not is_named_row:
            yield number


def _form(cell: str) -> str:
    return _NUMBER.sub("0", cell.strip())


def _broken_lines(short: Lines, width: int) -> Iterator[list[int]]:
    """Runs of short lines that make one row, with breaks in cells or in place of separators."""
    for _, pairs in groupby(enumerate(short), key=lambda pair: pair[1] - pair[0]):
        run = [number for _, number in pairs]
        if width <= sum(len(short[number]) for number in run) < width + len(run):
            yield run


def describe_uneven(
    lines: Lines, damage: Mapping[int, str], delimiter: str, width: int, header_line: int
) -> str:
    """`damage` says what some of the lines seem to be."""
    (line, cells), *others = sorted(lines.items())
    cause = (
        f"line {line} has {counted(len(cells), 'cell')}, but the header on line {header_line} has"
        f" {width:,}. Line {line} starts {quoted(delimiter.join(cells)[:40])}"
        f"{f', and may be {damage[line]}' if damage.get(line) else ''}."
    )
    if len(lines) > MOST_NAMES_LISTED:
        return (
            f"{cause} At least {len(others):,} more are uneven too. If the header or the separator"
            " was misjudged, set --skip-rows or --delimiter. A cell that holds the separator needs"
            " quotes."
        )
    numbers = ",".join(map(str, sorted(lines)))
    return f"{cause} Mend it, or in a data table of one file add --skip-lines {numbers}"
