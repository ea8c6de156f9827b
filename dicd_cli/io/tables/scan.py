"""One pass over a table of any length, in bounded memory, as parallel tasks.

Each task keeps a tally of its rows: counts, running moments and a sample. The tasks depend on the
files alone and are merged in their order, so any number of cores or machines gives the same result.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dicd_cli.errors import InputError
from dicd_cli.io.tables.column_types import ColumnType, infer_types
from dicd_cli.io.tables.parts import Part
from dicd_cli.io.tables.plan import Plan, Runs, first_batches, read_start, with_first_cells
from dicd_cli.io.tables.sources import OpenTable
from dicd_cli.io.tables.tally import Tally
from dicd_cli.io.tables.vocabulary import Vocabulary
from dicd_cli.parallel import run_tasks
from dicd_cli.wording import listed, naming, pasteable

# The sample has 40 MB, which is ample for any check, network or rank test, within these rows.
_SAMPLE_CELLS = 5_000_000
_SAMPLE_ROWS = (10_000, 500_000)

_USUAL_LAGS = 5  # for the size of the sample, before `--lags auto` has chosen

_MOST_TASKS = 64  # More would use more machines, but each sends back a tally to merge.

# Arrow holds about 4 MB for each Parquet column that a thread reads, so a wide table gets few.
_THREADS = (2, 8)
_COLUMNS_AT_ONCE = 100

OnProgress = Callable[[int, int], None]  # the tasks done, and all


def scan(table: OpenTable, names: Sequence[str], plan: Plan, progress: OnProgress) -> Tally:
    """Cells that do not fit their column's type change it for good, and the pass starts again."""
    start = first_batches(table, [*names, *plan.env_cols, *plan.keys.columns])
    plan, runs = read_start(start, names, plan)
    late: dict[str, ColumnType] = {}
    while True:
        types = {**plan.types, **infer_types(runs, plan.decimal, plan.stated), **late}
        plan, first = replace(plan, types=types), defaultdict[str, Vocabulary](Vocabulary)
        for name in plan.holding("labels"):
            for cells in runs.get(name, ()):
                first[name].hashes(cells.values)
        plan = plan.judged(first)
        _require_columns(table.parts, plan)
        if not isinstance(found := _scan_all(table, plan, progress), Tally):
            for name, misfits in found.items():
                runs[name] += misfits
            continue
        found.plan = with_first_cells(plan.judged(found.vocabularies), start)
        # The gaps of a column that its last words make no variable must cost no rows.
        lost = found.gaps.keys() - found.plan.variables
        if plan.keeps_gaps or not lost:
            return found
        late |= {name: found.plan.types[name] for name in lost}


def _require_columns(parts: Sequence[Part], plan: Plan) -> None:
    """A file may lack variables if gaps are kept, but must share two with the widest file."""
    wanted = plan.variables
    names = [{*part.names, *part.keys} for part in parts]
    widest = max((own.intersection(wanted) for own in names), key=len)
    for part, own in zip(parts, names, strict=True):
        if absent := [name for name in plan.env_cols if name not in own]:
            raise InputError(
                f"{part.label} has no column {listed(absent)}. Without --env-col, each file is an"
                " environment."
            )
        absent = [name for name in wanted if name not in own]
        if len(widest & own) < min(len(widest), 2):
            remedy = "If it is not part of the table, name just the files that are."
        elif absent and not plan.keeps_gaps:
            flag = pasteable(naming("--exclude", absent))
            remedy = f"Rename its columns, use {plan.scope.for_gaps}, or add {flag}"
        else:
            continue
        raise InputError(f"{part.label} lacks {listed(absent)}, which other files have. {remedy}")


def _scan_all(table: OpenTable, plan: Plan, progress: OnProgress) -> Tally | Runs:
    pieces = [piece for part in table.parts for piece in part.pieces()]
    # Thinning counts each environment's rows from the table's start.
    size = math.ceil(len(pieces) / (1 if plan.settings.thin > 1 else _MOST_TASKS)) or 1
    tasks = [pieces[start : start + size] for start in range(0, len(pieces), size)]
    # Earlier values may double the cells. Past that, they cost rows.
    lags = plan.settings.lags
    copies = (_USUAL_LAGS if lags == "auto" else lags or 0) // 2 + 1
    usual = int(np.clip(_SAMPLE_CELLS // max(len(plan.variables) * copies, 1), *_SAMPLE_ROWS))
    rows, sample = _known_rows(pieces), plan.settings.sample or usual
    needs_rows = plan.settings.needs_rows or plan.scope.image_shape
    with_moments = not needs_rows and _may_exceed(table.parts, sample)
    # A task with a known share of the table keeps twice that share of the sample.
    # Whole blocks or clusters fall less evenly.
    factor = 8 if plan.settings.dependence else 2
    shares = (min(factor * (_known_rows(task) or 0) / rows, 1) if rows else 1 for task in tasks)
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


def _may_exceed(parts: Sequence[Part], rows: int) -> bool:
    """Counting so many lines costs far less than the running moments of a wide table."""
    return any((rows := rows - part.rows_up_to(rows + 1)) < 0 for part in parts)


def _known_rows(pieces: Sequence[Part]) -> int | None:
    known = [piece.rows for piece in pieces if piece.rows is not None]
    return sum(known) if len(known) == len(pieces) else None


def _scan_task(
    pieces: Sequence[Part], plan: Plan, sample: int, with_moments: bool
) -> Tally | Runs | InputError:
    """An error is returned, for a pool would raise the quickest task's and not the first one's."""
    tally = Tally(plan, sample, with_moments)
    wanted = [name for name, own in plan.types.items() if own.is_checked]
    wanted += [*plan.holding("labels"), *plan.env_cols, *plan.keys.columns]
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
