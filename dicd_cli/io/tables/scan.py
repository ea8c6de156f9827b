"""One pass over a table of any length, in bounded memory, as joblib tasks.

Each task keeps a tally of its rows: counts, running moments and a sample. The tasks depend on the
files alone and are merged in their order, so any number of cores or machines gives the same result.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.moments import RunningMoments, running_moments
from dicd_cli.data.sampling import NO_ENVIRONMENT, StreamSampler, rows_by_environment
from dicd_cli.errors import InputError
from dicd_cli.io.tables.cells import Cells, as_text, infer_types, label_rows
from dicd_cli.io.tables.delimited import Batch
from dicd_cli.io.tables.plan import Plan, Runs, read_start
from dicd_cli.io.tables.sources import OpenTable, Part
from dicd_cli.parallel import run_tasks
from dicd_cli.wording import counted, listed, naming, pasteable, quoted

# The sample has 40 MB, which is ample for any check, network or rank test, within these rows.
_SAMPLE_CELLS = 5_000_000
_SAMPLE_ROWS = (10_000, 500_000)

# The first rows are kept too, since a sample cannot show autocorrelation.
_FIRST_ROWS = 4000

# Past these a table is refused, before its memory is asked for.
_MOST_ENVIRONMENTS = 20_000
_MOST_MOMENT_BYTES = 2 * 10**9  # of all environments' covariances; a fit holds about three copies

_MOST_TASKS = 64  # More would use more machines, but each sends back a tally to merge.

# Arrow holds about 4 MB for each Parquet column that a thread reads, so a wide table gets few.
_THREADS = (2, 8)
_COLUMNS_AT_ONCE = 100

# A row's address is its file's number times this, plus its place in that file.
FILE_STRIDE = 1 << 40

OnProgress = Callable[[int, int], None]  # the tasks done, and all


class Rows(NamedTuple):
    addresses: Places
    strata: Places  # twice the number of the row's environment, plus 1 if it is used
    numbers: list[Floats]  # by column
    labels: list[pa.Array]  # by column

    @property
    def is_used(self) -> Mask:
        """Complete, and not thinned out."""
        return np.asarray(self.strata % 2 == 1)

    def take(self, rows: Places) -> Rows:
        numbers, labels = ([own.take(rows) for own in each] for each in (self.numbers, self.labels))
        return Rows(self.addresses[rows], self.strata[rows], numbers, labels)


@dataclass(eq=False)
class EnvironmentTally:
    number: int
    rows: int = 0
    complete: int = 0
    moments: RunningMoments | None = None  # of the used rows

    def add(self, complete: int, moments: RunningMoments | None) -> None:
        self.complete += complete
        if self.moments and moments:
            self.moments.add(moments)
        self.moments = self.moments or moments


def scan(table: OpenTable, names: Sequence[str], plan: Plan, progress: OnProgress) -> Tally:
    """Cells that do not fit their column's type change it for good, and the pass starts again."""
    plan, runs = read_start(table, names, plan)
    while True:
        plan = replace(plan, types={**plan.types, **infer_types(runs, plan.decimal)})
        for part in table.parts:
            _require_columns(part, plan)
        if isinstance(found := _scan_all(table, plan, progress), Tally):
            return found
        for name, cells in found.items():
            runs[name] += cells


def _require_columns(part: Part, plan: Plan) -> None:
    own = {*part.names, *part.keys}
    if absent := [name for name in plan.env_cols if name not in own]:
        raise InputError(
            f"{part.label} has no column {listed(absent)}. Without --env-col, each file is an"
            " environment."
        )
    if absent := [name for name in plan.numeric if name not in own]:
        remedy = (
            f"Rename its columns, or add {pasteable(naming('--exclude', absent))}"
            if len(absent) <= len(plan.numeric) - 2
            else "If it is not part of the table, name just the files that are."
        )
        raise InputError(f"{part.label} lacks {listed(absent)}, which other files have. {remedy}")


def _scan_all(table: OpenTable, plan: Plan, progress: OnProgress) -> Tally | Runs:
    pieces = [piece for part in table.parts for piece in part.pieces()]
    # Thinning counts each environment's rows from the table's start.
    size = math.ceil(len(pieces) / (1 if plan.settings.thin > 1 else _MOST_TASKS)) or 1
    tasks = [pieces[start : start + size] for start in range(0, len(pieces), size)]
    usual = int(np.clip(_SAMPLE_CELLS // max(len(plan.numeric), 1), *_SAMPLE_ROWS))
    rows, sample = _known_rows(pieces), plan.settings.sample or usual
    with_moments = not plan.settings.needs_rows and (rows is None or rows > sample)
    # A task with a known share of the table keeps twice that share of the sample.
    shares = (min(2 * ((_known_rows(task) or 0) / rows), 1) if rows else 1 for task in tasks)
    jobs = [
        (task, plan, math.ceil(sample * share), with_moments)
        for task, share in zip(tasks, shares, strict=True)
    ]
    tally = Tally(plan, sample, with_moments)
    threads = int(np.clip(_COLUMNS_AT_ONCE // max(len(plan.types), 1), *_THREADS))
    is_local = any(part.is_local for part in table.parts)
    with closing(run_tasks(_scan_task, jobs, threads, in_threads=True, here=is_local)) as results:
        for done, found in enumerate(results, 1):
            if isinstance(found, InputError):
                raise found
            if not isinstance(found, Tally):
                return found
            with np.errstate(over="ignore", invalid="ignore"):
                tally.merge(found)
            progress(done, len(jobs))
    pa.default_memory_pool().release_unused()
    return tally


def _known_rows(pieces: Sequence[Part]) -> int | None:
    known = [piece.rows for piece in pieces if piece.rows is not None]
    return sum(known) if len(known) == len(pieces) else None


def _scan_task(
    pieces: Sequence[Part], plan: Plan, sample: int, with_moments: bool
) -> Tally | Runs | InputError:
    """An error is returned, for joblib would raise the quickest task's and not the first one's."""
    tally = Tally(plan, sample, with_moments)
    wanted = [name for name, own in plan.types.items() if own.is_checked]
    wanted += [*plan.holding("labels"), *plan.env_cols]
    try:
        # Squares that overflow are refused later, and only if the moments are needed.
        with np.errstate(over="ignore", invalid="ignore"):
            for piece in pieces:
                for batch in piece.batches(wanted):
                    if misfits := tally.read(batch, piece):
                        return misfits
    except InputError as error:
        return error
    return tally


class Tally:
    """All that is kept of the rows read so far."""

    def __init__(self, plan: Plan, sample_rows: int, with_moments: bool) -> None:
        self.plan, self.with_moments = plan, with_moments
        self.environments: dict[str | None, EnvironmentTally] = {}  # None has the unlabelled rows
        self.gaps: Counter[str] = Counter()
        self.blanked: Counter[str] = Counter()  # by `--na`
        self.short_lines: Counter[int] = Counter()  # by file
        self.first_short_line: dict[int, int] = {}
        self.file_rows: dict[int, int] = {}  # the places that each file's rows take
        self._sampler = StreamSampler(sample_rows)
        self._sample: list[Rows] = []
        self._first: list[Rows] = []

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.environments.values())

    @property
    def label_count(self) -> int:
        return len(self.environments) - (None in self.environments)

    def refuse_identifier(self) -> None:
        if self.plan.env_cols and self.label_count > max(1, self.rows / 2):
            raise InputError(
                f"--env-col {quoted(','.join(self.plan.env_cols))} has {self.label_count:,} values"
                f" in {self.rows:,} rows, so it looks like an identifier or a measurement. Name the"
                " column of sites or batches."
            )

    def read(self, batch: Batch, part: Part) -> Runs:
        """Add the batch, or else return the cells that do not fit their column's type."""
        plan = self.plan
        cells = {name: plan.cells(name, batch, part) for name in batch.columns}
        checked = (name for name in cells if name in plan.types and plan.types[name].is_checked)
        converted = {name: plan.types[name].convert(cells[name]) for name in checked}
        numbers = {name: values for name, values in converted.items() if values is not None}
        if len(numbers) < len(converted):
            return {name: [cells[name]] for name in converted if name not in numbers}
        self.file_rows[part.number] = batch.end
        if batch.short_lines:
            self.short_lines[part.number] += len(batch.short_lines)
            self.first_short_line.setdefault(part.number, batch.short_lines[0])
        if not len(batch.places):
            return {}
        for name in plan.codes.keys() & cells.keys():
            self.blanked[name] += cells[name].values.null_count - batch.columns[name].null_count

        env_cells = {name: cells[name].values for name in plan.env_cols}
        labels, label_of_row = label_rows(env_cells, part.site, len(batch.places))
        tallies = self._count_rows(labels, np.bincount(label_of_row).tolist())
        is_labelled = np.array([label is not None for label in labels])[label_of_row]
        columns = [numbers[name] for name in plan.numeric]
        is_used = self._add_complete(tallies, label_of_row, is_labelled, columns, cells)

        strata = 2 * np.array([each.number for each in tallies])[label_of_row] + is_used
        absent = pa.nulls(len(strata))  # A file may lack a column of labels.
        texts = [as_text(cells[n].values if n in cells else absent) for n in plan.holding("labels")]
        rows = Rows(part.number * FILE_STRIDE + batch.places, strata, columns, texts)
        self._keep_first(rows)
        self._offer(rows)
        return {}

    def merge(self, later: Tally) -> None:
        others = later.environments.values()
        tallies = self._count_rows(list(later.environments), [each.rows for each in others])
        for tally, other in zip(tallies, others, strict=True):
            tally.add(other.complete, other.moments)
        self.gaps += later.gaps
        self.blanked += later.blanked
        self.short_lines += later.short_lines
        self.first_short_line |= later.first_short_line
        self.file_rows |= later.file_rows
        strata = np.ravel([(2 * each.number, 2 * each.number + 1) for each in tallies])
        for rows in later._first:
            self._keep_first(rows._replace(strata=strata[rows.strata]))
        if later._sample:
            rows = later.pop_sample()
            self._offer(rows._replace(strata=strata[rows.strata]))

    def pop_sample(self) -> Rows:
        """All rows unless the table is long, in their order. The tally lets go of them."""
        return _joined(self._sample, self._sampler.cut_back)

    def pop_first_rows(self) -> Rows:
        """Of the used rows."""
        return _joined(self._first, lambda addresses, _: np.arange(len(addresses)))

    def _offer(self, rows: Rows) -> None:
        self._sample.append(rows.take(self._sampler.admit(rows.addresses, rows.strata)))
        if self._sampler.is_overfull:
            self._sample = [self.pop_sample()]

    def _keep_first(self, rows: Rows) -> None:
        room = _FIRST_ROWS - sum(len(each.strata) for each in self._first)
        if room and len(used := np.flatnonzero(rows.is_used)[:room]):
            self._first.append(rows.take(used))

    def _count_rows(self, labels: Sequence[str | None], rows: list[int]) -> list[EnvironmentTally]:
        known = self.environments
        for label, count in zip(labels, rows, strict=True):
            known.setdefault(label, EnvironmentTally(len(known))).rows += count
        self._check_limits()
        return [known[label] for label in labels]

    def _check_limits(self) -> None:
        count, columns = self.label_count, len(self.plan.numeric)
        size = 8 * count * columns**2
        if count <= _MOST_ENVIRONMENTS and size <= _MOST_MOMENT_BYTES:
            return
        self.refuse_identifier()
        if count > _MOST_ENVIRONMENTS:
            raise InputError(
                f"There are over {_MOST_ENVIRONMENTS:,} environments, which is the limit. Give a"
                " coarser --env-col."
            )
        raise InputError(
            f"The covariances of {columns:,} columns in {counted(count, 'environment')} or more"
            f" would take over {size / 1e9:,.1f} GB, and the limit is {_MOST_MOMENT_BYTES / 1e9:g}"
            " GB. Choose fewer with --columns, or give a coarser --env-col."
        )

    def _add_complete(
        self,
        tallies: Sequence[EnvironmentTally],
        label_of_row: Places,
        is_complete: Mask,
        columns: Sequence[Floats],
        cells: Mapping[str, Cells],
    ) -> Mask:
        """Which rows are used: an environment's first complete one, and every `thin`th after it."""
        step, moments = self.plan.settings.thin, []
        if self.with_moments and step == 1 and is_complete.all() and not self.gaps:
            # Finite moments prove that there is no gap, with no pass of its own.
            used = complete = rows_by_environment(label_of_row)
            moments = running_moments(columns, used)
        if not moments or not all(each and np.isfinite(each.mean).all() for each in moments):
            for name, values in zip(self.plan.numeric, columns, strict=True):
                if not np.isfinite(values.sum()):
                    is_complete &= ~self._count_gaps(values, cells[name])
            complete = rows_by_environment(np.where(is_complete, label_of_row, NO_ENVIRONMENT))
            starts = (-each.complete % step for each in tallies)
            used = [rows[start::step] for rows, start in zip(complete, starts, strict=False)]
            moments = running_moments(columns, used) if self.with_moments else [None] * len(used)
        is_used = np.zeros_like(is_complete)
        for tally, all_rows, rows, own in zip(tallies, complete, used, moments, strict=False):
            tally.add(len(all_rows), own)
            is_used[rows] = True
        return is_used

    def _count_gaps(self, values: Floats, cells: Cells) -> Mask:
        name, is_gap = cells.name, np.isnan(values)
        if np.isinf(values).any():
            where = cells.describe(int(np.isinf(values).argmax()))
            raise InputError(
                f"Column {quoted(name)} is infinite in {where}. Mend that cell, leave the column"
                " out with --exclude, or drop such rows with --na inf,-inf"
            )
        if is_gap.any() and self.plan.settings.missing == "error":
            raise InputError(
                f"Column {quoted(name)} has no value in {cells.describe(int(is_gap.argmax()))}, and"
                " --missing error refuses any gap. Fill it, or use --missing drop."
            )
        self.gaps[name] += int(is_gap.sum())
        return is_gap


def _joined(chunks: list[Rows], choose: Callable[[Places, Places], Places]) -> Rows:
    """Empties `chunks` a column at a time, so that no row is held twice."""
    addresses = np.concatenate([each.addresses for each in chunks])
    strata = np.concatenate([each.strata for each in chunks])
    kept, numbers = choose(addresses, strata), []
    while chunks[0].numbers:
        numbers.append(np.concatenate([each.numbers.pop(0) for each in chunks])[kept])
    columns = zip(*(each.labels for each in chunks), strict=True)
    labels = [pa.concat_arrays(column).take(kept) for column in columns]
    chunks.clear()
    return Rows(addresses[kept], strata[kept], numbers, labels)
