"""Functions from a dataset to a dataset. Each leaves a note of what it changed.

All but `infer_kinds`, `leave_out` and `drop_incomplete` take a dataset with no gaps.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.dataset import Columns, Dataset, Environment, number_text
from dicd_cli.data.moments import Moments, two_valued
from dicd_cli.data.options import FEWEST_ROWS, split_transform
from dicd_cli.data.sampling import NO_ENVIRONMENT, rows_by_environment
from dicd_cli.data.selection import matching, named_outright
from dicd_cli.errors import InputError
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import MOST_NAMES_LISTED, counted, listed, naming, pasteable, quoted

# Fewer rows tell little of a standard deviation: two would become -1 and 1 in every column.
_FEWEST_ROWS_TO_SCALE = 5


def infer_kinds(dataset: Dataset, words: Mapping[str, tuple[str, ...]]) -> Dataset:
    """An ungrouped column with two values is binary. `words` are what 0 and 1 stand for in some."""
    schema = list(dataset.schema)
    for column in np.flatnonzero(two_valued(dataset.cells)):
        variable = schema[index := dataset.variable_of_column[column]]
        low, high = (float(end.reduce(dataset.cells[:, column])) for end in (np.fmin, np.fmax))
        if variable.kind == "continuous" and not variable.is_group and low < high:
            levels = words.get(variable.name) or (number_text(low), number_text(high))
            schema[index] = replace(variable, kind="binary", levels=levels, codes=(low, high))
    return replace(dataset, schema=tuple(schema))


def drop_incomplete(dataset: Dataset) -> Dataset:
    """Refuses to lose an environment or over half of the rows, unless `--missing force`."""
    if not dataset.gaps:
        return dataset
    names, missing = [each.name for each in dataset.environments], dataset.settings.missing
    rows = np.array([each.rows_used for each in dataset.environments])
    complete = rows - [dataset.incomplete_rows.get(name, 0) for name in names]
    total, kept = int(rows.sum()) + dataset.gaps.get(dataset.env_col or "", 0), int(complete.sum())
    if missing == "error":  # A gap in a variable is refused as it is read, with its line.
        raise InputError(
            f"--env-col {quoted(dataset.env_col)} is empty in {counted(total - kept, 'row')}, and"
            " --missing error refuses any gap. Fill it, or use --missing drop."
        )
    gappy = sorted(dataset.gaps, key=lambda name: -dataset.gaps[name])
    lost = list(compress(names, complete == 0))
    if kept < FEWEST_ROWS or (missing == "drop" and (lost or 2 * kept < total)):
        none = f", and none of {listed(lost)}" * bool(lost and kept)
        anyway = " --missing force goes on with just those." * (kept >= FEWEST_ROWS)
        raise InputError(
            f"Only {kept:,} of {total:,} rows are complete{none}. The most gaps are in"
            f" {listed(gappy[:3])}.{anyway} {_exclusion_advice(dataset, rows, complete)[0]}"
        )
    message = f"Dropped {total - kept:,} of {total:,} rows for missing values in {listed(gappy)}."
    message += f" {quoted(gappy[0])} has the most, {dataset.gaps[gappy[0]]:,}." * (len(gappy) > 1)
    notes = [note("dropped-rows", message + _losses(names, rows, rows - complete), gappy)]
    halved = list(compress(names, (complete > 0) & (2 * complete < rows)))
    if lost or halved:
        losses = ", and ".join(
            f"{how_many} of {listed(where)}" if len(names) > 1 else how_many
            for where, how_many in ((lost, "every row"), (halved, "over half of the rows"))
            if where
        )
        advice, flag = _exclusion_advice(dataset, rows, complete)
        notes += [warning("lost-rows", f"Missing values removed {losses}. {advice}", gappy, flag)]
    dataset = _keep_rows(dataset, dataset.is_complete, complete.tolist(), total - kept)
    return replace(dataset, gaps={}, incomplete_rows={}).with_notes(*notes)


def _losses(names: Sequence[str], rows: Places, losses: Places) -> str:
    if len(names) == 1 or not losses.any():
        return ""
    worst = np.argsort(-losses, kind="stable")[: np.count_nonzero(losses)].tolist()
    counts = [f"{losses[n]:,} of {rows[n]:,} in {quoted(names[n])}" for n in worst]
    more = " and so on" * (len(counts) > MOST_NAMES_LISTED)
    return f" That is {', '.join(counts[:MOST_NAMES_LISTED])}{more}."


def _exclusion_advice(
    dataset: Dataset, rows: Places, complete: Places
) -> tuple[str, tuple[str, ...]]:
    """A sentence and a flag: the columns without which every environment keeps half of its rows."""
    is_labelled = dataset.environment_of_row != NO_ENVIRONMENT
    environment = dataset.environment_of_row[is_labelled]
    # A sampled row stands for this many of its environment's complete or incomplete rows.
    strata = 2 * environment + dataset.is_complete[is_labelled]
    weights = np.column_stack([rows - complete, complete]).ravel()[strata]
    weights = weights / np.bincount(strata)[strata]
    columns = dataset.by_column().items()
    gaps = {name: own for name, cells in columns if (own := np.isnan(cells)[is_labelled]).any()}
    sizes = np.bincount(environment, weights)
    gaps_in_row = sum(gaps.values(), np.zeros(len(environment), np.intp))
    names: list[str] = []
    while (is_short := 2 * np.bincount(environment, weights * (gaps_in_row > 0)) > sizes).any():
        # Greedily, by a column's share of each row that a short environment loses.
        loss = weights * is_short[environment] / sizes[environment] / np.maximum(gaps_in_row, 1)
        names.append(max(gaps, key=lambda name: loss @ gaps[name]))
        gaps_in_row -= gaps.pop(names[-1])
    if not names or len(columns) - len(names) < 2:
        return "Leaving out a few columns would not help.", ()
    kept, flag = round(weights @ (gaps_in_row == 0)), naming("--exclude", names)
    return f"To keep {'about ' * dataset.is_sampled}{kept:,} rows, add {pasteable(flag)}", flag


def thin(dataset: Dataset, places: Places) -> Dataset:
    """`--thin`. A sample cannot tell which rows are a step apart, so the reader gives `places`."""
    if (step := dataset.settings.thin) == 1:
        return dataset
    counts = [-(-each.rows_used // step) for each in dataset.environments]
    kept = f"{sum(counts):,} of {dataset.rows_used:,} complete rows"
    if sum(counts) < FEWEST_ROWS:
        raise InputError(f"--thin {step} leaves {kept}, and a fit needs {FEWEST_ROWS}. Lower it.")
    dataset = dataset.with_notes(note("thinned", f"--thin {step} kept {kept}."))
    is_kept = np.isin(dataset.places, places)
    return _keep_rows(dataset, is_kept, counts, dataset.rows_used - sum(counts))


def _keep_rows(dataset: Dataset, is_kept: Mask, counts: Sequence[int], dropped: int) -> Dataset:
    """`counts` of each environment's rows are kept, and `dropped` go, sampled or not."""
    environments = [
        Environment(each.name, count, each.rows_dropped + each.rows_used - count)
        for each, count in zip(dataset.environments, counts, strict=True)
    ]
    lost = (each for each in environments if not each.rows_used)
    kept = replace(
        dataset,
        cells=dataset.cells.T.compress(is_kept, axis=1).T,
        environment_of_row=(np.cumsum(np.sign(counts)) - 1)[dataset.environment_of_row[is_kept]],
        places=dataset.places[is_kept],
        environments=tuple(compress(environments, counts)),
        lost_environments=(*dataset.lost_environments, *lost),
        rows_dropped=dataset.rows_dropped + dropped,
        known_moments=None,
    )
    return infer_kinds(kept, {})


def drop_constant(dataset: Dataset) -> Dataset:
    """Columns that vary within no environment. In a group, constants are usual and get no note."""
    first_of_own = _first_rows(dataset)[dataset.environment_of_row]
    columns = dataset.by_column()
    varies = np.array([(values != values[first_of_own]).any() for values in columns.values()])
    flat = list(compress(columns, ~varies))
    grouped = {name for own in dataset.groups.values() for name in own}
    dataset = leave_out(
        dataset,
        [name for name in flat if np.ptp(columns[name]) == 0 and name not in grouped],
        "constant" + " in the sample" * dataset.is_sampled,
    )
    dataset = leave_out(
        dataset,
        [name for name in flat if np.ptp(columns[name]) > 0],
        "constant within each environment, so its effect cannot be told from the environment's",
    )
    return _keep_columns(dataset, varies)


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


def _keep_columns(dataset: Dataset, is_kept: Mask) -> Dataset:
    if is_kept.all():
        return dataset
    columns = dict.fromkeys(compress(dataset.columns, is_kept))
    owners = dict.fromkeys(dataset.variable_of_column[is_kept].tolist())
    schema = tuple(
        replace(each, columns=tuple(name for name in each.columns if name in columns))
        for each in (dataset.schema[index] for index in owners)
    )
    cells = dataset.cells[:, is_kept]
    return replace(dataset, schema=schema, columns=tuple(columns), cells=cells, known_moments=None)


def transform(dataset: Dataset, header: Sequence[str]) -> Dataset:
    """`--transform`, which may name any column of the table's `header`.

    Two-valued columns stay: any monotone function of them only changes their unit.
    """
    if not (chosen := _choose_transforms(dataset, header)):
        return dataset
    columns = dataset.by_column()
    names = [name for name in compress(columns, ~two_valued(dataset.cells)) if name in chosen]
    ranked = [name for name in names if chosen[name] == "rank"]
    logged = [name for name in names if chosen[name] == "log" and columns[name].min() >= 0]
    negative = [name for name in names if chosen[name] == "log" and columns[name].min() < 0]
    notes: list[Note] = []
    units = "Weights are in those units."
    if ranked:
        message = f"Took normal scores of {listed(ranked)}. {units}"
        notes.append(note("normal-scores", message, ranked))
    if logged:
        notes.append(note("logarithms", f"Took logarithms of {listed(logged)}. {units}", logged))
    if zeros := [name for name in logged if columns[name].min() == 0]:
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
    return _with_columns(dataset, changed).with_notes(*notes)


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
        if kind == "log" and (negative := [name for name in outright if columns[name].min() < 0]):
            raise InputError(
                f"--transform log cannot take the negative values of {listed(negative)}. Use rank,"
                " or --na if they are codes for missing values."
            )
    return {name: own for name in columns if (own := named.get(name, default))}


def normal_scores(values: Floats) -> Floats:
    """The normal quantile at each value's rank among all rows. Ties share their middle rank."""
    from scipy.special import ndtri

    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    scores: Floats = ndtri((counts.cumsum() - counts / 2) / len(values))
    return scores[level]


def logarithms(values: Floats) -> Floats:
    """Of values from 0 up. The offset for zeros scales with the unit, and is 1 for counts."""
    offset = values[values > 0].min() if values.min() == 0 else 0.0
    logs: Floats = np.log(values + offset)
    return logs


def scale_by_environment(dataset: Dataset) -> Dataset:
    """`--site-scale free`: each column is standardised within each environment."""
    if dataset.settings.site_scale != "free":
        return dataset
    environment_of_row, first_rows = dataset.environment_of_row, _first_rows(dataset)
    columns = compress(dataset.by_column().items(), ~two_valued(dataset.cells))
    scaled = {name: _standardised(own, environment_of_row, first_rows) for name, own in columns}
    if not scaled:
        return dataset.with_notes(_no_effect("--site-scale"))
    message = f"Standardised {listed(scaled)} within each environment. Weights are in those units."
    dataset = _with_columns(dataset, scaled).with_notes(note("standardised", message, scaled))
    tiny = [each.name for each in dataset.environments if each.rows_used < _FEWEST_ROWS_TO_SCALE]
    if not tiny:
        return dataset
    few = f"With under {_FEWEST_ROWS_TO_SCALE} rows, {listed(tiny)}"
    return dataset.with_notes(note("median-scale", f"{few} took the median environment's scale."))


def _standardised(values: Floats, environment_of_row: Places, first_rows: Places) -> Floats:
    counts = np.bincount(environment_of_row)
    # From a row of its own, an environment where the column is constant is exactly 0.
    centred = values - values[first_rows][environment_of_row]
    centred /= np.abs(centred).max()  # so that the squares stay in range
    centred -= (np.bincount(environment_of_row, centred) / counts)[environment_of_row]
    deviations = np.sqrt(np.bincount(environment_of_row, centred**2) / np.maximum(counts - 1, 1))
    is_known = (counts >= _FEWEST_ROWS_TO_SCALE) & (deviations > 0)
    usual = np.median(deviations[is_known if is_known.any() else deviations > 0])
    scaled: Floats = centred / np.where(is_known, deviations, usual)[environment_of_row]
    return scaled


def _first_rows(dataset: Dataset) -> Places:
    return np.array([rows[0] for rows in rows_by_environment(dataset.environment_of_row)])


def _with_columns(dataset: Dataset, changed: Columns) -> Dataset:
    cells = np.array([changed.get(name, own) for name, own in dataset.by_column().items()]).T
    return replace(dataset, cells=cells, known_moments=None)


def _no_effect(flag: str) -> Note:
    return note("no-effect", f"{flag} changed nothing: it leaves two-valued columns alone.")


def resample(dataset: Dataset, rng: np.random.Generator, *, repeats: bool) -> Dataset:
    """A stratified bootstrap: each environment draws as many rows as it has, with replacement.

    Without `repeats` a row counts once however often it is drawn, which leaves about 63%. Columns
    that become constant are left out.
    """
    environment_of_row = dataset.environment_of_row
    counts = np.bincount(environment_of_row)
    starts = (counts.cumsum() - counts)[environment_of_row]
    draws = starts + rng.integers(counts[environment_of_row])
    rows = np.argsort(environment_of_row, kind="stable")[draws if repeats else np.unique(draws)]
    cells, environment_of_row = dataset.cells.T.take(rows, axis=1).T, environment_of_row[rows]
    moments = Moments.from_rows(cells, environment_of_row)
    varies = np.asarray(moments.variances.any(axis=0))
    drawn = replace(
        dataset, cells=cells, environment_of_row=environment_of_row, places=dataset.places[rows]
    )
    moments = moments.reordered(np.flatnonzero(varies))
    return replace(_keep_columns(drawn, varies), known_moments=moments)
