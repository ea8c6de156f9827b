"""The one way from a user's table to a checked dataset."""

import re
import time
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from dicd_cli.choices import SiteScale
from dicd_cli.errors import InputError
from dicd_cli.tables.checks.remedy import naming, pasteable
from dicd_cli.tables.checks.survey import AsRecorded, AsUsed, survey
from dicd_cli.tables.dataset import Dataset
from dicd_cli.tables.environments import find_env_columns, read_environments
from dicd_cli.tables.group_dependence import check_dependence
from dicd_cli.tables.groups import Groups, parse_groups
from dicd_cli.tables.losses import remark_on_losses
from dicd_cli.tables.missing import blank_codes
from dicd_cli.tables.moments import Moments
from dicd_cli.tables.options import Codes, TableOptions, check_settings, given_options
from dicd_cli.tables.remarks import Remarks
from dicd_cli.tables.rows import (
    count_rows,
    find_complete_rows,
    remark_on_size,
    thin_rows,
)
from dicd_cli.tables.selection import Patterns, refuse_repeated_names
from dicd_cli.tables.site_scale import standardise_by_site
from dicd_cli.tables.sources import Loaded, TableSource, load_rows
from dicd_cli.tables.transforms import apply_transforms, choose_transforms
from dicd_cli.tables.usable import Columns, keep_varying, read_numbers
from dicd_cli.tables.variables import arrange_variables, choose_columns
from dicd_cli.wording import LATENT_PREFIX, listed, quoted

_DECIMAL = re.compile(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?")


def read_table(
    source: TableSource,
    env_col: str | None = None,
    *,
    columns: Patterns | None = None,
    exclude: Patterns | None = None,
    group: Groups | None = None,
    na: Codes | None = None,
    transform: str | Sequence[str] | None = None,
    thin: int | None = None,
    site_scale: SiteScale | None = None,
) -> Dataset:
    """Read and check a CSV or Parquet file, stdin (`-`) or a DataFrame.

    `env_col` names the column that tells each row's environment, and `a,b` crosses two. `columns`
    and `exclude` take names or glob patterns. `group` makes several columns one variable: it is
    `NAME=PATTERNS`, a sequence of such texts, or a mapping from names to patterns.

    The others act in this order. `na` holds codes for missing values, such as -200 or `chol=0`.
    `thin` keeps every so many complete rows of each environment. `transform` is `rank` or `log`,
    or `NAMES=log` for some columns. `site_scale="free"` standardises within each environment.

    Incomplete rows are dropped and columns that cannot be variables are left out; the dataset's
    notes say which, and its findings what may mislead a fit. Raises `InputError` if the table
    cannot be used.
    """
    options = TableOptions(
        columns=columns,
        exclude=exclude,
        group=group,
        na=na,
        transform=transform,
        thin=thin,
        site_scale=site_scale,
    )
    return _read(source, env_col, options, only=None)


def as_dataset(
    data: "TableSource | Loaded | Dataset",
    env_col: str | None,
    options: TableOptions,
    only: Collection[str] | None = None,
) -> Dataset:
    """Read a table, unless that is done. With no `columns`, any that `only` lacks are left out."""
    if not isinstance(data, Dataset):
        return _read(data, env_col, options, only)
    if (given := given_options(options)) or env_col not in (None, data.env_col):
        names = ", ".join(given) or "env_col"
        raise InputError(f"A Dataset is already read. Give {names} to read_table.")
    return data


def _read(
    source: "TableSource | Loaded",
    env_col: str | None,
    options: TableOptions,
    only: Collection[str] | None,
) -> Dataset:
    started = time.perf_counter()
    groups = parse_groups(options.get("group"))
    settings = check_settings(options)
    columns, exclude = options.get("columns"), options.get("exclude")
    table, label, is_filled = load_rows(source)
    if table.num_rows == 0:
        raise InputError(f"There are no rows in {label}.")
    header = table.column_names
    env_cols = find_env_columns(header, env_col)
    env_col = ",".join(env_cols) or None
    if columns is None and only is not None:
        columns = [name for name in header if name in only]
    columns, exclude = (() if each is None else each for each in (columns, exclude))
    chosen, group_of = choose_columns(header, env_cols, columns, exclude, groups)
    wanted = {*chosen, *env_cols}
    _check_names([name for name in header if name in wanted], label)

    remarks = Remarks()
    _remark_on_header(chosen, label, remarks)
    table = blank_codes(table, settings.na, chosen, env_cols, remarks)
    labels, environment_of_row = read_environments(table, env_cols)
    measured = [name for name in chosen if name not in env_cols]
    numbers, text = read_numbers(table, measured, np.flatnonzero(is_filled) + 1, remarks)
    _require_two_variables(numbers, group_of, label, remarks)
    recorded = AsRecorded(numbers, table.select(text), env_cols, labels, environment_of_row)

    complete = find_complete_rows(numbers, environment_of_row, env_col, remarks)
    before_thinning = count_rows(labels, environment_of_row, complete)
    remark_on_losses(before_thinning, numbers, environment_of_row, remarks)
    is_used = thin_rows(complete, environment_of_row, settings.thin, remarks)
    tallies = count_rows(labels, environment_of_row, is_used)
    environments = tuple(each for each in tallies if each.rows_used)
    environment_of_row = np.unique(environment_of_row[is_used], return_inverse=True)[1]
    if not is_used.all():
        numbers = {name: values[is_used] for name, values in numbers.items()}
    numbers = keep_varying(numbers, environment_of_row, group_of, remarks)
    variables = arrange_variables(numbers, group_of)
    _require_two_variables(numbers, group_of, label, remarks)

    kind_of = choose_transforms(settings.transform, header, numbers, group_of)
    numbers = apply_transforms(numbers, kind_of, remarks)
    # A group's columns, such as pixels, may be sparse and skewed by nature.
    ungrouped = {name: values for name, values in numbers.items() if name not in group_of}
    ranked = [name for name in kind_of if kind_of[name] == "rank"]
    findings = survey(recorded, AsUsed(ungrouped, environment_of_row, is_used, ranked), settings)
    del recorded  # Its columns may be large.
    if settings.site_scale == "free":
        numbers = standardise_by_site(numbers, environment_of_row, environments, remarks)

    values = np.column_stack(list(numbers.values()))
    moments = Moments.from_rows(values, environment_of_row)
    remark_on_size(moments, len(variables.names), environments, env_col, remarks)
    if computed := check_dependence(numbers, moments, variables.of_column, environment_of_row):
        _remark_on_computed(computed, remarks)
    is_used_in_source = is_filled.copy()
    is_used_in_source[is_filled] = is_used
    return Dataset(
        columns=tuple(numbers),
        environments=environments,
        values=values,
        moments=moments,
        environment_of_row=environment_of_row,
        variables=variables.names,
        variable_of_column=variables.of_column,
        groups=variables.groups,
        is_used=is_used_in_source,
        env_col=env_col,
        lost_environments=tuple(each for each in tallies if not each.rows_used),
        rows_dropped=int((~is_used).sum()),
        notes=tuple(remarks.notes),
        warnings=(*remarks.warnings, *(finding.message for finding in findings)),
        findings=findings,
        latent_wording=remarks.latent_wording,
        settings=settings,
        seconds_to_read=time.perf_counter() - started,
    )


def _check_names(names: Sequence[str], label: str) -> None:
    refuse_repeated_names(names, label)
    reserved = [name for name in names if name.startswith(LATENT_PREFIX)]
    if reserved:
        raise InputError(
            f"The prefix {quoted(LATENT_PREFIX)} marks latent variables. Rename {listed(reserved)}."
        )


def _remark_on_header(names: Sequence[str], label: str, remarks: Remarks) -> None:
    if sum(bool(_DECIMAL.fullmatch(name)) for name in names) > len(names) / 2:
        remarks.warnings.append(
            f"The column names are numbers: {listed(names)}. If {label} has no header, its first"
            " row was taken for one. Add a line of names."
        )


def _remark_on_computed(names: Sequence[str], remarks: Remarks) -> None:
    cause = f"Other columns determine {listed(names)} to within rounding. A copy or a total"
    mend = f"add {pasteable(naming('--exclude', names))}"
    remarks.warnings.append(
        remarks.by_model(
            f"{cause} takes over the edges of its sources: {mend}",
            latent=f"{cause} shares its sources' noise, which can pass for a latent: {mend}",
        )
    )


def _require_two_variables(
    numbers: Columns, group_of: Mapping[str, str], label: str, remarks: Remarks
) -> None:
    groups = {group_of[name] for name in numbers if name in group_of}
    variables = [*groups, *(name for name in numbers if name not in group_of)]
    if len(variables) < 2:
        needed = (
            "variables, of which a --group is one" if groups else "columns of numbers that vary"
        )
        found = f"only {listed(variables)}" if variables else "none"
        cause = f"A graph needs two {needed}, and {label} gives {found}."
        raise InputError(" ".join([cause, *remarks.notes]))
