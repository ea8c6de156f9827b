"""All that is kept of the rows read so far: counts, moments and a sample. Tallies can be merged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.moments import RunningMoments, moments_of_rows
from dicd_cli.data.options import check_environments
from dicd_cli.data.sampling import NO_ENVIRONMENT, rows_by_environment
from dicd_cli.errors import InputError
from dicd_cli.io.tables.environments import label_rows
from dicd_cli.io.tables.sources import Batch, Part
from dicd_cli.io.tables.stream.cells import Cells
from dicd_cli.io.tables.stream.plan import Evidence, Plan
from dicd_cli.io.tables.stream.row_sample import FILE_STRIDE, Rows, RowSample
from dicd_cli.wording import quoted

# The first rows are kept in their order, to tell whether neighbours are alike.
_FIRST_ROWS = 4000


@dataclass(eq=False)
class SiteTally:
    number: int  # its rows are in the sample's group 2 × number, plus 1 if they are used
    rows: int = 0
    complete: int = 0
    used: int = 0
    moments: RunningMoments | None = None

    def add_moments(self, moments: RunningMoments | None) -> None:
        if self.moments and moments:
            self.moments.add(moments)
        self.moments = self.moments or moments


class Tally:
    def __init__(self, plan: Plan, sample_rows: int, *, with_moments: bool) -> None:
        self.plan, self.sample = plan, RowSample(sample_rows)
        self.sites: dict[str | None, SiteTally] = {}  # None has the rows with no label
        self.gaps: Counter[str] = Counter()
        self.blanked: Counter[str] = Counter()  # by `--na`
        self.file_rows: dict[int, int] = {}  # the places that each file's rows take
        self.first_rows: Rows | None = None
        self._with_moments = with_moments

    @property
    def rows(self) -> int:
        return sum(site.rows for site in self.sites.values())

    def read(self, batch: Batch, part: Part) -> Evidence:
        """Add the batch, or else return the cells that the plan did not foresee."""
        plan = self.plan
        cells = {name: plan.cells(name, batch, part) for name in batch.columns}
        checked = (name for name in cells if name in plan.kinds and plan.kinds[name].is_checked)
        converted = {name: plan.kinds[name].convert(cells[name]) for name in checked}
        numbers = {name: values for name, values in converted.items() if values is not None}
        if len(numbers) < len(converted):
            return {name: [cells[name]] for name in converted if name not in numbers}
        self.file_rows[part.number] = batch.end
        if not len(batch.places):
            return {}
        for name in plan.codes.keys() & cells.keys():
            self.blanked[name] += cells[name].values.null_count - batch.columns[name].null_count

        env_cells = {name: cells[name].values for name in plan.env_cols}
        labels, site_of_row = label_rows(env_cells, part.site, len(batch.places))
        sites = self._sites_of(labels, np.bincount(site_of_row).tolist())
        is_labelled = np.array([label is not None for label in labels])[site_of_row]
        is_used = self._add_rows(sites, site_of_row, is_labelled, numbers, cells)

        groups = 2 * np.array([site.number for site in sites])[site_of_row] + is_used
        nothing = pa.nulls(len(groups))
        texts = (cells[name].values if name in cells else nothing for name in plan.named("labels"))
        addresses = part.number * FILE_STRIDE + batch.places
        columns = [numbers[name] for name in plan.variables]
        rows = Rows(addresses, groups, columns, [_as_labels(text) for text in texts])
        self._keep_first(rows, np.flatnonzero(is_used))
        self.sample.offer(rows)
        return {}

    def merge(self, later: Tally) -> None:
        sites = self._sites_of(list(later.sites), [site.rows for site in later.sites.values()])
        for site, other in zip(sites, later.sites.values(), strict=True):
            site.complete += other.complete
            site.used += other.used
            site.add_moments(other.moments)
        self.gaps += later.gaps
        self.blanked += later.blanked
        self.file_rows |= later.file_rows
        numbers = np.array([site.number for site in sites], np.intp)

        def renumbered(rows: Rows) -> Rows:
            return rows._replace(groups=2 * numbers[rows.groups // 2] + rows.groups % 2)

        if rows := later.sample.rows():
            self.sample.offer(renumbered(rows))
        if rows := later.first_rows:
            self._keep_first(renumbered(rows), np.arange(len(rows.groups)))

    def _keep_first(self, rows: Rows, used: Places) -> None:
        if self.first_rows is None:
            self.first_rows = rows.take(used[:_FIRST_ROWS])
        elif room := _FIRST_ROWS - len(self.first_rows.groups):
            self.first_rows = self.first_rows.followed_by(rows.take(used[:room]))

    def _sites_of(self, labels: Sequence[str | None], rows: Sequence[int]) -> list[SiteTally]:
        """With these rows counted."""
        sites = [self.sites.setdefault(label, SiteTally(len(self.sites))) for label in labels]
        for site, count in zip(sites, rows, strict=True):
            site.rows += count
        count, plan = len(self.sites) - (None in self.sites), self.plan
        check_environments(count, len(plan.variables), self.rows, plan.env_cols)
        return sites

    def _mark_gaps(self, values: Floats, cells: Cells, is_complete: NDArray[np.bool_]) -> None:
        if np.isfinite(values.sum()):
            return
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
        is_complete &= ~is_gap

    def _add_rows(
        self,
        sites: Sequence[SiteTally],
        site_of_row: Places,
        is_complete: NDArray[np.bool_],
        numbers: Mapping[str, Floats],
        cells: Mapping[str, Cells],
    ) -> NDArray[np.bool_]:
        """Which rows are used: each site's first complete one, and every `thin`th after it."""
        names, step = self.plan.variables, self.plan.settings.thin
        columns, moments = [numbers[name] for name in names], []
        if self._with_moments and step == 1 and is_complete.all() and not self.gaps:
            # Finite moments prove that there is no gap, with no pass of its own.
            used = complete = rows_by_environment(site_of_row)
            moments = moments_of_rows(columns, used)
        if not moments or not all(each and each.is_finite for each in moments):
            for name in names:
                self._mark_gaps(numbers[name], cells[name], is_complete)
            complete = rows_by_environment(np.where(is_complete, site_of_row, NO_ENVIRONMENT))
            starts = (-site.complete % step for site in sites)
            used = [rows[start::step] for rows, start in zip(complete, starts, strict=False)]
            moments = moments_of_rows(columns, used) if self._with_moments else [None] * len(used)
        is_used = np.zeros_like(is_complete)
        for site, all_rows, rows, own in zip(sites, complete, used, moments, strict=False):
            site.complete += len(all_rows)
            site.used += len(rows)
            site.add_moments(own)
            is_used[rows] = True
        return is_used


def _as_labels(cells: pa.Array) -> pa.Array:
    try:
        return cells.cast(pa.large_string())
    except pa.ArrowException:  # In one of the files, the column holds lists or the like.
        return pa.nulls(len(cells), pa.large_string())
