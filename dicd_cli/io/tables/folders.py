"""Which files of a folder are tables, and what their paths say of sites and partitions."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from dicd_cli.data.selection import composed
from dicd_cli.errors import InputError
from dicd_cli.io.tables.lakehouses import refuse_lakehouse
from dicd_cli.wording import listed, quoted

_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".data", ".dat", *_PARQUET_SUFFIXES)

# Beside the above, such a file is as likely a codebook, a read-me or a copy.
OTHER_FORMATS = (
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    *(".feather", ".arrow", ".ipc", ".dta", ".sav", ".zsav"),
)
_DOUBTFUL_SUFFIXES = (*OTHER_FORMATS, ".zip", ".txt", "")

# Hidden files, and Excel's locks.
_IGNORED_STARTS = (".", "~$")

# The name of a piece into which a program cut a table, with no suffix. It may follow the table's.
_UUID = r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_SHARD = re.compile(
    r"000\d{3}_\d+(_copy_\d+)?"  # Hive
    r"|\d+\.part"  # Dask's CSV files
    rf"|\d{{8}}_\d{{6}}_\d{{5}}_\w{{5}}[-_].+|\d{{5}}-\d+-{_UUID}.*"  # Trino and Athena
    r"|00\d\d_part_\d\d|data_\d_\d_\d+"  # Redshift and Snowflake
    r"|((?P<table>.+?)[-_.])??("
    rf"part[-.]([mr]-)?\d+(-{_UUID}.*|-\d+)?"  # Spark, Hadoop, Dask and pyarrow
    r"|\d{5}-of-\d{5}(-[0-9a-f]+)?"  # Beam and Hugging Face
    r"|0{8}\d{4})"  # BigQuery
)
# Those of pyarrow, Polars and DuckDB. People name their own text files so too.
_PARQUET_SHARD = re.compile(rf"{_UUID}([-_]\d+)?|00000[0-9a-f]{{3}}|data_\d+")
# These are shards only beside a number 0, since people count from 1.
_SHORT_NUMBER = re.compile(r"(data_|(.*[-_.])?part[-.])(?P<number>\d{1,4})")
_CODEC = re.compile(r"\.(snappy|zstd|lz4|gz|gzip|brotli)$")


class Listing(NamedTuple):
    tables: list[Path]
    doubtful: list[Path]  # which belong to them if they have the same columns
    others: list[Path]


def list_tables(folder: Path, shown: Path | None = None) -> Listing:
    """The files at any depth. The folders of earlier runs are passed over.

    With no text or Parquet table, the tables are the files of the suffix that has the most bytes.
    `shown` is the folder's name in messages.
    """
    files: list[Path] = []
    entered: set[str] = set()
    shown = shown or folder
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        refuse_lakehouse(Path(parent), shown / Path(parent).relative_to(folder))
        is_run = {"report.json", "graph.graphml"} <= set(names)
        if is_run and not entered:
            raise InputError(
                f"The folder {quoted(shown)} holds the results of a run. Name the tables' files"
                " themselves."
            )
        is_new = os.path.realpath(parent) not in entered  # A link may lead back up.
        entered.add(os.path.realpath(parent))
        folders[:] = sorted(n for n in folders if is_new and ("=" in n or _is_visible(n)))
        if is_new and not is_run:
            files += (Path(parent, name) for name in names if _is_visible(name))
    tables = {file for file in files if suffix_of(file) in _SUFFIXES or _is_bare_shard(file)}
    doubtful = {x for x in files if suffix_of(x) in _DOUBTFUL_SUFFIXES and x.is_file()} - tables
    if doubtful and not tables:
        sizes = Counter[str]()
        for file in sorted(doubtful):
            sizes[suffix_of(file)] += file.stat().st_size
        largest = sizes.most_common(1)[0][0]
        tables = {file for file in doubtful if suffix_of(file) == largest}
    if not tables:
        refuse_lakehouse(folder.parent, shown.parent)  # A glob names its log too.
        raise InputError(
            f"The folder {quoted(shown)} holds no table: no file has a suffix such as"
            f" {listed(('.csv', '.parquet', '.xlsx'))}. Name the files themselves."
        )
    # An archive is not unpacked just to see whether it is a backup, unless it is named as a table.
    doubtful = {x for x in doubtful - tables if suffix_of(x) != ".zip" or stem_of(x) != x.stem}
    return Listing(sorted(tables), sorted(doubtful), sorted(set(files) - tables - doubtful))


def hive_keys(path: Path) -> dict[str, str]:
    """From folders named as in `site=north`."""
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name[1:])
    return {composed(unquote(key)): unquote(value) for key, value in pairs}


def site_names(paths: Sequence[Path]) -> list[str | None]:
    """Of each file: its name with no suffix, or as much more of its path as tells it apart.

    The shards of one table share a name, and there is none if that leaves just one.
    """
    paths = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100
    numbered = ((path, _SHORT_NUMBER.fullmatch(_bare_name(path))) for path in paths)
    from_zero = {path.parent for path, match in numbered if match and not int(match["number"])}
    wholes = [_whole_of(path, path.parent in from_zero) for path in paths]
    if len(distinct := list(dict.fromkeys(wholes))) == 1:
        return [None] * len(paths)
    common = os.path.commonpath(distinct)
    relative = [path.relative_to(common) for path in distinct]
    choices = (
        [stem_of(path) for path in relative],
        [path.parent.as_posix() for path in relative],
        [(path.parent / stem_of(path)).as_posix() for path in relative],
        [path.as_posix() for path in relative],
    )
    names = next(own for own in choices if len(set(own)) == len(own))
    name_of = dict(zip(distinct, map(composed, names), strict=True))
    return [name_of[whole] for whole in wholes]


def _whole_of(path: Path, counts_from_zero: bool) -> Path:
    """The file that a shard would be part of, had its table been saved whole."""
    name = _bare_name(path)
    is_parquet = suffix_of(path) in _PARQUET_SUFFIXES
    if _SHORT_NUMBER.fullmatch(name) and not counts_from_zero:
        return path
    if (shard := _SHARD.fullmatch(name)) and shard["table"]:
        return path.with_name(f"{shard['table']}.table")
    if not (shard or (is_parquet and _PARQUET_SHARD.fullmatch(name))):
        return path
    folder = path.parent  # Spark's own is named as in north.parquet.
    has_suffix = folder.suffix.lower() in (*_SUFFIXES, ".zip")
    return folder if has_suffix else folder.parent / f"{folder.name}.table"


def _bare_name(path: Path) -> str:
    """With no suffix or codec."""
    return _CODEC.sub("", path.name if _is_bare_shard(path) else stem_of(path))


def _is_bare_shard(path: Path) -> bool:
    """As Hive and Hadoop write them, with no suffix."""
    return suffix_of(path) in ("", ".part") and bool(_SHARD.fullmatch(_unzipped(path).name))


def suffix_of(path: Path) -> str:
    return _unzipped(path).suffix.lower()


def stem_of(path: Path) -> str:
    inner = Path(path.stem)
    is_zipped = path.suffix.lower() == ".zip" and inner.suffix.lower() in _SUFFIXES
    return inner.stem if is_zipped else _unzipped(path).stem


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _is_visible(name: str) -> bool:
    if name.startswith("_"):  # Spark's markers have no suffix, nor has the folder __MACOSX.
        return suffix_of(Path(name)) in (*_SUFFIXES, *OTHER_FORMATS)
    return not name.startswith(_IGNORED_STARTS)


def _refuse(error: OSError) -> None:
    raise InputError(f"Cannot read {quoted(error.filename)}: {error.strerror}.") from error
