"""Each row's environment, from the labels in one column or in several that are crossed."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.errors import InputError
from dicd_cli.tables.moments import Places
from dicd_cli.tables.selection import find_column, is_name
from dicd_cli.wording import quoted

ONLY_ENVIRONMENT = "all"
NO_ENVIRONMENT = -1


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


def read_environments(table: pa.Table, env_cols: Sequence[str]) -> tuple[list[str], Places]:
    """The labels, which are text, in sorted order, and each row's place among them."""
    if not env_cols:
        return [ONLY_ENVIRONMENT], np.zeros(table.num_rows, np.intp)
    parts = [_labels(table, name) for name in env_cols]
    labels = parts[0] if len(parts) == 1 else _crossed(parts)
    names = sorted(labels.unique().drop_null().to_pylist())
    flag = f"--env-col {quoted(','.join(env_cols))}"
    if not names:
        raise InputError(f"{flag} is empty in every row.")
    if len(names) > max(1, table.num_rows / 2):
        raise InputError(
            f"{flag} has {len(names):,} values in {table.num_rows:,} rows, so"
            " it looks like an identifier or a measurement. Name the column of sites or batches."
        )
    places = pc.index_in(labels, pa.array(names, pa.large_string())).fill_null(NO_ENVIRONMENT)
    return names, places.to_numpy().astype(np.intp)


def rows_by_environment(environment_of_row: Places) -> list[Places]:
    """Each environment's rows, in table order. Rows that have none are in no list."""
    counts = np.bincount(environment_of_row - NO_ENVIRONMENT)
    # numpy sorts the small integer types in linear time.
    keys = (environment_of_row - NO_ENVIRONMENT).astype(np.min_scalar_type(len(counts)))
    return np.split(keys.argsort(kind="stable"), counts.cumsum()[:-1])[1:]


def _labels(table: pa.Table, name: str) -> pa.ChunkedArray:
    """Null where a cell is empty."""
    try:
        column = pc.if_else(table[name].is_null(nan_is_null=True), None, table[name])
        labels = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    except pa.ArrowException as error:
        raise InputError(
            f"--env-col {quoted(name)} holds {table[name].type} values, which are not labels."
        ) from error
    return pc.if_else(pc.equal(labels, ""), None, labels)


def _crossed(parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """`a/b`. A slash within a part is escaped, or else a/b with c would equal a with b/c."""
    escaped = [pc.replace_substring_regex(part, r"([\\/])", r"\\\1") for part in parts]
    return pc.binary_join_element_wise(*escaped, pa.scalar("/", pa.large_string()))
