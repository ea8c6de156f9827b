"""The checked table that learners work on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dicd_cli.tables.moments import Moments


@dataclass(frozen=True)
class Environment:
    name: str
    rows_used: int
    rows_dropped: int


@dataclass(frozen=True, eq=False)
class Dataset:
    """Complete rows of finite numbers, in columns that vary. `read_table` makes one."""

    columns: tuple[str, ...]
    environments: tuple[Environment, ...]  # sorted by name, each with at least one row
    values: NDArray[np.float64]  # (rows, columns)
    environment_of_row: NDArray[np.intp]  # (rows,), places in `environments`
    moments: Moments
    variables: tuple[str, ...]  # the graph's nodes: groups and ungrouped columns, in table order
    variable_of_column: NDArray[np.intp]  # (columns,), places in `variables`
    groups: Mapping[str, tuple[str, ...]]  # each group's share of `columns`
    is_used: NDArray[np.bool_]  # (the table's rows,), whether `values` holds each
    env_col: str | None = None
    lost_environments: tuple[Environment, ...] = ()  # those with no complete row
    rows_dropped: int = 0  # in all, so with the rows that name no environment
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    seconds_to_read: float = 0.0

    def columns_of(self, variable: str) -> NDArray[np.intp]:
        """Their places in `columns`."""
        return np.flatnonzero(self.variable_of_column == self.variables.index(variable))
