"""Seconds beside the peers, on the same tables in the same run. Run it on an idle machine."""

import os
import subprocess
import sys
import tempfile
import time
from statistics import fmean, median

from benchmarks import peers, simulations
from benchmarks.command import DICD
from benchmarks.methods import Run, ours, peer, run_all
from benchmarks.tables import Rows, mean
from dicd_cli import Simulation, evaluate

REPLICATES = 3

# The kind, the edges for each variable, and the variables.
GRAPHS = [("er", 2, 10), ("er", 4, 10), ("sf", 8, 20), ("er", 8, 20), ("er", 4, 50), ("sf", 4, 50)]

LIBRARIES = "import numba, pyarrow, rich, typer"


def against_flop() -> Rows:
    yield ["Seconds / CPDAG SHD", "dicd", "`--confounders none`", "FLOP"]
    for graph, degree, size in GRAPHS:
        arguments = {"graph": graph, "degree": degree, "variables": size, "rescale": True}
        sample = simulations.draw(REPLICATES, preset="paper-linear", **arguments)
        ours()(sample[0].data[::2])  # so that nothing is left to load
        methods = ours(), ours(confounders="none"), peer(peers.flop)
        sides = [run_all(each, sample) for each in methods]
        yield [f"{graph.upper()}{degree}, d={size}", *(_cell(sample, side) for side in sides)]


def start_up() -> Rows:
    yield ["Whole command", "Seconds"]
    yield [f"`{LIBRARIES}`", _median_seconds(sys.executable, "-c", LIBRARIES)]
    yield ["`dicd --help`", _median_seconds(*DICD, "--help")]
    with tempfile.TemporaryDirectory() as folder:
        command = (*DICD, "discover", "--env-col", "site", "--out", f"{folder}/run")
        for name, kinds in (("continuous", {}), ("mixed", {"kinds": "mixed"})):
            table, cache = f"{folder}/{name}.csv", f"{folder}/{name}"
            simulations.draw(1, variables=10, **kinds)[0].data.to_csv(table, index=False)
            first = _seconds(*command, table, NUMBA_CACHE_DIR=cache)
            later = _median_seconds(*command, table, NUMBA_CACHE_DIR=cache)
            yield [f"`discover` on 10 {name} variables", later]
            yield ["The same as a first run, which compiles", f"{first:.1f}"]


def _cell(sample: list[Simulation], runs: list[Run] | str) -> str:
    if isinstance(runs, str):
        return runs
    pairs = zip(runs, sample, strict=True)
    errors = mean(evaluate(run.graph, simulation).cpdag_shd for run, simulation in pairs)
    return f"{fmean(run.seconds for run in runs):.3f} / {errors}"


def _median_seconds(*command: str, **variables: str) -> str:
    return f"{median(_seconds(*command, **variables) for _ in range(9)):.2f}"


def _seconds(*command: str, **variables: str) -> float:
    started = time.perf_counter()
    subprocess.run(command, env=os.environ | variables, check=True, capture_output=True)
    return time.perf_counter() - started
