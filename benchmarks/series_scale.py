"""Whole commands on wide and on long series. Run it on an idle machine."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import simulations
from benchmarks.command import run_discover_on
from benchmarks.dependent import warm_up
from benchmarks.tables import Rows
from dicd_cli import Graph, Simulation

LAGS = 3
WORLD = {"degree": 1.5, "lags": LAGS, "autocorrelation": 0.9, "environments": 1, "rescale": False}
SIZES = ((50, 10_000), (50, 100_000), (10, 5_000_000))  # series and steps

# A longer series is worked out in blocks side by side. Each first runs through the noise that
# precedes it, for long enough that the blocks join to within rounding.
MOST_SIMULATED, BLOCK_STEPS, OVERLAP = 100_000, 5000, 1000


def by_size() -> Rows:
    yield [f"Series × steps, {LAGS} lags", "Read, s", "Fit, s", "Command, s", "MB", "SHD"]
    warm_up()
    for variables, steps in SIZES:
        drawn = long_series(variables, steps)
        with tempfile.TemporaryDirectory() as folder:
            drawn.data.to_parquet(path := Path(folder, "data.parquet"))
            flags = ("--time", "time", "--lags", str(LAGS))
            run = run_discover_on(path, drawn.graph, "linear", "cpu", *flags)
        seconds = (f"{x:.1f}" for x in (run.seconds["read"], run.seconds["fit"], run.command))
        yield [f"{variables} × {steps:,}", *seconds, f"{run.megabytes:.0f}", run.shd]


def long_series(variables: int, steps: int) -> Simulation:
    (drawn,) = simulations.draw(1, variables=variables, rows=min(steps, MOST_SIMULATED), **WORLD)
    if steps <= MOST_SIMULATED:
        return drawn
    values = drawn.data.drop(columns=["site", "time"])
    table = pd.DataFrame(_lengthened(values.to_numpy(), drawn.graph, steps), columns=values.columns)
    table.insert(0, "time", np.arange(1, steps + 1))
    table.insert(0, "site", pd.Categorical.from_codes(np.zeros(steps, np.int8), ["site1"]))
    return Simulation(table, drawn.graph)


def _lengthened(values: np.ndarray, graph: Graph, steps: int) -> np.ndarray:
    """A new series with the graph's weights, and with noise as large as that of `values`."""
    variables = values.shape[1]
    weights = graph.weights()[:, :variables]
    unrolled = np.hstack([values[LAGS - lag : len(values) - lag] for lag in range(LAGS + 1)])
    deviations = (values[LAGS:] - unrolled @ weights).std(axis=0)
    mixing = np.linalg.inv(np.eye(variables) - weights[:variables])
    series = np.random.default_rng(simulations.scope.first_seed).standard_normal((steps, variables))
    starts = np.arange(0, steps, BLOCK_STEPS)
    past = np.zeros((len(starts), LAGS * variables))
    for step in range(-OVERLAP, BLOCK_STEPS):
        now = (past @ weights[variables:] + series[starts + step] * deviations) @ mixing
        past = np.hstack([now, past[:, :-variables]])
        if step >= 0:
            series[starts + step] = now
    return series
