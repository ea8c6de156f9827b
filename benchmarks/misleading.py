"""Tables that mislead the linear model: what each fault costs, and what its flag wins back."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks import worlds
from benchmarks.tables import Rows, mean
from dicd_cli import Simulation, discover, evaluate, read_table

WORLDS = 20
SITES, ROWS, COLUMNS = 5, 300, 8

OUTLIER_DEVIATIONS = -50
CODED_SHARE = 0.02
AUTOCORRELATION = 0.9
GAIN_RANGE = (0.5, 2.0)

Fault = Callable[[np.ndarray, np.random.Generator], np.ndarray]  # on (sites, rows, columns)


def faults_and_flags() -> Rows:
    yield ["Table", "Flag", "SHD without", "SHD with", "Warned without", "Warned with"]
    sizes = {"variables": COLUMNS, "environments": SITES, "rows": ROWS, "rescale": False}
    linked, unlinked = worlds.worlds(WORLDS, **sizes), worlds.worlds(WORLDS, degree=0, **sizes)
    yield _row("Gaussian", linked, _unchanged, transform="rank")
    yield _row("Gaussian", linked, _unchanged, site_scale="free")
    yield _row("Log-normal", linked, _log_normal, transform="rank")
    yield _row("Log-normal", linked, _log_normal, transform="log")
    yield _row("One row at -50 deviations", linked, _outlier, transform="rank")
    yield _row("-999 in 2% of the cells", linked, _coded, na=-999)
    yield _row("Independent AR(0.9) columns", unlinked, _in_time, thin=10)
    yield _row("Independent AR(0.9) columns", unlinked, _in_time, thin=15)
    yield _row("Gains of 0.5 to 2 by site", linked, _gains, site_scale="free")


def _row(name: str, sample: list[Simulation], fault: Fault, **flag: Any) -> list[object]:
    tables = [_spoiled(world, fault, worlds.FIRST_SEED + n) for n, world in enumerate(sample)]
    distances, warned = [], []
    for options in ({}, flag):
        datasets = [read_table(table, "site", **options) for table in tables]
        pairs = zip(datasets, sample, strict=True)
        distances.append(mean(evaluate(discover(data), world).shd for data, world in pairs))
        warned.append(f"{sum(bool(data.findings) for data in datasets)} of {len(sample)}")
    ((argument, value),) = flag.items()
    return [name, f"`--{argument.replace('_', '-')} {value}`", *distances, *warned]


def _spoiled(world: Simulation, fault: Fault, seed: int) -> pd.DataFrame:
    numbers = world.data.drop(columns="site")
    values = fault(numbers.to_numpy().reshape(SITES, ROWS, -1).copy(), np.random.default_rng(seed))
    table = pd.DataFrame(values.reshape(numbers.shape), columns=numbers.columns)
    return table.assign(site=world.data["site"])


def _unchanged(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return values


def _log_normal(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.exp(values)


def _outlier(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values[rng.integers(SITES), rng.integers(ROWS)] = OUTLIER_DEVIATIONS * values.std(axis=(0, 1))
    return values


def _coded(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(values.shape) < CODED_SHARE, -999, values)


def _in_time(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values[:, 1:] *= np.sqrt(1 - AUTOCORRELATION**2)  # so that the variance stays as it starts
    return lfilter([1], [1, -AUTOCORRELATION], values, axis=1)


def _gains(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return values * np.exp(rng.uniform(*np.log(GAIN_RANGE), (SITES, 1, COLUMNS)))
