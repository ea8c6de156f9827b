"""Checks for data that would mislead a fit. Each warning ends in its mend.

Each has a module, and this one puts them in order. They look at a bounded, seeded sample.
Unless a comment derives it, a threshold is tuned on `benchmarks/misleading.py` and on real tables,
and trades missed faults against false alarms.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import compress

import numpy as np

from dicd_cli.data.cells import refuse_huge_cells
from dicd_cli.data.clusters import contrasted
from dicd_cli.data.coding import check_missing_codes, check_site_coding
from dicd_cli.data.dataset import Columns, Dataset
from dicd_cli.data.formulas import check_formulas
from dicd_cli.data.independence import Candidates, check_independence
from dicd_cli.data.labels import check_text
from dicd_cli.data.options import FEWEST_ROWS, Scope
from dicd_cli.data.piles import check_piles
from dicd_cli.data.recodings import check_recodings
from dicd_cli.data.repeats import check_repeats
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.data.steps import with_moments
from dicd_cli.data.tails import check_tails
from dicd_cli.notes import Note, named_columns, note, warning
from dicd_cli.wording import counted, listed, quoted


def check_values(
    recorded: Dataset,
    dataset: Dataset,
    text: Sequence[str],
    first_rows: Dataset | None,
    candidates: Candidates,
    scope: Scope,
) -> tuple[Dataset, list[Note]]:
    """`dataset` with its moments, and its warnings in the order in which to mend them.

    `recorded` is the table before any step, and `text` its columns of labels that are left out.
    `first_rows` stand in for a sample's, which are not consecutive. Refuses a huge cell.
    """
    # A group's columns, such as pixels, may be sparse and skewed by nature.
    variables = [each for each in dataset.schema if not each.is_group]
    ordered = [each.name for each in variables if each.kind != "nominal" and not each.indicators]
    # The codes of more than two words are no numbers that anyone wrote or computed with.
    worded = {each.name for each in variables if each.is_worded and len(each.levels) > 2}
    names = [name for name in ordered if name not in worded]
    levelled = {each.name for each in variables if each.levels}
    members = rows_by_environment(dataset.environment_of_row)
    rows = recorded.places.searchsorted(dataset.places)
    # A transform hides a pile or a formula, and mends neither.
    untransformed = _chosen(dataset, names)
    if dataset.settings.transform:
        untransformed = {name: values[rows] for name, values in _chosen(recorded, names).items()}
    # A flat or huge column gives NaN in a ratio, and NaN passes no threshold.
    with np.errstate(all="ignore"):
        refuse_huge_cells(dataset, names)
    dataset = with_moments(dataset)
    if not variables:
        return dataset, []
    with np.errstate(all="ignore"):
        found = list(check_missing_codes(_chosen(recorded, names), recorded.environment_of_row))
        # A column is blamed once.
        coded = named_columns(found)
        counts = {each.name for each in variables if each.kind == "count"}
        found += check_site_coding(_chosen(recorded, names, but=coded), recorded, counts)
        counted_once = _once_a_cluster(untransformed, dataset)
        computed = list(check_formulas(counted_once, dataset))
        computed += check_recodings(
            _once_a_cluster(dataset.by_column(), dataset), dataset, named_columns(computed)
        )
        repeats = list(check_repeats(dataset, named_columns(computed)))
        found += [*computed, *repeats]
        sites: list[Note] = []
        if text and len(ordered) > 1:
            labels = {name: cells[rows] for name, cells in _chosen(recorded, text).items()}
            sites += check_text(labels, _chosen(dataset, ordered), members, dataset.env_col)
        dependent: list[Note] = []
        if not any(each.flag for each in repeats):  # Copies are clustered and autocorrelated too.
            first = first_rows or dataset
            dependent += check_independence(dataset, first, candidates, scope, named_columns(sites))
        clustered = named_columns(dependent, "clustered-rows")
        found += [each for each in sites if each.columns[0] not in clustered]
        skipped = coded | named_columns(computed) | {v.name for v in variables if v.is_discrete}
        piles = list(check_piles(_without(counted_once, skipped), members))
        found += piles
        ranked = named_columns(dataset.note_records, "normal-scores")
        if unranked := _chosen(dataset, names, but=coded | ranked | levelled):
            found += check_tails(unranked, untransformed, dataset, members, named_columns(piles))
    return dataset, [*found, *dependent]


def _once_a_cluster(columns: Columns, dataset: Dataset) -> Columns:
    """A variable that is constant within clusters has a value in just one row of each."""
    if not dataset.constants:
        return columns
    is_first = np.zeros(len(dataset.cells), bool)
    is_first[np.unique(contrasted(dataset), return_index=True)[1]] = True
    constants = (name for name in dataset.constants if name in columns)
    return {**columns, **{name: np.where(is_first, columns[name], np.nan) for name in constants}}


def check_size(dataset: Dataset) -> Iterator[Note]:
    """Whether the rows are enough, in all and in each environment."""
    moments, environments, env_col = dataset.moments, dataset.environments, dataset.env_col
    rows = int(moments.counts.sum())
    if lone := [each.name for each in environments if each.rows_used + each.rows_dropped == 1]:
        yield warning(
            "lone-row",
            f"Only one row has {listed(lone)} in {quoted(env_col)}. If that is a row of totals or a"
            " mistyped label, mend it: it can change the graph.",
            filter(None, [env_col]),
        )
    under = f"under {FEWEST_ROWS} rows"
    if 2 * sum(each.rows_used for each in environments if each.rows_used < FEWEST_ROWS) > rows:
        most = f"Most rows are in environments of {under}: use a coarser --env-col."
        yield warning("small-environments", most)
    elif small := [each.name for each in environments if 1 < each.rows_used < FEWEST_ROWS]:
        yield note("some-small-environments", f"With {under}, {listed(small)} count for little.")
    # A two-valued or discrete column is often constant by chance, as is one of a few clusters.
    is_held = (moments.variances == 0) & (moments.counts >= FEWEST_ROWS)[:, None]
    is_coarse = np.array([x.is_discrete or x.name in dataset.constants for x in dataset.schema])
    is_held &= ~moments.two_valued & ~is_coarse[dataset.variable_of_column]
    if held := list(compress(dataset.columns, is_held.any(axis=0))):
        where = listed(each.name for each in compress(environments, is_held.any(axis=1)))
        only = (
            f"{listed(held)}: constant in {where}, so only other rows show its place in the graph."
        )
        yield note("held-constant", only, held)
    if len(environments) == 1:
        cause = "No --env-col was given" if env_col is None else f"{quoted(env_col)} has one value"
        yield note("one-environment", f"{cause}, so all rows form one environment.")
    if moments.free_rows <= (count := len(dataset.variables)):
        noun = "columns" if count == len(dataset.columns) else "variables"
        few = f"{counted(rows, 'row')} are too few for {count:,} {noun}"
        yield warning("few-rows", f"{few}: narrow the table with --columns.")


def _without(columns: Columns, names: Collection[str]) -> Columns:
    return {name: values for name, values in columns.items() if name not in names}


def _chosen(dataset: Dataset, names: Sequence[str], but: Collection[str] = ()) -> Columns:
    columns = dataset.by_column()
    return {name: columns[name] for name in names if name not in but}
