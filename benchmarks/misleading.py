"""Misleading tables: the SHD with and without the suggested flag, and false alarms."""

from collections.abc import Callable
from itertools import product
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks import simulations
from benchmarks.tables import Rows, mean
from dicd_cli import Dataset, Simulation, discover, evaluate, read_table, simulate
from dicd_cli.choices import Model, Noise, Shift
from dicd_cli.learners.registry import LEARNERS

REPLICATES = 20
SITES, ROWS, COLUMNS = 5, 300, 8

OUTLIER_DEVIATIONS = -50
CODED_SHARE = 0.02
AUTOCORRELATION = 0.9
GAIN_RANGE = (0.5, 2.0)
UNIT_FACTOR, LEVEL = 18, 10  # as between mmol/L and mg/dL of glucose, for a column of amounts
BATCH_OFFSET = 2

# (environments, rows in each), and the tables for each noise, shift and size.
CLEAN_SIZES = ((2, 30), (30, 10), (5, 200), (3, 3000))
CLEAN_SEEDS = 10

Fault = Callable[[np.ndarray, np.random.Generator], np.ndarray]  # on (sites, rows, columns)


def faults_and_flags() -> Rows:
    yield ["Table", "Flag", "SHD without", "SHD with", "Warned without", "Warned with"]
    sizes = {"variables": COLUMNS, "environments": SITES, "rows": ROWS, "rescale": False}
    linked = simulations.draw(REPLICATES, **sizes)
    unlinked = simulations.draw(REPLICATES, degree=0, **sizes)
    yield _row("Gaussian", linked, _unchanged, transform="rank")
    yield _row("Gaussian", linked, _unchanged, site_scale="free")
    yield _row("Log-normal", linked, _log_normal, transform="rank")
    yield _row("Log-normal", linked, _log_normal, transform="log")
    yield _row("One row at -50 SD", linked, _outlier, transform="rank")
    yield _row("-999 in 2% of the cells", linked, _coded, na=-999)
    yield _row("Independent AR(0.9) columns", unlinked, _autocorrelated, thin=10)
    yield _row("Independent AR(0.9) columns", unlinked, _autocorrelated, thin=15)
    yield _row("Gains of 0.5 to 2 by site", linked, _gains, site_scale="free")
    yield _row("One column times 18 at one site", linked, _other_unit, site_scale="free")
    yield _row("A text column shifts all others", linked, _by_batch, env_col="site,batch")


def false_alarms() -> Rows:
    yield ["Data", "Tables", "Warned, with the true model", "Warned, with `--model linear`"]
    shifts = get_args(Shift)
    yield _alarms("Linear", "linear", _varied(shifts))
    yield _alarms("MLP, networks", "mlp", _varied(shifts, model="mlp"))
    yield _alarms("MLP, sums", "mlp", _varied(shifts, model="mlp", mechanism="sums"))
    yield _alarms("Latent", "latent", _varied((None, "variance", "mean"), model="latent"))
    wide = [{"variables": size, "graph": graph} for size in (30, 100) for graph in ("er", "sf")]
    yield _alarms("Linear, d=30 and 100", "linear", wide)
    presets: dict[str, Model] = {"paper-linear": "linear", "paper-mlp": "mlp", "toy": "linear"}
    for preset, model in presets.items():
        yield _alarms(f"`--preset {preset}`", model, [{"preset": preset}] * 5)


def _varied(shifts: tuple[str | None, ...], **recipe: Any) -> list[dict[str, Any]]:
    return [
        {**recipe, "noise": noise, "shift": shift, "environments": sites, "rows": rows}
        for noise, shift, (sites, rows) in product(get_args(Noise), shifts, CLEAN_SIZES)
    ]


def _alarms(name: str, model: Model, kinds: list[dict[str, Any]]) -> list[object]:
    own = linear = 0
    for seed, arguments in enumerate(kinds * CLEAN_SEEDS, simulations.scope.first_seed):
        dataset = read_table(simulate(seed=seed, **arguments).data, "site")
        own += _is_warned(dataset, model)
        linear += _is_warned(dataset, "linear")
    return [name, len(kinds) * CLEAN_SEEDS, own, linear]


def _is_warned(dataset: Dataset, model: Model) -> bool:
    notes = LEARNERS[model, "refined"].interpret(dataset.note_records)
    return any(each.is_warning for each in notes)


def _row(name: str, sample: list[Simulation], fault: Fault, **flag: Any) -> list[object]:
    tables = [
        _corrupted(simulation, fault, simulations.scope.first_seed + n)
        for n, simulation in enumerate(sample)
    ]
    distances, warned = [], []
    for options in ({}, flag):
        datasets = [read_table(table, **{"env_col": "site", **options}) for table in tables]
        pairs = zip(datasets, sample, strict=True)
        distances.append(
            mean(evaluate(discover(data), simulation).shd for data, simulation in pairs)
        )
        warned.append(f"{sum(_is_warned(data, 'linear') for data in datasets)} of {len(sample)}")
    ((argument, value),) = flag.items()
    return [name, f"`--{argument.replace('_', '-')} {value}`", *distances, *warned]


def _corrupted(simulation: Simulation, fault: Fault, seed: int) -> pd.DataFrame:
    by_site = simulation.data.sort_values("site", kind="stable", ignore_index=True)
    numbers = by_site.drop(columns="site")
    values = fault(numbers.to_numpy().reshape(SITES, ROWS, -1).copy(), np.random.default_rng(seed))
    table = pd.DataFrame(values.reshape(numbers.shape), columns=numbers.columns)
    # Text of two values would be a variable.
    return table.assign(site=by_site["site"], batch=np.resize(list("abcd"), len(table)))


def _unchanged(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return values


def _log_normal(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.exp(values)


def _outlier(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values[rng.integers(SITES), rng.integers(ROWS)] = OUTLIER_DEVIATIONS * values.std(axis=(0, 1))
    return values


def _coded(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(values.shape) < CODED_SHARE, -999, values)


def _autocorrelated(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values[:, 1:] *= np.sqrt(1 - AUTOCORRELATION**2)  # so that the variance stays as it starts
    return lfilter([1], [1, -AUTOCORRELATION], values, axis=1)


def _gains(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return values * np.exp(rng.uniform(*np.log(GAIN_RANGE), (SITES, 1, COLUMNS)))


def _other_unit(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values += LEVEL * values.std(axis=(0, 1))
    values[rng.integers(SITES), :, rng.integers(COLUMNS)] *= UNIT_FACTOR
    return values


def _by_batch(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values[:, 1::2] += BATCH_OFFSET * rng.choice([-1, 1], COLUMNS) * values.std(axis=(0, 1))
    return values
