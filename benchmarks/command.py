"""A whole `dicd discover` in a process of its own, with its time and peak memory."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks.speed import DICD
from dicd_cli import Simulation, evaluate


class Run(NamedTuple):
    seconds: dict[str, float]  # the report's, by stage
    command: float
    megabytes: float
    shd: int


def devices() -> tuple[str, ...]:
    return ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",)


def run_discover(world: Simulation, model: str, device: str) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        table, run = Path(folder, "data.parquet"), Path(folder, "run")
        world.data.to_parquet(table)
        flags = ("--env-col", "site", "--model", model, "--device", device, "--out", run, "--quiet")
        started = time.perf_counter()
        process = subprocess.Popen([*DICD, "discover", table, *flags], stdout=subprocess.DEVNULL)
        usage = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - started
        stages = json.loads((run / "report.json").read_text())["seconds"]
        return Run(stages, seconds, usage.ru_maxrss / 1024, evaluate(run, world).shd)
