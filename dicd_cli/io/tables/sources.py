"""Opening what the user names as a table: files, folders, stdin or a DataFrame.

A table is one or more parts under one header, and each part gives batches of named cells. A file's
part holds no open handle, so it can be sent to another machine.
"""

from __future__ import annotations

import base64
import os
import shutil
import sys
import tempfile
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeAlias
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from dicd_cli.choices import Mark
from dicd_cli.data.options import Dialect
from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, describe, is_parquet, is_stdin, open_text, reading
from dicd_cli.io.tables.delimited import Batch, Layout, read_batches, read_layout, unguard_formula
from dicd_cli.notes import Note, note
from dicd_cli.wording import counted, listed, printable, quoted

if TYPE_CHECKING:
    import pandas as pd

TableSource: TypeAlias = "PathLike | Sequence[PathLike] | pd.DataFrame"

_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".data", ".dat", ".parquet", ".parq", ".pq")

# A read-me may have these too, so they count only in a folder that has none of the above.
_DOUBTFUL_SUFFIXES = (".txt", "")

# Hidden files, and Excel's locks.
_IGNORED_STARTS = (".", "~$")

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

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
    number: int = 0  # its place among the table's files
    site: str | None = None  # its environment, where each file is one
    keys: Mapping[str, str | None] = field(default_factory=dict)  # of its Hive folders
    index: Sequence[str] = ()  # the names of a stored pandas index
    categories: Mapping[str, bool] = field(default_factory=dict)  # whether each is ordered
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
            yield from read_batches(text, self.label, self.layout, self.dialect, places)


@dataclass(frozen=True, kw_only=True, eq=False)
class _ParquetPart(Part):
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
                columns = {name: batch[own] for name, own in stored.items()}
                yield Batch(columns, np.arange(start, end), end)
                start = end


@dataclass(frozen=True, kw_only=True, eq=False)
class _FramePart(Part):
    frame: pd.DataFrame

    def _read(self, places: Mapping[str, int]) -> Iterator[Batch]:
        size = _batch_rows(len(places))
        for start in range(0, len(self.frame), size):
            rows = [column for _, column in self.frame.iloc[start : start + size].items()]
            end = start + len(rows[0])
            columns = {name: _from_pandas(rows[place]) for name, place in places.items()}
            yield Batch(columns, np.arange(start, end), end)


@dataclass(frozen=True, eq=False)
class OpenTable:
    parts: Sequence[Part]
    header: list[str]  # the names of all parts, and then the Hive keys
    label: str
    notes: list[Note]


@contextmanager
def open_table(
    source: TableSource, dialect: Dialect, stated: Dialect | None = None
) -> Iterator[OpenTable]:
    """Stdin and other pipes are read to their end first, into a temporary file.

    If the user `stated` only part of the dialect, the rest need not apply.
    """
    notes: list[Note] = []
    with ExitStack() as cleanup:
        paths: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
        if paths and all(isinstance(path, str | os.PathLike) for path in paths):
            parts = _open_files(paths, dialect, notes, cleanup)
            label = describe(paths[0]) if len(paths) == 1 else f"the {len(parts):,} files"
        else:
            parts, label = [_open_frame(source)], "the DataFrame"
        (stated or dialect).check_applies(texts=sum(isinstance(part, TextPart) for part in parts))
        if titled := [p.label for p in parts if isinstance(p, TextPart) and p.layout.lines_above]:
            where = titled[0] if len(titled) == 1 else counted(len(titled), "file")
            skipped = f"Skipped the title or comments above the header of {where}."
            notes.append(note("skipped-title", skipped))
        yield OpenTable(*_under_one_header(parts), label, notes)


def _open_files(
    sources: Sequence[PathLike], dialect: Dialect, notes: list[Note], cleanup: ExitStack
) -> list[Part]:
    # Stdin comes first: the command that feeds it may still be writing the other files.
    copies = {
        Path(s): _copy(s, cleanup) for s in sorted(sources, key=is_stdin)[::-1] if _is_pipe(s)
    }
    files: list[Path] = []
    for path in map(Path, sources):
        # Unlike `Path.is_dir`, this leaves a path that the system refuses to `_open_file`.
        is_folder = path not in copies and os.path.isdir(path)  # noqa: PTH112
        tables, others = list_tables(path) if is_folder else ([path], [])
        files += tables
        if others:
            passed = f"Passed over {listed(others)}, which by the name is no table."
            notes.append(note("skipped-files", passed))
    counts = Counter(map(os.path.realpath, files))
    if twice := [file for file in files if counts[os.path.realpath(file)] > 1]:
        raise InputError(f"{quoted(twice[0])} is given twice. Name each file once.")

    sites = _short_names(files) if len(files) > 1 else [None]
    has_keys = len(files) > 1 or files[0] != Path(sources[0])
    parts = []
    for number, (file, site) in enumerate(zip(files, sites, strict=True)):
        label = describe(str(file)) if file in copies else quoted(file)
        part = _open_file(copies.get(file, file.absolute()), label, dialect)
        keys = _hive_keys(file) if has_keys else {}
        parts.append(replace(part, number=number, site=site, keys=keys, is_local=file in copies))
    return parts


def _is_pipe(source: PathLike) -> bool:
    with reading(describe(source)):
        return is_stdin(source) or Path(source).is_fifo() or Path(source).is_socket()


def _copy(source: PathLike, cleanup: ExitStack) -> Path:
    try:
        copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dicd-")), "table")
        with copy.open("wb") as file:
            pipe = None if is_stdin(source) else cleanup.enter_context(Path(source).open("rb"))  # noqa: SIM115
            shutil.copyfileobj(pipe or sys.stdin.buffer, file)
    except OSError as error:
        raise InputError(
            f"Cannot copy {describe(source)} to a temporary file: {error.strerror}. Name a file"
            " instead, or set TMPDIR to a folder with room."
        ) from error
    return copy


def _under_one_header(parts: Sequence[Part]) -> tuple[list[Part], list[str]]:
    """A name that differs from an earlier part's only in letter case takes that spelling."""
    header, renamed = list(parts[0].names), [parts[0]]
    for part in parts[1:]:
        own, known = set(part.names), set(header)
        spelling = {name.casefold(): name for name in header if name not in own}
        names = [n if n in known else spelling.pop(n.casefold(), n) for n in part.names]
        renamed.append(replace(part, names=names))
        header += [name for name in dict.fromkeys(names) if name not in known]
    keys = dict.fromkeys(key for part in parts for key in part.keys)
    return renamed, header + [key for key in keys if key not in header]


def _open_file(path: Path, label: str, dialect: Dialect) -> Part:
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
        # Only the schema that was written tells of a dictionary of numbers.
        written = (metadata.metadata or {}).get(b"ARROW:schema")
        fields = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written))) if written else schema
    categories = {n.name.strip(): n.type.ordered for n in fields if pa.types.is_dictionary(n.type)}
    return _ParquetPart(
        label=label,
        names=["" if n.startswith(_UNNAMED_INDEX_PREFIX) else n.strip() for n in schema.names],
        index=[name.strip() for name in index if isinstance(name, str)],
        categories=categories,
        rows=metadata.num_rows,
        path=path,
        stored_names=schema.names,
        text_names=[each.name for each in schema if each.type in (pa.string(), pa.large_string())],
        group_rows={n: metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)},
    )


def _open_frame(frame: Any) -> Part:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a DataFrame or paths, not {type(frame).__name__}.")
    # A named index is a column, as it is once the frame is saved.
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    return _FramePart(
        label="the DataFrame",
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


def list_tables(folder: Path) -> tuple[list[Path], list[Path]]:
    """The tables at any depth, and the other files. The folders of earlier runs are passed over."""
    files: list[Path] = []
    entered: set[str] = set()
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        is_run = {"report.json", "graph.graphml"} <= set(names)
        if is_run and not entered:
            raise InputError(
                f"The folder {quoted(folder)} holds the results of a run. Name the tables' files"
                " themselves."
            )
        is_new = os.path.realpath(parent) not in entered  # A link may lead back up.
        entered.add(os.path.realpath(parent))
        folders[:] = sorted(n for n in folders if is_new and ("=" in n or _is_visible(n)))
        if is_new and not is_run:
            files += (Path(parent, name) for name in names if _is_visible(name))
    for suffixes in (_SUFFIXES, _DOUBTFUL_SUFFIXES):
        if tables := {file for file in files if _unzipped(file).suffix.lower() in suffixes}:
            return sorted(tables), sorted(set(files) - tables)
    raise InputError(
        f"The folder {quoted(folder)} holds no table: no file ends in {listed(_SUFFIXES)}. Name the"
        " files themselves."
    )


def _hive_keys(path: Path) -> dict[str, str | None]:
    """From folders named as in `site=north`."""
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name[1:])
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}


def _short_names(paths: Sequence[Path]) -> list[str]:
    """The names without suffixes, or as much more of the paths as tells them apart."""
    common = os.path.commonpath([path.absolute() for path in paths])
    relative = [path.absolute().relative_to(common) for path in paths]
    for names in (
        [_unzipped(path).stem for path in relative],
        [path.parent.as_posix() for path in relative],
        [_unzipped(path).with_suffix("").as_posix() for path in relative],
    ):
        if len(set(names)) == len(names):
            return names
    return [path.as_posix() for path in relative]


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _is_visible(name: str) -> bool:
    if name.startswith("_"):  # Spark's markers have no suffix.
        return _unzipped(Path(name)).suffix.lower() in _SUFFIXES
    return not name.startswith(_IGNORED_STARTS)


def _refuse(error: OSError) -> None:
    raise InputError(f"Cannot read {quoted(error.filename)}: {error.strerror}.") from error
