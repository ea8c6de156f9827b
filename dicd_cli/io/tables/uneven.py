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
_BROKEN = "part of a line that was broken"


def find_damage(
    short: Lines, full: Lines, width: int, *, is_start: bool, is_cut: bool
) -> dict[int, str]:
    """Which short lines are no rows, and what each seems to be.

    `full` are the other lines of a block. `is_start` says that it is the file's first, and `is_cut`
    that it ends in a short line with no line break.
    """
    lines = {**short, **full}
    last, lengths = max(lines), [len(lines[number]) for number in sorted(lines)]
    if len(lines) > 2 and all(b == a + 1 for a, b in pairwise(lengths)):
        return {}  # The lower triangle of a matrix, which is refused as that.
    if is_start and not full and len(set(lengths)) == 1:
        return dict.fromkeys(short, "right, under a header with a name too many")
    broken = list(_broken_lines(short, width))
    end, parts = max(full, default=0), {number for run in broken for number in run}
    doubtful = [n for n, cells in short.items() if n > end or n in parts or len(cells) == 1]
    odd = set(_unlike_rows(doubtful, lines))
    damage = dict.fromkeys(odd, "a title or a footer")
    rows = short.keys() - odd - parts
    for run in broken:
        # Two rows with gaps may add up to one by chance, but then other rows have gaps too.
        if run[0] not in odd and (not rows or odd.intersection(run)):
            damage |= dict.fromkeys(run, _BROKEN)
    if last in short.keys() - damage and (is_cut or rows == {last}):
        damage[last] = "the end of a file that was cut off"
    elif len(rows) == 1 and len(short[min(rows)]) == 1:
        damage[min(rows)] = _BROKEN
    return damage


def _unlike_rows(doubtful: Sequence[int], lines: Lines) -> Iterator[int]:
    """Those that start as no other row does, unless each row starts with a name of its own."""
    if not doubtful:
        return
    rows = [cells for cells in lines.values() if len(cells) > 1]
    starts = Counter(_form(cells[0]) for cells in rows)
    are_names = 2 * len(starts) > len(rows)
    for number in doubtful:
        first, *others = lines[number]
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
        f"{f', and may be {damage[line]}' if line in damage else ''}."
    )
    if len(lines) > MOST_NAMES_LISTED:
        return (
            f"{cause} At least {len(others):,} more are uneven too. If the header or the separator"
            " was misjudged, set --skip-rows or --delimiter. A cell that holds the separator needs"
            " quotes."
        )
    numbers = ",".join(map(str, sorted(lines)))
    return f"{cause} Mend it, or in a data table of one file add --skip-lines {numbers}"
