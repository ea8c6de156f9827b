"""What each column holds, judged from some of its cells."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.arrays import Floats
from dicd_cli.choices import Mark
from dicd_cli.data.options import FEWEST_ROWS, MOST_LABELS
from dicd_cli.io.tables.cells import are_numbers, as_floats, is_text, plain, to_numbers, words
from dicd_cli.io.tables.stream.cells import Cells
from dicd_cli.io.tables.stream.strays import Stray, refuse_strays

# Dates and identifiers have more labels than this.

# Row numbers only rise, and by 1 in this share of their steps: some rows may have been deleted.
_COUNTING_SHARE = 0.9

_NEARLY_A_NUMBER = r"^[<>$€£]? ?[+-]?[\d.,' \x{a0}\x{202f}]*\d[ %€]*$"
_DATE = r"^\d{1,4}([./]\d{1,2}[./]|-\d{1,2}-|:\d\d:)\d{1,4}"  # or a time

What = Literal["numbers", "levels", "one word", "labels", "text", "empty", "row numbers"]


@dataclass(frozen=True)
class Kind:
    what: What
    levels: tuple[str, ...] = ()  # the words for 0 and 1

    @property
    def is_variable(self) -> bool:
        return self.what in ("numbers", "levels")

    @property
    def is_checked(self) -> bool:
        """Whether later cells could make it a variable of another kind, or none."""
        return self.is_variable or self.what in ("empty", "one word")

    def convert(self, column: Cells) -> Floats | None:
        """None if the cells are not of this kind."""
        if self.what == "numbers":
            return column.numbers()
        if not is_text(cells := plain(column.values)):
            numbers = to_numbers(cells)
            return numbers if numbers is not None and np.isnan(numbers).all() else None
        cells = words(cells)
        codes = pc.index_in(cells, pa.array(self.levels, cells.type))
        return as_floats(codes) if codes.null_count == cells.null_count else None


def judge_columns(
    columns: Mapping[str, Sequence[Cells]], decimal: Mark | None, index: Collection[str]
) -> dict[str, Kind]:
    """A column of mostly numbers with something else among them is an error: leaving it out would
    silently hide a variable, and perhaps a common cause."""
    kinds, strays = {}, list[Stray]()
    for name, own in columns.items():
        runs = [cells.numbers() for cells in own]
        if len(numbers := [run for run in runs if run is not None]) == len(runs):
            kinds[name] = Kind(_what_numbers(numbers, name in index))
        elif found := list(_strays(own)):
            strays += found
        else:
            kinds[name] = _kind_of_text(own)
    if strays:
        refuse_strays(strays, decimal)
    return kinds


def _what_numbers(runs: Sequence[Floats], is_index: bool) -> What:
    values = np.concatenate([np.empty(0), *runs])
    if np.isnan(values).all():
        return "empty"
    if len(values) < FEWEST_ROWS or not (values == values.round()).all() or np.isinf(values).any():
        return "numbers"
    steps = np.concatenate([np.diff(run) for run in runs])
    counts = len(steps) > 0 and (steps > 0).all() and (steps == 1).mean() >= _COUNTING_SHARE
    is_key = is_index and all(len(np.unique(run)) == len(run) for run in runs)
    return "row numbers" if counts or is_key else "numbers"


def _strays(column: Sequence[Cells]) -> Iterator[Stray]:
    """The cells that are no numbers, if over half are numbers or come near."""
    texts = [_as_text(cells.values) for cells in column]
    tidy = [words(text) for text in texts]
    fitting = [
        max((are_numbers(own, mark) for mark in cells.marks), key=lambda found: found.true_count)
        for cells, own in zip(column, tidy, strict=True)
    ]

    def share(found: Iterable[pa.Array]) -> float:
        return float(pc.mean(pa.chunked_array(list(found))).as_py() or 0)

    def share_like(pattern: str) -> float:
        return share(pc.match_substring_regex(own, pattern) for own in tidy)

    if share(fitting) <= 0.5 and (share_like(_NEARLY_A_NUMBER) <= 0.5 or share_like(_DATE) > 0):
        return
    for cells, text, fits in zip(column, texts, fitting, strict=True):
        for row in pc.indices_nonzero(pc.invert(fits)).to_pylist():
            line = None if cells.lines is None else int(cells.lines[row])
            yield Stray(
                cells.name, text[row].as_py(), cells.label, int(cells.places[row]) + 1, line
            )


def _kind_of_text(column: Sequence[Cells]) -> Kind:
    """Two words make a variable, unless they are dates or a remark on a few rows."""
    if not all(is_text(plain(c.values)) or pa.types.is_null(c.values.type) for c in column):
        return Kind("text")
    whole = pa.chunked_array([words(_as_text(c.values)) for c in column], pa.large_string())
    levels = whole.drop_null().unique()
    are_dates = pc.match_substring_regex(levels, _DATE).true_count
    if len(levels) in (1, 2) and not are_dates and 2 * whole.null_count <= len(whole):
        return Kind(
            "levels" if len(levels) == 2 else "one word", levels=tuple(sorted(levels.to_pylist()))
        )
    return Kind("labels" if len(levels) <= MOST_LABELS else "text")


def _as_text(cells: pa.Array) -> pa.Array:
    """Dates, lists and bytes are all the same word."""
    if is_text(cells := plain(cells)):
        return cells
    if to_numbers(cells) is None:
        return pa.repeat(pa.scalar(str(cells.type), pa.large_string()), len(cells))
    return cells.cast(pa.large_string())
