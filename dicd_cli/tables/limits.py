"""The sizes past which a table is refused, before their memory is asked for."""

from collections.abc import Sequence

from dicd_cli.errors import InputError
from dicd_cli.wording import counted, quoted

MOST_COLUMNS = 10_000
MOST_ENVIRONMENTS = 20_000

# Of the covariances of all environments. A fit holds about three copies.
MOST_MOMENT_BYTES = 2 * 10**9


def check_columns(count: int, label: str) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"There are {count:,} columns in {label}, and the limit is {MOST_COLUMNS:,}. Choose"
            " some with --columns. If each column is an observation, transpose the table."
        )


def check_environments(count: int, columns: int, rows: int, env_cols: Sequence[str]) -> None:
    """`count` and `rows` are those read so far."""
    size = 8 * count * columns**2
    if count <= MOST_ENVIRONMENTS and size <= MOST_MOMENT_BYTES:
        return
    refuse_identifier(count, rows, env_cols)
    if count > MOST_ENVIRONMENTS:
        raise InputError(
            f"There are over {MOST_ENVIRONMENTS:,} environments, which is the limit. Give a coarser"
            " --env-col."
        )
    raise InputError(
        f"The covariances of {columns:,} columns in {counted(count, 'environment')} or more would"
        f" take over {size / 1e9:,.1f} GB, and the limit is {MOST_MOMENT_BYTES / 1e9:g} GB. Choose"
        " fewer with --columns, or give a coarser --env-col."
    )


def refuse_identifier(count: int, rows: int, env_cols: Sequence[str]) -> None:
    if env_cols and count > max(1, rows / 2):
        raise InputError(
            f"--env-col {quoted(','.join(env_cols))} has {count:,} values in {rows:,} rows, so it"
            " looks like an identifier or a measurement. Name the column of sites or batches."
        )
