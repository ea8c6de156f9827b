"""`--time` and `--lags`: rows in the order of time, and each with the values before it.

A series is the rows of one cluster in one environment. A stretch is a part of one with no gap.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.dataset import Dataset, Environment, number_text
from dicd_cli.data.options import FEWEST_ROWS, MOST_COLUMNS
from dicd_cli.data.steps import drop_rows, select_rows
from dicd_cli.errors import InputError
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import counted, lagged_name, listed, quoted, split_lag

# The sample of a long table keeps so many steps together, so that few rows lose their lags.
BLOCK_STEPS = 500

# A step may be off by this share, as months are, and days where the clocks change.
_TOLERANCE = 0.25

# Times are uneven if over this share of the steps are no whole number of the usual one.
_MOST_UNEVEN = 0.1

_HOUR = 3600.0
DAY = 24 * _HOUR
YEAR = 365.2425 * DAY

_MOST_CELLS = 200_000_000  # with the earlier values: 1.6 GB


def labels_of(*keys: Floats | Places) -> Places:
    """A number from 0 up for each combination of the keys."""
    labels = np.zeros(len(keys[0]), np.intp)
    for key in keys:
        values, places = np.unique(key, return_inverse=True)
        labels = np.unique(labels * len(values) + places, return_inverse=True)[1]
    return labels


def series_of(dataset: Dataset) -> Places:
    """(rows,)"""
    if dataset.clusters is None:
        return dataset.environment_of_row
    return labels_of(dataset.environment_of_row, dataset.clusters)


def steps_within(times: Floats, series: Places) -> Floats:
    """From each time to the next one of its series."""
    order = np.lexsort((times, series))
    return np.asarray(np.diff(times[order])[np.diff(series[order]) == 0])


def usual_step(steps: Floats) -> float:
    """Infinite if there is none. It is below the median, which many gaps would raise."""
    steps = steps[steps > 0]
    if not len(steps):
        return np.inf
    low = np.quantile(steps, 0.25, method="lower")
    return float(np.quantile(steps[steps < low * (1 + 2 * _TOLERANCE)], 0.5, method="lower"))


def is_one_step(steps: Floats) -> Mask:
    """Of steps in units of the usual one."""
    return np.asarray(np.abs(steps - 1) <= _TOLERANCE)


def uneven_steps(multiples: Floats) -> Places:
    """Of steps in units of the usual one: those that are no whole number, if they are too many."""
    is_whole = is_one_step(multiples - np.maximum(multiples.round(), 1) + 1)
    # Whole numbers of a step that varies, as a month does, drift from its multiples.
    uneven = np.flatnonzero((multiples > 0) & ~is_whole & (multiples < 1 / _TOLERANCE))
    return uneven if len(uneven) > _MOST_UNEVEN * np.count_nonzero(multiples > 0) else uneven[:0]


def positions(series: Places) -> Floats:
    """(rows,): each one's place in its series."""
    order, counts = series.argsort(kind="stable"), np.bincount(series)
    found = np.empty(len(series))
    found[order] = np.arange(len(series)) - (counts.cumsum() - counts).repeat(counts)
    return found


def with_positions(dataset: Dataset) -> Dataset:
    """With no `--time`, a row's time is its place in its series, before any row is dropped."""
    if dataset.times is not None or not dataset.settings.lags:
        return dataset
    series = labels_of(series_of(dataset))  # Some rows may have no environment.
    # In a sample, only the rows of one block are known to follow one another.
    blocks = labels_of(series, dataset.places // BLOCK_STEPS) if dataset.is_sampled else series

    def starts(groups: Places) -> Places:
        return dataset.places[np.unique(groups, return_index=True)[1]][groups]

    return replace(dataset, times=positions(blocks) + starts(blocks) - starts(series))


def in_order(dataset: Dataset) -> Dataset:
    """Series after series, each by its times. So the table's own order no longer matters."""
    keys = [each for each in (dataset.times, dataset.clusters) if each is not None]
    if not keys:
        return dataset
    dataset = select_rows(dataset, np.lexsort((*keys, dataset.environment_of_row)))
    if dataset.times is None:
        return dataset
    steps = np.where(np.diff(series_of(dataset)) == 0, np.diff(dataset.times), np.nan)
    dataset = replace(dataset, step=usual_step(steps))
    return dataset.with_notes(*_check_steps(dataset, steps)) if dataset.settings.time else dataset


def _check_steps(dataset: Dataset, steps: Floats) -> Iterator[Note]:
    """`steps` lead from each row to the next, and are NaN between two series."""
    assert dataset.times is not None
    name, needs_order = quoted(dataset.settings.time), bool(dataset.settings.lags)

    def rows(step: int) -> str:
        first, second = sorted(dataset.places[step : step + 2] + 1)
        return f"data rows {first:,} and {second:,}"

    is_merged = dataset.settings.cluster and dataset.clusters is None  # into a row for each
    if len(repeats := np.flatnonzero(steps == 0)) and (needs_order or not is_merged):
        fact = f"--time {name} repeats {counted(len(repeats), 'time')} within a series"
        message = (
            f"{fact}, as in {rows(repeats[0])}. If those rows are of different subjects or sites,"
            " name that column in --cluster or --env-col. Otherwise keep one row for each time."
        )
        if dataset.has_dates and np.ptp(dataset.times[repeats] % DAY) < 2 * _HOUR > dataset.step:
            message += " If the clocks went back there, give the times in UTC or with their zone."
        if needs_order:
            raise InputError(message)
        yield warning("repeated-times", message)
    multiples = steps / dataset.step
    if needs_order and len(uneven := uneven_steps(multiples)):
        raise InputError(
            f"--lags needs even steps, and those of --time {name} are uneven: the usual one is"
            f" {step_text(dataset)}, but {len(uneven):,} are no multiple of it, as between"
            f" {rows(uneven[0])}. Resample the table to one step, or number the rows of each series"
            " and give that column to --time."
        )
    breaks = np.count_nonzero((multiples > 0) & ~is_one_step(multiples))
    if needs_order and breaks and not dataset.is_sampled:
        where = counted(int(breaks), "gap")
        message = f"{name} moves by {step_text(dataset)}, but for {where}, which no lag crosses."
        yield note("time-gaps", message)


def step_text(dataset: Dataset) -> str:
    if not dataset.has_dates:
        return number_text(float(f"{dataset.step:.6g}"))
    units = {"year": YEAR, "month": YEAR / 12, "week": 7 * DAY, "day": DAY, "hour": _HOUR}
    for unit, seconds in {**units, "minute": 60.0, "second": 1.0}.items():
        count, slack = round(dataset.step / seconds), 0.03 if seconds > 7 * DAY else 1e-6
        if count and abs(dataset.step / seconds / count - 1) < slack:
            return counted(count, unit)
    return f"{dataset.step:.4g} seconds"


def depths(dataset: Dataset) -> Places:
    """(rows,): how many rows come before each in its stretch. The rows are `in_order`."""
    assert dataset.times is not None
    follows = is_one_step(np.diff(dataset.times) / dataset.step)
    starts = np.append(True, ~follows | (np.diff(series_of(dataset)) != 0))
    rows = np.arange(len(starts))
    return np.asarray(rows - np.maximum.accumulate(rows * starts))


def lagged(dataset: Dataset, lags: int) -> Dataset:
    """With so many earlier values of each variable, in the rows that have them all.

    A variable that is constant within clusters has none.
    """
    own = [each for each in dataset.schema if each.name not in dataset.constants]
    changing = {name for each in own for name in each.columns}
    places = [place for place, name in enumerate(dataset.columns) if name in changing]
    rows = np.flatnonzero((before := depths(dataset)) >= lags)
    width = len(dataset.columns) + lags * len(places)
    # A cluster's own level takes one of its rows.
    levels = 0 if dataset.clusters is None else len(np.unique(series_of(dataset)[rows]))
    _check_size(dataset, lags, len(rows) - levels, width, int(before.max()) + 1)
    schema, columns = list(dataset.schema), list(dataset.columns)
    for lag in range(1, lags + 1):
        columns += [lagged_name(dataset.columns[place], lag) for place in places]
        for each in own:
            names = tuple(lagged_name(name, lag) for name in each.columns)
            schema.append(replace(each, name=lagged_name(each.name, lag), columns=names, lag=lag))
    if taken := [x for x in dict.fromkeys(dataset.variables + dataset.columns) if split_lag(x)[1]]:
        raise InputError(f"--lags needs names like {listed(taken)}. Rename or exclude them.")
    cells = np.empty((width, len(rows)))
    sources = [(place, 0) for place in range(len(dataset.columns))]
    sources += [(place, lag) for lag in range(1, lags + 1) for place in places]
    for line, (place, lag) in zip(cells, sources, strict=True):
        dataset.cells[:, place].take(rows - lag, out=line)
    gaps = {
        name: dataset.gaps[dataset.columns[place]]
        for name, (place, _) in zip(columns, sources, strict=True)
        if dataset.columns[place] in dataset.gaps
    }
    kept = drop_rows(replace(dataset, cells=dataset.cells[:, :0]), before >= lags)
    if dataset.is_sampled and dataset.clusters is None:  # Its blocks' starts are no series' starts.
        whole = {each.name: each for each in dataset.environments}
        environments = tuple(
            Environment(x.name, x.rows_used - lags, x.rows_dropped + lags)
            for x in (whole[each.name] for each in kept.environments)
        )
        dropped = dataset.rows_dropped + dataset.rows_used - sum(x.rows_used for x in environments)
        kept = replace(kept, environments=environments, rows_dropped=dropped)
    return replace(kept, schema=tuple(schema), columns=tuple(columns), cells=cells.T, gaps=gaps)


def _check_size(dataset: Dataset, lags: int, rows: int, width: int, longest: int) -> None:
    if rows < FEWEST_ROWS:
        remedies = [f"A cluster needs {lags + 2} steps in a row"] * (dataset.clusters is not None)
        remedies += ["Lower --lags" if lags > 1 else "Drop --lags"]
        remedies += ["Drop --env-col if it tells the times"] * (len(dataset.environments) > 1)
        remedies += ["Give --time, or raise --sample"] * dataset.is_sampled
        raise InputError(
            f"With {counted(lags, 'lag')}, {rows:,} rows are left to learn from, and a fit"
            f" needs {FEWEST_ROWS}. The longest stretch has {counted(longest, 'step')}, since no"
            " lag crosses an environment, a cluster or a gap in time."
            + "".join(f" {each}." for each in remedies)
        )
    if width > MOST_COLUMNS or width * rows > _MOST_CELLS:
        raise InputError(
            f"--lags {lags} makes {width:,} columns of {rows:,} rows, and the limits are"
            f" {MOST_COLUMNS:,} columns and {_MOST_CELLS:,} cells. Lower it or --sample, or choose"
            " fewer variables with --columns."
        )
