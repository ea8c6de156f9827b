"""Stata and SPSS files, and what all formats that are loaded whole share: a limit and a reader."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dicd_cli.errors import InputError
from dicd_cli.io.tables.parts import Part, decoding, open_frame
from dicd_cli.io.tables.value_labels import Code, ValueLabels

if TYPE_CHECKING:
    import pandas as pd

MOST_CELLS = 100_000_000  # As numbers they take 800 MB, and a reader holds two or three copies.
MOST_BYTES = 2 * 10**9  # of one file, unzipped

_STREAMED = "Save the columns that you need as CSV or Parquet, which have no limit."


@dataclass
class Allowance:
    """What the files of one table may still load."""

    cells: int = 0  # so far

    def spend(self, label: str, rows: int, columns: int) -> None:
        others = " with the other files" * bool(self.cells)
        self.cells += rows * columns
        if self.cells > MOST_CELLS:
            raise InputError(
                f"Cannot read {label}: it has {rows:,} rows of {columns:,} columns, and{others} is"
                f" over the limit of {MOST_CELLS:,} cells that are loaded whole. {_STREAMED}"
            )


def check_bytes(label: str, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"Cannot read {label}: it holds {size / 1e9:,.1f} GB, and the limit for a file that is"
            f" loaded whole is {MOST_BYTES / 1e9:g} GB. {_STREAMED}"
        )


def optional_reader(module: str, extra: str, label: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"Reading {label} needs {module.replace('_', '-')}. In dicd's source folder, run:"
            f" pip install '.[{extra}]'"
        ) from error


def open_stata(path: Path, label: str, allowance: Allowance) -> Part:
    """`.` and `.a` to `.z` are gaps."""
    import pandas as pd

    check_bytes(label, path.stat().st_size)
    with (  # pandas does not check the file, so it may raise anything.
        decoding(path, label, "Stata file", Exception),
        pd.read_stata(path, convert_categoricals=False, compression=None, iterator=True) as file,
    ):
        # Only private attributes have the number of rows, and each column's set of labels.
        columns = len(file.variable_labels())
        allowance.spend(label, file._nobs, columns)
        frame, sets = file.read(), file.value_labels()
        labels = {n: sets[own] for n, own in zip(frame, file._lbllist, strict=True) if own in sets}
    for name, times in frame.select_dtypes("datetime").items():
        if times.dt.normalize().equals(times):  # A day as a label has no hour.
            frame[name] = times.astype("date32[pyarrow]")
    return _with_labels(frame, label, labels, ())


def open_spss(path: Path, label: str, allowance: Allowance) -> Part:
    """The values and ranges that it declares as missing are gaps."""
    library = optional_reader("pyreadstat", "spss", label)
    check_bytes(label, path.stat().st_size)
    with decoding(path, label, "SPSS file", Exception):
        _, header = library.read_sav(path, metadataonly=True)
        # Some programs leave the number of rows out.
        most = header.number_rows or MOST_CELLS // max(header.number_columns, 1) + 1
        allowance.spend(label, header.number_rows or 0, header.number_columns)
        frame, header = library.read_sav(path, row_limit=most)
    if len(frame) * len(frame.columns) > MOST_CELLS:
        allowance.spend(label, *frame.shape)
    ordinal = [name for name, own in header.variable_measure.items() if own in ("ordinal", "scale")]
    return _with_labels(frame, label, header.variable_value_labels, ordinal)


def _with_labels(
    frame: pd.DataFrame,
    label: str,
    sets: Mapping[str, Mapping[Code, str]],
    ordinal: Collection[str],
) -> Part:
    value_labels = {
        name: ValueLabels.of(labels, frame[name].dropna().unique().tolist(), name in ordinal)
        for name, labels in sets.items()
        if labels and frame[name].dtype.kind != "M"
    }
    return replace(open_frame(frame, label), value_labels=value_labels)
