"""Whether the arrows marked `identified` are right: on real tables, and under a wrong model."""

import json
from collections import Counter
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import peers, simulations
from benchmarks.methods import peer
from benchmarks.real_data import DATA_SETS
from benchmarks.tables import Rows, share
from dicd_cli import Edge, Graph, discover, load_graph, read_table

REPLICATES = 20

PEERS = {"PC": peers.pc, "FCI": peers.fci, "DirectLiNGAM": peers.direct_lingam}

SCENARIOS: dict[str, dict[str, Any]] = {
    "Linear, variances shift": {},
    "Linear, means shift": {"shift": "mean"},
    "Linear, hard interventions": {"shift": "hard", "shifted": 0.2},
    "Linear, exponential noise": {"noise": "exponential"},
    "Linear, 40 sites of 30 rows": {"environments": 40, "rows": 30},
    "Sines, squares and steps": {"model": "mlp", "mechanism": "sums"},
    "The same, a fifth of the means shift": {
        "model": "mlp",
        "mechanism": "sums",
        "shift": "mean",
        "shifted": 0.2,
    },
}


def ordered_tables(folder: Path) -> Rows:
    """Each method gets the complete rows, with the columns shuffled, and is not told the tiers."""
    names = ["dicd, identified", "MLP, identified", "dicd, all arrows", *PEERS]
    yield ["Arrows along / against the order", *names]
    totals = np.zeros((len(names), 2), int)
    for own in sorted(path.parent for path in (folder / "ordered").glob("*/tiers.json")):
        tiers = json.loads((own / "tiers.json").read_text("utf-8"))["tiers"]
        table = _shuffled_numbers(own / "data.csv")
        linear, mlp = (discover(table, "site", model=each).graph for each in ("linear", "mlp"))
        arrows = [_identified(linear), _identified(mlp), linear.edges]
        for name, fit in PEERS.items():
            if isinstance(run := peer(fit)(table), str):
                raise RuntimeError(f"{name} on {own.name}: {run}")
            arrows.append([edge for edge in run.graph.edges if edge.directed])
        counts = [_along_and_against(each, tiers) for each in arrows]
        totals += counts
        yield [f"`{own.name}`", *(f"{along} / {against}" for along, against in counts)]
    yield ["All", *(f"{along} / {against}" for along, against in totals)]


def _shuffled_numbers(path: Path) -> pd.DataFrame:
    env_col = "site" if "site" in pd.read_csv(path, nrows=0) else None
    dataset = read_table(path, env_col, missing="force")
    table = pd.DataFrame(dataset.values, columns=dataset.columns)
    table = table.sample(frac=1, axis=1, random_state=simulations.scope.first_seed)
    return table.assign(site=dataset.environment_of_row)


def _identified(graph: Graph) -> list[Edge]:
    return [edge for edge in graph.edges if edge.direction == "identified"]


def _along_and_against(edges: Iterable[Edge], tiers: list[list[str]]) -> tuple[int, int]:
    """An arrow within a tier counts as neither."""
    tier_of = {name: number for number, tier in enumerate(tiers) for name in tier}
    steps = [tier_of[edge.target] - tier_of[edge.source] for edge in edges]
    return sum(step > 0 for step in steps), sum(step < 0 for step in steps)


def known_graphs(folder: Path) -> Rows:
    yield ["Identified: right / wrong", "Linear", "MLP"]
    for name, (file, env_col, truth_file) in DATA_SETS.items():
        truth = load_graph(folder / name / truth_file)
        path = folder / name / file
        runs = (discover(path, env_col, model=each, targets="none") for each in ("linear", "mlp"))
        counts = (right_and_wrong(run.graph, truth) for run in runs)
        yield [f"`{name}`", *(f"{right} / {wrong}" for right, wrong in counts)]


def right_and_wrong(graph: Graph, truth: Graph) -> tuple[int, int]:
    """A false edge is wrong, as a reversed one is."""
    true = {(edge.source, edge.target) for edge in truth.edges}
    found = {(edge.source, edge.target) for edge in _identified(graph)}
    return len(found & true), len(found - true)


def simulated() -> Rows:
    yield [
        "Data",
        "Identified, right",
        "True edges identified",
        "Most wrong in a table",
        "Misfit warnings",
    ]
    for name, arguments in SCENARIOS.items():
        tally: Counter[str] = Counter()
        sample, most = simulations.draw(REPLICATES, variables=20, **arguments), 0
        for simulation in sample:
            result = discover(simulation.data, "site")
            right, wrong = right_and_wrong(result.graph, simulation.graph)
            warned = any(x.code == "misfit" and x.is_warning for x in result.note_records)
            tally.update(
                right=right, all=right + wrong, true=len(simulation.graph.edges), warned=warned
            )
            most = max(most, wrong)
        shares = (share(tally["right"], tally[whole]) for whole in ("all", "true"))
        yield [name, *shares, most, f"{tally['warned']} of {len(sample)}"]


def unlike_sites() -> Rows:
    yield ["Identified: right / wrong, of the true edges", "Levels differ", "Everything differs"]
    for variables, (sites, rows) in product((4, 10), ((2, 500), (5, 300), (60, 60))):
        cells = []
        for spread in (0, 1):
            totals = np.zeros(3, int)
            for seed in simulations.scope.seeds(REPLICATES):
                table, truth = _unlike_sites(seed, variables, sites, rows, spread)
                totals += *right_and_wrong(discover(table, "site").graph, truth), len(truth.edges)
            cells.append("{} / {}, of {}".format(*totals))
        yield [f"d={variables}, {sites} sites of {rows}", *cells]


def _unlike_sites(
    seed: int, variables: int, sites: int, rows: int, spread: float
) -> tuple[pd.DataFrame, Graph]:
    """Each site has its own levels and, in proportion to `spread`, its own slopes and noise."""
    random, site = np.random.default_rng(seed), np.arange(sites).repeat(rows)
    names = [f"x{number}" for number in random.permutation(variables)]
    table, edges, shared = pd.DataFrame(), [], random.normal(size=sites)
    for name in names:
        levels = 0.2 * shared + 0.35 * random.normal(size=sites)
        scales = np.exp(0.1 * spread * random.normal(size=sites))
        values = levels[site] + scales[site] * random.normal(size=len(site))
        for parent in table.columns[random.random(table.shape[1]) < 3 / variables]:
            weight = random.choice([-1, 1]) * random.uniform(0.4, 0.9)
            slopes = weight * (1 + 0.25 * spread * random.normal(size=sites))
            values += slopes[site] * table[parent].to_numpy()
            edges.append(Edge(parent, name))
        table[name] = values / values.std()
    return table.sort_index(axis=1).assign(site=site), Graph(tuple(names), tuple(edges))
