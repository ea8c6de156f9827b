"""`dicd root-cause` on planted changes and on a simulated plant, beside a z-score and DoWhy."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import dowhy_peer, simulations
from benchmarks.tables import Rows
from dicd_cli import Simulation, discover, root_cause

HEALTHY_ROWS, NEW_ROWS = 1000, 200
TABLES, CHANGES_PER_TABLE = 20, 5

# By kind and amount, with the rows of the new table.
CHANGES = {
    "Level, by 1 deviation": ("level", 1, NEW_ROWS),
    "Spread, doubled": ("spread", 2, NEW_ROWS),
    "Slope, by 1 deviation for one of the parent": ("slope", 1, NEW_ROWS),
    "Level, by 5 deviations, in one row": ("level", 5, 1),
}

# Where each fault should show first. They are model-labelled, from the process's description.
FAULTS = {4: {"xmv10", "xmeas9"}, 6: {"xmeas1", "xmv3"}, 14: {"xmv10", "xmeas9", "xmeas21"}}


def split(simulation: Simulation) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The healthy rows of every site, and the other rows of the first."""
    table = simulation.data
    is_healthy = table.groupby("site").cumcount() < HEALTHY_ROWS
    return table[is_healthy], table[~is_healthy & (table["site"] == table["site"].iloc[0])]


def planted(
    simulation: Simulation, kind: str, amount: float, rng: np.random.Generator
) -> tuple[str, pd.DataFrame]:
    """A random variable, and the other rows once its mechanism has changed."""
    names, weights, new = (
        list(simulation.graph.nodes),
        simulation.graph.weights(),
        split(simulation)[1],
    )
    noise = new[names].to_numpy() @ (np.eye(len(names)) - weights)
    place = rng.choice(np.flatnonzero(weights.any(axis=0) | (kind != "slope")))
    own = noise[:, place]
    if kind == "level":
        own += rng.choice([-amount, amount]) * own.std()
    elif kind == "spread":
        own += (amount - 1) * (own - own.mean())
    else:
        parent = new[names[rng.choice(np.flatnonzero(weights[:, place]))]]
        own += amount * own.std() * ((parent - parent.mean()) / parent.std()).to_numpy()
    values = noise @ np.linalg.inv(np.eye(len(names)) - weights)
    return names[place], new.assign(**dict(zip(names, values.T, strict=True)))


def z_scores(healthy: pd.DataFrame, new: pd.DataFrame) -> pd.Series:
    return ((new.mean() - healthy.mean()) / healthy.std()).abs()


def planted_changes() -> Rows:
    yield ["Ranked first", "dicd", "z-score", "DoWhy"]
    yield from _planted_in("", CHANGES)
    sparse = {"Level, by 1 deviation": ("level", 1, NEW_ROWS)}
    yield from _planted_in(", with one site and 50 edges", sparse, environments=1, degree=1)


def _planted_in(label: str, changes: dict[str, tuple[str, int, int]], **recipe: int) -> Rows:
    sample = simulations.draw(TABLES, variables=50, rows=HEALTHY_ROWS + NEW_ROWS, **recipe)
    runs = [discover(split(each)[0], "site") for each in sample]
    for name, (kind, amount, rows) in changes.items():
        hits, rng = [], np.random.default_rng(simulations.scope.first_seed)
        for simulation, run in list(zip(sample, runs, strict=True)) * CHANGES_PER_TABLE:
            origin, new = planted(simulation, kind, amount, rng)
            healthy, new = split(simulation)[0], new.head(rows)
            tables = [x[x["site"].isin(new["site"])].drop(columns="site") for x in (healthy, new)]
            firsts = [
                root_cause(run, new).ranking[0].variable,
                z_scores(*tables).idxmax(),
                dowhy_peer.anomaly_scores(run.graph, *tables).idxmax(),
            ]
            hits.append([first == origin for first in firsts])
        yield [name + label, *(f"{share:.0%}" for share in np.mean(hits, axis=0))]
    sizes = [root_cause(run, split(each)[1]).size for run, each in zip(runs, sample, strict=True)]
    yield [f"No change{label}: the largest size", f"{max(sizes):.2f}", "", ""]


def tennessee(folder: Path) -> Rows:
    yield ["Rank of the expected variable", "dicd", "Its largest size", "z-score", "DoWhy"]
    healthy = pd.read_parquet(folder / "tennessee/baseline.parquet")
    run = discover(healthy, lags=1)
    for fault, expected in FAULTS.items():
        new = pd.read_parquet(folder / f"tennessee/fault_{fault}.parquet")
        found = root_cause(run, new)
        scores = z_scores(healthy, new), dowhy_peer.anomaly_scores(run.graph, healthy, new)
        orders = [[each.variable for each in found.ranking]]
        orders += [list(each.sort_values(ascending=False).index) for each in scores]
        ours, *others = (1 + min(map(order.index, expected)) for order in orders)
        yield [f"Fault {fault}", ours, f"{found.size:.1f}", *others]
    size = root_cause(run, folder / "tennessee/normal.parquet").size
    yield ["Another healthy run", "", f"{size:.1f}", "", ""]
