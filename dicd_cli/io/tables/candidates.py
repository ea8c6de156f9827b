"""The columns that `--cluster` or `--time` might name, for the check of dependent rows.

The pass keeps no text that is left out, so that is known only in a table's first rows.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.identifiers import is_quantity, names_time, names_unit
from dicd_cli.data.options import FEWEST_ROWS
from dicd_cli.errors import InputError
from dicd_cli.io.tables.arrow import as_floats
from dicd_cli.io.tables.cells import Cells, is_text, plain, spelled
from dicd_cli.io.tables.plan import Plan
from dicd_cli.io.tables.times import find_format

_MOST_COLUMNS = 8  # of each sort, to bound the time
_FIRST_ROWS = 100  # These show most measurements to be no whole numbers.

_DATES = "dates or times"


@dataclass(frozen=True, eq=False)
class TableCandidates:
    """The `Candidates` of `data/independence.py`."""

    plan: Plan
    recorded: Dataset
    first_rows: Dataset | None  # of a long table, whose sample lacks most of them
    dataset: Dataset
    file_starts: Places  # the place of each file's first row

    @property
    def subjects(self) -> Sequence[str]:
        schema = self.dataset.schema
        units = {x.name for x in schema if x.kind == "nominal" and names_unit(x.name)}
        numbered = {name for name, own in self.plan.identifiers.items() if own != "row numbers"}
        named = (
            name
            for name, own in self.plan.types.items()
            if name in units or name in numbered or own.reason.startswith(("identifier", "over "))
        )
        return [name for name in named if self._is_known(name)][:_MOST_COLUMNS]

    @property
    def codes(self) -> Sequence[str]:
        first = self.dataset.cells[:_FIRST_ROWS]
        names = np.compress(~(first % 1 > 0).any(axis=0), self.dataset.columns).tolist()
        few = {x.name for x in self.dataset.schema if 0 < len(x.levels) < FEWEST_ROWS}
        barred = few | self.plan.group_of.keys()
        names = [x for x in names if x not in barred and self._is_known(x)][: 4 * _MOST_COLUMNS]
        return [name for name in names if not is_quantity(name)][:_MOST_COLUMNS]

    @property
    def categories(self) -> Sequence[str]:
        nominal = [each.name for each in self.dataset.schema if each.kind == "nominal"]
        merged = [name for each in self.dataset.schema for name in each.indicators]
        words = [x for x, y in self.plan.types.items() if y.content == "labels" and y.reason]
        return [name for name in (*nominal, *merged, *words) if name in self.recorded.columns]

    @cached_property
    def clocks(self) -> Sequence[str]:
        types = self.plan.types
        dates = [name for name, own in types.items() if own.reason == _DATES]
        named = [x for x in types if x not in dates and names_time(x)]
        return [name for name in (*dates, *named) if self._is_known(name)][:_MOST_COLUMNS]

    def _is_known(self, name: str) -> bool:
        types = self.plan.types
        return name in self.plan.first_cells or (name in types and types[name].content == "numbers")

    def labels(self, name: str, rows: Dataset) -> Floats:
        if name not in self.recorded.columns:
            return self._read(name, _label_numbers, rows)
        found = _at(rows.places, self.recorded.places, self.recorded.by_column()[name])
        if first := self.first_rows:
            found = np.fmin(found, _at(rows.places, first.places, first.by_column()[name]))
        return found

    def times(self, name: str, rows: Dataset) -> Floats:
        if self.plan.types[name].content == "numbers":
            return self.labels(name, rows)
        return self._read(name, _times, rows)

    def _read(self, name: str, read: Callable[[Sequence[Cells]], Floats], rows: Dataset) -> Floats:
        files, runs = zip(*self.plan.first_cells[name], strict=True)
        places = [self.file_starts[x] + y.places for x, y in zip(files, runs, strict=True)]
        return _at(rows.places, np.concatenate(places), read(runs))


def _at(wanted: Places, places: Places, values: Floats) -> Floats:
    """NaN where a place is not among the rising `places`."""
    found = places.searchsorted(wanted).clip(max=len(places) - 1)
    return np.where(places[found] == wanted, values[found], np.nan)


def _label_numbers(runs: Sequence[Cells]) -> Floats:
    text = pa.concat_arrays([plain(cells.values).cast(pa.large_string()) for cells in runs])
    return as_floats(spelled(text).dictionary_encode().indices)


def _times(runs: Sequence[Cells]) -> Floats:
    """As `--time` would read them, or else all NaN."""
    with suppress(InputError):
        if all(is_text(plain(x.values)) and x.numbers() is None for x in runs):
            with suppress(pa.ArrowInvalid):  # ISO dates need no pandas.
                dates = (spelled(plain(x.values)).cast(pa.timestamp("us")) for x in runs)
                return as_floats(pa.concat_arrays(list(dates)).view(pa.int64())) / 1e6
        form = find_format([[cells] for cells in runs])
        return np.concatenate([form.read([cells]) for cells in runs])
    return np.full(sum(len(cells.places) for cells in runs), np.nan)
