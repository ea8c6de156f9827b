"""Other tools on our tables, with their recommended settings. None uses the environments."""

import importlib
import time

import numpy as np
import pandas as pd

from dicd_cli import Edge, Graph

FLOP_PENALTY = 2.0
FLOP_UNDIRECTED = 2
DAGMA_HIDDEN = 10


def flop(table: pd.DataFrame, restarts: int) -> tuple[Graph, float]:
    """The equivalence class, and the seconds that it took."""
    import flopsearch

    values = ((table - table.mean()) / table.std()).to_numpy()
    started = time.perf_counter()
    marks = flopsearch.flop(values, FLOP_PENALTY, restarts=restarts)
    seconds = time.perf_counter() - started
    names = tuple(table.columns)
    edges = (
        Edge(names[a], names[b], directed=bool(marks[a, b] != FLOP_UNDIRECTED))
        for a, b in np.argwhere(marks)
        if marks[a, b] != FLOP_UNDIRECTED or a < b
    )
    return Graph(names, tuple(edges)), seconds


def dagma(table: pd.DataFrame) -> tuple[Graph, float]:
    from dagma.linear import DagmaLinear

    values = table.to_numpy(copy=True)  # dagma centres its input in place
    started = time.perf_counter()
    weights = DagmaLinear(loss_type="l2").fit(values)
    return Graph.from_weights(tuple(table.columns), weights), time.perf_counter() - started


def load_dagma_mlp() -> None:
    importlib.import_module("dagma.nonlinear")


def dagma_mlp(table: pd.DataFrame) -> tuple[Graph, float]:
    from dagma.nonlinear import DagmaMLP, DagmaNonlinear

    started = time.perf_counter()
    networks = DagmaMLP(dims=[table.shape[1], DAGMA_HIDDEN, 1])
    weights = DagmaNonlinear(networks).fit(table.to_numpy(copy=True))
    return Graph.from_weights(tuple(table.columns), weights), time.perf_counter() - started
