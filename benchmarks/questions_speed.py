"""The time and memory of `effect` and `root-cause` as commands. Run it on an idle machine."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks import dowhy_peer, simulations
from benchmarks.command import measured
from benchmarks.effects import curved_confounding
from benchmarks.tables import Rows
from dicd_cli import discover

ROWS = (100_000, 1_000_000)
COLUMNS, HEALTHY_ROWS = 50, 5000


def by_size() -> Rows:
    yield ["50 columns", "Rows", "Command, s", "Peak memory, MB", "DoWhy's call, s"]
    with tempfile.TemporaryDirectory() as folder:
        data, graph_file, run = (Path(folder, x) for x in ("data.parquet", "graph.csv", "run"))
        for rows in ROWS:
            for kind, is_binary in (("two-valued", True), ("numeric", False)):
                seed = simulations.scope.first_seed
                graph, table = curved_confounding(seed, rows, COLUMNS - 2, is_binary)
                table.drop(columns="subject").to_parquet(data)
                graph.to_adjacency().to_csv(graph_file)
                ours = measured(
                    "effect", graph_file, "--data", data, "--cause", "x", "--on", "y", "-q"
                )
                theirs = partial(dowhy_peer.effect, graph, table, "x", "y", dowhy_peer.LINEAR)
                yield [
                    f"`effect`, {kind} cause",
                    f"{rows:,}",
                    *_cells(ours, theirs, rows == ROWS[0]),
                ]
        for rows in (200, *ROWS):
            (drawn,) = simulations.draw(
                1, variables=COLUMNS, environments=1, rows=HEALTHY_ROWS + rows
            )
            healthy, new = drawn.data[:HEALTHY_ROWS], drawn.data[HEALTHY_ROWS:]
            (found := discover(healthy, "site")).save(run)
            new.to_parquet(data, index=False)
            ours = measured("root-cause", run, "--data", data, "-q")
            tables: list[pd.DataFrame] = [each.drop(columns="site") for each in (healthy, new)]
            theirs = partial(dowhy_peer.anomaly_scores, found.graph, *tables, by_row=True)
            yield ["`root-cause`", f"{rows:,}", *_cells(ours, theirs, rows < ROWS[0])]


def _cells(ours: tuple[float, float], theirs: Callable[[], object], runs_peer: bool) -> list[str]:
    cells = [f"{ours[0]:.1f}", f"{ours[1]:.0f}"]
    if not runs_peer:
        return [*cells, ""]
    import dowhy.gcm  # noqa: F401 (its import is not timed)

    started = time.perf_counter()
    theirs()
    return [*cells, f"{time.perf_counter() - started:.1f}"]
