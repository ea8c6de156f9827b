"""Functions from a dataset to a dataset. Each leaves a note of what it changed."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.dataset import Columns, Dataset, Environment
from dicd_cli.data.moments import two_valued
from dicd_cli.data.options import FEWEST_ROWS, split_transform
from dicd_cli.data.rescaling import (
    FEWEST_ROWS_TO_SCALE,
    Rescaling,
    logarithms,
    normal_scores,
    of_logarithms,
    of_scores,
    of_sites,
)
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.data.schema import Variable
from dicd_cli.data.selection import matching, named_outright
from dicd_cli.errors import InputError
from dicd_cli.notes import Note, note
from dicd_cli.wording import listed, pasteable, quoted

# These rows show most columns to vary, which saves a pass over the rest.
_FIRST_ROWS = 100


def thin(dataset: Dataset, places: Places) -> Dataset:
    """`--thin`. A sample cannot tell which rows are a step apart, so the reader gives `places`."""
    if (step := dataset.settings.thin) == 1:
        return dataset
    counts = [-(-each.rows_used // step) for each in dataset.environments]
    rows = "rows" if dataset.settings.missing == "keep" else "complete rows"
    kept = f"{sum(counts):,} of {dataset.rows_used:,} {rows}"
    if sum(counts) < FEWEST_ROWS:
        raise InputError(f"--thin {step} leaves {kept}, and a fit needs {FEWEST_ROWS}. Lower it.")
    dataset = dataset.with_notes(note("thinned", f"--thin {step} kept {kept}."))
    if not dataset.is_sampled:
        members = rows_by_environment(dataset.environment_of_row)
        places = dataset.places[np.concatenate([rows[::step] for rows in members])]
    is_kept = np.isin(dataset.places, places)
    return keep_rows(dataset, is_kept, counts, dataset.rows_used - sum(counts))


def keep_rows(dataset: Dataset, is_kept: Mask, counts: Sequence[int], dropped: int) -> Dataset:
    """`counts` of each environment's rows are kept, and `dropped` go, sampled or not."""
    environments = [
        Environment(each.name, count, each.rows_dropped + each.rows_used - count)
        for each, count in zip(dataset.environments, counts, strict=True)
    ]
    lost = (each for each in environments if not each.rows_used)
    dataset = select_rows(dataset, np.flatnonzero(is_kept))
    return replace(
        dataset,
        environment_of_row=(np.cumsum(np.sign(counts)) - 1)[dataset.environment_of_row],
        environments=tuple(compress(environments, counts)),
        lost_environments=(*dataset.lost_environments, *lost),
        rows_dropped=dataset.rows_dropped + dropped,
    )


def drop_rows(dataset: Dataset, is_kept: Mask) -> Dataset:
    """Those that are not kept. A long table is taken to lose the same share as its sample."""
    environments, rows = dataset.environment_of_row, [x.rows_used for x in dataset.environments]
    counts = np.rint(np.bincount(environments, is_kept) / np.bincount(environments) * rows)
    dropped = dataset.rows_used - int(counts.sum())
    return keep_rows(dataset, is_kept, counts.astype(int).tolist(), dropped)


def select_rows(dataset: Dataset, rows: Places) -> Dataset:
    """In this order. The counts of the environments stay as they are."""
    return replace(
        dataset,
        cells=dataset.cells.T.take(rows, axis=1).T,
        environment_of_row=dataset.environment_of_row[rows],
        places=dataset.places[rows],
        times=None if dataset.times is None else dataset.times[rows],
        clusters=None if dataset.clusters is None else dataset.clusters[rows],
        known_moments=None,
        known_completions=None,
    )


# The reasons of `Dataset.left_out` for a column that does not vary.
CONSTANT, CONSTANT_IN_SAMPLE = "constant", "constant in the sample"
CONSTANT_WITHIN = (
    "constant within each environment, so its effect cannot be told from the environment's"
)


def drop_constant(dataset: Dataset) -> Dataset:
    """Columns that vary within no environment. In a group, constants are usual and get no note."""
    columns, varies = dataset.by_column(), _varies(dataset)
    flat = list(compress(columns, ~varies))
    differing = [n for n in flat if np.fmin.reduce(columns[n]) < np.fmax.reduce(columns[n])]
    grouped = {name for own in dataset.groups.values() for name in own}
    dataset = leave_out(
        dataset,
        [name for name in flat if name not in differing and name not in grouped],
        CONSTANT_IN_SAMPLE if dataset.is_sampled else CONSTANT,
    )
    dataset = leave_out(dataset, differing, CONSTANT_WITHIN)
    return keep_columns(dataset, varies)


def _varies(dataset: Dataset) -> Mask:
    """Which columns have two values within some environment."""
    found = np.zeros(len(dataset.columns), bool)
    for rows in rows_by_environment(dataset.environment_of_row):
        for own in (rows[:_FIRST_ROWS], rows):
            block = dataset.cells[np.ix_(own, ~found)]
            found[~found] = np.fmin.reduce(block) < np.fmax.reduce(block)
        if found.all():
            break
    return found


def leave_out(
    dataset: Dataset, names: Sequence[str], reason: str, keep: Sequence[str] = ()
) -> Dataset:
    """Records why these names are no variables. `keep` is a flag that would make them some."""
    if not names:
        return dataset
    dataset = replace(dataset, left_out={**dataset.left_out, **dict.fromkeys(names, reason)})
    message = f"Left out {listed(names)}: {reason}."
    message += f" If that is wrong, add {pasteable(keep)}" * bool(keep)
    return dataset.with_notes(note("left-out", message, names, keep))


def keep_columns(dataset: Dataset, is_kept: Mask) -> Dataset:
    if is_kept.all():
        return dataset
    columns = dict.fromkeys(compress(dataset.columns, is_kept))
    owners = dict.fromkeys(dataset.variable_of_column[is_kept].tolist())
    schema = tuple(
        replace(each, columns=tuple(name for name in each.columns if name in columns))
        for each in (dataset.schema[index] for index in owners)
    )
    dataset = replace(dataset, schema=schema, columns=tuple(columns))
    return _with_cells(dataset, dataset.cells[:, is_kept])


def without(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Less these variables, their earlier values and their baselines."""
    is_kept = np.array([{each.name, each.source}.isdisjoint(names) for each in dataset.schema])
    kept = keep_columns(dataset, is_kept := is_kept[dataset.variable_of_column])
    if dataset.known_completions is None:
        return kept
    return replace(kept, known_completions=dataset.known_completions[..., is_kept])


def with_variables(dataset: Dataset, changed: Sequence[tuple[Variable, Floats]]) -> Dataset:
    """Each of these, with its cells, takes the place of the one of its name."""
    variables, columns = {each.name: each for each, _ in changed}, dataset.by_column()
    schema = tuple(variables.get(each.name, each) for each in dataset.schema)
    new = {
        each.name: cells
        for each, cells in changed
        if not np.array_equal(cells, columns[each.name], equal_nan=True)
    }
    return _with_columns(replace(dataset, schema=schema), new)


def _with_columns(dataset: Dataset, changed: Columns) -> Dataset:
    columns = (changed.get(name, own) for name, own in dataset.by_column().items())
    return _with_cells(dataset, np.array(list(columns)).T if changed else dataset.cells)


def _with_cells(dataset: Dataset, cells: Floats) -> Dataset:
    return replace(dataset, cells=cells, known_moments=None, known_completions=None, narrowed=None)


def with_moments(dataset: Dataset) -> Dataset:
    """With its moments and imputations in fields, or each copy would compute them again."""
    completions = dataset.completions if dataset.has_gaps else None
    return replace(dataset, known_moments=dataset.moments, known_completions=completions)


def transform(dataset: Dataset, header: Sequence[str], fixed: Collection[str]) -> Dataset:
    """`--transform`, which may name any column of the table's `header`.

    It changes the columns that `_rescalable` gives.
    """
    if not (chosen := _choose_transforms(dataset, header)):
        return dataset
    columns = dataset.by_column()
    names = [name for name in _rescalable(dataset, fixed) if name in chosen]
    ranked = [name for name in names if chosen[name] == "rank"]
    logged = [name for name in names if chosen[name] == "log" and np.nanmin(columns[name]) >= 0]
    negative = [name for name in names if chosen[name] == "log" and np.nanmin(columns[name]) < 0]
    notes: list[Note] = []
    units = "Weights are in those units."
    if ranked:
        message = f"Took normal scores of {listed(ranked)}. {units}"
        notes.append(note("normal-scores", message, ranked))
    if logged:
        notes.append(note("logarithms", f"Took logarithms of {listed(logged)}. {units}", logged))
    if zeros := [name for name in logged if np.nanmin(columns[name]) == 0]:
        added = (
            f"0 has no logarithm, so the least positive value was first added to {listed(zeros)}."
        )
        notes.append(note("log-offset", added, zeros))
    if negative:
        message = (
            f"--transform log left {listed(negative)} unchanged, for negative values. --transform"
            " rank takes any value."
        )
        notes.append(note("log-negative", message, negative))
    if not names:
        notes.append(_no_effect("--transform"))
    changed = {name: normal_scores(columns[name]) for name in ranked}
    changed |= {name: logarithms(columns[name]) for name in logged}
    records = [of_scores(name, columns[name], changed[name]) for name in ranked]
    records += [of_logarithms(name, columns[name]) for name in logged]
    return _rescaled(dataset, changed, records).with_notes(*notes)


def _rescalable(dataset: Dataset, fixed: Collection[str]) -> list[str]:
    """Numbers with an order, unless they are `fixed` as discrete or have just two values.

    Any monotone function of two values only changes their unit.
    """
    coded = {each.name for each in dataset.schema if each.kind == "nominal" or each.is_worded}
    varied = compress(dataset.columns, ~two_valued(dataset.cells))
    return [name for name in varied if name not in coded and name not in fixed]


def _rescaled(dataset: Dataset, changed: Columns, records: Sequence[Rescaling]) -> Dataset:
    """A column that is changed is continuous."""
    schema = (
        replace(each, kind="continuous", levels=(), codes=()) if each.name in changed else each
        for each in dataset.schema
    )
    dataset = replace(dataset, schema=tuple(schema), rescalings=(*dataset.rescalings, *records))
    return _with_columns(dataset, changed)


def _choose_transforms(dataset: Dataset, header: Sequence[str]) -> dict[str, str]:
    """The transform of each column that has one. `NAMES=log` overrides a bare `rank`."""
    columns, groups = dataset.by_column(), {name: set(own) for name, own in dataset.groups.items()}
    named: dict[str, str] = {}
    default = None
    for patterns, kind in map(split_transform, dataset.settings.transform):
        if not patterns:
            default = kind
            continue
        for name in sorted(matching(header, patterns, "--transform", groups) & columns.keys()):
            if named.setdefault(name, kind) != kind:
                raise InputError(f"--transform gives {quoted(name)} both rank and log. Choose one.")
        outright = sorted(named_outright(header, patterns) & columns.keys())
        if kind == "log" and (
            negative := [name for name in outright if np.nanmin(columns[name]) < 0]
        ):
            raise InputError(
                f"--transform log cannot take the negative values of {listed(negative)}. Use rank,"
                " or --na if they are codes for missing values."
            )
    return {name: own for name in columns if (own := named.get(name, default))}


def scale_by_environment(dataset: Dataset, fixed: Collection[str]) -> Dataset:
    """`--site-scale free`: each column is standardised within each environment."""
    if dataset.settings.site_scale != "free":
        return dataset
    columns, environment_of_row = dataset.by_column(), dataset.environment_of_row
    sites = [each.name for each in dataset.environments]
    names = _rescalable(dataset, fixed)
    records = [of_sites(name, columns[name], environment_of_row, sites) for name in names]
    scaled = {x.column: x(columns[x.column], environment_of_row, sites) for x in records}
    if not scaled:
        return dataset.with_notes(_no_effect("--site-scale"))
    message = f"Standardised {listed(scaled)} within each environment. Weights are in those units."
    dataset = _rescaled(dataset, scaled, records).with_notes(note("standardised", message, scaled))
    tiny = [each.name for each in dataset.environments if each.rows_used < FEWEST_ROWS_TO_SCALE]
    if not tiny:
        return dataset
    few = f"With under {FEWEST_ROWS_TO_SCALE} rows, {listed(tiny)}"
    return dataset.with_notes(note("median-scale", f"{few} took the median environment's scale."))


def _no_effect(flag: str) -> Note:
    return note(
        "no-effect", f"{flag} changed nothing: it leaves two-valued columns and categories alone."
    )


def resample(
    dataset: Dataset, rng: np.random.Generator, *, repeats: bool, units: Places | None = None
) -> Dataset:
    """A stratified bootstrap: each environment draws as many units as it has, with replacement.

    `units` number each row's cluster or block, and are by default the rows. If one spans several
    environments, all are drawn together. Without `repeats` a unit counts once however often it is
    drawn, which leaves about 63%. Columns that become constant are left out. The others keep their
    kinds, and levels that no row has.
    """
    environment_of_row = dataset.environment_of_row
    units = np.arange(len(environment_of_row)) if units is None else units
    strata = np.empty(units.max() + 1, np.intp)
    strata[units] = environment_of_row
    strata *= (strata[units] == environment_of_row).all()
    counts, sizes = np.bincount(strata), np.bincount(units)
    draws = (counts.cumsum() - counts)[strata] + rng.integers(counts[strata])
    drawn = strata.argsort(kind="stable")[draws if repeats else np.unique(draws)]
    ends = sizes[drawn].cumsum()
    places = np.arange(ends[-1]) + (sizes.cumsum()[drawn] - ends).repeat(sizes[drawn])
    rows = units.argsort(kind="stable")[places]
    # An environment that no unit reached keeps one row.
    firsts = np.unique(environment_of_row, return_index=True)[1]
    return of_rows(dataset, np.append(rows, np.delete(firsts, environment_of_row[rows])))


def of_rows(dataset: Dataset, rows: Places) -> Dataset:
    """These rows, with the columns that vary in them. They must leave no environment empty."""
    dataset = replace(select_rows(dataset, rows), narrowed=None)
    dataset = keep_columns(dataset, _varies(dataset))
    return with_moments(dataset) if dataset.columns else dataset
