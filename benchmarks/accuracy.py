"""The linear model's mean SHD on simulated data."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import simulations
from benchmarks.methods import ours
from benchmarks.tables import Rows, mean
from dicd_cli import Simulation, discover, evaluate

SIZES = (10, 20, 50, 100)

# DICD's rows in Tables 2 and 6 of the paper.
PAPER_SHD = {"er": (4.9, 19.7, 82.0, 133.9), "sf": (2.3, 22.1, 53.7, 61.9)}

ONE_SITE = {"variables": 20, "environments": 1, "rows": 1000}
SCENARIOS: dict[str, dict[str, Any]] = {
    "Every variance shifts; d=10, 40 edges": {"variables": 10, "degree": 4, "shifted": 1},
    "Every variance shifts; d=50, 50 edges": {"variables": 50, "degree": 1, "shifted": 1},
    "Half of the variances shift; d=20, 40 edges": {"variables": 20},
    "The same, with exponential noise": {"variables": 20, "noise": "exponential"},
    "The same, with 30 sites of 10 rows": {"variables": 20, "environments": 30, "rows": 10},
    "Half of the means shift": {"variables": 20, "shift": "mean"},
    "Hard interventions on half": {"variables": 20, "shift": "hard"},
    "One site of 1,000 rows": ONE_SITE,
    "One site, with exponential noise": ONE_SITE | {"noise": "exponential"},
    "One site, with uniform noise": ONE_SITE | {"noise": "uniform"},
}


def paper_protocol() -> Rows:
    for_each_size = [f"d={size}" for size in SIZES]
    yield ["Mean SHD", *for_each_size]
    for graph, reported in PAPER_SHD.items():
        name = f"{graph.upper()}4"
        yield [f"{name}, the paper's figure", *reported]
        yield [f"{name}, default, columns rescaled", *_by_size(graph, rescale=True)]
        yield [f"{name}, `--units shared`", *_by_size(graph, rescale=False, units="shared")]


def published_method() -> Rows:
    yield ["Mean SHD", *(f"d={size}" for size in SIZES)]
    for graph in PAPER_SHD:
        name = f"{graph.upper()}4"
        yield [f"{name}, penalty on", *_by_size(graph, rescale=False, method="published")]
        yield [
            f"{name}, `--invariance 0`",
            *_by_size(graph, rescale=False, method="published", invariance=0),
        ]


def kinds_of_shift() -> Rows:
    yield ["Data", "Mean SHD"]
    for name, arguments in SCENARIOS.items():
        yield [name, mean_shd(simulations.draw(10, **arguments))]


def invariance() -> Rows:
    yield ["Data", "Same edges after rescaling, shifting and reordering"]
    for size in SIZES:
        sample = [
            each
            for graph in PAPER_SHD
            for each in simulations.paper_linear(graph, size, False, most=5)
        ]
        same = sum(_is_invariant(each.data) for each in sample)
        yield [f"ER4 and SF4, d={size}", f"{same} of {len(sample)}"]


def _is_invariant(table: pd.DataFrame) -> bool:
    changed = _rescaled_and_shuffled(table)
    return evaluate(discover(changed, "site"), discover(table, "site")).shd == 0


def _rescaled_and_shuffled(table: pd.DataFrame) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    numbers = table.drop(columns="site")
    width = numbers.shape[1]
    numbers = (numbers + rng.uniform(-100, 100, width)) * 10 ** rng.uniform(-3, 3, width)
    shuffled = numbers.assign(site=table["site"]).sample(frac=1, random_state=rng)
    return shuffled.sample(frac=1, axis="columns", random_state=rng)


def _by_size(graph: str, rescale: bool, **settings: Any) -> list[str]:
    return [mean_shd(simulations.paper_linear(graph, size, rescale), **settings) for size in SIZES]


def mean_shd(sample: Iterable[Simulation], **settings: Any) -> str:
    return mean(
        evaluate(ours(**settings)(simulation.data).graph, simulation).shd for simulation in sample
    )
