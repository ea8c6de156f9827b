"""Tables that violate one assumption of the linear model each."""

from collections.abc import Callable
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd

from benchmarks import simulations
from benchmarks.tables import Rows, mean
from dicd_cli import Edge, Graph, Simulation, discover, evaluate, evaluate_on_data

REPLICATES = 20
RECIPE = {"variables": 10, "degree": 1.5, "rows": 400, "rescale": False}

# The effect of a variable on itself, once round the loop.
LOOP_GAIN = -0.5

Case = tuple[pd.DataFrame, Graph]


def violations() -> Rows:
    yield ["Table", "Extra", "Missing", "Reversed", "Wrong, yet identified", "Contradicted"]
    linear = simulations.draw(REPLICATES, **RECIPE)
    faults: dict[str, Callable[[Simulation], Case]] = {
        "No violation": _intact,
        "The variable with the most effects is hidden": _hidden_cause,
        "A feedback loop of three, at equilibrium": _feedback,
        "Each column is measured with 20% noise": _measurement_error,
        "Each column is a rating of five levels": lambda simulation: _binned(simulation, 5, 10),
        "Three columns are made binary": lambda simulation: _binned(simulation, 2, 3),
    }
    for name, fault in faults.items():
        yield [name, *_cells([fault(simulation) for simulation in linear])]
    nonlinear = simulations.draw(REPLICATES, model="mlp", mechanism="sums", **RECIPE)
    yield ["Sines, squares and steps", *_cells([_intact(simulation) for simulation in nonlinear])]


def _cells(cases: list[Case]) -> list[str]:
    *errors, contradicted = zip(*(_errors(*case) for case in cases), strict=True)
    return [*map(mean, errors), f"{sum(contradicted)} of {len(cases)}"]


def _errors(table: pd.DataFrame, truth: Graph) -> tuple[int, int, int, int, bool]:
    run = discover(table, "site")
    score, check = evaluate(run, truth), evaluate_on_data(run, table, "site")
    identified = {
        (edge.source, edge.target) for edge in run.graph.edges if edge.direction == "identified"
    }
    misled = len(identified & {*score.extra, *score.reversed})
    differs = any(each.coefficients_hold is False for each in check.variables)
    counts = len(score.extra), len(score.missing), len(score.reversed)
    return *counts, misled, differs or bool(check.unexplained)


def _intact(simulation: Simulation) -> Case:
    return simulation.data, simulation.graph


def _hidden_cause(simulation: Simulation) -> Case:
    """Its causes count as causes of its effects."""
    truth = simulation.graph.to_networkx()
    hidden = max(truth, key=truth.out_degree)
    truth.add_edges_from([(a, b) for a in truth.pred[hidden] for b in truth.succ[hidden]])
    truth.remove_node(hidden)
    edges = tuple(Edge(*pair) for pair in truth.edges)
    return simulation.data.drop(columns=hidden), Graph(tuple(truth), edges)


def _feedback(simulation: Simulation) -> Case:
    nodes, weights = list(simulation.graph.nodes), simulation.graph.weights()
    steps = nx.floyd_warshall_numpy(simulation.graph.to_networkx(), nodes, weight=None)
    first, last = np.argwhere(steps == 2)[0]
    identity = np.eye(len(nodes))
    noise = simulation.data[nodes].to_numpy() @ (identity - weights)
    weights[last, first] = LOOP_GAIN / np.linalg.inv(identity - weights)[first, last]
    table = pd.DataFrame(noise @ np.linalg.inv(identity - weights), columns=nodes)
    edges = (*simulation.graph.edges, Edge(nodes[last], nodes[first]))
    return table.assign(site=simulation.data["site"]), replace(simulation.graph, edges=edges)


def _measurement_error(simulation: Simulation) -> Case:
    """A fifth of each column's variance is the error of its measurement."""
    numbers = simulation.data.drop(columns="site")
    errors = np.random.default_rng(simulations.scope.first_seed).normal(size=numbers.shape)
    table = numbers + errors * numbers.std().to_numpy() / 2
    return table.assign(site=simulation.data["site"]), simulation.graph


def _binned(simulation: Simulation, levels: int, columns: int) -> Case:
    names = simulation.graph.nodes[:columns]
    coarse = {name: pd.qcut(simulation.data[name], levels, labels=False) for name in names}
    return simulation.data.assign(**coarse), simulation.graph
