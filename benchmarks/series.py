"""Lagged graphs of time series, beside PCMCI+ and VARLiNGAM."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import peers, simulations
from benchmarks.dependent import arrows, compare, fit, warm_up
from benchmarks.methods import Method, Run, peer, run_all
from benchmarks.tables import Rows, mean
from dicd_cli import Simulation, load_graph

LAGS = 2
SIZE = {
    "variables": 12,
    "degree": 1.5,
    "lags": LAGS,
    "autocorrelation": 0.9,
    "environments": 3,
    "rows": 600,
}

NONLINEAR = "Nonlinear, with `--model mlp`"
WORLDS: dict[str, dict[str, Any]] = {
    "12 series, 3 sites of 600 steps": SIZE,
    # The peers assume sites that are alike, and VARLiNGAM noise that is far from Gaussian.
    "Sites alike, uniform noise": SIZE | {"shifted": 0, "noise": "uniform"},
    "A shared trend and a cycle": SIZE | {"trend": 3, "cycle": 24},
    NONLINEAR: SIZE | {"model": "mlp"},
}
REPLICATES = dict.fromkeys(WORLDS, 10) | {NONLINEAR: 3}
WALKS = 10

PEERS = {"PCMCI+": peers.pcmci_plus, "VARLiNGAM": peers.var_lingam}
SECONDS_FOR_A_PEER = 600
PUBLIC_LAGS = 3  # for the peers, since no true lag is known


def random_walks(count: int) -> list[Simulation]:
    """Ten of them, independent, on the sites and steps of `SIZE`."""
    sample = simulations.draw(count, **SIZE | {"variables": 10, "degree": 0, "autocorrelation": 0})
    for each in sample:
        steps = each.data.drop(columns="time").groupby("site").cumsum()
        each.data[list(steps)] = steps
    return sample


def accuracy() -> Rows:
    """The peers are told the true longest lag, and dicd is not."""
    yield ["F1 / skeleton F1 / false edges / seconds", "dicd", *PEERS]
    warm_up()
    for name, world in WORLDS.items():
        sample = simulations.draw(REPLICATES[name], **world)
        yield [name, *_compared(sample, model=world.get("model", "linear"))]
    yield ["10 independent random walks", *_compared(random_walks(WALKS))]


def public_data(folder: Path) -> Rows:
    """Summary graphs, in which an arrow stands for an effect at any lag."""
    yield ["Precision / recall / F1 / skeleton F1 / seconds", "dicd", *PEERS]
    warm_up()
    for name in ("netsim", "storm"):
        table = pd.read_parquet(folder / "series" / name / "data.parquet")
        truth = load_graph(folder / "series" / name / "truth.csv")
        cells = []
        for run in (fit(table), *(run(_for_peers(table)) for run in _peers(PUBLIC_LAGS))):
            if isinstance(run, str):
                cells.append(run)
                continue
            shares = (f"{share:.2f}" for share in compare(run.graph, truth, summary=True)[:4])
            cells.append(" / ".join([*shares, f"{run.seconds:.1f}"]))
        yield [f"`{name}`", *cells]


def made_null(folder: Path) -> Rows:
    """Each column keeps its own dependence, and loses that on the others."""
    yield ["False edges", "Without the flags", "With them"]
    rng = np.random.default_rng(simulations.scope.first_seed)
    scans = pd.read_parquet(folder / "series" / "netsim" / "data.parquet")
    storm = pd.read_parquet(folder / "series" / "storm" / "data.parquet").drop(columns="time")

    def shuffled(steps: int) -> pd.DataFrame:
        table = scans[scans["time"] < steps].sort_values(["subject", "time"], ignore_index=True)
        for name in table.columns.drop(["subject", "time"]):
            table[name] = rng.permutation(table[name].to_numpy().reshape(-1, steps)).ravel()
        return table

    half = len(storm) // 2
    starts = zip(
        storm, rng.permutation(np.linspace(0, half, storm.shape[1], dtype=int)), strict=True
    )
    shifted = pd.DataFrame({name: storm[name].to_numpy()[at : at + half] for name, at in starts})
    tables = {
        "`netsim`'s first 12 steps, as replicates": shuffled(12).drop(columns="time"),
        "`netsim`": shuffled(200),
        "`storm`": shifted.assign(time=np.arange(half)),
    }
    for name, table in tables.items():
        plain = table.drop(columns=["subject", "time"], errors="ignore")
        yield [name, *(len(arrows(fit(each).graph)) for each in (plain, table))]


def _compared(sample: list[Simulation], **settings: Any) -> list[str]:
    plain = [replace(each, data=_for_peers(each.data)) for each in sample]
    ours = [fit(each.data, **settings) for each in sample]
    return [_cell(runs, sample) for runs in (ours, *(run_all(x, plain) for x in _peers(LAGS)))]


def _peers(lags: int) -> list[Method]:
    return [peer(each, SECONDS_FOR_A_PEER, lags=lags) for each in PEERS.values()]


def _for_peers(table: pd.DataFrame) -> pd.DataFrame:
    """The rows are already in order. Each series becomes a site."""
    series = table.get("subject", table.get("site", "only"))
    values = table.drop(columns=["site", "subject", "time"], errors="ignore").astype(float)
    return values.assign(site=series).astype({"site": str})


def _cell(runs: list[Run] | str, sample: list[Simulation]) -> str:
    if isinstance(runs, str):
        return runs
    found = [compare(run.graph, each.graph) for run, each in zip(runs, sample, strict=True)]
    f1s = [mean((each.f1 for each in found), 2), mean((each.skeleton_f1 for each in found), 2)]
    rest = mean(each.false_edges for each in found), mean(run.seconds for run in runs)
    return " / ".join([*(f1s if sample[0].graph.edges else "––"), *rest])
