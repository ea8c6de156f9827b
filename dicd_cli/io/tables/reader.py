"""The one way from a user's table to a checked dataset.

The table is opened, scanned once into a dataset that still has its gaps, and then taken through
the steps and checks of `preparation.py`.
"""

import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Unpack

from dicd_cli.data import selection
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.indicators import indicators_of
from dicd_cli.data.options import (
    COPIES,
    EVERYTHING,
    MOST_COLUMNS,
    Dialect,
    EnvCol,
    Scope,
    Stated,
    TableOptions,
    TableSettings,
    check_settings,
    split_type,
    types_by_column,
)
from dicd_cli.errors import InputError
from dicd_cli.io.tables.images import as_images, choose_pixels
from dicd_cli.io.tables.keys import Keys
from dicd_cli.io.tables.parts import TextPart
from dicd_cli.io.tables.plan import Plan
from dicd_cli.io.tables.preparation import Scanned
from dicd_cli.io.tables.recoding import (
    describe_readings,
    equal_as_numbers,
    labelled_columns,
    na_with_labels,
    recoded,
)
from dicd_cli.io.tables.scan import OnProgress, scan
from dicd_cli.io.tables.sources import OpenTable, TableSource, open_table
from dicd_cli.io.tables.tally import Tally
from dicd_cli.io.tables.value_labels import Reading, choose_readings
from dicd_cli.notes import Note, note, warning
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
    """Read and check a table's file, a list or folder of them, stdin (`-`) or a DataFrame.

    `env_col` names the column that tells each row's environment, and a list or `a,b` crosses
    several. Without it each file is an environment. The other arguments are the flags of
    `dicd discover`.

    Each variable's kind is found, and columns that cannot be variables are left out; the dataset's
    notes say which, and its warnings what may mislead a fit. Raises `InputError` if the table
    cannot be used.
    """
    with on_cluster(scheduler), opened(source, options) as table:
        return as_dataset(table, env_col, options)


@contextmanager
def opened(data: "TableSource | Dataset", options: TableOptions) -> Iterator[OpenTable | Dataset]:
    """Checks the options, reads stdin to its end, and finds each file's header."""
    check_settings(options)
    selection.parse_groups(options.get("group"))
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
    scope: Scope = EVERYTHING,
    apart: Collection[str] = (),
) -> Dataset:
    """Read a table, unless that is done. With no `columns`, any that `only` lacks are left out.

    Indicator columns that `only` or `apart` names are not merged.
    """
    if env_col is not None:
        env_col = ",".join(selection.as_texts(env_col))
    if isinstance(table, Dataset):
        given = [name for name, value in options.items() if any(selection.as_texts(value))]
        if given or env_col not in (None, table.env_col):
            names = ", ".join(given) or "env_col"
            raise InputError(f"A Dataset is already read. Give {names} to read_table.")
        if scope.image_shape:
            raise InputError(
                "A Dataset has lost its constant pixels. With `image_shape`, give the table itself."
            )
        may_differ = scope.wider or (scope.known and any(each.indicators for each in table.schema))
        return table.narrowed(scope) if table.narrowed and may_differ else table

    started = time.perf_counter()
    scanned = _scanned(table, env_col, options, only, progress, scope, apart)
    scanned.tally.refuse_identifier()
    return as_images(scanned, started) if scope.image_shape else scanned.prepare(scope, started)


def as_recorded(
    table: OpenTable, env_col: EnvCol, options: TableOptions, worded: Collection[str]
) -> Dataset:
    """The chosen columns as they are, with no check of whether a fit could use them.

    Numbers are continuous and words nominal. A `worded` column keeps its word if it has only one.
    """
    env_col = None if env_col is None else ",".join(selection.as_texts(env_col))
    stated = dict.fromkeys(worded, Stated("nominal"))
    scanned = _scanned(table, env_col, options, None, lambda *_: None, EVERYTHING, (), stated)
    return scanned.placed()


def _scanned(
    table: OpenTable,
    env_col: str | None,
    options: TableOptions,
    only: Collection[str] | None,
    progress: OnProgress,
    scope: Scope,
    apart: Collection[str],
    known: Mapping[str, Stated] | None = None,
) -> Scanned:
    """`known` are the kinds of some columns, whatever the table says."""
    header, notes = table.header, list(table.notes)
    settings, groups = check_settings(options), selection.parse_groups(options.get("group"))
    env_cols = choose_env_columns(table, env_col, notes)
    keys = _choose_keys(table, settings)
    roles = dict.fromkeys(env_cols, "it tells the environments") | keys.roles
    columns, exclude = options.get("columns"), options.get("exclude")
    guessed: set[str] = set()
    if columns is None and only is not None:
        guessed = {
            own for name in only if name not in header for own in indicators_of(name, header)
        }
        guessed.difference_update(only)
        columns = [name for name in header if name in only or name in guessed]
    chosen, group_of = selection.choose_columns(header, env_cols, columns, exclude, groups)
    group_of = {name: group for name, group in group_of.items() if name not in roles}
    notes += _check_header(table, chosen, list(roles))

    measured = [name for name in chosen if name and name not in roles]
    if scope.image_shape:
        measured = choose_pixels(measured, scope.image_shape, notes)
    codes = selection.codes_by_column(settings.na, header, measured, list(roles))
    barred = {name: f"it is part of the group {quoted(group)}" for name, group in group_of.items()}
    barred |= roles
    flagged = types_by_column(settings.type, header, barred)
    labelled = labelled_columns(table, measured)
    if known is None:
        readings = choose_readings(labelled, codes, flagged, scope)
    else:
        readings = {name: Reading(name in known, is_ordered=True) for name in labelled}
    notes += describe_readings(labelled, readings, known is None and "nominal" in scope.kinds)
    table = recoded(table, [*env_cols, *keys.cluster_cols], readings)
    codes = na_with_labels(table, codes)
    stated = _declared(table) | flagged | {**(known or {})}
    typed = [names for names, _ in map(split_type, settings.type) if names != "*"]
    patterns = [*selection.as_texts(columns), *chain.from_iterable(groups.values())]
    named = selection.named_outright(header, patterns)
    named |= selection.matching(header, typed, "--type", {})
    named |= set(measured if scope.image_shape else ())
    decimal, several = Dialect.of(options).decimal, len(table.parts) > 1
    settings = scope.applied_to(settings)
    plan = Plan(env_cols, codes, settings, decimal, several, named, stated, group_of, scope, keys)
    tally = scan(table, measured, plan, progress)
    notes += _check_rows(table, tally)
    return Scanned.of(tally, table, notes, {**options, "columns": columns}, only or apart, guessed)


def _choose_keys(table: OpenTable, settings: TableSettings) -> Keys:
    cluster = None if settings.cluster == COPIES else settings.cluster
    time_cols = selection.find_env_columns(table.header, settings.time, "--time")
    cluster_cols = selection.find_env_columns(table.header, cluster, "--cluster")
    if both := [name for name in time_cols if name in cluster_cols and settings.lags]:
        raise InputError(f"{listed(both)} cannot be both --time and --cluster. Drop one of them.")
    for part in table.parts:
        if absent := [x for x in (*time_cols, *cluster_cols) if x not in {*part.names, *part.keys}]:
            raise InputError(
                f"{part.label} has no column {listed(absent)}, which --time or --cluster names."
            )
    return Keys(time_cols, cluster_cols, bool(settings.lags))


def _declared(table: OpenTable) -> dict[str, Stated]:
    """The categories of files and DataFrames, and columns of value labels."""
    return {
        name: Stated("ordinal" if is_ordered else "nominal", is_flag=False)
        for part in table.parts
        for name, is_ordered in part.categories.items()
    }


def choose_env_columns(table: OpenTable, env_col: str | None, notes: list[Note]) -> Sequence[str]:
    if env_col is not None or len(table.parts) == 1:
        try:
            return selection.find_env_columns(table.header, env_col)
        except InputError as error:
            if not isinstance(part := table.parts[0], TextPart):
                raise
            line = part.layout.last_header_line
            raise InputError(f"{error} If line {line} is no header, give --skip-rows.") from error
    shared = (key for key in table.parts[0].keys if all(key in part.keys for part in table.parts))
    keys = [key for key in shared if len({part.keys[key] for part in table.parts}) > 1]
    parts, sites = len(table.parts), len({part.site for part in table.parts})
    are_sheets = all(part.sheet for part in table.parts) and table.takes["sheet"]
    each = f"of the {parts:,} {'sheets' if are_sheets else 'files'}"
    if keys:
        each = f"folder of {listed(keys)}"
    elif sites < parts:
        each = f"of the {sites:,} tables, with all its shards,"
    message = f"No --env-col was given, so each {each} is an environment."
    if not keys and sites == 1:
        message = f"By their names, the {parts:,} files are the shards of one table."
    notes.append(note("file-environments", message))
    return keys


def _check_header(
    table: OpenTable, names: Sequence[str], env_cols: Sequence[str]
) -> Iterator[Note]:
    if len(names) > MOST_COLUMNS:
        raise InputError(
            f"There are {len(names):,} columns in {table.label}, and the limit is {MOST_COLUMNS:,}."
            " Choose some with --columns. If each column is an observation, transpose the table."
        )
    wanted = {*names, *env_cols}
    for part in table.parts:
        selection.refuse_repeated_names([name for name in part.names if name in wanted], part.label)
    if reserved := [n for n in table.header if n in wanted and n.startswith(LATENT_PREFIX)]:
        raise InputError(
            f"The prefix {quoted(LATENT_PREFIX)} marks latent variables. Rename {listed(reserved)}."
        )
    if len(table.parts) > 1:
        _refuse_headless(table)
    if "" in names:
        unnamed = counted(names.count(""), "column")
        yield note("unnamed-columns", f"Left out {unnamed} with no name.")
    if numbers := _values_among(names, len(names)):
        yield warning(
            "no-header",
            f"The column names are numbers: {listed(names)}. If {table.label} has no header, its"
            " first row was taken for one. Add a line of names.",
            numbers,
        )


def _values_among(names: Sequence[str], columns: int) -> list[str]:
    """The names that are numbers, if they are those of most columns and look like a row."""
    numbers = list(filter(_NUMBER.fullmatch, names))
    # Such as pandas' own names, years or wavelengths.
    is_series = all(map(str.isdigit, numbers)) and numbers == sorted(numbers, key=int)
    return numbers if len(numbers) > columns / 2 and not is_series else []


def _refuse_headless(table: OpenTable) -> None:
    """Files whose first rows differ and are mostly numbers, as Hive and Spark write by default."""
    for part in table.parts:
        other = set(table.parts[part is table.parts[0]].names)
        if _values_among([name for name in part.names if name not in other], len(part.names)):
            raise InputError(
                f"{part.label} seems to have no header: it starts with {listed(part.names[:3])}."
                " Write each file with a line of names, or as Parquet."
            )


def _check_rows(table: OpenTable, tally: Tally) -> Iterator[Note]:
    plan = tally.plan
    if not tally.rows:
        raise InputError(f"There are no rows in {table.label}.")
    if not tally.label_count:
        raise InputError(f"--env-col {quoted(','.join(plan.env_cols))} is empty in every row.")
    if empty := [part.label for part in table.parts if not tally.file_rows.get(part.number)]:
        others = f" or {counted(len(empty) - 1, 'other file')}" * (len(empty) > 1)
        yield warning("empty-file", f"There are no rows in {empty[0]}{others}.")
    if tally.totals:
        rows, words = counted(len(tally.totals), "row"), listed(dict.fromkeys(tally.totals))
        yield note("total-rows", f"Left out {rows} of totals or other summaries: {words}.")
    respelled = [x for x in plan.env_cols if all(x in part.recoders for part in table.parts)]
    if respelled and table.parts[1:] and (alike := equal_as_numbers(tally.environments)):
        yield warning(
            "alike-labels",
            f"{listed(alike)} are different environments, though equal as numbers. The files store"
            f" {listed(respelled)} in different types, so some may have lost its zeros. If so, save"
            " it as text in all.",
            respelled,
        )
    if tally.short_lines:
        file, line = min(tally.first_short_line.items())
        lines = counted(tally.short_lines.total(), "line")
        where = f"line {line}" + f" of {table.parts[file].label}" * plan.has_several_files
        yield note(
            "short-lines",
            f"Read the absent last cells of {lines} as missing, since Excel drops trailing"
            f" separators. The first is {where}.",
        )
    if names := [name for name in plan.codes if tally.blanked[name]]:
        cells = counted(tally.blanked.total(), "cell")
        yield note("marked-missing", f"--na marked {cells} as missing, in {listed(names)}.", names)
    elif plan.settings.na:
        yield note("no-effect", f"--na {listed(plan.settings.na)} matches no cell.")
