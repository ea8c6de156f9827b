"""Opening what the user names as a table: files, folders, archives, stdin or a DataFrame.

A table is one or more parts under one header. A file's content tells its format.
"""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from dicd_cli.data.options import Dialect
from dicd_cli.data.selection import caseless
from dicd_cli.errors import InputError
from dicd_cli.files import Binary, PathLike, binary_format, describe, is_stdin, reading
from dicd_cli.io.tables import folders
from dicd_cli.io.tables.lakehouses import check_data_files
from dicd_cli.io.tables.loaded import Allowance, check_bytes, open_spss, open_stata
from dicd_cli.io.tables.parts import (
    Part,
    TextPart,
    decoding,
    open_delimited,
    open_feather,
    open_frame,
    open_parquet,
)
from dicd_cli.io.tables.workbooks import open_workbook
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import counted, listed, printable, quoted

if TYPE_CHECKING:
    import pandas as pd

TableSource: TypeAlias = "PathLike | Sequence[PathLike] | pd.DataFrame"

_MOST_UNZIPPED_BYTES = 20 * 10**9

# A zip file with one of these is a workbook.
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}


@dataclass(frozen=True, eq=False)
class OpenTable:
    parts: Sequence[Part]
    header: list[str]  # the names of all parts, and then the Hive keys
    label: str
    notes: list[Note]

    @property
    def takes(self) -> Counter[str]:
        """The options of a `Dialect` that bear on it, and on how many parts."""
        return Counter(name for part in self.parts for name in part.takes)


@contextmanager
def open_table(
    source: TableSource, dialect: Dialect, stated: Dialect | None = None
) -> Iterator[OpenTable]:
    """Stdin and other pipes are read to their end first, into a temporary file.

    If the user `stated` only part of the dialect, the rest need not apply.
    """
    stated = stated or dialect
    with ExitStack() as cleanup:
        opener = _Opener(replace(dialect, is_sheet_optional=not stated.sheet), cleanup)
        paths: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
        if paths and all(isinstance(path, str | os.PathLike) for path in paths):
            parts = opener.open_all(paths)
            label = describe(paths[0]) if len(paths) == 1 else f"the {len(parts):,} files"
        else:
            parts = [open_frame(source, label := "the DataFrame")]
        if titled := [p.label for p in parts if isinstance(p, TextPart) and p.layout.lines_above]:
            where = titled[0] if len(titled) == 1 else counted(len(titled), "file")
            skipped = f"Skipped the title or comments above the header of {where}."
            opener.notes.append(note("skipped-title", skipped))
        table = OpenTable(*_under_one_header(parts), label, opener.notes)
        stated.check_applies(table.takes)
        yield table


class _File(NamedTuple):
    path: Path  # where it can be read
    shown: Path  # as the user knows it; within an archive, that is a folder
    label: str
    is_local: bool = False  # whether it is a temporary copy
    is_unzipped: bool = False

    def member(self, path: Path) -> _File:
        """Of this folder."""
        shown = self.shown / path.relative_to(self.path)
        return self._replace(path=path, shown=shown, label=quoted(shown))


_Opened = list[tuple[Path, Part]]  # each with the path that names its site and its keys


class _Opener:
    """Opens the files of one table. Their temporary copies last until `cleanup` ends."""

    def __init__(self, dialect: Dialect, cleanup: ExitStack) -> None:
        self._dialect, self._cleanup, self._allowance = dialect, cleanup, Allowance()
        self._parquet: list[Path] = []
        self.notes: list[Note] = []

    def open_all(self, sources: Sequence[PathLike]) -> list[Part]:
        # Stdin comes first: the command that feeds it may still be writing the other files.
        pipes = filter(_is_pipe, sorted(sources, key=is_stdin)[::-1])
        copies = {Path(pipe): self._copy(pipe) for pipe in pipes}
        opened: _Opened = []
        for source, path in zip(sources, map(Path, sources), strict=True):
            file = _File(copies.get(path, path), path, describe(source), path in copies)
            # Unlike `Path.is_dir`, this leaves a path that the system refuses to `_open_file`.
            is_folder = os.path.isdir(file.path)  # noqa: PTH112
            opened += self._open_folder(file) if is_folder else self._open_file(file)
        paths = [path for path, _ in opened]
        counts = Counter(map(os.path.realpath, paths))
        if twice := [path for path in paths if counts[os.path.realpath(path)] > 1]:
            raise InputError(f"{quoted(twice[0])} is given twice. Name each file once.")
        is_alone = paths == [Path(sources[0])]
        self.notes += check_data_files(self._parquet, is_alone)
        sites = folders.site_names(paths)
        return [
            replace(
                part, number=number, site=site, keys={} if is_alone else folders.hive_keys(path)
            )
            for number, ((path, part), site) in enumerate(zip(opened, sites, strict=True))
        ]

    def _open_folder(self, folder: _File) -> _Opened:
        tables, doubtful, others = folders.list_tables(folder.path, folder.shown)
        opened = [each for path in tables for each in self._open_file(folder.member(path))]
        headers = _headers(opened)
        stems = {path.parent / folders.stem_of(path) for path in tables}
        for path in doubtful:
            file, stem = folder.member(path), path.parent / folders.stem_of(path)
            if stem in stems:
                message = f"Passed over {file.label}, taken for a copy of the table of that name."
                self.notes.append(note("skipped-files", message))
                continue
            own, why_not = self._open_if_alike(file, headers)
            if own:
                message = (
                    f"Read {file.label} with the folder's other tables, since it has their columns."
                    " If it is a copy of their rows, name the files that you want."
                )
                self.notes.append(warning("other-format", message))
                opened += own
                stems.add(stem)
            elif why_not:
                self.notes.append(warning("skipped-files", f"Passed over {file.label}. {why_not}"))
            else:
                others.append(path)
        if others:
            names = listed(folder.member(path).shown for path in sorted(others))
            message = f"Passed over {names}, which seems to be no part of the table."
            self.notes.append(note("skipped-files", message))
        return sorted(opened, key=lambda each: each[0]) if doubtful else opened

    def _open_if_alike(self, file: _File, headers: Sequence[set[str]]) -> tuple[_Opened, str]:
        """Its parts, if they have one of these headers. Or why not, unless it is nothing alike."""
        told = len(self.notes)
        try:
            opened = self._open_file(file)
        except InputError as error:
            if folders.suffix_of(file.path) not in folders.OTHER_FORMATS:
                return [], ""
            why = str(error)
        else:
            own = _headers(opened)
            if all(names in headers for names in own):
                return opened, ""
            shares_some = any(len(names & header) > 1 for names in own for header in headers)
            why = "It has other columns. To read it too, name each file." * shares_some
        del self.notes[told:]
        return [], why

    def _open_file(self, file: _File) -> _Opened:
        path, label = file.path.absolute(), file.label
        with reading(label), path.open("rb") as stream:
            format = binary_format(stream.read(1 << 10))
        if format == Binary.ZIP:
            with _archive(path, label) as archive:
                if _WORKBOOK_MEMBERS.isdisjoint(archive.namelist()):
                    return self._open_archive(archive, file)
                check_bytes(label, sum(each.file_size for each in archive.infolist()))
        match format:
            case Binary.ZIP | Binary.WORKBOOK:
                parts = open_workbook(path, label, self._dialect, self._allowance, self.notes)
            case Binary.PARQUET:
                parts = [open_parquet(path, label)]
                self._parquet += [file.path] * (not file.is_local)
            case Binary.FEATHER:
                parts = [open_feather(path, label)]
            case Binary.STATA:
                parts = [open_stata(path, label, self._allowance)]
            case Binary.SPSS:
                parts = [open_spss(path, label, self._allowance)]
            case _:
                parts = [open_delimited(path, label, self._dialect)]
        # Several sheets are like the files of a folder.
        return [
            (
                file.shown / f"{part.sheet}.sheet" if parts[1:] else file.shown,
                replace(part, is_local=part.is_local or file.is_local),
            )
            for part in parts
        ]

    def _open_archive(self, archive: zipfile.ZipFile, file: _File) -> _Opened:
        """As the folder that it holds."""
        size = sum(each.file_size for each in archive.infolist())
        if file.is_unzipped:
            raise InputError(
                f"Cannot read {file.label}: it is an archive in an archive. Unpack it."
            )
        if size > _MOST_UNZIPPED_BYTES:
            raise InputError(
                f"Cannot read {file.label}: it holds {size / 1e9:,.1f} GB, and the limit for a zip"
                f" file is {_MOST_UNZIPPED_BYTES / 1e9:g} GB. Unpack it, or use gzip."
            )
        with self._temporary_folder(file.label) as folder:
            try:
                archive.extractall(folder)
            except RuntimeError as error:  # A password, or a rare kind of compression.
                cause = "it has a password" if "password" in str(error) else printable(str(error))
                raise InputError(f"Cannot read {file.label}: {cause}. Unpack it.") from error
        opened = self._open_folder(_File(folder, file.shown, file.label, True, True))
        return opened if opened[1:] else [(file.shown, opened[0][1])]

    def _copy(self, pipe: PathLike) -> Path:
        with (
            self._temporary_folder(describe(pipe)) as folder,
            (folder / "table").open("wb") as file,
        ):
            stream = None if is_stdin(pipe) else self._cleanup.enter_context(Path(pipe).open("rb"))  # noqa: SIM115
            shutil.copyfileobj(stream or sys.stdin.buffer, file)
        return folder / "table"

    @contextmanager
    def _temporary_folder(self, label: str) -> Iterator[Path]:
        """Explains a failure to fill it."""
        try:
            yield Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dicd-")))
        except OSError as error:
            raise InputError(
                f"Cannot copy {label} to a temporary file: {error.strerror or error}. Name a plain"
                " file instead, or set TMPDIR to a folder with room."
            ) from error


def _headers(opened: _Opened) -> list[set[str]]:
    return [{*map(caseless, part.names)} - {""} for _, part in opened]


def _is_pipe(source: PathLike) -> bool:
    with reading(describe(source)):
        return is_stdin(source) or Path(source).is_fifo() or Path(source).is_socket()


@contextmanager
def _archive(path: Path, label: str) -> Iterator[zipfile.ZipFile]:
    with decoding(path, label, "zip file or workbook", zipfile.BadZipFile, zlib.error, EOFError):
        try:  # macOS writes its names in UTF-8, and does not say so.
            archive = zipfile.ZipFile(path, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            archive = zipfile.ZipFile(path)
        with archive:
            yield archive


def _under_one_header(parts: Sequence[Part]) -> tuple[list[Part], list[str]]:
    """A name that differs from an earlier part's only in letter case takes that spelling.

    So does one that differs only in its Unicode normalisation.
    """
    header, renamed = list(parts[0].names), [parts[0]]
    for part in parts[1:]:
        own, known = set(part.names), set(header)
        spelling = {caseless(name): name for name in header if name not in own}
        names = [n if n in known else spelling.pop(caseless(n), n) for n in part.names]
        renamed.append(part.renamed(names))
        header += [name for name in dict.fromkeys(names) if name not in known]
    keys = dict.fromkeys(key for part in renamed for key in part.keys)
    return renamed, header + [key for key in keys if key not in header]
