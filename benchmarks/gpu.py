"""Whole commands on a GPU and on two threads of the CPU. `make test-gpu` runs it.

A learner's rows lie on both sides of the size from which `--device auto` takes the GPU.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage
from sklearn.datasets import load_digits

from benchmarks import simulations
from benchmarks.command import measured
from benchmarks.tables import Rows, markdown_lines
from dicd_cli import Graph, evaluate

DEVICES = ("cuda", "cpu")
IMAGES, SIDE = 5_000, 28

# The flags, and the simulation.
CASES: list[tuple[str, dict[str, Any]]] = [
    *(("--model mlp", {"preset": "paper-mlp", "variables": size}) for size in (20, 50, 100, 200)),
    ("--model mlp --method published", {"preset": "paper-mlp", "variables": 5, "degree": 1}),
    *(("--method published", {"preset": "paper-linear", "variables": size}) for size in (20, 80)),
    *(("--model latent", {"model": "latent", "shape": shape}) for shape in ("3,4", "8,5,5")),
    ("--model latent --method published", {"model": "latent", "shape": "3,4"}),
]


def beside_the_cpu() -> Rows:
    yield ["Fit, s / command, s / SHD", "Columns", "GPU", "CPU"]
    for flags, table, truth in _tables():
        cells = (_cell(table, truth, *flags.split(), "--device", each) for each in DEVICES)
        yield [f"`{flags}`", table.shape[1] - ("site" in table), *cells]


def _tables() -> Iterator[tuple[str, pd.DataFrame, Graph | None]]:
    for flags, arguments in CASES:
        (simulation,) = simulations.draw(1, **arguments)
        yield flags, simulation.data, simulation.graph
    # scikit-learn's small digits, enlarged and repeated. The time does not depend on the content.
    digits = ndimage.zoom(load_digits().images, (1, SIDE / 8, SIDE / 8), order=1)
    pixels = np.resize(digits, (IMAGES, SIDE * SIDE))
    pixels += np.random.default_rng(0).random(pixels.shape)
    yield f"--model latent --image-shape {SIDE}x{SIDE}", pd.DataFrame(pixels).add_prefix("p"), None


def _cell(table: pd.DataFrame, truth: Graph | None, *flags: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(file := Path(folder, "data.parquet"))
        run, sites = Path(folder, "run"), ("--env-col", "site") * ("site" in table)
        seconds, _ = measured("discover", file, *sites, *flags, "--out", run, "--quiet")
        fit = json.loads((run / "report.json").read_text())["seconds"]["fit"]
        return f"{fit:.1f} / {seconds:.1f} / {evaluate(run, truth).shd if truth else '–'}"


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "2"
    rows = beside_the_cpu()
    print(*markdown_lines([header := next(rows)]), sep="\n")
    for row in rows:
        print(markdown_lines([header, row])[-1], flush=True)
