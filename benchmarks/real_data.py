"""Public data sets with a known graph. No intervention targets are given."""

from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import peers
from benchmarks.tables import Rows, mean
from dicd_cli import Graph, discover, evaluate
from dicd_cli.learners.linear.settings import USUAL_RESTARTS

# The folder, then the table, its environment column and the true graph.
DATA_SETS = {
    "chamber_lt": ("data.parquet", "experiment", "truth.csv"),
    "sachs": ("data.csv", "condition", "truth_20.csv"),
    "gmint": ("data.parquet", "env", "truth.csv"),
}

METHODS: dict[str, dict[str, Any]] = {
    "Default": {},
    "`--units shared`": {"units": "shared"},
    "Published": {"method": "published"},
    "Published, `--invariance 0`": {"method": "published", "invariance": 0},
}


def real_data(folder: Path) -> Rows:
    yield ["SHD / F1", "Default", "Published", "FLOP", "dagma", "No edges"]
    for name, (file, env_col, truth) in DATA_SETS.items():
        path = folder / name / file
        table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
        numbers = table.drop(columns=env_col)
        graphs = (
            discover(path, env_col).graph,
            discover(path, env_col, method="published").graph,
            peers.flop(numbers, USUAL_RESTARTS)[0],
            peers.dagma(numbers)[0],
            Graph(tuple(numbers.columns), ()),
        )
        scores = (evaluate(graph, folder / name / truth) for graph in graphs)
        yield [f"`{name}`", *(f"{score.shd} / {score.f1:.2f}" for score in scores)]


def authors_data(folder: Path) -> Rows:
    yield ["Mean SHD", *METHODS]
    for graph in ("ER4", "SF4"):
        world = folder / "dicd_authors" / f"linear_10_{graph}"
        scores = (mean_shd_on_authors_tables(world, **how) for how in METHODS.values())
        yield [f"{graph}, d=10", *scores]


def mean_shd_on_authors_tables(world: Path, **settings: Any) -> str:
    fits = (discover(table, "env", **settings) for table in sorted(world.glob("seed*.parquet")))
    return mean(evaluate(fit, world / "truth.csv").shd for fit in fits)
