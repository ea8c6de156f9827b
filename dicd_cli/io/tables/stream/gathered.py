"""A finished tally, with its environments in the order of their names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.moments import RunningMoments
from dicd_cli.data.options import refuse_identifier
from dicd_cli.data.sampling import NO_ENVIRONMENT
from dicd_cli.data.usable import Columns
from dicd_cli.errors import InputError
from dicd_cli.io.tables.stream.plan import Plan
from dicd_cli.io.tables.stream.row_sample import FILE_STRIDE
from dicd_cli.io.tables.stream.tally import Tally
from dicd_cli.wording import quoted


@dataclass(frozen=True, eq=False)
class Gathered:
    plan: Plan
    env_col: str | None
    rows: int
    source_rows: int  # with the lines of bare separators
    gaps: Mapping[str, int]  # by column
    blanked: Mapping[str, int]

    # By environment.
    labels: Sequence[str]
    site_rows: Places
    complete: Places
    used: Places
    moments: Sequence[RunningMoments]  # of those with used rows; none unless they were needed

    # By row of the sample, which is all rows unless the table is long.
    numbers: Columns  # NaN in the gaps
    text: pa.Table
    environment_of_row: Places
    is_used: NDArray[np.bool_]
    places: Places  # among the source's rows
    weights: Floats  # the table's rows that each stands for

    # The first used rows, in their order.
    first_numbers: Columns
    first_environments: Places

    @property
    def is_sampled(self) -> bool:
        return len(self.is_used) < self.rows


def gather(tally: Tally, label: str) -> Gathered:
    plan, rows, first = tally.plan, tally.sample.rows(), tally.first_rows
    if rows is None or first is None:
        raise InputError(f"There are no rows in {label}.")
    env_col = ",".join(plan.env_cols) or None
    labels = sorted(name for name in tally.sites if name is not None)
    if not labels:
        raise InputError(f"--env-col {quoted(env_col)} is empty in every row.")
    refuse_identifier(len(labels), tally.rows, plan.env_cols)
    sites = [tally.sites[name] for name in labels]
    place_of_site = np.full(len(tally.sites), NO_ENVIRONMENT)
    place_of_site[[site.number for site in sites]] = range(len(sites))

    group_rows = np.ravel([(site.rows - site.used, site.used) for site in tally.sites.values()])
    file_rows = np.zeros(max(tally.file_rows) + 1, np.intp)
    file_rows[list(tally.file_rows)] = list(tally.file_rows.values())
    files, places = np.divmod(rows.addresses, FILE_STRIDE)
    unlabelled = {env_col or "": tally.sites[None].rows} if None in tally.sites else {}
    return Gathered(
        plan=plan,
        env_col=env_col,
        rows=tally.rows,
        source_rows=int(file_rows.sum()),
        gaps={**{name: tally.gaps[name] for name in plan.variables}, **unlabelled},
        blanked={name: tally.blanked[name] for name in plan.codes if tally.blanked[name]},
        labels=labels,
        site_rows=np.array([site.rows for site in sites]),
        complete=np.array([site.complete for site in sites]),
        used=np.array([site.used for site in sites]),
        moments=[site.moments for site in sites if site.moments],
        numbers=dict(zip(plan.variables, rows.numbers, strict=True)),
        text=pa.table(rows.labels, names=plan.named("labels")),
        environment_of_row=place_of_site[rows.groups // 2],
        is_used=rows.groups % 2 == 1,
        places=(file_rows.cumsum() - file_rows)[files] + places,
        weights=group_rows[rows.groups] / np.bincount(rows.groups)[rows.groups],
        first_numbers=dict(zip(plan.variables, first.numbers, strict=True)),
        first_environments=place_of_site[first.groups // 2],
    )
