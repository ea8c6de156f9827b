"""Delta Lake, Iceberg and Hudi tables, whose files hold deleted rows beside the live ones.

Only a table's log tells which are which, so its files are never read as a plain folder.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from dicd_cli.errors import InputError
from dicd_cli.notes import Note, warning
from dicd_cli.wording import quoted

_ICEBERG_METADATA = re.compile(r"(v\d+|\d+-[0-9a-f-]{36})(\.gz)?\.metadata\.json(\.gz)?")

_DELTA, _ICEBERG, _HUDI = "a Delta Lake table", "an Iceberg table", "a Hudi table"
_READERS = {
    _DELTA: "deltalake.DeltaTable(FOLDER).to_pandas()",
    _ICEBERG: "pyiceberg's catalog.load_table(NAME).scan().to_pandas()",
    _HUDI: "Spark's read.format('hudi').load(FOLDER).toPandas()",
}


def refuse_lakehouse(folder: Path, shown: Path) -> None:
    """If this folder is the top of such a table."""
    if kind := _kind_of(folder):
        raise _refusal(f"The folder {quoted(shown)} is {kind}", kind)


def check_data_files(files: Sequence[Path], is_alone: bool) -> Iterator[Note]:
    """Refuse Parquet files that lie within such a table, as a partition's or a glob's do.

    A file that `is_alone` on the command line mixes no versions, and may be an export.
    """
    folders = {own.parent: file for file in files for own in (file.absolute(), file.resolve())}
    above = {
        x: file for own, file in folders.items() for x in (own.resolve(), *own.resolve().parents)
    }
    for folder, file in above.items():
        if kind := _kind_of(folder):
            fact = f"{quoted(file)} lies in {quoted(folder)}, which is {kind}"
            if not is_alone:
                raise _refusal(fact, kind)
            doubt = (
                "If it is one of that table's files, it may hold deleted rows and lack live ones."
            )
            yield warning("versioned-table", f"{fact}. {doubt}")


def _kind_of(folder: Path) -> str | None:
    if os.path.isdir(folder / "_delta_log"):  # noqa: PTH112
        return _DELTA
    if os.path.isdir(folder / ".hoodie"):  # noqa: PTH112
        return _HUDI
    with suppress(OSError):
        if any(_ICEBERG_METADATA.fullmatch(each.name) for each in (folder / "metadata").iterdir()):
            return _ICEBERG
    return None


def _refusal(fact: str, kind: str) -> InputError:
    return InputError(
        f"{fact}. Its files hold deleted rows as well as live ones. Load the live rows, as with"
        f" {_READERS[kind]}, and save them elsewhere as Parquet."
    )
