"""Tables that break one assumption of the linear model each."""

from collections.abc import Callable
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd

from benchmarks import worlds
from benchmarks.tables import Rows, mean
from dicd_cli import Edge, Graph, Simulation, discover, evaluate, evaluate_on_data

WORLDS = 20
RECIPE = {"variables": 10, "degree": 1.5, "rows": 400, "rescale": False}

# What comes back of a unit change after one turn of the loop.
LOOP_GAIN = -0.5

Case = tuple[pd.DataFrame, Graph]


def broken() -> Rows:
    yield ["Table", "Extra", "Missing", "Reversed", "Wrong, yet identified", "Contradicted"]
    linear = worlds.worlds(WORLDS, **RECIPE)
    faults: dict[str, Callable[[Simulation], Case]] = {
        "Nothing is broken": _intact,
        "The variable with the most effects is hidden": _hidden_cause,
        "A feedback loop of three, at equilibrium": _feedback,
        "Each column is measured with 20% noise": _blurred,
        "Each column is a rating of five levels": lambda world: _binned(world, 5, 10),
        "Three columns are cut to two values": lambda world: _binned(world, 2, 3),
    }
    for name, fault in faults.items():
        yield [name, *_cells([fault(world) for world in linear])]
    curved = worlds.worlds(WORLDS, model="mlp", mechanism="sums", **RECIPE)
    yield ["Sines, squares and steps", *_cells([_intact(world) for world in curved])]


def _cells(cases: list[Case]) -> list[str]:
    *errors, contradicted = zip(*(_judged(*case) for case in cases), strict=True)
    return [*map(mean, errors), f"{sum(contradicted)} of {len(cases)}"]


def _judged(table: pd.DataFrame, truth: Graph) -> tuple[int, int, int, int, bool]:
    graph = discover(table, "site").graph
    score, check = evaluate(graph, truth), evaluate_on_data(graph, table, "site")
    sure = {(edge.source, edge.target) for edge in graph.edges if edge.direction == "identified"}
    misled = len(sure & {*score.extra, *score.reversed})
    objects = any(each.coefficients_hold is False for each in check.variables)
    counts = len(score.extra), len(score.missing), len(score.reversed)
    return *counts, misled, objects or bool(check.unexplained)


def _intact(world: Simulation) -> Case:
    return world.data, world.graph


def _hidden_cause(world: Simulation) -> Case:
    """Its causes count as causes of its effects."""
    truth = world.graph.to_networkx()
    hidden = max(truth, key=truth.out_degree)
    truth.add_edges_from([(a, b) for a in truth.pred[hidden] for b in truth.succ[hidden]])
    truth.remove_node(hidden)
    edges = tuple(Edge(*pair) for pair in truth.edges)
    return world.data.drop(columns=hidden), Graph(tuple(truth), edges)


def _feedback(world: Simulation) -> Case:
    nodes, weights = list(world.graph.nodes), world.graph.weights()
    steps = nx.floyd_warshall_numpy(world.graph.to_networkx(), nodes, weight=None)
    first, last = np.argwhere(steps == 2)[0]
    identity = np.eye(len(nodes))
    noise = world.data[nodes].to_numpy() @ (identity - weights)
    weights[last, first] = LOOP_GAIN / np.linalg.inv(identity - weights)[first, last]
    table = pd.DataFrame(noise @ np.linalg.inv(identity - weights), columns=nodes)
    edges = (*world.graph.edges, Edge(nodes[last], nodes[first]))
    return table.assign(site=world.data["site"]), replace(world.graph, edges=edges)


def _blurred(world: Simulation) -> Case:
    """A fifth of each column's variance is the error of its measurement."""
    numbers = world.data.drop(columns="site")
    errors = np.random.default_rng(worlds.scope.first_seed).normal(size=numbers.shape)
    table = numbers + errors * numbers.std().to_numpy() / 2
    return table.assign(site=world.data["site"]), world.graph


def _binned(world: Simulation, levels: int, columns: int) -> Case:
    names = world.graph.nodes[:columns]
    coarse = {name: pd.qcut(world.data[name], levels, labels=False) for name in names}
    return world.data.assign(**coarse), world.graph
