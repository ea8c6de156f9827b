"""The one way from a user's table to a checked dataset.

The table is opened, scanned once into a dataset that still has its gaps, and then taken through
the steps and checks of `_prepare`.
"""

import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, compress
from typing import Unpack

import numpy as np
import pyarrow as pa

from dicd_cli.data import selection, steps
from dicd_cli.data.cells import check_unsampled
from dicd_cli.data.checks import check_size, check_values
from dicd_cli.data.dataset import Dataset, Environment
from dicd_cli.data.dependence import check_dependence
from dicd_cli.data.identifiers import check_identifiers, leave_out_identifiers
from dicd_cli.data.matrices import refuse_matrix
from dicd_cli.data.moments import streamed_moments
from dicd_cli.data.options import (
    FEWEST_ROWS,
    MOST_COLUMNS,
    Dialect,
    EnvCol,
    TableOptions,
    check_settings,
)
from dicd_cli.data.sampling import NO_ENVIRONMENT
from dicd_cli.data.schema import Variable
from dicd_cli.errors import InputError
from dicd_cli.io.tables.plan import Plan
from dicd_cli.io.tables.scan import FILE_STRIDE, OnProgress, Rows, Tally, scan
from dicd_cli.io.tables.sources import OpenTable, TableSource, TextPart, open_table
from dicd_cli.notes import Note, note, warning
from dicd_cli.parallel import on_cluster
from dicd_cli.wording import LATENT_PREFIX, MOST_NAMES_LISTED, counted, listed, quoted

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
) -> Dataset:
    """Read a table, unless that is done. With no `columns`, any that `only` lacks are left out."""
    if env_col is not None:
        env_col = ",".join(selection.as_texts(env_col))
    if isinstance(table, Dataset):
        given = [name for name, value in options.items() if any(selection.as_texts(value))]
        if given or env_col not in (None, table.env_col):
            names = ", ".join(given) or "env_col"
            raise InputError(f"A Dataset is already read. Give {names} to read_table.")
        return table

    started, header, notes = time.perf_counter(), table.header, list(table.notes)
    settings, groups = check_settings(options), selection.parse_groups(options.get("group"))
    env_cols = _choose_env_columns(table, env_col, notes)
    columns, exclude = options.get("columns"), options.get("exclude")
    if columns is None and only is not None:
        columns = [name for name in header if name in only]
    chosen, group_of = selection.choose_columns(header, env_cols, columns, exclude, groups)
    notes += _check_header(table, chosen, env_cols)

    measured = [name for name in chosen if name and name not in env_cols]
    codes = selection.codes_by_column(settings.na, header, measured, env_cols)
    patterns = [*selection.as_texts(columns), *chain.from_iterable(groups.values())]
    named = selection.named_outright(header, patterns)
    plan = Plan(env_cols, codes, settings, Dialect.of(options).decimal, len(table.parts) > 1, named)
    tally = scan(table, measured, plan, progress)
    notes += _check_rows(table, tally)
    dataset = _prepare(table, tally, group_of, notes, selection.as_texts(columns))
    left_out = {name: dataset.left_out.get(name, "not among the chosen columns") for name in header}
    left_out |= {name: f"part of the group {quoted(group)}" for name, group in group_of.items()}
    left_out |= dict.fromkeys(env_cols, "it tells the environments")
    for name in ("", *dataset.variables):
        left_out.pop(name, None)
    return replace(dataset, left_out=left_out, seconds_to_read=time.perf_counter() - started)


def _prepare(
    table: OpenTable,
    tally: Tally,
    group_of: Mapping[str, str],
    notes: Sequence[Note],
    patterns: Sequence[str],
) -> Dataset:
    """From the rows as they are recorded to those that a learner takes. `patterns` chose them."""
    sample, plan = tally.pop_sample(), tally.plan
    recorded = _with_gaps(sample, tally, group_of).with_notes(*notes)
    refuse_matrix(recorded, table.label)
    texts = plan.holding("one word", "labels", "text")
    texts = [name for name in texts if plan.identifiers.get(name) in (None, "doubtful")]
    dataset = steps.leave_out(recorded, texts, "not numbers")
    dataset = steps.leave_out(dataset, plan.holding("empty"), "empty")
    dataset = leave_out_identifiers(dataset, plan.identifiers, patterns)
    _require_enough(dataset, table.label, tally.rows)

    dataset = steps.drop_incomplete(dataset)
    dataset = steps.thin(dataset, recorded.places[sample.is_used])
    dataset = steps.drop_constant(dataset)
    dataset = _check_groups(dataset, group_of)
    _require_enough(dataset, table.label, dataset.rows_used)
    dataset = dataset.with_notes(*_describe_words(dataset, plan))
    dataset = steps.transform(dataset, table.header)

    # Before scaling, which would hide a site's units.
    text = pa.table(sample.labels, names=plan.holding("labels"))
    is_whole = len(recorded.cells) == tally.rows
    first_rows = dataset if is_whole else _with_gaps(tally.pop_first_rows(), tally, group_of)
    warnings = list(check_identifiers(dataset, plan.identifiers))
    warnings += check_values(recorded, dataset, text, first_rows)

    dataset = steps.scale_by_environment(dataset)
    of_sample = dataset.moments
    dataset = replace(dataset, known_moments=of_sample)  # or each copy would compute them again
    if dataset.is_sampled:
        dataset = _with_all_rows(dataset, tally)
        warnings += check_unsampled(dataset, of_sample, warnings)
    return dataset.with_notes(*check_size(dataset), *check_dependence(dataset), *warnings)


def _with_gaps(rows: Rows, tally: Tally, group_of: Mapping[str, str]) -> Dataset:
    """These rows, complete or not, with the counts of the whole table. `rows` is emptied."""
    plan, names = tally.plan, tally.plan.numeric
    members: dict[tuple[str, bool], list[str]] = {}
    for name in names:
        members.setdefault((group_of.get(name, name), name in group_of), []).append(name)
    cells = np.empty((len(rows.strata), len(names)), order="F")
    for column in cells.T:
        column[:] = rows.numbers.pop(0)

    labels = sorted(label for label in tally.environments if label is not None)
    tallies = {label: tally.environments[label] for label in labels}
    index = np.full(len(tally.environments), NO_ENVIRONMENT)
    index[[each.number for each in tallies.values()]] = range(len(labels))
    env_col = ",".join(plan.env_cols) or None
    gaps = {name: tally.gaps[name] for name in names if tally.gaps[name]}
    if env_col and None in tally.environments:
        gaps[env_col] = tally.environments[None].rows
    file_rows = np.bincount(list(tally.file_rows), list(tally.file_rows.values())).astype(np.intp)
    files, places = np.divmod(rows.addresses, FILE_STRIDE)
    dataset = Dataset(
        schema=tuple(
            Variable(name, "continuous", (), tuple(own), is_group)
            for (name, is_group), own in members.items()
        ),
        columns=tuple(names),
        environments=tuple(Environment(label, each.rows, 0) for label, each in tallies.items()),
        cells=cells,
        environment_of_row=index[rows.strata // 2],
        places=(file_rows.cumsum() - file_rows)[files] + places,
        source_rows=int(file_rows.sum()),
        env_col=env_col,
        gaps=gaps,
        incomplete_rows={label: each.rows - each.complete for label, each in tallies.items()},
        settings=plan.settings,
    )
    return steps.infer_kinds(dataset, {name: plan.types[name].spellings for name in names})


def _with_all_rows(dataset: Dataset, tally: Tally) -> Dataset:
    """A sampled dataset, with the moments of the whole table if the pass could accumulate them."""
    sample = f"a seeded sample of {len(dataset.cells):,} of the {dataset.rows_used:,} rows"
    uses = f"uses {sample}. --sample N keeps more."
    if not tally.with_moments:
        cause = "--transform and --site-scale need the rows themselves"
        return dataset.with_notes(note("sampled", f"{cause}, so everything {uses}"))
    tallies = (tally.environments[each.name] for each in dataset.environments)
    running = [each.moments for each in tallies if each.moments]
    index = {name: column for column, name in enumerate(tally.plan.numeric)}
    with np.errstate(over="ignore", invalid="ignore"):
        moments = streamed_moments(running, [index[n] for n in dataset.columns], dataset.moments)
    is_sound = np.isfinite(moments.scales) & moments.variances.any(axis=0)
    if unsound := list(compress(dataset.columns, ~is_sound)):
        raise InputError(
            f"The values of {listed(unsound)} are too large or too small to be squared. Rescale"
            " them, or name a code for missing values in --na."
        )
    message = f"The means and covariances are those of every row, and all else {uses}"
    return replace(dataset, known_moments=moments).with_notes(note("sampled", message))


def _choose_env_columns(table: OpenTable, env_col: str | None, notes: list[Note]) -> Sequence[str]:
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
    each = f"folder of {listed(keys)}" if keys else f"of the {len(table.parts):,} files"
    message = f"No --env-col was given, so each {each} is an environment."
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
    if "" in names:
        unnamed = counted(names.count(""), "column")
        yield note("unnamed-columns", f"Left out {unnamed} with no name.")
    numbers = list(filter(_NUMBER.fullmatch, names))
    # Such as pandas' own names, years or wavelengths.
    is_series = all(map(str.isdigit, numbers)) and numbers == sorted(numbers, key=int)
    if len(numbers) > len(names) / 2 and not is_series:
        yield warning(
            "no-header",
            f"The column names are numbers: {listed(names)}. If {table.label} has no header, its"
            " first row was taken for one. Add a line of names.",
            numbers,
        )


def _check_rows(table: OpenTable, tally: Tally) -> Iterator[Note]:
    plan = tally.plan
    if not tally.rows:
        raise InputError(f"There are no rows in {table.label}.")
    if not tally.label_count:
        raise InputError(f"--env-col {quoted(','.join(plan.env_cols))} is empty in every row.")
    tally.refuse_identifier()
    if empty := [part.label for part in table.parts if not tally.file_rows.get(part.number)]:
        others = f" or {counted(len(empty) - 1, 'other file')}" * (len(empty) > 1)
        yield warning("empty-file", f"There are no rows in {empty[0]}{others}.")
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


def _check_groups(dataset: Dataset, group_of: Mapping[str, str]) -> Dataset:
    """Once it is known which columns are left."""
    for name in dataset.groups:
        if name in dataset.columns and name not in group_of:
            raise InputError(
                f"--group {quoted(name)} has the name of a column outside it. Rename the group,"
                " add the column to it, or leave the column out with --exclude."
            )
    emptied = [name for name in dict.fromkeys(group_of.values()) if name not in dataset.groups]
    return steps.leave_out(dataset, emptied, "a group needs a column of numbers that vary")


def _require_enough(dataset: Dataset, label: str, rows: int) -> None:
    if len(dataset.variables) < 2:
        grouped = "variables, of which a --group is one"
        needed = grouped if dataset.groups else "columns of numbers that vary"
        found = f"only {listed(dataset.variables)}" if dataset.variables else "none"
        cause = f"A graph needs two {needed}, and {label} gives {found}."
        raise InputError(" ".join([cause, *dataset.notes]))
    if rows < FEWEST_ROWS:
        raise InputError(f"The table has {counted(rows, 'row')}, and a fit needs {FEWEST_ROWS}.")


def _describe_words(dataset: Dataset, plan: Plan) -> Iterator[Note]:
    if words := {name: own for name in dataset.columns if (own := plan.types[name].words)}:
        codings = [
            f"{quoted(name)} is 0 for {quoted(low)} and 1 for {quoted(high)}"
            for name, (low, high) in words.items()
        ]
        rest = "; and so on, in alphabetical order" * (len(codings) > MOST_NAMES_LISTED)
        yield note("coded-words", f"{'; '.join(codings[:MOST_NAMES_LISTED])}{rest}.", words)
