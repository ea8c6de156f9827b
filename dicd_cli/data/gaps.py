"""`--missing`: dropping the rows that have gaps, or keeping them and telling of the gaps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from dicd_cli.arrays import Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import FEWEST_FREE_ROWS, FEWEST_ROWS, Scope
from dicd_cli.data.sampling import NO_ENVIRONMENT
from dicd_cli.data.steps import drop_rows, keep_columns, keep_rows, leave_out
from dicd_cli.errors import InputError
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import abridged, counted, listed, naming, pasteable, quoted

# In a small table, a pair is seldom seen together only if it is in under this share of the rows.
_SELDOM_SHARE = 0.25

# A question is skipped for all levels but one if the others have under `FEWEST_ROWS` answers, and
# chance would give them this many times as many, or as one.
_SKIP_FACTOR = 10

_MOST_DESCRIBED = 3  # columns, environments or pairs


def drop_empty_rows(dataset: Dataset, empty: Mapping[str, int] | None = None) -> Dataset:
    """Those with no environment or no value. `empty` counts the latter, if a sample cannot."""
    if not dataset.gaps:
        return dataset
    names, environments = [each.name for each in dataset.environments], dataset.environment_of_row
    is_labelled, is_empty = environments != NO_ENVIRONMENT, np.isnan(dataset.cells).all(axis=1)
    losses = np.bincount(environments[is_labelled & is_empty], minlength=len(names))
    if empty and dataset.is_sampled:
        losses = np.maximum(losses, [empty[name] for name in names])
    unlabelled, gaps = dataset.gaps.get(dataset.env_col or "", 0), dict(dataset.gaps)
    if not (dropped := unlabelled + int(losses.sum())):
        return dataset
    causes = [f"{counted(unlabelled, 'row')} with no {quoted(dataset.env_col)}"] * bool(unlabelled)
    causes += [f"{counted(dropped - unlabelled, 'row')} with no value"] * (dropped > unlabelled)
    kept = [each.rows_used for each in dataset.environments] - losses
    gaps.pop(dataset.env_col or "", None)
    notes = [note("dropped-rows", f"Dropped {' and '.join(causes)}.")]
    if lost := list(compress(names, kept == 0)):
        notes.append(warning("lost-rows", f"No row of {listed(lost)} has a value."))
    dataset = keep_rows(dataset, is_labelled & ~is_empty, kept.tolist(), dropped)
    return replace(dataset, gaps=gaps).with_notes(*notes)


def drop_unplaced(dataset: Dataset) -> Dataset:
    """The rows with no time or no cluster."""
    for argument in ("time", "cluster"):
        keys, name = getattr(dataset, f"{argument}s"), getattr(dataset.settings, argument)
        if keys is None or not (is_gap := np.isnan(keys)).any():
            continue
        rows = counted(int(is_gap.sum()), "sampled row" if dataset.is_sampled else "row")
        if dataset.settings.missing == "error" or (~is_gap).sum() < FEWEST_ROWS:
            raise InputError(
                f"--{argument} {quoted(name)} is empty in {rows}, such as data row"
                f" {dataset.places[is_gap.argmax()] + 1:,}. Fill it."
            )
        # A spreadsheet's merged cells hold their label only in the first row.
        record = warning if is_gap.mean() > _SELDOM_SHARE else note
        dropped = record("dropped-rows", f"Dropped {rows} with no {quoted(name)}.")
        dataset = drop_rows(dataset, ~is_gap).with_notes(dropped)
    return dataset


def drop_sparse(dataset: Dataset) -> Dataset:
    """Columns with gaps and too few values."""
    if not dataset.has_gaps or len(dataset.cells) < FEWEST_ROWS:
        return dataset
    is_kept = (~np.isnan(dataset.cells)).sum(axis=0) >= FEWEST_ROWS
    reason = f"under {FEWEST_ROWS} values" + " in the sample" * dataset.is_sampled
    dataset = leave_out(dataset, list(compress(dataset.columns, ~is_kept)), reason)
    return keep_columns(dataset, is_kept)


def describe_gaps(dataset: Dataset) -> Iterator[Note]:
    """How many there are and where, and which pairs of variables they seldom leave together."""
    if not dataset.has_gaps:
        return
    rows = {each.name: each.rows_used + each.rows_dropped for each in dataset.environments}
    by_column, total = dataset.gaps_by_environment, sum(rows.values())
    gaps = {name: sum(own.get(site, 0) for site in rows) for name, own in by_column.items()}
    names = sorted(gaps, key=lambda name: -gaps[name])
    facts = [f"{quoted(name)} {gaps[name]:,} of {total:,}" for name in names]
    message = f"Kept the rows with gaps: {_few(facts)}."
    if len(rows) > 1:
        cells = {site: sum(own.get(site, 0) for own in by_column.values()) for site in rows}
        sites = sorted(filter(cells.get, rows), key=lambda site: -cells[site])
        facts = [f"{cells[site]:,} in {quoted(site)}" for site in sites]
        message += f" By environment, {_few(facts)}."
    absent = {n: [site for site in rows if by_column[n].get(site) == rows[site]] for n in names}
    if facts := [f"{quoted(name)} from {listed(own)}" for name, own in absent.items() if own]:
        message += f" Wholly absent, and used elsewhere: {_few(facts)}."
    yield note("gaps", f"{message} Gaps are assumed to be missing at random.", names)

    yield from _check_pairs(dataset)


def _check_pairs(dataset: Dataset) -> Iterator[Note]:
    owners, together, names = dataset.variable_of_column, dataset.seen_together, dataset.columns
    is_seldom = together < min(FEWEST_FREE_ROWS, _SELDOM_SHARE * len(dataset.cells))
    pairs = np.argwhere(is_seldom & (owners[:, None] < owners))
    facts = {
        (a, b): f"{quoted(names[a])} and {quoted(names[b])} in"
        f" {counted(int(together[a, b]), 'row') if together[a, b] else 'no row'}"
        for a, b in pairs[together[*pairs.T].argsort(kind="stable")].tolist()
    }
    skips = {
        (a, b): f"{quoted(names[b])} and any value of {quoted(names[a])} but {quoted(level)}"
        for a, b, level in _skip_patterns(dataset)
        if not is_seldom[a, b]
    }
    if facts := skips | facts:
        yield warning(
            "seldom-together",
            f"Seldom or never seen together: {_few(list(facts.values()))}. An edge between two"
            " such variables can be neither found nor ruled out.",
            (dataset.variables[index] for index in np.unique(owners[np.array(list(facts))])),
        )


def _skip_patterns(dataset: Dataset) -> Iterator[tuple[int, int, str]]:
    """A discrete column, another, and the level that the first nearly always has beside it."""
    is_seen = ~np.isnan(dataset.cells)
    for column, owner in enumerate(dataset.variable_of_column.tolist()):
        variable, together = dataset.schema[owner], dataset.seen_together[column]
        levels = (
            {0.0: "0"}
            if variable.kind == "count"
            else dict(zip(variable.codes, variable.levels, strict=True))
        )
        for code, level in levels.items():
            has_level = dataset.cells[:, column] == code
            expected = together * (1 - has_level.sum() / together[column])
            is_possible = (together < has_level.sum() + FEWEST_ROWS) & (expected >= _SKIP_FACTOR)
            others = np.flatnonzero(is_possible)
            rest = together[others] - is_seen[np.ix_(has_level, others)].sum(axis=0)
            is_skipped = (rest < FEWEST_ROWS) & (_SKIP_FACTOR * rest <= expected[others])
            yield from ((column, other, level) for other in others[is_skipped].tolist())


def _few(facts: Sequence[str]) -> str:
    return abridged(facts, most=_MOST_DESCRIBED)


def drop_incomplete(dataset: Dataset, scope: Scope) -> Dataset:
    """Refuses to lose an environment or over half of the rows, unless `--missing force`."""
    if not dataset.gaps:
        return dataset
    names, missing = [each.name for each in dataset.environments], dataset.settings.missing
    rows = np.array([each.rows_used for each in dataset.environments])
    complete = rows - [dataset.incomplete_rows.get(name, 0) for name in names]
    if not dataset.is_sampled:
        complete = np.bincount(dataset.environment_of_row[dataset.is_complete], minlength=len(rows))
    total, kept = int(rows.sum()) + dataset.gaps.get(dataset.env_col or "", 0), int(complete.sum())
    if missing == "error":  # A gap in a variable is refused as it is read, with its line.
        raise InputError(
            f"--env-col {quoted(dataset.env_col)} is empty in {counted(total - kept, 'row')}, and"
            " --missing error refuses any gap. Fill it, or use --missing drop."
        )
    gappy = sorted(dataset.gaps, key=lambda name: -dataset.gaps[name])
    lost = list(compress(names, complete == 0))
    # A lone row, such as one of totals, is no environment to give up columns for.
    loses_site = ((complete == 0) & (rows > 1)).any()
    if kept < FEWEST_ROWS or (missing == "drop" and (loses_site or 2 * kept < total)):
        none = f", and none of {listed(lost)}" * bool(lost and kept)
        anyway = " --missing force goes on with just those." * (kept >= FEWEST_ROWS)
        raise InputError(
            f"Only {kept:,} of {total:,} rows are complete{none}. The most gaps are in"
            f" {listed(gappy[:3])}. {scope.for_gaps} uses incomplete rows too.{anyway}"
            f" {_exclusion_advice(dataset, rows, complete)[0]}"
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
    dataset = keep_rows(dataset, dataset.is_complete, complete.tolist(), total - kept)
    return replace(dataset, gaps={}, incomplete_rows={}).with_notes(*notes)


def _losses(names: Sequence[str], rows: Places, losses: Places) -> str:
    if len(names) == 1 or not losses.any():
        return ""
    worst = np.argsort(-losses, kind="stable")[: np.count_nonzero(losses)].tolist()
    counts = [f"{losses[n]:,} of {rows[n]:,} in {quoted(names[n])}" for n in worst]
    return f" That is {abridged(counts)}."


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
    most = np.where(sizes > 1, sizes / 2, np.inf)  # rows to lose; a lone one may go
    while (is_short := np.bincount(environment, weights * (gaps_in_row > 0)) > most).any():
        # Greedily, by a column's share of each row that a short environment loses.
        loss = weights * is_short[environment] / sizes[environment] / np.maximum(gaps_in_row, 1)
        names.append(max(gaps, key=lambda name: loss @ gaps[name]))
        gaps_in_row -= gaps.pop(names[-1])
    if not names or len(columns) - len(names) < 2:
        return "Leaving out a few columns would not help.", ()
    kept, flag = round(weights @ (gaps_in_row == 0)), naming("--exclude", names)
    return f"To keep {'about ' * dataset.is_sampled}{kept:,} rows, add {pasteable(flag)}", flag
