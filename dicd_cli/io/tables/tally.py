"""What a pass keeps of the rows that it has read: counts, words, running moments and a sample."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.moments import RunningMoments, running_moments
from dicd_cli.data.sampling import NO_ENVIRONMENT, StreamSampler, rows_by_environment
from dicd_cli.errors import InputError
from dicd_cli.io.tables.cells import Cells, label_rows
from dicd_cli.io.tables.delimited import Batch
from dicd_cli.io.tables.parts import Part
from dicd_cli.io.tables.plan import Plan, Runs
from dicd_cli.io.tables.vocabulary import Vocabulary
from dicd_cli.wording import counted, quoted

# The first rows are kept too, since a sample cannot show autocorrelation.
_FIRST_ROWS = 4000

# Past these a table is refused, before its memory is asked for.
_MOST_ENVIRONMENTS = 20_000
_MOST_MOMENT_BYTES = 2 * 10**9  # of all environments' covariances; a fit holds about three copies

# A row's address is its file's number times this, plus its place in that file.
FILE_STRIDE = 1 << 40


class Rows(NamedTuple):
    addresses: Places
    strata: Places  # twice the number of the row's environment, plus 1 if it is used
    numbers: list[Floats]  # of the plan's `kept` columns, and then of its keys

    @property
    def is_used(self) -> Mask:
        """Neither dropped for its gaps, nor thinned out."""
        return np.asarray(self.strata % 2 == 1)

    def take(self, rows: Places) -> Rows:
        return Rows(self.addresses[rows], self.strata[rows], [x.take(rows) for x in self.numbers])


@dataclass(eq=False)
class EnvironmentTally:
    number: int
    rows: int = 0
    usable: int = 0  # the rows that `--missing` keeps
    complete: int = 0  # in the columns of the moments, or in all variables if gaps are dropped
    moments: RunningMoments | None = None  # of the rows that are used and complete
    gaps: Counter[str] = field(default_factory=Counter)

    def add(self, usable: int, complete: int, moments: RunningMoments | None) -> None:
        self.usable += usable
        self.complete += complete
        if self.moments and moments:
            self.moments.add(moments)
        self.moments = self.moments or moments


class Tally:
    """All that is kept of the rows read so far."""

    def __init__(self, plan: Plan, sample_rows: int, with_moments: bool) -> None:
        self.plan, self.with_moments = plan, with_moments
        self.environments: dict[str | None, EnvironmentTally] = {}  # None has the unlabelled rows
        self.vocabularies: dict[str, Vocabulary] = defaultdict(Vocabulary)
        self.blanked: Counter[str] = Counter()  # by `--na`
        self.short_lines: Counter[int] = Counter()  # by file
        self.first_short_line: dict[int, int] = {}
        self.totals: list[str] = []  # the words of the rows of totals
        self.file_rows: dict[int, int] = {}  # the places that each file's rows take
        self._sampler = StreamSampler(sample_rows)
        self._sample: list[Rows] = []
        self._first: list[Rows] = []

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.environments.values())

    @property
    def gaps(self) -> Counter[str]:
        return sum((each.gaps for each in self.environments.values()), Counter())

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
        self.totals += batch.totals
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
        for name in plan.holding("labels", "two words"):
            if name in cells:  # Two words have their numbers, but their spellings are wanted.
                numbers.setdefault(name, self.vocabularies[name].hashes(cells[name].values))
        for name in (name for name, is_ordered in part.categories.items() if is_ordered):
            if name in cells:
                self.vocabularies[name].note_order(batch.columns[name])
        absent = np.full(len(batch.places), np.nan)  # A file may lack a column.
        columns = {name: numbers.get(name, absent) for name in plan.kept}
        is_used = self._add_rows(tallies, label_of_row, is_labelled, columns, cells)

        strata = 2 * np.array([each.number for each in tallies])[label_of_row] + is_used
        addresses = part.number * FILE_STRIDE + batch.places
        rows = Rows(addresses, strata, [*columns.values(), *plan.keys.read(cells)])
        self._keep_first(rows)
        self._offer(rows)
        return {}

    def merge(self, later: Tally) -> None:
        others = later.environments.values()
        tallies = self._count_rows(list(later.environments), [each.rows for each in others])
        for tally, other in zip(tallies, others, strict=True):
            tally.add(other.usable, other.complete, other.moments)
            tally.gaps += other.gaps
        for name, vocabulary in later.vocabularies.items():
            self.vocabularies[name].add(vocabulary)
        self.blanked += later.blanked
        self.short_lines += later.short_lines
        self.first_short_line |= later.first_short_line
        self.totals += later.totals
        self.file_rows |= later.file_rows
        strata = np.ravel([(2 * each.number, 2 * each.number + 1) for each in tallies])
        for rows in later._first:
            self._keep_first(rows._replace(strata=strata[rows.strata]))
        if later._sample:
            rows = later.pop_sample()
            self._offer(rows._replace(strata=strata[rows.strata]))

    def pop_sample(self) -> Rows:
        """All rows unless the table is long, in their order. The tally lets go of them."""
        units = [self.plan.keys.units(each.addresses, each.numbers) for each in self._sample]
        known = [each for each in units if each is not None]
        choose = partial(self._sampler.cut_back, units=np.concatenate(known) if known else None)
        return _joined(self._sample, choose)

    def pop_first_rows(self) -> Rows:
        """Of the used rows."""
        return _joined(self._first, lambda addresses, _: np.arange(len(addresses)))

    def _offer(self, rows: Rows) -> None:
        units = self.plan.keys.units(rows.addresses, rows.numbers)
        self._sample.append(rows.take(self._sampler.admit(rows.addresses, rows.strata, units)))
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
        size = 0 if self.plan.scope.image_shape else 8 * count * columns**2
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

    def _add_rows(
        self,
        tallies: Sequence[EnvironmentTally],
        label_of_row: Places,
        is_labelled: Mask,
        columns: Mapping[str, Floats],
        cells: Mapping[str, Cells],
    ) -> Mask:
        """Which rows are used: an environment's first usable one, and every `thin`th after it."""
        plan, step, moments = self.plan, self.plan.settings.thin, []
        numeric = [columns[name] for name in plan.numeric]
        is_hopeful = step == 1 and is_labelled.all() and not any(each.gaps for each in tallies)
        if self.with_moments and is_hopeful:
            moments = running_moments(numeric, rows_by_environment(label_of_row))
        # Finite moments prove that their columns have no gap, with no pass of its own.
        is_proven = bool(moments) and all(x and np.isfinite(x.mean).all() for x in moments)
        is_complete, gaps_in_row = is_labelled.copy(), np.zeros(len(is_labelled), np.int16)
        for name in (variables := plan.variables):
            is_numeric = plan.types[name].is_numeric
            if not (is_proven and is_numeric) and not np.isfinite(columns[name].sum()):
                gaps_in_row += (is_gap := self._find_gaps(columns[name], cells.get(name)))
                if is_numeric or not plan.keeps_gaps:
                    is_complete &= ~is_gap
                counts = np.bincount(label_of_row[is_gap])
                for label in np.flatnonzero(counts).tolist():
                    tallies[label].gaps[name] += int(counts[label])
        is_used = is_labelled & (gaps_in_row < len(variables)) if plan.keeps_gaps else is_complete
        usable, complete = (
            np.bincount(label_of_row, own, len(tallies)) for own in (is_used, is_complete)
        )
        if step > 1:
            members = rows_by_environment(np.where(is_used, label_of_row, NO_ENVIRONMENT))
            is_used = np.zeros_like(is_used)
            for tally, rows in zip(tallies, members, strict=False):
                is_used[rows[-tally.usable % step :: step]] = True
        if self.with_moments and not (is_proven and is_complete.all()):
            labels = np.where(is_used & is_complete, label_of_row, NO_ENVIRONMENT)
            moments = running_moments(numeric, rows_by_environment(labels))
        for tally, kept, whole, own in zip_longest(tallies, usable, complete, moments):
            tally.add(int(kept), int(whole), own)
        return is_used

    def _find_gaps(self, values: Floats, cells: Cells | None) -> Mask:
        """`cells` is None if the file lacks the column."""
        is_gap = np.isnan(values)
        if cells is None:
            return is_gap
        name = cells.name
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
        return is_gap


def _joined(chunks: list[Rows], choose: Callable[[Places, Places], Places]) -> Rows:
    """Empties `chunks` a column at a time, so that no row is held twice."""
    addresses = np.concatenate([each.addresses for each in chunks])
    strata = np.concatenate([each.strata for each in chunks])
    kept, numbers = choose(addresses, strata), []
    while chunks[0].numbers:
        numbers.append(np.concatenate([each.numbers.pop(0) for each in chunks])[kept])
    chunks.clear()
    return Rows(addresses[kept], strata[kept], numbers)
