"""From the rows as they are recorded to the dataset that a learner takes."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from dicd_cli.arrays import Places
from dicd_cli.data import gaps, kinds, steps
from dicd_cli.data.cells import check_unsampled
from dicd_cli.data.checks import check_size, check_values
from dicd_cli.data.clusters import with_clusters, with_constants
from dicd_cli.data.counts import find_linear_counts
from dicd_cli.data.dataset import Computed, Dataset, Environment
from dicd_cli.data.dependence import check_groups, find_computed
from dicd_cli.data.identifiers import check_identifiers, leave_out_identifiers
from dicd_cli.data.independence import series_column
from dicd_cli.data.indicators import merge_indicators
from dicd_cli.data.lag_order import with_lags
from dicd_cli.data.matrices import refuse_matrix
from dicd_cli.data.moments import streamed_moments
from dicd_cli.data.options import EVERYTHING, FEWEST_ROWS, Scope, TableOptions
from dicd_cli.data.sampling import NO_ENVIRONMENT
from dicd_cli.data.schema import Variable
from dicd_cli.data.selection import as_texts
from dicd_cli.data.series import in_order, with_positions
from dicd_cli.errors import InputError
from dicd_cli.io.tables.candidates import TableCandidates
from dicd_cli.io.tables.column_types import TOO_MANY_WORDS
from dicd_cli.io.tables.plan import NOT_TAKEN, Plan
from dicd_cli.io.tables.sources import OpenTable
from dicd_cli.io.tables.tally import FILE_STRIDE, Rows, Tally
from dicd_cli.io.tables.vocabulary import Vocabulary
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import abridged, counted, listed, pasteable, quoted, stating

# Streamed moments are of the complete rows. They stand for a table if those are this share of each
# environment, as where its few gaps all lie outside the sample.
_NEARLY_ALL = 0.99


@dataclass(frozen=True, eq=False)
class Scanned:
    """All that is kept of a table once it is closed."""

    tally: Tally
    rows: Dataset  # as recorded: with every column that the pass kept, and no row dropped
    used: Places  # the places of those that the pass neither dropped nor thinned out
    first_rows: Dataset | None  # of a long table; they are consecutive, as a sample's are not
    header: Sequence[str]
    label: str
    options: TableOptions
    apart: Collection[str]  # columns that must be variables of their own
    guessed: Collection[str]  # columns that are wanted only if they are merged

    @classmethod
    def of(
        cls,
        tally: Tally,
        table: OpenTable,
        notes: Sequence[Note],
        options: TableOptions,
        apart: Collection[str],
        guessed: Collection[str],
    ) -> "Scanned":
        rows = _as_recorded(sample := tally.pop_sample(), tally).with_notes(*notes)
        is_long = len(rows.cells) < tally.rows and sample.is_used.any()
        first_rows = _as_recorded(tally.pop_first_rows(), tally) if is_long else None
        used = rows.places[sample.is_used]
        return cls(
            tally, rows, used, first_rows, table.header, table.label, options, apart, guessed
        )

    def prepare(self, scope: Scope, started: float | None = None) -> Dataset:
        """`started` is when the reading began, by `time.perf_counter`."""
        started, plan = started or time.perf_counter(), self.tally.plan
        scope.check(self.options)
        plan = replace(plan, scope=scope, settings=scope.applied_to(plan.settings))
        dataset = self._checked(self._selected(plan := plan.judged(self.tally.vocabularies)), plan)

        left_out = dict.fromkeys(self.header, "not among the chosen columns") | dict(
            dataset.left_out
        )
        left_out |= {
            name: f"part of the group {quoted(own)}" for name, own in plan.group_of.items()
        }
        left_out |= dict.fromkeys(plan.env_cols, "it tells the environments") | plan.keys.roles
        for name in ("", *dataset.variables):
            left_out.pop(name, None)
        is_usual = dataset.is_plain and not (dataset.gaps or dataset.rows_dropped)
        is_usual &= not plan.settings.dependence
        # The mend for dependent rows is not the same for every learner.
        is_usual &= not any(x.code in ("time", "clustered-rows") for x in dataset.note_records)
        return replace(
            dataset,
            left_out=left_out,
            seconds_to_read=time.perf_counter() - started,
            narrowed=None if is_usual or scope != EVERYTHING else self.prepare,
        )

    def placed(self) -> Dataset:
        """The rows that have an environment, and any time and cluster, and are not dropped."""
        dataset = with_positions(self.rows)
        is_kept = dataset.environment_of_row != NO_ENVIRONMENT
        if dataset.settings.missing != "keep" or dataset.settings.thin > 1:
            is_kept &= np.isin(dataset.places, self.used)
        for keys in (each for each in (dataset.times, dataset.clusters) if each is not None):
            is_kept &= ~np.isnan(keys)
        if not is_kept.any():
            raise InputError(f"No row of {self.label} is left. Check its gaps, or --missing.")
        if is_kept.all():
            return dataset
        kept = np.bincount(dataset.environment_of_row[is_kept], minlength=len(dataset.environments))
        dropped = note("dropped-rows", f"Left out {counted(int((~is_kept).sum()), 'row')}.")
        return steps.keep_rows(dataset, is_kept, kept.tolist(), 0).with_notes(dropped)

    def usable(self, dataset: Dataset, plan: Plan) -> Dataset:
        """Without the incomplete rows or, if gaps are kept, without the empty ones."""
        if not plan.keeps_gaps:
            return gaps.drop_incomplete(dataset, plan.scope)
        tallies = self.tally.environments.items()
        empty = {name: each.rows - each.usable for name, each in tallies if name is not None}
        return gaps.drop_empty_rows(dataset, empty)

    def _selected(self, plan: Plan) -> Dataset:
        """The rows and the columns that are used."""
        refuse_matrix(_only(self.rows, plan.numeric), self.label)
        dataset = with_positions(replace(_only(self.rows, plan.variables), settings=plan.settings))
        reasons: dict[str, list[str]] = {}
        for name, own in plan.types.items():
            if own.reason and plan.identifiers.get(name) in (None, "doubtful"):
                reasons.setdefault(own.reason, []).append(name)
        for reason, names in reasons.items():
            can_keep = reason == TOO_MANY_WORDS and "nominal" in plan.scope.kinds
            keep = stating(names, "nominal") if can_keep else ()
            dataset = steps.leave_out(dataset, names, reason, keep)
        patterns = as_texts(self.options.get("columns"))
        dataset = leave_out_identifiers(dataset, plan.identifiers, patterns)
        untaken = [name for name in reasons.get(NOT_TAKEN, ()) if name not in plan.group_of]
        _require_enough(dataset.with_notes(*_not_taken(plan, untaken)), self.label, self.tally.rows)

        dataset = self.usable(dataset, plan)
        incomplete = sum(each.rows_dropped for each in dataset.environments)
        incomplete *= self.options.get("missing") is None and not plan.keeps_gaps
        dataset = dataset.with_notes(*_not_taken(plan, untaken, incomplete))
        dataset = with_clusters(gaps.drop_unplaced(steps.thin(dataset, self.used)))
        dataset = steps.drop_constant(gaps.drop_sparse(self._in_order(dataset, plan)))
        dataset = _check_groups(dataset, plan.group_of)
        _require_enough(dataset, self.label, dataset.rows_used)
        if plan.keeps_gaps:  # A row's only values may have been in columns that are now gone.
            dataset = gaps.drop_empty_rows(dataset)
        return _only(dataset, dataset.columns)

    def _in_order(self, dataset: Dataset, plan: Plan) -> Dataset:
        """Where `--lags` refuses times that repeat, the error names the column of the series."""
        try:
            return in_order(dataset)
        except InputError as error:
            if not (name := series_column(dataset, self._candidates(dataset, plan))):
                raise
            raise InputError(
                f"--time {quoted(dataset.settings.time)} repeats, but not within a value of"
                f" {quoted(name)}. To make a series of each, add {pasteable(('--cluster', name))}"
            ) from error

    def _candidates(self, dataset: Dataset, plan: Plan) -> TableCandidates:
        return TableCandidates(plan, self.rows, self.first_rows, dataset, _file_starts(self.tally))

    def _checked(self, dataset: Dataset, plan: Plan) -> Dataset:
        """With its kinds, the flags that change values, and all warnings."""
        vocabularies, selected = self.tally.vocabularies, dataset
        stated = {
            name: own._replace(order=own.order or vocabularies[name].order)
            if own.kind == "ordinal" and name in vocabularies
            else own
            for name, own in plan.stated.items()
        }
        typed = {name: own.kind for name, own in stated.items() if own.is_flag}
        fixed = {name for name in typed if typed[name] != "continuous"}
        dataset = kinds.find_kinds(dataset, stated, plan.scope)
        dataset = dataset.with_notes(
            *_merged_spellings(dataset, plan, vocabularies), *kinds.odd_levels(dataset, typed)
        )
        if "nominal" in plan.scope.kinds:
            dataset = merge_indicators(
                dataset, {*typed, *self.apart}, plan.scope.known, self.header
            )
            is_wanted = np.array([name not in self.guessed for name in dataset.columns])
            dataset = steps.keep_columns(dataset, is_wanted)
            _require_enough(dataset, self.label, dataset.rows_used)
        dataset = steps.transform(kinds.pool_rare_levels(dataset), self.header, fixed)

        # Before scaling, which would hide a site's units.
        text = [name for name in plan.holding("labels") if plan.types[name].reason]
        dataset, candidates = with_constants(dataset), self._candidates(dataset, plan)
        dataset, found = check_values(
            self.rows, dataset, text, self.first_rows, candidates, plan.scope
        )
        # `--cluster` mends these too.
        mended = {x.columns[0] for x in found if x.code == "clustered-rows" and x.flag}
        doubtful = {name: own for name, own in plan.identifiers.items() if name not in mended}
        warnings = [*check_identifiers(dataset, doubtful), *found]
        if mended:
            notes = (each for each in dataset.note_records if each.code != "repeated-times")
            dataset = replace(dataset, note_records=tuple(notes))

        dataset = steps.with_moments(find_linear_counts(steps.scale_by_environment(dataset, fixed)))
        dataset = dataset.with_notes(*kinds.describe_kinds(dataset), *gaps.describe_gaps(dataset))
        if dataset.is_sampled:
            of_sample, dataset = dataset.moments, _with_all_rows(dataset, self.tally, plan.scope)
            warnings += check_unsampled(dataset, of_sample, warnings)
        if not plan.scope.takes_computed:
            computed, told = find_computed(dataset, plan.scope)
            if computed:  # All checks are made again, for these columns have misled them.
                own = _without_computed(selected, computed, dataset).with_notes(*told)
                _require_enough(own, self.label, own.rows_used)
                return self._checked(own, plan)
        return with_lags(
            dataset.with_notes(*check_size(dataset), *check_groups(dataset), *warnings)
        )


def _without_computed(dataset: Dataset, computed: Sequence[Computed], checked: Dataset) -> Dataset:
    """They were found in the `checked` dataset, and keep its units."""
    reasons = {x.variable.name: f"a linear function of {listed(x.sources)}" for x in computed}
    return replace(
        _only(dataset, [name for name in dataset.columns if name not in reasons]),
        left_out={**dataset.left_out, **reasons},
        computed=(*dataset.computed, *computed),
        rescalings=(*dataset.rescalings, *(x for x in checked.rescalings if x.column in reasons)),
    )


def _as_recorded(rows: Rows, tally: Tally) -> Dataset:
    """These rows, with the counts of the whole table. Words are nominal, and `rows` is emptied."""
    plan, names = tally.plan, tally.plan.kept
    cells = np.empty((len(rows.strata), len(names)), order="F")
    schema: dict[tuple[str, bool], Variable] = {}
    for name, column in zip(names, cells.T, strict=True):
        column[:], levels = rows.numbers.pop(0), plan.types[name].spellings
        if plan.types[name].content == "labels":
            words, keeps_case = tally.vocabularies[name], plan.keeps_case(name)
            column[:], levels = words.codes(column, keeps_case), tuple(words.levels(keeps_case))
        if group := plan.group_of.get(name):
            own = schema.get((group, True), Variable(group, "continuous", (), (), True))
            schema[group, True] = replace(own, columns=(*own.columns, name))
        else:
            variable = Variable(name, "nominal" if levels else "continuous", (), (name,))
            schema[name, False] = variable.with_words(levels)

    labels = sorted(label for label in tally.environments if label is not None)
    tallies = {label: tally.environments[label] for label in labels}
    index = np.full(len(tally.environments), NO_ENVIRONMENT)
    index[[each.number for each in tallies.values()]] = range(len(labels))
    env_col, totals = ",".join(plan.env_cols) or None, tally.gaps
    empty = {name: totals[name] for name in names if totals[name]}
    by_environment = {
        name: {label: each.gaps[name] for label, each in tallies.items() if each.gaps[name]}
        for name in empty
    }
    if env_col and None in tally.environments:
        empty[env_col] = tally.environments[None].rows
    files, places = np.divmod(rows.addresses, FILE_STRIDE)
    return Dataset(
        schema=tuple(schema.values()),
        columns=tuple(names),
        environments=tuple(Environment(label, each.rows, 0) for label, each in tallies.items()),
        cells=cells,
        environment_of_row=index[rows.strata // 2],
        places=_file_starts(tally)[files] + places,
        source_rows=sum(tally.file_rows.values()),
        env_col=env_col,
        times=rows.numbers.pop(0) if plan.keys.time_cols else None,
        has_dates=plan.keys.time_format.is_date,
        clusters=rows.numbers.pop(0) if plan.keys.cluster_cols else None,
        gaps=empty,
        gaps_by_environment={name: own for name, own in by_environment.items() if own},
        incomplete_rows={label: each.rows - each.complete for label, each in tallies.items()},
        settings=plan.settings,
    )


def _file_starts(tally: Tally) -> Places:
    """The place of each file's first row among those of the table."""
    rows = np.bincount(list(tally.file_rows), list(tally.file_rows.values())).astype(np.intp)
    return np.asarray(rows.cumsum() - rows)


def _only(dataset: Dataset, names: Collection[str]) -> Dataset:
    """These columns, and the counts of their gaps."""
    kept = {*names, dataset.env_col}
    dataset = steps.keep_columns(dataset, np.array([n in kept for n in dataset.columns], bool))
    return replace(
        dataset,
        gaps={name: own for name, own in dataset.gaps.items() if name in kept},
        gaps_by_environment={n: own for n, own in dataset.gaps_by_environment.items() if n in kept},
    )


def _merged_spellings(
    dataset: Dataset, plan: Plan, vocabularies: Mapping[str, Vocabulary]
) -> Iterator[Note]:
    worded = (name for name in dataset.variables if name in vocabularies)
    merged = {
        name: own for name in worded if (own := vocabularies[name].merged(plan.keeps_case(name)))
    }
    if merged:
        facts = [f"{listed(words)} in {quoted(name)}" for name in merged for words in merged[name]]
        flag = stating(list(merged), "nominal") if "nominal" in plan.scope.kinds else ()
        message = f"Read as one level, whatever their case: {abridged(facts, '; ')}."
        message += f" To keep them apart, add {pasteable(flag)}" * bool(flag)
        yield note("merged-spellings", message, merged, flag)


def _not_taken(plan: Plan, names: Sequence[str], rows: int = 0) -> Iterator[Note]:
    """Of the columns of words and the incomplete rows that only the scope has cost."""
    scope = plan.scope
    losses = [f"the words of {listed(names)}"] * bool(names)
    if losses := losses + [counted(rows, "incomplete row")] * bool(rows):
        message = f"{scope.name} cannot take {' or '.join(losses)}. Use {' '.join(scope.wider)}"
        yield warning("not-taken", message, names, scope.wider)


def _with_all_rows(dataset: Dataset, tally: Tally, scope: Scope) -> Dataset:
    """A sampled dataset, with the moments of the whole table if those are all that a fit needs."""
    sample = f"a seeded sample of {len(dataset.cells):,} of the {dataset.rows_used:,} rows"
    uses = f"uses {sample}. --sample N keeps more."
    tallies = [tally.environments[each.name].moments for each in dataset.environments]
    running = [
        own
        for own, each in zip(tallies, dataset.environments, strict=True)
        if own and (own.count >= _NEARLY_ALL * each.rows_used or dataset.settings.missing != "keep")
    ]
    is_enough = (dataset.is_plain or scope.takes_only_numbers) and len(running) == len(tallies)
    if not is_enough:
        needy = " and ".join(dataset.settings.needs_rows) or "gaps or discrete variables"
        message = f"With {needy}, the rows themselves are needed, so everything {uses}"
        return dataset.with_notes(note("sampled", message))
    index = {name: column for column, name in enumerate(tally.plan.numeric)}
    with np.errstate(over="ignore", invalid="ignore"):
        moments = streamed_moments(running, [index[n] for n in dataset.columns], dataset.moments)
    is_sound = np.isfinite(moments.scales) & moments.variances.any(axis=0)
    if unsound := list(compress(dataset.columns, ~is_sound)):
        raise InputError(
            f"The values of {listed(unsound)} are too large or too small to be squared. Rescale"
            " them, or name a code for missing values in --na."
        )
    rows = "row" if moments.counts.sum() == dataset.rows_used else "complete row"
    message = f"The means and covariances are those of every {rows}, and all else {uses}"
    return replace(dataset, known_moments=moments).with_notes(note("sampled", message))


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
        needed = grouped if dataset.groups else "columns that vary"
        found = f"only {listed(dataset.variables)}" if dataset.variables else "none"
        cause = f"A graph needs two {needed}, and {label} gives {found}."
        raise InputError(" ".join([cause, *dataset.notes, *dataset.warnings]))
    if rows < FEWEST_ROWS:
        raise InputError(f"The table has {counted(rows, 'row')}, and a fit needs {FEWEST_ROWS}.")
