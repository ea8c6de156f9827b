"""The check for rows that depend on one another, which names the flags that allow for that.

`intraclass.py` finds the clusters, and `serial.py` then looks for time within them.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data import serial
from dicd_cli.data.dataset import Columns, Dataset
from dicd_cli.data.intraclass import Clustering, best_clustering
from dicd_cli.data.options import FEWEST_FREE_ROWS, FEWEST_ROWS, Scope
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.data.serial import Sign
from dicd_cli.data.series import (
    is_one_step,
    labels_of,
    series_of,
    steps_within,
    uneven_steps,
    usual_step,
)
from dicd_cli.data.steps import select_rows
from dicd_cli.notes import Note, warning
from dicd_cli.wording import listed, pasteable, quoted

_LAGS = ("--lags", "auto")

# A column of times takes one step in this share of the rows, which allows for weekends.
_EVEN_STEPS = 0.7

# Groups of this many rows can each be an environment, whose differences are evidence too.
_ROWS_OF_AN_ENVIRONMENT = 50

_PANEL_ROWS = 20_000  # in which a panel is sought, to bound the time

_FINDINGS = {
    "autocorrelation": "Successive rows{} are correlated in {}, as in a time series, so chance can"
    " pass for dependence.",
    "drift": "Over the rows{}, {} drift, and a shared drift passes for dependence.",
    "lagged effects": "From row to row{}, some of {} follow others, as in a time series. A graph"
    " of single rows misses such effects.",
}


class Candidates(Protocol):
    """The columns of a table that `--cluster` or `--time` might name."""

    @property
    def subjects(self) -> Sequence[str]:
        """Those that look like identifiers."""

    @property
    def codes(self) -> Sequence[str]:
        """Variables of words or whole numbers, which are subjects only if each has a series."""

    @property
    def categories(self) -> Sequence[str]:
        """Labels with no order, variables or not, by which the table may be sorted."""

    @property
    def clocks(self) -> Sequence[str]:
        """Dates, and then those that are named as times are."""

    def labels(self, name: str, rows: Dataset) -> Floats:
        """A number for each different value, and NaN where it is not known."""

    def times(self, name: str, rows: Dataset) -> Floats:
        """Likewise, but as `--time` would read them, which may be slow."""


def check_independence(
    dataset: Dataset, first: Dataset, candidates: Candidates, scope: Scope, sites: Collection[str]
) -> Iterator[Note]:
    """One warning at most. `first` has consecutive rows, and `sites` could be environments."""
    clusters, series, columns = None, series_of(first), _numbers(dataset, first)
    if dataset.clusters is None and (clusters := _find_clusters(dataset, first, candidates)):
        is_large = clusters.size >= _ROWS_OF_AN_ENVIRONMENT
        if clusters.name in sites and (is_large or not scope.takes_dependence):
            return
        series = _series(first, candidates.labels(clusters.name, first))
        columns.pop(clusters.name, None)
    takes_lags = scope.takes_dependence and dataset.settings.thin == 1
    sign, clock = None, None
    if dataset.times is None and len(columns) > 1:  # With times, `check_contrasts` looks later.
        clocks = candidates.clocks if takes_lags else ()
        sign, clock = _find_time(columns, first, series, candidates, clocks)
    flag = (*(("--time", clock) if clock else ()), *_LAGS) if sign and takes_lags else ()
    if clusters:
        yield _clusters_warning(clusters, sign, flag, scope)
    elif sign:
        yield from _time_warning(sign, clock, flag, columns, series, dataset)


def check_contrasts(dataset: Dataset) -> Iterator[Note]:
    """Of an adjusted dataset with `--time` and no `--lags`, whose trends no longer mislead."""
    if dataset.times is None or dataset.lags or len(columns := _numbers(dataset, dataset)) < 2:
        return
    codes = {each.code for each in dataset.note_records}
    if codes & {"clustered-rows", "repeated-times"}:  # The series are not yet told apart.
        return
    series = series_of(dataset)
    takes_lags = dataset.settings.thin == 1 and _are_even(dataset.times, series)
    with np.errstate(all="ignore"):
        if sign := serial.find_sign(columns, {}, rows_by_environment(series), is_timed=True):
            flag = _LAGS if takes_lags else ()
            yield from _time_warning(sign, dataset.settings.time, flag, columns, series, dataset)


def series_column(dataset: Dataset, candidates: Candidates) -> str | None:
    """The one that tells apart the rows which have the same `--time`, if any do."""
    assert dataset.times is not None
    if dataset.clusters is not None or steps_within(dataset.times, series_of(dataset)).all():
        return None
    for name in (*candidates.subjects, *candidates.codes):
        if _are_even(dataset.times, _series(dataset, candidates.labels(name, dataset))):
            return name
    return None


def _numbers(dataset: Dataset, rows: Dataset) -> dict[str, Floats]:
    """The variables that have an order, as they are in `rows`."""
    own = (x for x in dataset.schema if not (x.is_group or x.is_given or x.indicators))
    columns = rows.by_column()
    return {each.name: columns[each.name] for each in own if each.kind != "nominal"}


def _series(rows: Dataset, labels: Floats) -> Places:
    """If these were the clusters. A row with no label has -1."""
    return np.where(np.isnan(labels), -1, labels_of(rows.environment_of_row, labels))


def _find_clusters(dataset: Dataset, first: Dataset, candidates: Candidates) -> Clustering | None:
    names, clocks = list(candidates.subjects), candidates.clocks
    # Times that repeat belong to a panel. Its first rows show which code tells the series.
    first = select_rows(first, np.arange(min(len(first.cells), _PANEL_ROWS)))
    ticks = [candidates.labels(name, first) for name in clocks]
    ticks = [first.times] if first.times is not None and dataset.settings.time else ticks
    if ticks := [own for own in ticks if not steps_within(own, first.environment_of_row).all()]:
        ranks = [np.where(np.isnan(own), np.nan, labels_of(own)) for own in ticks]
        for name in [x for x in candidates.codes if x not in (*names, *clocks)]:
            series = _series(first, candidates.labels(name, first))
            names += [name] * any(_are_even(own, series) for own in ranks)
    labels = {name: candidates.labels(name, dataset) for name in names}
    # Identifiers go with one another.
    columns = {x: y for x, y in _numbers(dataset, dataset).items() if x not in names}
    # Growth would hide how subjects differ, and a time that is a variable accounts for it.
    strata = dataset.environment_of_row
    for name in [x for x in clocks if labels and x in columns][:1]:
        crossed = labels_of(strata, columns[name])
        if FEWEST_ROWS * crossed.max() < len(crossed):
            strata, columns = crossed, {x: y for x, y in columns.items() if x != name}
    return best_clustering(labels, columns, strata, dataset)


def _are_unique(times: Floats, series: Places) -> bool:
    """Within series, which on average have several rows."""
    is_known = (series >= 0) & ~np.isnan(times)
    steps = steps_within(times[is_known], series[is_known])
    return bool(steps.all() and 2 * len(steps) > is_known.sum())


def _are_even(times: Floats, series: Places) -> bool:
    """Whether `--lags` would take them."""
    if not _are_unique(times, series):
        return False
    is_known = (series >= 0) & ~np.isnan(times)
    steps = steps_within(times[is_known], series[is_known])
    steps /= usual_step(steps)
    return bool(is_one_step(steps).mean() >= _EVEN_STEPS and not len(uneven_steps(steps)))


def _find_time(
    columns: Columns, rows: Dataset, series: Places, candidates: Candidates, clocks: Sequence[str]
) -> tuple[Sign | None, str | None]:
    """In the order of the first of the `clocks` that can serve, and then in the table's own."""
    labels = {name: candidates.labels(name, rows) for name in candidates.categories}
    for name in (x for x in clocks if _are_unique(candidates.labels(x, rows), series)):
        if _are_even(times := candidates.times(name, rows), series):
            order = times.argsort()[: np.count_nonzero(~np.isnan(times))]
            members = [order[own] for own in rows_by_environment(series[order])]
            sign = serial.find_sign(columns, labels, members, is_timed=True)
            if sign and (others := [own for own in sign.columns if own != name]):
                return sign._replace(columns=others), name
            break
    return serial.find_sign(columns, labels, rows_by_environment(series), is_timed=False), None


def _clusters_warning(
    clusters: Clustering, sign: Sign | None, flag: Sequence[str], scope: Scope
) -> Note:
    names, flag = list(clusters.correlations), ("--cluster", clusters.name, *flag)
    sentences = [
        f"{quoted(clusters.name)} repeats, in about {clusters.size:,.0f} rows for each value, and"
        f" those rows are alike in {listed(names)}. They count as independent, so chance can pass"
        " for dependence."
    ]
    if sign and _LAGS[0] in flag:
        sentences.append(f"Each value's rows also form a series in {listed(sign.columns)}.")
        names += [name for name in sign.columns if name not in names]
    sentences.append(f"To allow for that, add {pasteable(flag)}")
    if not scope.takes_dependence:
        sentences[-1], flag = f"{scope.name} cannot allow for that: keep one row of each.", ()
    return warning("clustered-rows", " ".join(sentences), [clusters.name, *names], flag)


def _time_warning(
    sign: Sign,
    clock: str | None,
    flag: tuple[str, ...],
    columns: Columns,
    series: Places,
    dataset: Dataset,
) -> Iterator[Note]:
    """With no `flag`, lags cannot serve."""
    mend = f"To allow for that, add {pasteable(flag)}"
    if not flag and sign.kind == "lagged effects":  # They make no false edge.
        return
    if not flag:
        mend, flag = _thinning(columns, rows_by_environment(series), dataset)
    order = f" in the order of {quoted(clock)}" if clock else ""
    finding = _FINDINGS[sign.kind].format(order, listed(sign.columns))
    yield warning("time", f"{finding} {mend}", sign.columns, flag)


def _thinning(
    columns: Columns, members: Sequence[Places], dataset: Dataset
) -> tuple[str, tuple[str, ...]]:
    """A sentence, and the flag that it ends in."""
    if not (correlations := serial.autocorrelated(columns, members)):
        return "No thinning would mend that, so distrust the weak edges.", ()
    # The step that would do for an AR(1) process, raised by half while the check still objects.
    # It leaves the longest series half a run.
    most = max(map(len, members)) // (serial.SHORTEST_RUN // 2)
    second = sorted(correlations.values())[-2]
    step = math.ceil(math.log(serial.SLIGHT_CORRELATION) / math.log(second))
    while step < most and serial.autocorrelated(columns, [rows[::step] for rows in members]):
        step = math.ceil(step * 1.5)
    step = min(step, most)
    left = sum(len(rows[::step]) for rows in members) * dataset.rows_used // sum(map(len, members))
    if left < FEWEST_FREE_ROWS:
        return f"Only {left:,} rows lie far enough apart, so distrust the weak edges.", ()
    flag = ("--thin", str(step * dataset.settings.thin))
    return f"To keep {left:,} rows that are further apart, add {pasteable(flag)}", flag
