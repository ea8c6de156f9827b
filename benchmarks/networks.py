"""Samples of published Bayesian networks, beside the tabu search of the R package bnlearn."""

import shutil
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.checkpoints import checkpointed
from benchmarks.tables import Rows
from dicd_cli import discover, evaluate

NETWORKS = ("asia", "child", "insurance", "alarm", "hepar2", "win95pts", "ecoli70", "sangiovese")

# bnlearn's scores, by whether a table has categories and whether it has numbers.
SCORES = {(True, False): ("bic", "bde"), (False, True): ("bic-g", "bge"), (True, True): ("bic-cg",)}

TABU = Path(__file__).with_name("tabu.R")


class Run(NamedTuple):
    errors: int  # of the skeleton
    seconds: float


def against_bnlearn(folder: Path) -> Rows:
    yield ["Network", "dicd, errors", "bnlearn, errors", "dicd, s", "bnlearn, s", "Its score"]
    _require_bnlearn()
    pairs = []
    for name in NETWORKS:
        network = folder / "bnlearn" / name
        ours, (theirs, score) = _run_ours(network), _best_tabu(network)
        pairs.append((ours, theirs))
        yield [f"`{name}`", *_cells(ours, theirs), score]
    yield ["Total", *_cells(*map(_total, zip(*pairs, strict=True))), ""]


def _cells(ours: Run, theirs: Run) -> list[object]:
    return [ours.errors, theirs.errors, f"{ours.seconds:.2f}", f"{theirs.seconds:.2f}"]


def _total(runs: tuple[Run, ...]) -> Run:
    return Run(sum(run.errors for run in runs), sum(run.seconds for run in runs))


def _require_bnlearn() -> None:
    load = ["Rscript", "-e", "library(bnlearn)"]
    if not shutil.which("Rscript") or subprocess.run(load, capture_output=True).returncode:
        raise SystemExit(
            "The part `networks` needs R's Rscript on the PATH, with the package bnlearn. Install"
            " conda-forge's r-bnlearn."
        )


@checkpointed
def _run_ours(network: Path) -> Run:
    """The second of two calls is timed, as for bnlearn."""
    discover(network / "data.parquet")
    started = time.perf_counter()
    result = discover(network / "data.parquet")
    seconds = time.perf_counter() - started
    graph = replace(result.graph, lists_all_nodes=False)  # A constant column is left out.
    return Run(evaluate(graph, network / "truth.csv").skeleton.shd, seconds)


@checkpointed
def _best_tabu(network: Path) -> tuple[Run, str]:
    """With the score that makes the fewest errors, and of two such the faster."""
    table = pd.read_parquet(network / "data.parquet")
    table = table.loc[:, table.nunique() > 1]  # bnlearn refuses a constant column.
    factors = list(table.select_dtypes(exclude="number"))
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        data, edges = Path(folder, "data.csv"), Path(folder, "edges.csv")
        table.to_csv(data, index=False)
        for score in SCORES[len(factors) > 0, len(factors) < table.shape[1]]:
            seconds = subprocess.check_output(["Rscript", TABU, data, edges, score, *factors])
            errors = evaluate(edges, network / "truth.csv").skeleton.shd
            runs.append((Run(errors, float(seconds)), score))
    return min(runs)
