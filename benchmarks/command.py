"""A whole command in a process of its own, with its time and peak memory."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.checkpoints import checkpointed
from dicd_cli import Graph, Simulation, evaluate

DICD = (sys.executable, "-m", "dicd_cli")

# A child's peak memory starts at its parent's, so a small process stands between the two.
_MEASURE = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Run(NamedTuple):
    seconds: dict[str, float]  # the report's, by stage
    command: float
    megabytes: float
    shd: int
    skeleton_f1: float
    skipped: list[str]  # the stages that a time limit left out


@checkpointed
def run_discover(simulation: Simulation, model: str, device: str, *more: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        simulation.data.to_parquet(table := Path(folder, "data.parquet"))
        return run_discover_on(table, simulation.graph, model, device, *more)


def run_discover_on(table: Path, truth: Graph, model: str, device: str, *more: str) -> Run:
    run = table.with_name("run")
    flags = ("--env-col", "site", "--model", model, "--device", device, "--out", run, "--quiet")
    seconds, megabytes = measured("discover", table, *flags, *more)
    report, scores = json.loads((run / "report.json").read_text()), evaluate(run, truth)
    figures = seconds, megabytes, scores.shd, scores.skeleton.f1
    return Run(report["seconds"], *figures, report["skipped"])


def measured(*arguments: str | Path) -> tuple[float, float]:
    """A command's seconds, and its peak memory in MB."""
    started = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", _MEASURE, *DICD, *arguments])
    return time.perf_counter() - started, int(peak) / 1024
