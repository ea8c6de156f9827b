"""Long and wide tables, and many environments. Run it on an idle machine with 9 GB of free disk."""

import itertools
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from benchmarks import peers, simulations
from benchmarks.command import run_discover, run_discover_on
from benchmarks.methods import peer
from benchmarks.tables import Rows
from dicd_cli import Graph, evaluate

COLUMNS, SITES, GROUP_ROWS = 50, 5, 1_000_000
SECONDS_FOR_FLOP = 300
TIME_LIMIT = 2


def long_tables() -> Rows:
    yield ["Rows", "Read, s", "Command, s", "MB", "SHD", "pyarrow, whole", "pyarrow, by row group"]
    for groups in (2, 20):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "data.parquet")
            truth = _write_long(path, groups)
            by_group, whole = min(_read_groups(path) for _ in range(2)), _read_whole(path)
            run = run_discover_on(path, truth, "linear", "cpu")
        ours = (f"{run.seconds['read']:.1f}", f"{run.command:.1f}", f"{run.megabytes:.0f}", run.shd)
        yield [f"{groups * GROUP_ROWS:,}", *ours, f"{whole:.1f}", f"{by_group:.1f}"]


def wide_tables() -> Rows:
    yield ["Variables", "Fit, s", "Directions, s", "MB", "SHD", "FLOP, s", "FLOP, SHD"]
    for variables in (300, 1000):
        simulation = simulations.draw(1, variables=variables, rows=1000, shifted=1)[0]
        run = run_discover(simulation, "linear", "cpu")
        flop = peer(peers.flop, SECONDS_FOR_FLOP, restarts=0)(simulation.data)
        seconds = (f"{run.seconds[stage]:.1f}" for stage in ("fit", "direction"))
        theirs = (
            [flop, ""]
            if isinstance(flop, str)
            else [f"{flop.seconds:.1f}", evaluate(flop.graph, simulation).shd]
        )
        yield [f"{variables:,}", *seconds, f"{run.megabytes:.0f}", run.shd, *theirs]


def widest_table() -> Rows:
    yield ["Variables", "Command, s", "Fit, s", "Directions, s", "MB", "SHD"]
    simulation = simulations.draw(1, variables=5000, rows=1000, shifted=1)[0]
    run = run_discover(simulation, "linear", "cpu")
    seconds = (run.command, run.seconds["fit"], run.seconds["direction"])
    yield ["5,000", *(f"{each:.0f}" for each in seconds), f"{run.megabytes:.0f}", run.shd]


def many_environments() -> Rows:
    yield ["Model", "200 environments, s", "2,000 environments, s", "Ratio", "SHD"]
    recipes: dict[str, dict[str, Any]] = {
        "linear": {"variables": 20},
        "mlp": {"model": "mlp", "variables": 10, "mechanism": "sums"},
        "latent": {"model": "latent", "shape": "4,5"},
    }
    for model, recipe in recipes.items():
        few, many = (
            run_discover(simulations.draw(1, environments=x, rows=50, **recipe)[0], model, "cpu")
            for x in (200, 2000)
        )
        figures = (few.command, many.command, many.command / few.command)
        yield [model, *(f"{each:.1f}" for each in figures), f"{few.shd}, {many.shd}"]


def time_limits() -> Rows:
    yield ["Model", "Columns", "Command, s", "MB", "Skeleton F1", "Skipped"]
    for model, columns in itertools.product(("linear", "mlp", "latent"), (1000, 2000)):
        recipe: dict[str, Any] = {"variables": columns, "rows": 400}
        if model == "latent":
            recipe = {"model": model, "shape": f"{columns // 100},10,10", "rows": 1000}
        simulation = simulations.draw(1, **recipe)[0]
        run = run_discover(simulation, model, "cpu", "--time-limit", str(TIME_LIMIT))
        figures = f"{run.command:.1f}", f"{run.megabytes:.0f}", f"{run.skeleton_f1:.2f}"
        yield [model, f"{columns:,}", *figures, ", ".join(run.skipped) or "nothing"]


def _write_long(path: Path, groups: int) -> Graph:
    """The linear simulator's coefficients, with every variance shifting and the sites shuffled."""
    graph = simulations.draw(1, variables=COLUMNS, rescale=False)[0].graph
    rng = np.random.default_rng(simulations.scope.first_seed)
    mixing = np.linalg.inv(np.eye(COLUMNS) - graph.weights()).T
    deviations, labels = rng.uniform(0.5, 2, (COLUMNS, SITES)), pa.array(list("abcde"))
    schema = pa.schema({"site": pa.string(), **dict.fromkeys(graph.nodes, pa.float64())})
    with parquet.ParquetWriter(path, schema) as writer:
        for _ in range(groups):
            sites = rng.integers(SITES, size=GROUP_ROWS)
            values = mixing @ (rng.standard_normal((COLUMNS, GROUP_ROWS)) * deviations[:, sites])
            writer.write_table(pa.table([labels.take(sites), *values], schema=schema))
    return graph


def _read_groups(path: Path) -> float:
    started, file = time.perf_counter(), parquet.ParquetFile(path)
    for group in range(file.num_row_groups):
        file.read_row_group(group)
    return time.perf_counter() - started


def _read_whole(path: Path) -> float:
    started = time.perf_counter()
    parquet.read_table(path)
    pa.default_memory_pool().release_unused()
    return time.perf_counter() - started
