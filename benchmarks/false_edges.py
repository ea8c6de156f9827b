"""Tables that tempt a likelihood into false edges or arrows, fitted with no flag."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks import worlds
from benchmarks.tables import Rows, mean
from dicd_cli import Edge, Graph, discover, evaluate, simulate

WORLDS = 20
COLUMNS = 8

Maker = Callable[[int], tuple[pd.DataFrame, Graph]]


def temptations() -> Rows:
    yield ["Table", "False edges", "Missing edges", "Reversed and identified"]
    cases: dict[str, tuple[Maker, int]] = {
        **{
            f"Independent; a common offset of deviation {size} at 30 sites of 10 rows": (
                _offsets(size, 30, 10, degree=0),
                WORLDS,
            )
            for size in (0.3, 1, 3)
        },
        "Independent; offsets of deviation 1 at 5 sites of 300": (_offsets(1, 5, 300, 0), WORLDS),
        "12 edges; offsets of deviation 1 at 30 sites of 10": (_offsets(1, 30, 10, 1.5), WORLDS),
        "A million rows; each effect bends by a tenth of its square": (_slightly_curved, 3),
        "An outcome that is 1 in 2% of the rows": (_rare_outcome, WORLDS),
    }
    for name, (make, count) in cases.items():
        errors = [_errors(*make(seed)) for seed in worlds.scope.seeds(count)]
        yield [name, *(mean(column, 2) for column in zip(*errors, strict=True))]


def _errors(table: pd.DataFrame, truth: Graph) -> tuple[int, int, int]:
    graph = discover(table, "site").graph
    score = evaluate(graph, truth)
    sure = {(edge.source, edge.target) for edge in graph.edges if edge.direction == "identified"}
    return len(score.extra), len(score.missing), len(sure.intersection(score.reversed))


def _offsets(size: float, sites: int, rows: int, degree: float) -> Maker:
    def make(seed: int) -> tuple[pd.DataFrame, Graph]:
        sizes = {"variables": COLUMNS, "environments": sites, "rows": rows, "degree": degree}
        world = simulate(shifted=0, rescale=False, seed=seed, **sizes)
        offsets = np.random.default_rng([seed, 1]).normal(0, size, sites).repeat(rows)
        table = world.data.drop(columns="site").add(offsets, axis=0)
        return table.assign(site=world.data["site"]), world.graph

    return make


def _slightly_curved(seed: int) -> tuple[pd.DataFrame, Graph]:
    graph = simulate(variables=COLUMNS, degree=1.5, rescale=False, seed=seed).graph
    rng, sites, rows = np.random.default_rng(seed), 5, 200_000
    site, weights = np.arange(sites).repeat(rows), graph.weights()
    noise = rng.normal(size=(len(site), COLUMNS)) * rng.uniform(0.7, 1.4, (sites, COLUMNS))[site]
    values = noise
    for _ in range(COLUMNS):  # Each round settles one more generation.
        standard = values / values.std(axis=0)
        values = noise + (standard + 0.1 * standard**2) @ np.sign(weights)
    return pd.DataFrame(values, columns=list(graph.nodes)).assign(site=site), graph


def _rare_outcome(seed: int) -> tuple[pd.DataFrame, Graph]:
    world = simulate(variables=COLUMNS - 1, degree=1, rows=1000, rescale=False, seed=seed)
    cause = world.data["x1"] / world.data["x1"].std()
    risk = cause + np.random.default_rng([seed, 1]).normal(size=len(cause))
    table = world.data.assign(y=(risk > risk.quantile(0.98)).astype(int))
    return table, Graph((*world.graph.nodes, "y"), (*world.graph.edges, Edge("x1", "y")))
