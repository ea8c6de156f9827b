"""The tables in a folder, what its Hive names say of them, and a short name for each file."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from dicd_cli.errors import InputError
from dicd_cli.wording import listed, quoted

_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".data", ".dat", ".parquet", ".parq", ".pq")

# A read-me may have these too, so they count only in a folder that has none of the above.
_DOUBTFUL_SUFFIXES = (".txt", "")

# Hidden files, and Excel's locks.
_IGNORED_STARTS = (".", "~$")

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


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


def hive_keys(path: Path) -> dict[str, str | None]:
    """From folders named as in `site=north`."""
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name[1:])
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}


def short_names(paths: Sequence[Path]) -> list[str]:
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
