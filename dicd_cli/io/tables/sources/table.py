"""What the user names as a table, opened: its parts, under one header."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from dicd_cli.data.options import Dialect
from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, describe, is_stdin, reading
from dicd_cli.io.tables.sources.folders import hive_keys, list_tables, short_names
from dicd_cli.io.tables.sources.parts import Part, TextPart, open_file, open_frame
from dicd_cli.wording import counted, listed, quoted

if TYPE_CHECKING:
    import pandas as pd

TableSource: TypeAlias = "PathLike | Sequence[PathLike] | pd.DataFrame"


@dataclass(frozen=True, eq=False)
class OpenTable:
    parts: Sequence[Part]
    header: list[str]  # the names of all parts, and then the Hive keys
    label: str
    notes: list[str]

    @property
    def hive_keys(self) -> list[str]:
        """Those that every part has."""
        return [key for key in self.parts[0].keys if all(key in part.keys for part in self.parts)]


@contextmanager
def open_table(source: TableSource, dialect: Dialect) -> Iterator[OpenTable]:
    """Stdin and other pipes are read to their end first, into a temporary file."""
    notes: list[str] = []
    with ExitStack() as cleanup:
        if isinstance(source, str | os.PathLike):
            parts, label = _open_files([source], dialect, notes, cleanup), describe(source)
        elif isinstance(source, list | tuple) and source and all(map(_is_path, source)):
            parts = _open_files(source, dialect, notes, cleanup)
            label = describe(source[0]) if len(source) == 1 else f"the {len(parts):,} files"
        else:
            parts, label = [open_frame(_as_frame(source))], "the DataFrame"
        dialect.check_applies(texts=sum(isinstance(part, TextPart) for part in parts))
        if titled := [p.label for p in parts if isinstance(p, TextPart) and p.layout.lines_above]:
            where = titled[0] if len(titled) == 1 else counted(len(titled), "file")
            notes.append(f"Skipped the title or comments above the header of {where}.")
        yield OpenTable(*_under_one_header(parts), label, notes)


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _as_frame(source: object) -> pd.DataFrame:
    import pandas as pd

    if not isinstance(source, pd.DataFrame):
        raise InputError(f"Expected a DataFrame or paths, not {type(source).__name__}.")
    return source


def _open_files(
    sources: Sequence[PathLike], dialect: Dialect, notes: list[str], cleanup: ExitStack
) -> list[Part]:
    # Stdin comes first: the command that feeds it may still be writing the other files.
    copies = {
        Path(s): _copy(s, cleanup) for s in sorted(sources, key=is_stdin)[::-1] if _is_pipe(s)
    }
    files: list[Path] = []
    for path in map(Path, sources):
        # Unlike `Path.is_dir`, this leaves a path that the system refuses to `open_file`.
        is_folder = path not in copies and os.path.isdir(path)  # noqa: PTH112
        tables, others = list_tables(path) if is_folder else ([path], [])
        files += tables
        if others:
            notes.append(f"Passed over {listed(others)}, which by the name is no table.")
    counts = Counter(map(os.path.realpath, files))
    if twice := [file for file in files if counts[os.path.realpath(file)] > 1]:
        raise InputError(f"{quoted(twice[0])} is given twice. Name each file once.")

    sites = short_names(files) if len(files) > 1 else [None]
    has_keys = len(files) > 1 or files[0] != Path(sources[0])
    parts = []
    for number, (file, site) in enumerate(zip(files, sites, strict=True)):
        label = describe(str(file)) if file in copies else quoted(file)
        part = open_file(copies.get(file, file.absolute()), label, dialect)
        keys = hive_keys(file) if has_keys else {}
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
