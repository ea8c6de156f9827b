"""The MLP model's accuracy."""

from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks import simulations, spurious
from benchmarks.accuracy import SIZES, mean_shd
from benchmarks.real_data import DATA_SETS, mean_shd_on_authors_tables
from benchmarks.tables import Rows
from dicd_cli import Simulation, discover, evaluate, simulate

# DICD's rows in Tables 4 and 7 of the paper, and NOTEARS-MLP's in Table 4.
PAPER_SHD = {"er": (19.2, 40.3, 84.4, 226.6), "sf": (16.2, 37.9, 99.3, 228.0)}
PAPER_NOTEARS_SHD = {"er": (23.8, 59.0), "sf": (25.2, 51.0)}

SEEDS = 5
FEWER_SEEDS = 3

SUMS = {"model": "mlp", "mechanism": "sums", "variables": 20}
NETWORKS = {"model": "mlp", "variables": 20}

WEIGHTS = (0, 10)  # of the invariance penalty: the default, and the one that the docs suggest

SPURIOUS = {
    "Hidden causes whose size differs by site": spurious.hidden_sizes,
    "Hidden causes whose sign differs by site": spurious.hidden_signs,
}
SCENARIOS: dict[str, dict[str, Any]] = {
    "`paper-mlp`, ER4": {"preset": "paper-mlp", "variables": 20, "rescale": True},
    "Sines, squares and steps": SUMS,
    "The same, with no edges": SUMS | {"degree": 0},
    "Networks; half of the means shift": NETWORKS | {"shift": "mean"},
    "Networks; 200 rows in all": NETWORKS | {"rows": 40},
    "Linear": {"variables": 20},
}

METHODS: dict[str, dict[str, Any]] = {
    "Default": {},
    "`--invariance 10`": {"invariance": 10},
    "Published": {"method": "published"},
    "Published, `--invariance 0`": {"method": "published", "invariance": 0},
}


def paper_protocol() -> Rows:
    yield ["Mean SHD", *(f"d={size}" for size in SIZES)]
    for graph, reported in PAPER_SHD.items():
        name = f"{graph.upper()}4"
        yield [f"{name}, the paper's figure", *reported]
        samples = (_paper(graph, size, SEEDS if size < 100 else FEWER_SEEDS) for size in SIZES)
        yield [f"{name}, columns rescaled", *(mean_shd(each, model="mlp") for each in samples)]


def penalty() -> Rows:
    yield ["Mean SHD", *(f"`--invariance {weight:g}`" for weight in WEIGHTS)]
    seeds = simulations.scope.seeds(FEWER_SEEDS)
    samples = {name: list(map(draw, seeds)) for name, draw in SPURIOUS.items()}
    samples |= {name: simulations.draw(FEWER_SEEDS, **how) for name, how in SCENARIOS.items()}
    for name, sample in samples.items():
        yield [name, *(mean_shd(sample, model="mlp", invariance=weight) for weight in WEIGHTS)]


def published_method() -> Rows:
    yield ["Mean SHD", "DICD", "The paper's", "`--invariance 0`", "The paper's NOTEARS-MLP"]
    for graph, reported in PAPER_SHD.items():
        for size, dicd, notears in zip(SIZES, reported, PAPER_NOTEARS_SHD[graph], strict=False):
            sample = _paper(graph, size, FEWER_SEEDS, rescale=False)
            on, off = (
                mean_shd(sample, model="mlp", method="published", invariance=weight)
                for weight in (None, 0)
            )
            yield [f"{graph.upper()}4, d={size}", on, dicd, off, notears]


def real_data(folder: Path) -> Rows:
    yield ["SHD / F1", *(f"`--invariance {weight:g}`" for weight in WEIGHTS)]
    for name, (file, env_col, truth) in DATA_SETS.items():
        row, path = [f"`{name}`"], folder / name / file
        for weight in WEIGHTS:
            fits = (
                discover(path, env_col, model="mlp", targets="none", invariance=weight, seed=seed)
                for seed in range(FEWER_SEEDS)
            )
            scores = [evaluate(fit, folder / name / truth) for fit in fits]
            row.append(f"{fmean(s.shd for s in scores):.1f} / {fmean(s.f1 for s in scores):.2f}")
        yield [*row]


def authors_data(folder: Path) -> Rows:
    yield ["Mean SHD", *METHODS]
    for graph in ("ER4", "SF4"):
        tables = folder / "dicd_authors" / f"nonlinear_10_{graph}_mlp"
        scores = (
            mean_shd_on_authors_tables(tables, model="mlp", **how) for how in METHODS.values()
        )
        yield [f"{graph}, d=10", *scores]


def colored_mnist(folder: Path) -> Rows:
    digits = folder / "mnist" / "mnist_8x8.parquet"
    simulation = simulate(preset="colored-mnist", digits=digits, seed=simulations.scope.first_seed)
    yield ["Method", "SHD", "Edges"]
    for name, how in METHODS.items():
        groups = {"digit": "px_*", "image": "image_*"}
        graph = discover(simulation.data, "site", group=groups, model="mlp", **how).graph
        edges = ", ".join(f"{edge.source} → {edge.target}" for edge in graph.edges)
        yield [name, evaluate(graph, simulation).shd, edges or "none"]


def _paper(graph: str, size: int, count: int, rescale: bool = True) -> list[Simulation]:
    return simulations.draw(count, preset="paper-mlp", graph=graph, variables=size, rescale=rescale)
