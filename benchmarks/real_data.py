"""Public data sets with a known graph. No intervention targets are given."""

from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import peers
from benchmarks.checkpoints import checkpointed
from benchmarks.methods import Run, errors, ours, peer
from benchmarks.tables import Rows, mean
from dicd_cli import Graph, discover, evaluate, load_graph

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


COMPARED = {
    "dicd": ours(targets="none"),
    "Published": ours(method="published"),
    "FLOP": peer(peers.flop),
    "GnIES": peer(peers.gnies),
    "CD-NOD": peer(peers.cdnod),
    "dagma": peer(peers.dagma),
}


def real_data(folder: Path) -> Rows:
    yield ["Errors / F1 / seconds", *COMPARED, "True edges"]
    for name, (file, env_col, truth_file) in DATA_SETS.items():
        table = read_public(folder / name / file, env_col)
        truth = load_graph(folder / name / truth_file)
        runs = (method(table) for method in COMPARED.values())
        yield [f"`{name}`", *(_cell(run, truth) for run in runs), len(truth.edges)]


def read_public(path: Path, env_col: str) -> pd.DataFrame:
    table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    return table.rename(columns={env_col: "site"})


def _cell(run: Run | str, truth: Graph) -> str:
    if isinstance(run, str):
        return run
    found = evaluate(run.graph, truth)
    counts = found.counts
    f1 = (2 * counts.right + counts.undirected) / (counts.estimated_edges + counts.true_edges)
    return f"{errors(found):g} / {f1:.2f} / {run.seconds:.1f}"


def authors_data(folder: Path) -> Rows:
    yield ["Mean SHD", *METHODS]
    for graph in ("ER4", "SF4"):
        tables = folder / "dicd_authors" / f"linear_10_{graph}"
        scores = (mean_shd_on_authors_tables(tables, **how) for how in METHODS.values())
        yield [f"{graph}, d=10", *scores]


@checkpointed
def mean_shd_on_authors_tables(folder: Path, **settings: Any) -> str:
    fits = (discover(table, "env", **settings) for table in sorted(folder.glob("seed*.parquet")))
    return mean(evaluate(fit, folder / "truth.csv").shd for fit in fits)
