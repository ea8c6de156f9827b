"""The one way from a user's table to a checked dataset."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dicd_cli.errors import InputError
from dicd_cli.tables.dataset import Dataset, Environment
from dicd_cli.tables.dependence import find_rounded_dependence, refuse_dependent_columns
from dicd_cli.tables.moments import Floats, Moments
from dicd_cli.tables.numbers import to_numbers
from dicd_cli.tables.selection import Patterns, find_column, refuse_repeated_names, select_columns
from dicd_cli.tables.sources import TableSource, load_columns
from dicd_cli.wording import LATENT_PREFIX, counted, listed, quoted

ONLY_ENVIRONMENT = "all"
FEWEST_ROWS = 10

_NO_ENVIRONMENT = -1
_DECIMAL = re.compile(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?")

Columns = dict[str, Floats]


@dataclass
class _Remarks:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def leave_out(self, names: Sequence[str], reason: str) -> None:
        if names:
            self.notes.append(f"Left out {listed(names)}: {reason}.")


def read_table(
    source: TableSource,
    env_col: str | None = None,
    *,
    columns: Patterns = (),
    exclude: Patterns = (),
) -> Dataset:
    """Read and check a CSV or Parquet file, stdin (`-`) or a DataFrame.

    `env_col` names the column that tells each row's environment. `columns` and `exclude` take
    names or glob patterns. Incomplete rows are dropped and columns that cannot be variables are
    left out; the dataset's notes say which. Raises `InputError` if the table cannot be used.
    """
    started = time.perf_counter()
    table, label = load_columns(source)
    if table.num_rows == 0:
        raise InputError(f"There are no rows in {label}.")
    if env_col is not None:
        env_col = find_column(table.column_names, env_col, "--env-col")
    chosen = select_columns(table.column_names, columns, exclude)
    wanted = {*chosen, env_col}
    _check_names([name for name in table.column_names if name in wanted], label)

    remarks = _Remarks()
    if sum(bool(_DECIMAL.fullmatch(name)) for name in chosen) > len(chosen) / 2:
        remarks.warnings.append(
            f"The column names are numbers: {listed(chosen)}. If {label} has no header, its first"
            " row was taken for one. Add a line of names."
        )
    names, environment_of_row = _read_environments(table, env_col)
    numbers = _read_numbers(table, [name for name in chosen if name != env_col], remarks)
    _require_two_columns(numbers, label, remarks)

    complete = _find_complete_rows(numbers, environment_of_row, env_col, remarks)
    tallies = _count_rows(names, environment_of_row, complete, remarks)
    environments = tuple(each for each in tallies if each.rows_used)
    environment_of_row = np.unique(environment_of_row[complete], return_inverse=True)[1]
    numbers = {name: values[complete] for name, values in numbers.items()}
    numbers = _keep_varying(numbers, environment_of_row, remarks)
    _require_two_columns(numbers, label, remarks)

    values = np.column_stack(list(numbers.values()))
    moments = Moments.from_rows(values, environment_of_row)
    _remark_on_size(moments, environments, env_col, remarks)
    refuse_dependent_columns(numbers, moments)
    if computed := find_rounded_dependence(numbers, moments):
        remarks.warnings.append(
            f"Other columns determine {listed(computed)} to within rounding. A copy in another unit"
            " or a total takes over the edges of its sources: leave it out with --exclude."
        )
    return Dataset(
        columns=tuple(numbers),
        environments=environments,
        values=values,
        moments=moments,
        environment_of_row=environment_of_row,
        env_col=env_col,
        lost_environments=tuple(each for each in tallies if not each.rows_used),
        rows_dropped=int((~complete).sum()),
        notes=tuple(remarks.notes),
        warnings=tuple(remarks.warnings),
        seconds_to_read=time.perf_counter() - started,
    )


def _check_names(names: Sequence[str], label: str) -> None:
    refuse_repeated_names(names, label)
    reserved = [name for name in names if name.startswith(LATENT_PREFIX)]
    if reserved:
        raise InputError(
            f"The prefix {quoted(LATENT_PREFIX)} marks latent variables. Rename {listed(reserved)}."
        )


def _read_environments(table: pa.Table, env_col: str | None) -> tuple[list[str], NDArray[np.intp]]:
    """The labels, which are text, in sorted order, and each row's place among them."""
    if env_col is None:
        return [ONLY_ENVIRONMENT], np.zeros(table.num_rows, np.intp)
    try:
        column = pc.if_else(table[env_col].is_null(nan_is_null=True), None, table[env_col])
        labels = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    except pa.ArrowException as error:
        raise InputError(
            f"--env-col {quoted(env_col)} holds {table[env_col].type} values, which are not labels."
        ) from error
    names = sorted(filter(None, labels.unique().to_pylist()))
    if not names:
        raise InputError(f"--env-col {quoted(env_col)} is empty in every row.")
    if len(names) > max(1, table.num_rows / 2):
        raise InputError(
            f"--env-col {quoted(env_col)} has {len(names):,} values in {table.num_rows:,} rows, so"
            " it looks like an identifier or a measurement. Name the column of sites or batches."
        )
    places = pc.index_in(labels, pa.array(names, pa.large_string())).fill_null(_NO_ENVIRONMENT)
    return names, places.to_numpy().astype(np.intp)


def _read_numbers(table: pa.Table, names: Sequence[str], remarks: _Remarks) -> Columns:
    if "" in names:
        remarks.notes.append(f"Left out {counted(names.count(''), 'column')} with no name.")
    numbers: Columns = {}
    text, empty, counters = [], [], []
    for name in filter(None, names):
        values = to_numbers(table[name], name)
        if values is None:
            text.append(name)
        elif np.isnan(values).all():
            empty.append(name)
        elif len(values) >= FEWEST_ROWS and (np.diff(values) == 1).all():
            counters.append(name)
        else:
            numbers[name] = values
    remarks.leave_out(text, "not numbers")
    remarks.leave_out(empty, "empty")
    remarks.leave_out(counters, "row numbers")
    return numbers


def _require_two_columns(numbers: Columns, label: str, remarks: _Remarks) -> None:
    if len(numbers) < 2:
        found = f"only {listed(numbers)}" if numbers else "none"
        cause = f"A graph needs two columns of numbers that vary, and {label} gives {found}."
        raise InputError(" ".join([cause, *remarks.notes]))


def _find_complete_rows(
    numbers: Columns, environment_of_row: NDArray[np.intp], env_col: str | None, remarks: _Remarks
) -> NDArray[np.bool_]:
    gaps = {name: np.isnan(values) for name, values in numbers.items()}
    if env_col is not None:
        gaps[env_col] = environment_of_row == _NO_ENVIRONMENT
    complete: NDArray[np.bool_] = ~np.logical_or.reduce(list(gaps.values()))
    kept, total = int(complete.sum()), len(complete)
    gappy = sorted((name for name in gaps if gaps[name].any()), key=lambda name: -gaps[name].sum())
    if total < FEWEST_ROWS:
        raise InputError(f"The table has {counted(total, 'row')}, and a fit needs {FEWEST_ROWS}.")
    if kept < FEWEST_ROWS:
        raise InputError(
            f"Only {kept} of {total:,} rows are complete, and a fit needs {FEWEST_ROWS}. Use"
            f" --exclude on the columns with most missing values: {listed(gappy)}."
        )
    if gappy:
        note = f"Dropped {total - kept:,} of {total:,} rows for missing values in {listed(gappy)}."
        if len(gappy) > 1:
            note += f" {quoted(gappy[0])} has the most, {gaps[gappy[0]].sum():,}."
        remarks.notes.append(note)
    return complete


def _count_rows(
    names: Sequence[str],
    environment_of_row: NDArray[np.intp],
    complete: NDArray[np.bool_],
    remarks: _Remarks,
) -> list[Environment]:
    labelled = environment_of_row != _NO_ENVIRONMENT
    used = np.bincount(environment_of_row[complete], minlength=len(names))
    dropped = np.bincount(environment_of_row[labelled & ~complete], minlength=len(names))
    environments = list(map(Environment, names, used.tolist(), dropped.tolist()))
    lost = [each.name for each in environments if each.rows_used == 0]
    halved = [each.name for each in environments if each.rows_dropped > each.rows_used > 0]
    for places, how_many in ((lost, "every row"), (halved, "over half of the rows")):
        if places:
            where = f" of {listed(places)}" if len(names) > 1 else ""
            remarks.warnings.append(
                f"Missing values removed {how_many}{where}. --exclude leaves out a column with"
                " many gaps."
            )
    return environments


def _keep_varying(
    numbers: Columns, environment_of_row: NDArray[np.intp], remarks: _Remarks
) -> Columns:
    first_of_own = np.unique(environment_of_row, return_index=True)[1][environment_of_row]
    flat = [name for name, values in numbers.items() if (values == values[first_of_own]).all()]
    constant = [name for name in flat if np.ptp(numbers[name]) == 0]
    remarks.leave_out(constant, "constant")
    remarks.leave_out(
        [name for name in flat if name not in constant],
        "constant within each environment, so its effect cannot be told from the environment's",
    )
    return {name: values for name, values in numbers.items() if name not in flat}


def _remark_on_size(
    moments: Moments, environments: Sequence[Environment], env_col: str | None, remarks: _Remarks
) -> None:
    rows, columns = int(moments.counts.sum()), len(moments.scales)
    lone = [each.name for each in environments if each.rows_used + each.rows_dropped == 1]
    if lone:
        remarks.warnings.append(
            f"Only one row has {listed(lone)} in {quoted(env_col)}. If that is a row of totals or a"
            " mistyped label, mend it: it can change the graph."
        )
    if 2 * sum(each.rows_used for each in environments if each.rows_used < FEWEST_ROWS) > rows:
        remarks.warnings.append(
            f"Most rows are in environments of under {FEWEST_ROWS} rows, which can hardly show a"
            " change. Arrows may be wrong: a coarser --env-col would direct more of them."
        )
    if len(environments) == 1:
        cause = "No --env-col was given" if env_col is None else f"{quoted(env_col)} has one value"
        remarks.notes.append(
            f"{cause}, so all rows form one environment. Arrows that only a change between"
            " environments could direct may point either way."
        )
    if not moments.has_enough_rows:
        remarks.warnings.append(
            f"{counted(rows, 'row')} are too few for {columns:,} columns: expect false edges."
            " --columns narrows the table."
        )
