"""The parts of a table: a text file, a Parquet or Feather file, or a DataFrame.

Each gives batches of named cells. A file's part holds no open handle, so it can be sent to another
machine.
"""

from __future__ import annotations

import base64
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
import pyarrow as pa

from dicd_cli.choices import Mark
from dicd_cli.data.options import Dialect
from dicd_cli.errors import InputError
from dicd_cli.files import open_text, reading
from dicd_cli.io.tables.arrow import text_array
from dicd_cli.io.tables.delimited import Batch, Layout, read_batches, read_layout, unguard_formula
from dicd_cli.io.tables.totals import without_totals
from dicd_cli.wording import printable, quoted

if TYPE_CHECKING:
    import pandas as pd
    from pyarrow import parquet

    from dicd_cli.io.tables.value_labels import ValueLabels

Recoder = Callable[[pa.Array], pa.Array]

# A batch stays near the processor's cache, and still has rows enough to pay for each call.
_BATCH_CELLS = 1 << 20
_BATCH_ROWS = (1 << 11, 1 << 16)

# Row groups are read in pieces of about this many cells, which can go to different cores.
_PIECE_CELLS = 1 << 25
_BUFFER_BYTES = 1 << 16

# How pandas names a stored index that has no name of its own.
_UNNAMED_INDEX_PREFIX = "__index_level_"


@dataclass(frozen=True, kw_only=True, eq=False)
class Part(ABC):
    label: str  # what messages call it
    names: Sequence[str]  # trimmed; empty for a column that has none
    number: int = 0  # its place among the table's parts
    sheet: str | None = None  # its name in a workbook
    site: str | None = None  # its environment, where no column tells that
    keys: Mapping[str, str] = field(default_factory=dict)  # of its Hive folders
    index: Sequence[str] = ()  # the names of a stored pandas index
    categories: Mapping[str, bool] = field(default_factory=dict)  # whether each is ordered
    value_labels: Mapping[str, ValueLabels] = field(default_factory=dict)
    recoders: Mapping[str, Recoder] = field(default_factory=dict)  # applied as cells are read
    takes: Collection[str] = ()  # the options of a `Dialect` that bear on it
    mark: Mark = "."  # the decimal mark of its first rows
    rows: int | None = None  # where it is known before reading
    is_local: bool = False  # whether only this process can read it

    def batches(self, wanted: Sequence[str]) -> Iterator[Batch]:
        """With those of the wanted columns that this part has."""
        chosen = set(wanted)
        places = {name: place for place, name in enumerate(self.names) if name in chosen}
        keys = {key: self.keys[key] for key in wanted if key in self.keys and key not in places}
        for batch in map(without_totals, self._read(places)):
            for key, value in keys.items():
                batch.columns[key] = pa.repeat(text_array([value])[0], len(batch.places))
            for name in chosen.intersection(self.recoders, batch.columns):
                batch.columns[name] = self.recoders[name](batch.columns[name])
            yield batch

    def first_cell(self, name: str) -> pa.Array:
        """Of a column or a key. It shows how the part writes the others, and may be absent."""
        batch = next(self.batches([name]), None)
        return batch.columns[name][:1] if batch and name in batch.columns else pa.nulls(0)

    def rows_up_to(self, most: int) -> int:
        """No fewer than it has, unless that is over `most`."""
        return most if self.rows is None else self.rows

    def pieces(self) -> list[Part]:
        """Consecutive runs of its rows that can be read apart."""
        return [self]

    def renamed(self, names: Sequence[str]) -> Part:
        new = dict(zip(self.names, names, strict=True))
        return replace(
            self,
            names=names,
            categories={new.get(name, name): own for name, own in self.categories.items()},
            value_labels={new[name]: own for name, own in self.value_labels.items()},
        )

    @abstractmethod
    def _read(self, places: Mapping[str, int]) -> Iterator[Batch]: ...


@dataclass(frozen=True, kw_only=True, eq=False)
class TextPart(Part):
    source: Path | bytes
    dialect: Dialect
    layout: Layout

    def first_cell(self, name: str) -> pa.Array:
        cells = {**self.keys, **dict(zip(self.names, self.layout.first_row, strict=False))}
        return text_array([cells[name]]) if name in cells else pa.nulls(1, pa.string())

    def rows_up_to(self, most: int) -> int:
        with _text(self.source, self.label, self.dialect) as text:
            return sum(1 for _ in islice(text, most))

    def _read(self, places: Mapping[str, int]) -> Iterator[Batch]:
        with _text(self.source, self.label, self.dialect) as text:
            yield from read_batches(text, self.label, self.layout, self.dialect, places)


@dataclass(frozen=True, kw_only=True, eq=False)
class _ParquetPart(Part):
    path: Path
    stored_names: Sequence[str]
    text_names: Sequence[str]  # as stored; these are read as dictionaries, which is quicker
    group_rows: Mapping[int, int]  # by the row groups' numbers
    file_rows: int
    first_place: int = 0

    def pieces(self) -> list[Part]:
        pieces: list[Part] = []
        groups: dict[int, int] = {}
        place = 0
        for group, rows in self.group_rows.items():
            groups[group] = rows
            size = sum(groups.values())
            if size * len(self.names) >= _PIECE_CELLS or group == len(self.group_rows) - 1:
                pieces.append(replace(self, group_rows=groups, first_place=place, rows=size))
                groups, place = {}, place + size
        return pieces

    def _read(self, places: Mapping[str, int]) -> Iterator[Batch]:
        stored = {name: self.stored_names[place] for name, place in places.items()}
        start, size = self.first_place, _batch_rows(len(places))
        with _parquet(self.path, self.label, self.text_names) as file:
            groups = list(self.group_rows)
            for batch in file.iter_batches(size, groups, list(stored.values()), use_threads=False):
                end = start + batch.num_rows
                columns = {name: batch[own] for name, own in stored.items()}
                yield _batch(columns, start, end, is_last=end == self.file_rows)
                start = end


@dataclass(frozen=True, kw_only=True, eq=False)
class _FeatherPart(Part):
    path: Path

    def _read(self, places: Mapping[str, int]) -> Iterator[Batch]:
        start, size = 0, _batch_rows(len(places))
        with _feather(self.path, self.label) as file:
            for number in range(count := file.num_record_batches):
                stored = file.get_batch(number).select(list(places.values()))
                stored.validate(full=True)  # The format has no checksums.
                for first in range(0, len(stored), size):
                    rows = stored.slice(first, size)
                    is_last = number == count - 1 and first + size >= len(stored)
                    columns = dict(zip(places, rows.columns, strict=True))
                    yield _batch(columns, start, start + len(rows), is_last=is_last)
                    start += len(rows)


@dataclass(frozen=True, kw_only=True, eq=False)
class _FramePart(Part):
    frame: pd.DataFrame

    def _read(self, places: Mapping[str, int]) -> Iterator[Batch]:
        size = _batch_rows(len(places))
        for start in range(0, len(self.frame), size):
            rows = [column for _, column in self.frame.iloc[start : start + size].items()]
            end = start + len(rows[0])
            columns = {name: _from_pandas(rows[place]) for name, place in places.items()}
            yield _batch(columns, start, end, is_last=end == len(self.frame))


def _batch(columns: dict[str, pa.Array], start: int, end: int, *, is_last: bool) -> Batch:
    return Batch(columns, np.arange(start, end), end, ending=[*columns.values()] * is_last)


def _batch_rows(columns: int) -> int:
    return int(np.clip(_BATCH_CELLS // max(columns, 1), *_BATCH_ROWS))


def open_delimited(source: Path | bytes, label: str, dialect: Dialect) -> TextPart:
    with _text(source, label, dialect) as text:
        layout = read_layout(text, label, dialect)
    names = [unguard_formula(name) for name in layout.names]
    if len(names) == 1 and " " in names[0]:
        raise InputError(
            f"{label} seems to have one column, {quoted(names[0][:40])}. Below a long title, give"
            " --skip-rows."
            + " If spaces separate the cells, add --delimiter space"
            * isinstance(source, Path)
        )
    return TextPart(
        label=label,
        names=names,
        takes=("delimiter", "skip_rows", "skip_lines", "encoding"),
        mark=layout.mark,
        source=source,
        dialect=dialect,
        layout=layout,
    )


@contextmanager
def _text(source: Path | bytes, label: str, dialect: Dialect) -> Iterator[TextIO]:
    with (
        reading(label, dialect.encoding),
        source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file,
    ):
        yield open_text(file, label, dialect.encoding)


def open_parquet(path: Path, label: str) -> Part:
    with _parquet(path, label) as file:
        schema, metadata = file.schema_arrow, file.metadata
        # Only the schema that was written tells of a dictionary of numbers.
        written = (metadata.metadata or {}).get(b"ARROW:schema")
        fields = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written))) if written else schema
        header = _header(schema, fields)
    return _ParquetPart(
        label=label,
        **header,
        rows=metadata.num_rows,
        path=path,
        stored_names=schema.names,
        text_names=[each.name for each in schema if each.type in (pa.string(), pa.large_string())],
        group_rows={n: metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)},
        file_rows=metadata.num_rows,
    )


def open_feather(path: Path, label: str) -> Part:
    with _feather(path, label) as file:
        return _FeatherPart(label=label, **_header(file.schema, file.schema), path=path)


def _header(schema: pa.Schema, fields: pa.Schema) -> dict[str, Any]:
    """What a part takes from a schema. The `fields` have the columns' types."""
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    return {
        "names": ["" if n.startswith(_UNNAMED_INDEX_PREFIX) else n.strip() for n in schema.names],
        "index": [name.strip() for name in index if isinstance(name, str)],
        "categories": {
            n.name.strip(): n.type.ordered for n in fields if pa.types.is_dictionary(n.type)
        },
    }


@contextmanager
def _parquet(path: Path, label: str, coded: Sequence[str] = ()) -> Iterator[parquet.ParquetFile]:
    """Pages are read as they are needed, so a row group of any size takes little memory."""
    from pyarrow import parquet

    with (
        decoding(path, label, "Parquet file", pa.ArrowException),
        parquet.ParquetFile(
            path,
            read_dictionary=coded,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        ) as file,
    ):
        yield file


@contextmanager
def _feather(path: Path, label: str) -> Iterator[pa.RecordBatchFileReader]:
    with decoding(path, label, "Feather file", pa.ArrowException), pa.OSFile(str(path)) as file:
        yield pa.ipc.open_file(file)


@contextmanager
def decoding(path: Path, label: str, what: str, *faults: type[Exception]) -> Iterator[None]:
    """Explain a library's failure to read a format. The `faults` are its own exceptions."""
    faults += (OSError, ValueError)
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"Cannot read {label}: it is not at {printable(str(path))}.") from error
    except faults as error:
        cause = printable(str(error).strip())
        raise InputError(
            f"Cannot read {label}: the {what} is damaged or cut short ({cause})"
        ) from error


def open_frame(frame: Any, label: str) -> Part:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a DataFrame or paths, not {type(frame).__name__}.")
    # A named index is a column, as it is once the frame is saved.
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    return _FramePart(
        label=label,
        names=[str(name).strip() for name in frame.columns],
        index=[str(name).strip() for name in levels],
        categories={
            str(name).strip(): bool(dtype.ordered)
            for name, dtype in frame.dtypes.items()
            if isinstance(dtype, pd.CategoricalDtype)
        },
        rows=len(frame),
        is_local=True,
        frame=frame,
    )


def _from_pandas(column: pd.Series) -> pa.Array:
    if column.dtype == "category" and column.cat.categories.inferred_type == "interval":
        column = column.cat.rename_categories(str)
    # Object columns may mix types. As text they get the treatment of a CSV's cells.
    try:
        cells = pa.array(column.astype("string") if column.dtype == object else column)
    except pa.ArrowException:  # Complex and sparse numbers.
        cells = pa.array(column.astype(object).astype("string"))
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
