"""The one way from a user's table to a checked dataset."""

import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Unpack

import numpy as np

from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import (
    Dialect,
    EnvCol,
    TableOptions,
    check_columns,
    check_option_names,
    check_settings,
    given_options,
)
from dicd_cli.data.remarks import Remarks
from dicd_cli.data.selection import parse_groups, refuse_repeated_names
from dicd_cli.errors import InputError
from dicd_cli.io.tables.assembly import assemble_dataset
from dicd_cli.io.tables.environments import find_env_columns
from dicd_cli.io.tables.missing import codes_by_column
from dicd_cli.io.tables.sources import OpenTable, TableSource, TextPart, open_table
from dicd_cli.io.tables.stream.gathered import gather
from dicd_cli.io.tables.stream.plan import Plan, Planner
from dicd_cli.io.tables.stream.scan import OnProgress, scan
from dicd_cli.io.tables.variables import choose_columns
from dicd_cli.parallel import on_cluster
from dicd_cli.wording import LATENT_PREFIX, counted, listed, quoted

_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")


def read_table(
    source: TableSource,
    env_col: EnvCol = None,
    *,
    scheduler: str | None = None,
    **options: Unpack[TableOptions],
) -> Dataset:
    """Read and check a CSV or Parquet file, a list or folder of them, stdin (`-`) or a DataFrame.

    `env_col` names the column that tells each row's environment, and a list or `a,b` crosses
    several. Without it each file is an environment. The other arguments are the flags of
    `dicd discover`.

    Incomplete rows are dropped and columns that cannot be variables are left out; the dataset's
    notes say which, and its findings what may mislead a fit. Raises `InputError` if the table
    cannot be used.
    """
    check_option_names(options, "read_table")
    with on_cluster(scheduler), opened(source, options) as table:
        return as_dataset(table, env_col, options)


@contextmanager
def opened(data: "TableSource | Dataset", options: TableOptions) -> Iterator[OpenTable | Dataset]:
    """Checks the options, reads stdin to its end, and finds each file's header."""
    check_settings(options)
    parse_groups(options.get("group"))
    if isinstance(data, Dataset):
        yield data
    else:
        with open_table(data, Dialect.of(options)) as table:
            yield table


def as_dataset(
    table: OpenTable | Dataset,
    env_col: EnvCol,
    options: TableOptions,
    only: Collection[str] | None = None,
    progress: OnProgress = lambda done, total: None,
) -> Dataset:
    """Read a table, unless that is done. With no `columns`, any that `only` lacks are left out."""
    if env_col is not None:
        env_col = ",".join(map(str, np.ravel(env_col)))
    if isinstance(table, Dataset):
        if (given := given_options(options)) or env_col not in (None, table.env_col):
            names = ", ".join(given) or "env_col"
            raise InputError(f"A Dataset is already read. Give {names} to read_table.")
        return table

    started, remarks = time.perf_counter(), Remarks(list(table.notes))
    header, settings = table.header, check_settings(options)
    env_cols = _choose_env_columns(table, env_col, remarks)
    columns, exclude = options.get("columns"), options.get("exclude")
    if columns is None and only is not None:
        columns = [name for name in header if name in only]
    columns, exclude = (() if each is None else each for each in (columns, exclude))
    groups = parse_groups(options.get("group"))
    chosen, group_of = choose_columns(header, env_cols, columns, exclude, groups)
    check_columns(len(chosen), table.label)
    _check_names(table, {*chosen, *env_cols})
    _remark_on_header(chosen, table.label, remarks)

    measured = [name for name in chosen if name and name not in env_cols]
    codes = codes_by_column(settings.na, header, measured, env_cols)
    decimal = Dialect.of(options).decimal
    blank_plan = Plan({}, env_cols, codes, settings, decimal, len(table.parts) > 1)
    tally = scan(table, Planner(table, measured, blank_plan), progress)
    found = gather(tally, table.label)
    if empty := [part.label for part in table.parts if not tally.file_rows.get(part.number)]:
        others = f" or {counted(len(empty) - 1, 'other file')}" * (len(empty) > 1)
        remarks.warnings.append(f"There are no rows in {empty[0]}{others}.")
    dataset = assemble_dataset(found, header, group_of, table.label, remarks)
    return replace(dataset, seconds_to_read=time.perf_counter() - started)


def _choose_env_columns(table: OpenTable, env_col: str | None, remarks: Remarks) -> Sequence[str]:
    if env_col is not None or len(table.parts) == 1:
        try:
            return find_env_columns(table.header, env_col)
        except InputError as error:
            if not isinstance(part := table.parts[0], TextPart):
                raise
            line = part.layout.last_header_line
            raise InputError(f"{error} If line {line} is no header, give --skip-rows.") from error
    keys = [key for key in table.hive_keys if len({part.keys[key] for part in table.parts}) > 1]
    each = f"folder of {listed(keys)}" if keys else f"of the {len(table.parts):,} files"
    remarks.notes.append(f"No --env-col was given, so each {each} is an environment.")
    return keys


def _check_names(table: OpenTable, wanted: Collection[str]) -> None:
    for part in table.parts:
        refuse_repeated_names([name for name in part.names if name in wanted], part.label)
    if reserved := [n for n in table.header if n in wanted and n.startswith(LATENT_PREFIX)]:
        raise InputError(
            f"The prefix {quoted(LATENT_PREFIX)} marks latent variables. Rename {listed(reserved)}."
        )


def _remark_on_header(names: Sequence[str], label: str, remarks: Remarks) -> None:
    if "" in names:
        remarks.notes.append(f"Left out {counted(names.count(''), 'column')} with no name.")
    numbers = list(filter(_NUMBER.fullmatch, names))
    # Such as pandas' own names, years or wavelengths.
    is_series = all(map(str.isdigit, numbers)) and numbers == sorted(numbers, key=int)
    if len(numbers) > len(names) / 2 and not is_series:
        remarks.warnings.append(
            f"The column names are numbers: {listed(names)}. If {label} has no header, its first"
            " row was taken for one. Add a line of names."
        )
