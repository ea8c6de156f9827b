"""Each row's environment, from the labels in one column or in several that are crossed."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from dicd_cli.arrays import Places
from dicd_cli.data.selection import find_column, is_name
from dicd_cli.errors import InputError
from dicd_cli.io.tables.cells import plain
from dicd_cli.wording import quoted

ONLY_ENVIRONMENT = "all"


def find_env_columns(names: Sequence[str], env_col: str | None) -> tuple[str, ...]:
    """The columns in `a,b`. The longest name wins, so a name may hold commas itself."""
    parts = [] if env_col is None else env_col.split(",")
    found = []
    while parts:
        ends = range(len(parts), 0, -1)
        end = next((end for end in ends if is_name(names, ",".join(parts[:end]))), 1)
        found.append(find_column(names, ",".join(parts[:end]), "--env-col"))
        parts = parts[end:]
    return tuple(dict.fromkeys(found))


def label_rows(
    columns: Mapping[str, pa.Array], site: str | None, rows: int
) -> tuple[list[str | None], Places]:
    """The labels, which are text or None for an empty one, and each row's place among them.

    With no columns, all rows belong to `site`.
    """
    if not columns:
        return [site or ONLY_ENVIRONMENT], np.zeros(rows, np.intp)
    (labels, places), *others = (_labels(cells, name) for name, cells in columns.items())
    labels = [_escaped(label) for label in labels] if others else labels
    for own, own_places in others:
        pairs, places = np.unique(places * len(own) + own_places, return_inverse=True)
        parts = ((labels[pair // len(own)], own[pair % len(own)]) for pair in pairs.tolist())
        labels = [f"{first}/{_escaped(last)}" if first and last else None for first, last in parts]
    # Cells that differ only in their padding have one label.
    place_of = {label: place for place, label in enumerate(dict.fromkeys(labels))}
    return list(place_of), np.array([place_of[label] for label in labels], np.intp)[places]


def _labels(cells: pa.Array, name: str) -> tuple[list[str | None], Places]:
    try:
        coded = cells if pa.types.is_dictionary(cells.type) else plain(cells).dictionary_encode()
        # A dictionary may hold more than these rows use. Null gets the code after its last.
        codes = np.from_dlpack(coded.indices.cast(pa.int64()).fill_null(len(coded.dictionary)))
        is_present = np.bincount(codes) > 0
        present = np.flatnonzero(is_present)
        values = coded.dictionary.take(pa.array(present, mask=present == len(coded.dictionary)))
        texts = values.cast(pa.large_string()).to_pylist()
    except pa.ArrowException as error:
        raise InputError(
            f"--env-col {quoted(name)} holds {cells.type} values, which are not labels."
        ) from error
    is_absent = values.is_null(nan_is_null=True).to_pylist()
    labels = [
        None if absent else text.strip() or None
        for text, absent in zip(texts, is_absent, strict=True)
    ]
    return labels, (is_present.cumsum() - 1)[codes]


def _escaped(label: str | None) -> str | None:
    """Crossed labels are `a/b`. Without this, a/b with c would equal a with b/c."""
    return label and re.sub(r"([\\/])", r"\\\1", label)
