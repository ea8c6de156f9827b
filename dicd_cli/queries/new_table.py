"""A new table in the terms of a run: its codes, its units and its earlier values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.choices import flag
from dicd_cli.data import selection
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.indicators import from_indicators
from dicd_cli.data.levels import in_codes_of
from dicd_cli.data.options import EnvCol, TableOptions, check_settings
from dicd_cli.data.schema import Variable
from dicd_cli.data.series import depths, in_order
from dicd_cli.data.steps import select_rows
from dicd_cli.errors import InputError
from dicd_cli.io.run_folder import SavedRun
from dicd_cli.io.tables.inherited import opened_like
from dicd_cli.io.tables.reader import as_recorded
from dicd_cli.io.tables.responses import spellings
from dicd_cli.io.tables.sources import OpenTable, TableSource
from dicd_cli.model.fitted import FittedModel
from dicd_cli.model.norms import Norms
from dicd_cli.notes import Note, note, warning
from dicd_cli.row_scores import match_environments
from dicd_cli.wording import counted, listed, quoted, split_lag

# The model was fitted with these, so the saved ones hold.
FIXED = ("type", "transform", "site_scale", "lags")

# These chose among the old table's rows. Of a new one, every row is wanted.
OF_OLD_ROWS = ("skip_lines", "thin", "missing")


@dataclass(frozen=True, eq=False)
class NewTable:
    """Its rows are environment after environment."""

    names: list[str]  # of its environments
    rows: list[int]  # of each, sampled or not
    known: Places  # the place of each among the model's, or -1
    environments: Places  # of each row
    columns: Mapping[str, Floats]  # all that the model needs, with NaN for what the table lacks
    clock: Floats  # (rows, terms)
    new_levels: Mapping[str, tuple[Mask, list[str]]]  # by column, their rows and their names
    absent: set[str]  # the columns that its header lacks
    chosen: set[str]  # the columns that are to be judged
    notes: list[Note]


def read_like(
    run: SavedRun,
    model: FittedModel,
    norms: Norms,
    data: TableSource,
    env_col: EnvCol,
    given: TableOptions,
) -> NewTable:
    check_fixed(run, given)
    variables = {name: x for x in norms.variables for name in x.columns}
    stored = {name: each.indicators or (name,) for name, each in variables.items()}
    names = [*variables, *(x for own in stored.values() for x in own)]
    groups = {each.name: set(each.columns) for each in norms.variables if each.is_group}
    free = {k: v for k, v in given.items() if k not in (*FIXED, "columns", "exclude")}
    with opened_like(run, data, env_col, free, (*FIXED, *OF_OLD_ROWS)) as source:  # type: ignore[arg-type]
        if not isinstance(table := source.table, OpenTable):
            raise InputError("Give root_cause the new table itself, not the result of read_table.")
        spelling = spellings(table, names)
        listing = [*names, *table.header]
        chosen = selection.matching(listing, given.get("columns") or "*", "--columns", groups)
        chosen -= selection.matching(listing, given.get("exclude") or (), "--exclude", groups)
        lags = max(each.lag for each in model.schema)
        options = source.options | {"columns": list(spelling.values()), "lags": lags or None}
        worded = [spelling[x] for x in spelling if x in variables and variables[x].is_worded]
        dataset = as_recorded(table, source.env_col, options, worded)
    dataset = _in_order(dataset, norms)
    sites = [each.name for each in dataset.environments]
    known_as, known = match_environments(sites, fitted := model.environments)

    columns, new_levels = _recoded(dataset, variables, spelling)
    for each in norms.rescalings:
        columns[each.column] = each(columns[each.column], dataset.environment_of_row, known_as)
    columns |= _earlier_values(dataset, model, columns)
    columns |= {name: np.full(len(dataset.cells), x) for name, x in norms.baselines.items()}
    times = dataset.times if _has_times(dataset, norms) else None
    keys = ",".join(
        filter(None, (dataset.env_col, dataset.settings.time, dataset.settings.cluster))
    )
    placing = selection.matched(table.header, keys)
    extra = {*table.header} - {*spelling.values(), ""} - placing
    unseen = [name for name, place in zip(sites, known, strict=True) if place < 0]
    notes = [*source.notes, *(x for x in dataset.note_records if x.code != "no-effect")]
    notes += _notes(dataset, norms, [x for x in table.header if x in extra], unseen)
    if busy := [name for name in variables if spelling.get(name) in placing]:
        notes.append(note("not-judged", f"Not judged, since it places the rows: {listed(busy)}."))
    if dataset.env_col and (lost := [x for x in fitted if x not in sites and len(fitted) > 1]):
        notes.append(note("lost-environment", f"The table has no rows of {listed(lost)}."))
    judged = {
        x for x, own in stored.items() if x in chosen and (given.get("columns") or chosen >= {*own})
    }
    return NewTable(
        names=sites,
        rows=[each.rows_used for each in dataset.environments],
        known=known,
        environments=dataset.environment_of_row,
        columns=columns,
        clock=norms.clock.terms(np.full(len(dataset.cells), np.nan) if times is None else times),
        new_levels=new_levels,
        absent={name for name, own in stored.items() if not spelling.keys() >= set(own)},
        chosen=judged.difference(busy),
        notes=notes,
    )


def check_fixed(run: SavedRun, given: TableOptions) -> None:
    fitted = run.section("settings") | {"lags": run.section("dependence").get("lags")}
    settings = check_settings({k: v for k, v in given.items() if k != "thin"})  # type: ignore[arg-type]
    for key in (key for key in (*FIXED, "group") if given.get(key)):
        own = getattr(settings, key, None)
        if own != "auto" and (list(own) if isinstance(own, tuple) else own) != fitted.get(key, ()):
            raise InputError(
                f"The run was fitted with another {flag(key)}, which a new table cannot change."
                " Leave it out, or run `dicd discover` again with it."
            )


def _has_times(dataset: Dataset, norms: Norms) -> bool:
    return bool(dataset.settings.time) and dataset.has_dates == norms.clock.has_dates


def _in_order(dataset: Dataset, norms: Norms) -> Dataset:
    """A step is the run's. Where the times do not follow it, rows simply lack earlier values."""
    if not dataset.is_dependent:
        return select_rows(dataset, dataset.environment_of_row.argsort(kind="stable"))
    dataset = in_order(replace(dataset, settings=replace(dataset.settings, lags=None)))
    if _has_times(dataset, norms):
        return replace(dataset, step=norms.clock.step)
    return dataset if dataset.settings.time else replace(dataset, step=1.0)


def _recoded(
    dataset: Dataset, variables: Mapping[str, Variable], spelling: Mapping[str, str]
) -> tuple[dict[str, Floats], dict[str, tuple[Mask, list[str]]]]:
    """And the levels that the run did not have, which become gaps."""
    recorded, theirs = dataset.by_column(), {each.name: each for each in dataset.schema}
    columns, new_levels, empty = {}, {}, np.full(len(dataset.cells), np.nan)

    def read(name: str) -> tuple[Variable, Floats]:
        own = spelling.get(name, "")
        return theirs.get(own, Variable(name, "continuous", (), ())), recorded.get(own, empty)

    for name, own in variables.items():
        other, cells = read(name)
        if own.indicators:
            other, cells = from_indicators(own, {x: read(x)[1] for x in own.indicators})
        columns[name], unknown = in_codes_of(own, cells, other)
        if unknown:
            new_levels[name] = np.isnan(columns[name]) & ~np.isnan(cells), unknown
    return columns, new_levels


def _earlier_values(
    dataset: Dataset, model: FittedModel, columns: Mapping[str, Floats]
) -> dict[str, Floats]:
    """NaN where a row has none."""
    if not (names := [name for each in model.schema if each.lag for name in each.columns]):
        return {}
    before, parts = depths(dataset), map(split_lag, names)
    shifted = (np.where(before >= lag, np.roll(columns[x], lag), np.nan) for x, lag in parts)
    return dict(zip(names, shifted, strict=True))


def _notes(dataset: Dataset, norms: Norms, extra: list[str], unseen: list[str]) -> Iterator[Note]:
    if dataset.is_sampled:
        sample = (
            f"a seeded sample of {len(dataset.cells):,} of the {counted(dataset.rows_used, 'row')}"
        )
        yield note("sampled", f"The sizes are those of {sample}. --sample N keeps more.")
    if extra:
        yield note(
            "not-in-run", f"Not judged, since the run has no such variable: {listed(extra)}."
        )
    if unseen:
        message = f"The run has no environment {listed(unseen)}, so a change there counts only"
        yield note(
            "new-environment", f"{message} beyond what any of the run's environments showed."
        )
    if unseen and any(each.kind == "site" for each in norms.rescalings):
        message = f"--site-scale free takes the units of {listed(unseen)} from its own rows,"
        yield warning("own-units", f"{message} which hides a change of level or spread there.")
    if dataset.settings.time and not _has_times(dataset, norms):
        kinds = ("numbers", "dates")[:: 1 if dataset.has_dates else -1]
        message = f"{quoted(dataset.settings.time)} held {kinds[0]} in the run, and has {kinds[1]}."
        yield warning("other-times", f"{message} So it only orders the rows.")
