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
SUBJECT_ROWS, DRIFT = 5, 3  # The drift is in deviations, from the first row to the last.
RATING_CODE_SHARE, EXCEPTION_SHARE, PILED_SHARE = 0.05, 0.02, 0.2

# (environments, rows in each), and the tables for each noise, shift and size.
CLEAN_SIZES = ((2, 30), (30, 10), (5, 200), (3, 3000))
CLEAN_SEEDS = 10

Fault = Callable[[np.ndarray, np.random.Generator], np.ndarray]  # on (sites, rows, columns)
Change = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]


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
    yield _row("Independent AR(0.9) columns", unlinked, _autocorrelated, lags="auto")
    yield _row("Independent columns that drift", unlinked, _drifting, lags="auto")
    yield _row("Independent columns, 5 rows a subject", unlinked, _by_subject, cluster="subject")
    yield _row("Independent columns, each row 5 times", unlinked, _copied, cluster="*")
    yield _row("Gains of 0.5 to 2 by site", linked, _gains, site_scale="free")
    yield _row("One column times 18 at one site", linked, _other_unit, site_scale="free")


def faults_found() -> Rows:
    """Each fault beside the nearest table that is sound, with no sites."""
    yield ["Fault", "Warning", "Found", "Sound table", "Warned of it"]
    sizes = {"variables": COLUMNS, "environments": 1, "rows": SITES * ROWS, "rescale": False}
    tables = [each.data.drop(columns="site") for each in simulations.draw(REPLICATES, **sizes)]

    def warned(code: str, change: Change) -> str:
        rng = np.random.default_rng(simulations.scope.first_seed)
        datasets = (read_table(change(table / table.std(), rng)) for table in tables)
        count = sum(code in {each.code for each in data.note_records} for data in datasets)
        return f"{count} of {len(tables)}"

    for name, code, fault, sound_name, sound in _CASES:
        yield [name, f"`{code}`", warned(code, fault), sound_name, warned(code, sound)]


def _formula(formula: Callable[[Any, Any], Any], noise: float = 0) -> Change:
    """Of two amounts, before they and the result are rounded, and with some exceptions."""

    def change(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        table = 50 * np.exp(table / 4)
        values = formula(table["x1"], table["x2"])
        values += noise * values.std() * rng.normal(size=len(table))
        values = values.mask(rng.random(len(table)) < EXCEPTION_SHARE, rng.permutation(values))
        return table.assign(y=values).round(1)

    return change


def _ratings(low: int, code: int | None = None) -> Change:
    def change(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        answers = (table + (low + 5) / 2).round().clip(low, 5)
        is_coded = rng.random(table.shape) < RATING_CODE_SHARE * (code is not None)
        return answers.mask(is_coded, code or 0)

    return change


def _censored(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return table.assign(x1=table["x1"].clip(upper=table["x1"].quantile(1 - PILED_SHARE)))


def _counts(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return np.exp(table).apply(rng.poisson)


def _joined(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return pd.concat([table, table.sample(frac=0.1, random_state=rng)], ignore_index=True)


def _drift(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return table.add(np.linspace(0, DRIFT, len(table)), axis=0)


def _sorted(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return table.sort_values("x1", ignore_index=True)


def _delayed(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return table.assign(x2=table["x2"] + np.roll(table["x1"], 2) / 2)


def _factorial(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    dose = np.arange(len(table)) % 12
    return (table + rng.normal(size=(12, COLUMNS))[dose] / 2).assign(dose=dose)


def _subjects(spread: float) -> Change:
    def change(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        subjects = rng.permutation(len(table)) // SUBJECT_ROWS
        levels = spread * rng.normal(size=table.shape)[subjects]
        return (table + levels).assign(subject=[f"s{each}" for each in subjects])

    return change


_FORMULAS: dict[str, Callable[[Any, Any], Any]] = {
    "a - b": lambda a, b: a - b,
    "a / b²": lambda a, b: 1000 * a / b**2,
    "a / (a + b)": lambda a, b: 100 * a / (a + b),
    "log a": lambda a, b: 20 * np.log(a),
    "a > 50": lambda a, b: 1.0 * (a > 50),
}
_CASES: list[tuple[str, str, Change, str, Change]] = [
    *(
        (name, "computed-column", _formula(own), "With noise of 0.1 SD", _formula(own, 0.1))
        for name, own in _FORMULAS.items()
    ),
    ("8 beside 1 to 5", "missing-code", _ratings(1, 8), "Counts", _counts),
    ("0 beside 1 to 5", "missing-code", _ratings(1, 0), "Ratings from 0 to 5", _ratings(0)),
    ("A fifth at a ceiling", "piled-values", _censored, "Counts", _counts),
    ("A tenth of the rows twice", "repeated-rows", _joined, "Ratings from 1 to 5", _ratings(1)),
    ("A shared drift", "time", _drift, "Sorted by a column", _sorted),
    ("An effect two rows later", "time", _delayed, "A factorial design", _factorial),
    ("Subjects with levels", "clustered-rows", _subjects(1), "Subjects with none", _subjects(0)),
]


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
    if fault is _by_subject:
        table["subject"] = [f"s{row // SUBJECT_ROWS}" for row in range(len(table))]
    return table.assign(site=by_site["site"])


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


def _drifting(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return values + DRIFT * np.linspace(0, 1, ROWS)[:, None] * values.std(axis=1, keepdims=True)


def _copied(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return values[:, ::SUBJECT_ROWS].repeat(SUBJECT_ROWS, axis=1)


def _by_subject(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return values + _copied(rng.permuted(values, axis=1), rng)


def _gains(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return values * np.exp(rng.uniform(*np.log(GAIN_RANGE), (SITES, 1, COLUMNS)))


def _other_unit(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values += LEVEL * values.std(axis=(0, 1))
    values[rng.integers(SITES), :, rng.integers(COLUMNS)] *= UNIT_FACTOR
    return values
