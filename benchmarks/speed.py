"""Seconds beside the peers, on the same tables in the same run. Run it on an idle machine."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median
from typing import Any

from benchmarks import peers, worlds
from benchmarks.tables import Rows, mean
from dicd_cli import Graph, Simulation, discover, evaluate
from dicd_cli.learners.linear.settings import USUAL_RESTARTS

WORLDS_PER_ROW = 3

DICD = (sys.executable, "-m", "dicd_cli")

Run = tuple[Graph, float]


def against_flop() -> Rows:
    yield ["World", "Restarts", "dicd, s", "FLOP, s", "Ratio", "dicd, CPDAG SHD", "FLOP, CPDAG SHD"]
    for size, graph in itertools.product((50, 100), ("er", "sf")):
        sample = worlds.paper_worlds(graph, size, rescale=True, most=WORLDS_PER_ROW)
        for restarts in (0, USUAL_RESTARTS):
            runs = [
                (_ours(w, restarts=restarts), peers.flop(w.data.drop(columns="site"), restarts))
                for w in sample
            ]
            yield [f"{graph.upper()}4, d={size}", restarts, *_compared(sample, runs, "cpdag_shd")]


def against_dagma() -> Rows:
    yield ["World", "Published, s", "dagma, s", "Ratio", "Published, SHD", "dagma, SHD"]
    for size, graph in itertools.product((10, 50), ("er", "sf")):
        sample = worlds.paper_worlds(graph, size, rescale=False, most=WORLDS_PER_ROW)
        runs = [
            (_ours(w, method="published", device="cpu"), peers.dagma(w.data.drop(columns="site")))
            for w in sample
        ]
        yield [f"{graph.upper()}4, d={size}", *_compared(sample, runs, "shd")]


def start_up() -> Rows:
    yield ["Wait", "Seconds"]
    yield ["`dicd --help`, median of 9", f"{median(_time_command('--help') for _ in range(9)):.2f}"]
    with tempfile.TemporaryDirectory() as folder:
        table, run = Path(folder, "data.parquet"), Path(folder, "run")
        worlds.paper_worlds("er", 50, rescale=True, most=1)[0].data.to_parquet(table)
        command = ("discover", str(table), "--env-col", "site", "--out", str(run))
        _time_command(*command, NUMBA_CACHE_DIR=folder)
        setup = json.loads((run / "report.json").read_text())["seconds"]["setup"]
        yield ["Compiling, on the first run", f"{setup:.1f}"]
        seconds = _time_command(*command, NUMBA_CACHE_DIR=folder)
        yield ["The whole `discover` command at d=50, on a later run", f"{seconds:.1f}"]


def _ours(world: Simulation, **settings: Any) -> Run:
    result = discover(world.data, "site", **settings)
    # A peer's time includes its covariance matrix, which we make while reading.
    return result.graph, result.report["seconds"]["read"] + result.report["seconds"]["fit"]


def _compared(sample: list[Simulation], runs: list[tuple[Run, Run]], metric: str) -> list[str]:
    sides = list(zip(*runs, strict=True))
    ours, theirs = (fmean(seconds for _, seconds in side) for side in sides)
    errors = (
        mean(getattr(evaluate(g, w), metric) for (g, _), w in zip(side, sample, strict=True))
        for side in sides
    )
    return [f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}", *errors]


def _time_command(*arguments: str, **variables: str) -> float:
    started = time.perf_counter()
    subprocess.run([*DICD, *arguments], env=os.environ | variables, check=True, capture_output=True)
    return time.perf_counter() - started
