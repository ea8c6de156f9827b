"""Seconds beside the peers, on the same tables in the same run. Run it on an idle machine."""

import itertools
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

from benchmarks import peers, simulations
from benchmarks.command import DICD
from benchmarks.methods import Run, ours, peer, run_all
from benchmarks.tables import Rows, mean
from dicd_cli import Simulation, evaluate
from dicd_cli.learners.settings import USUAL_RESTARTS

REPLICATES = 3


def against_flop() -> Rows:
    yield ["Data", "Restarts", "dicd, s", "FLOP, s", "Ratio", "dicd, CPDAG SHD", "FLOP, CPDAG SHD"]
    for size, graph in itertools.product((50, 100), ("er", "sf")):
        sample = simulations.paper_linear(graph, size, rescale=True, most=REPLICATES)
        for restarts in (0, USUAL_RESTARTS):
            methods = ours(restarts=restarts), peer(peers.flop, restarts=restarts)
            sides = [run_all(each, sample) for each in methods]
            yield [f"{graph.upper()}4, d={size}", restarts, *_compared(sample, sides)]


def start_up() -> Rows:
    yield ["Wait", "Seconds"]
    yield ["`dicd --help`, median of 9", f"{median(_time_command('--help') for _ in range(9)):.2f}"]
    with tempfile.TemporaryDirectory() as folder:
        table, run = Path(folder, "data.parquet"), Path(folder, "run")
        simulations.paper_linear("er", 50, rescale=True, most=1)[0].data.to_parquet(table)
        command = ("discover", str(table), "--env-col", "site", "--out", str(run))
        _time_command(*command, NUMBA_CACHE_DIR=folder)
        setup = json.loads((run / "report.json").read_text())["seconds"]["setup"]
        yield ["Compiling, on the first run", f"{setup:.1f}"]
        seconds = _time_command(*command, NUMBA_CACHE_DIR=folder)
        yield ["The whole `discover` command at d=50, on a later run", f"{seconds:.1f}"]


def _compared(sample: list[Simulation], sides: list[list[Run] | str]) -> list[str]:
    if reasons := [side for side in sides if isinstance(side, str)]:
        return ["", reasons[0], "", "", ""]
    own, theirs = (fmean(run.seconds for run in side) for side in sides)
    errors = (
        mean(
            evaluate(run.graph, simulation).cpdag_shd
            for run, simulation in zip(side, sample, strict=True)
        )
        for side in sides
    )
    return [f"{own:.2f}", f"{theirs:.2f}", f"{own / theirs:.2f}", *errors]


def _time_command(*arguments: str, **variables: str) -> float:
    started = time.perf_counter()
    subprocess.run([*DICD, *arguments], env=os.environ | variables, check=True, capture_output=True)
    return time.perf_counter() - started
