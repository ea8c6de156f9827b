"""The parts of a table: each is a text file, a Parquet file or a DataFrame.

A file's part holds no open handle, so it can be sent to another machine.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from dicd_cli.arrays import Places
from dicd_cli.choices import Mark
from dicd_cli.data.options import Dialect
from dicd_cli.errors import InputError
from dicd_cli.files import is_parquet, open_text, reading
from dicd_cli.io.tables.delimited import Layout, read_blocks, read_layout, unguard_formula
from dicd_cli.wording import printable, quoted

if TYPE_CHECKING:
    import pandas as pd

# A batch stays near the processor's cache, and still has rows enough to pay for each call.
_BATCH_CELLS = 1 << 20
_BATCH_ROWS = (1 << 11, 1 << 16)

# Row groups are read in pieces of about this many cells, which can go to different cores.
_PIECE_CELLS = 1 << 25
_BUFFER_BYTES = 1 << 16

# How pandas names a stored index that has no name of its own.
_UNNAMED_INDEX_PREFIX = "__index_level_"


class Batch(NamedTuple):
    columns: dict[str, pa.Array]
    places: Places  # among the part's rows, from 0
    end: int  # the places taken so far
    lines: Places | None = None  # of a text file


@dataclass(frozen=True, kw_only=True, eq=False)
class Part(ABC):
    label: str  # what messages call it
    names: Sequence[str]  # trimmed; empty for a column that has none
    number: int = 0  # its place among the table's files
    site: str | None = None  # its environment, where each file is one
    keys: Mapping[str, str | None] = field(default_factory=dict)  # of its Hive folders
    index: Sequence[str] = ()  # the names of a stored pandas index
    mark: Mark = "."  # the decimal mark of its first rows
    rows: int | None = None  # where it is known before reading
    is_local: bool = False  # whether only this process can read it

    def batches(self, wanted: Sequence[str]) -> Iterator[Batch]:
        """With those of the wanted columns that this part has."""
        chosen = set(wanted)
        places = {name: place for place, name in enumerate(self.names) if name in chosen}
        keys = {key: self.keys[key] for key in wanted if key in self.keys and key not in places}
        for batch in self._read(places):
            for key, value in keys.items():
                batch.columns[key] = pa.repeat(pa.scalar(value, pa.string()), len(batch.places))
            yield batch

    def pieces(self) -> list[Part]:
        """Consecutive runs of its rows that can be read apart."""
        return [self]

    @abstractmethod
    def _read(self, places: Mapping[str, int]) -> Iterator[Batch]: ...


@dataclass(frozen=True, kw_only=True, eq=False)
class TextPart(Part):
    path: Path
    dialect: Dialect
    layout: Layout

    def _read(self, places: Mapping[str, int]) -> Iterator[Batch]:
        with _text(self.path, self.label, self.dialect) as text:
            for block in read_blocks(text, self.label, self.layout, self.dialect):
                columns = {name: block.columns[place] for name, place in places.items()}
                yield Batch(columns, block.places, block.end, block.lines)


@dataclass(frozen=True, kw_only=True, eq=False)
class ParquetPart(Part):
    path: Path
    stored_names: Sequence[str]
    text_names: Sequence[str]  # as stored; these are read as dictionaries, which is quicker
    group_rows: Mapping[int, int]  # by the row groups' numbers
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
                yield Batch(
                    {n: batch[own] for n, own in stored.items()}, np.arange(start, end), end
                )
                start = end


@dataclass(frozen=True, kw_only=True, eq=False)
class FramePart(Part):
    frame: pd.DataFrame

    def _read(self, places: Mapping[str, int]) -> Iterator[Batch]:
        size = _batch_rows(len(places))
        for start in range(0, len(self.frame), size):
            rows = [column for _, column in self.frame.iloc[start : start + size].items()]
            end = start + len(rows[0])
            columns = {name: _from_pandas(rows[place]) for name, place in places.items()}
            yield Batch(columns, np.arange(start, end), end)


def open_file(path: Path, label: str, dialect: Dialect) -> Part:
    """The content tells Parquet from text."""
    with reading(label), path.open("rb") as file:
        start = file.read(1 << 10)
    if not is_parquet(start):
        with _text(path, label, dialect) as text:
            layout = read_layout(text, label, dialect)
        names = [unguard_formula(name) for name in layout.names]
        if len(names) == 1 and " " in names[0]:
            raise InputError(
                f"{label} seems to have one column, {quoted(names[0][:40])}. Below a long title,"
                " give --skip-rows. If spaces separate the cells, add --delimiter space"
            )
        return TextPart(
            label=label, names=names, path=path, dialect=dialect, layout=layout, mark=layout.mark
        )
    with _parquet(path, label) as file:
        schema, metadata = file.schema_arrow, file.metadata
        index = (schema.pandas_metadata or {}).get("index_columns", ())
    return ParquetPart(
        label=label,
        names=["" if n.startswith(_UNNAMED_INDEX_PREFIX) else n.strip() for n in schema.names],
        index=[name.strip() for name in index if isinstance(name, str)],
        rows=metadata.num_rows,
        path=path,
        stored_names=schema.names,
        text_names=[each.name for each in schema if each.type in (pa.string(), pa.large_string())],
        group_rows={n: metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)},
    )


def open_frame(frame: pd.DataFrame) -> Part:
    # A named index is a column, as it is once the frame is saved.
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    return FramePart(
        label="the DataFrame",
        names=[str(name).strip() for name in frame.columns],
        index=[str(name).strip() for name in levels],
        rows=len(frame),
        is_local=True,
        frame=frame,
    )


def _from_pandas(column: pd.Series) -> pa.Array:
    # Object columns may mix types. As text they get the treatment of a CSV's cells.
    try:
        cells = pa.array(column.astype("string") if column.dtype == object else column)
    except pa.ArrowException:  # Complex and sparse numbers.
        cells = pa.array(column.astype(object).astype("string"))
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _batch_rows(columns: int) -> int:
    return int(np.clip(_BATCH_CELLS // max(columns, 1), *_BATCH_ROWS))


@contextmanager
def _text(path: Path, label: str, dialect: Dialect) -> Iterator[TextIO]:
    with reading(label, dialect.encoding), path.open("rb") as file:
        yield open_text(file, label, dialect.encoding)


@contextmanager
def _parquet(path: Path, label: str, coded: Sequence[str] = ()) -> Iterator[parquet.ParquetFile]:
    """Pages are read as they are needed, so a row group of any size takes little memory."""
    try:
        with parquet.ParquetFile(
            path,
            read_dictionary=coded,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        ) as file:
            yield file
    except FileNotFoundError as error:
        raise InputError(f"Cannot read {label}: it is not at {printable(str(path))}.") from error
    except (pa.ArrowException, OSError, ValueError) as error:
        cause = printable(str(error).strip())
        raise InputError(
            f"Cannot read {label}: the Parquet file is damaged or cut short ({cause})"
        ) from error
