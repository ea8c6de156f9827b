"""Reading all of a table's rows, as joblib tasks.

The tasks depend on the files alone and are merged in their order, so any number of cores or
machines gives the same result.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa

from dicd_cli.io.tables.sources import OpenTable, Part
from dicd_cli.io.tables.stream.plan import Evidence, Plan, Planner
from dicd_cli.io.tables.stream.tally import Tally
from dicd_cli.parallel import run_tasks

_MOST_TASKS = 64

# Arrow holds about 4 MB for each Parquet column that a thread reads, so a wide table gets few.
_THREADS = (2, 8)
_COLUMNS_AT_ONCE = 100

# A task that has a known share of a long table keeps this many times that share of the sample.
_SPARE_SAMPLE = 2

OnProgress = Callable[[int, int], None]  # the tasks done, and all


def scan(table: OpenTable, planner: Planner, progress: OnProgress) -> Tally:
    """Cells that the plan did not foresee change it for good, and the reading starts again."""
    while not isinstance(found := _scan_all(table, planner.plan(), progress), Tally):
        planner.add(found)
    return found


def _scan_all(table: OpenTable, plan: Plan, progress: OnProgress) -> Tally | Evidence:
    pieces = [piece for part in table.parts for piece in part.pieces()]
    # Thinning counts each environment's rows from the table's start.
    size = math.ceil(len(pieces) / (1 if plan.settings.thin > 1 else _MOST_TASKS)) or 1
    tasks = [pieces[start : start + size] for start in range(0, len(pieces), size)]
    rows = _rows(pieces)
    with_moments = not plan.settings.needs_rows and (rows is None or rows > plan.sample_rows)
    jobs = [(task, plan, _sample_rows(task, rows, plan), with_moments) for task in tasks]
    is_local = any(part.is_local for part in table.parts)
    tally = Tally(plan, plan.sample_rows, with_moments=with_moments)
    threads = int(np.clip(_COLUMNS_AT_ONCE // max(len(plan.kinds), 1), *_THREADS))
    results = run_tasks(_scan_task, jobs, threads, in_threads=True, here=is_local)
    with closing(results):
        for done, found in enumerate(results, 1):
            if not isinstance(found, Tally):
                return found
            with np.errstate(over="ignore", invalid="ignore"):
                tally.merge(found)
            progress(done, len(jobs))
    pa.default_memory_pool().release_unused()
    return tally


def _rows(pieces: Sequence[Part]) -> int | None:
    known = [piece.rows for piece in pieces if piece.rows is not None]
    return sum(known) if len(known) == len(pieces) else None


def _sample_rows(task: Sequence[Part], rows: int | None, plan: Plan) -> int:
    share = (_rows(task) or 0) / rows if rows else 1
    return math.ceil(plan.sample_rows * min(_SPARE_SAMPLE * share, 1))


def _scan_task(
    pieces: Sequence[Part], plan: Plan, sample_rows: int, with_moments: bool
) -> Tally | Evidence:
    tally = Tally(plan, sample_rows, with_moments=with_moments)
    wanted = [name for name, kind in plan.kinds.items() if kind.is_checked]
    wanted += [*plan.named("labels"), *plan.env_cols]
    # Squares that overflow are refused later, and only if the moments are needed.
    with np.errstate(over="ignore", invalid="ignore"):
        for piece in pieces:
            for batch in piece.batches(wanted):
                if evidence := tally.read(batch, piece):
                    return evidence
    return tally
