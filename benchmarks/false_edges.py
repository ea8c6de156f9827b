"""Tables on which a likelihood is prone to false edges or arrows, fitted with no flag."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks import simulations
from benchmarks.tables import Rows, mean
from dicd_cli import Edge, Graph, discover, evaluate, simulate

REPLICATES = 20
COLUMNS = 8

Maker = Callable[[int], tuple[pd.DataFrame, Graph]]


def hard_cases() -> Rows:
    yield ["Table", "False edges", "Missing edges", "Reversed and identified"]
    cases: dict[str, tuple[Maker, int]] = {
        **{
            f"Independent; a common offset of SD {size} at 30 sites of 10 rows": (
                _offsets(size, 30, 10, degree=0),
                REPLICATES,
            )
            for size in (0.3, 1, 3)
        },
        "Independent; offsets of SD 1 at 5 sites of 300": (_offsets(1, 5, 300, 0), REPLICATES),
        "12 edges; offsets of SD 1 at 30 sites of 10": (_offsets(1, 30, 10, 1.5), REPLICATES),
        "A million rows; each effect bends by a tenth of its square": (_slightly_curved, 3),
        "An outcome that is 1 in 2% of the rows": (_rare_outcome, REPLICATES),
    }
    for name, (make, count) in cases.items():
        errors = [_errors(*make(seed)) for seed in simulations.scope.seeds(count)]
        yield [name, *(mean(column, 2) for column in zip(*errors, strict=True))]


def _errors(table: pd.DataFrame, truth: Graph) -> tuple[int, int, int]:
    graph = discover(table, "site").graph
    score = evaluate(graph, truth)
    identified = {
        (edge.source, edge.target) for edge in graph.edges if edge.direction == "identified"
    }
    return len(score.extra), len(score.missing), len(identified.intersection(score.reversed))


def _offsets(size: float, sites: int, rows: int, degree: float) -> Maker:
    def make(seed: int) -> tuple[pd.DataFrame, Graph]:
        sizes = {"variables": COLUMNS, "environments": sites, "rows": rows, "degree": degree}
        simulation = simulate(shifted=0, rescale=False, seed=seed, **sizes)
        offsets = np.random.default_rng([seed, 1]).normal(0, size, sites).repeat(rows)
        table = simulation.data.drop(columns="site").add(offsets, axis=0)
        return table.assign(site=simulation.data["site"]), simulation.graph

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
    simulation = simulate(variables=COLUMNS - 1, degree=1, rows=1000, rescale=False, seed=seed)
    cause = simulation.data["x1"] / simulation.data["x1"].std()
    risk = cause + np.random.default_rng([seed, 1]).normal(size=len(cause))
    table = simulation.data.assign(y=(risk > risk.quantile(0.98)).astype(int))
    return table, Graph((*simulation.graph.nodes, "y"), (*simulation.graph.edges, Edge("x1", "y")))
