"""causal-learn's learners of latent structure, with their defaults, on standardised columns."""

import contextlib
import importlib
import io
import itertools
import time
from typing import Any

import pandas as pd

from dicd_cli import Edge, Graph

# GIN's kernel tests grow with the square of the rows or faster, and it runs hundreds of them.
GIN_ROWS = 500


def load() -> None:
    for name in ("RLCD", "GIN.GIN"):
        importlib.import_module(f"causallearn.search.HiddenCausal.{name}")


def rlcd(table: pd.DataFrame) -> tuple[Graph, float]:
    from causallearn.search.HiddenCausal.RLCD import RLCD

    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        found = RLCD(((table - table.mean()) / table.std()).to_numpy())
    return _graph(found.G, table), time.perf_counter() - started


def gin(table: pd.DataFrame) -> tuple[Graph, float]:
    from causallearn.search.HiddenCausal.GIN.GIN import GIN

    started = time.perf_counter()
    found = GIN(((table - table.mean()) / table.std()).to_numpy()[:GIN_ROWS])[0]
    return _graph(found, table), time.perf_counter() - started


def _graph(found: Any, table: pd.DataFrame) -> Graph:
    """Columns are X1, X2 and so on. A mark of 1 at [a, b] is an arrowhead at a."""
    columns = {f"X{number}": name for number, name in enumerate(table.columns, 1)}
    names = [
        columns.get(name, f"latent:{number}")
        for number, name in enumerate(found.get_node_names(), 1)
    ]
    marks, edges = found.graph, []
    for a, b in itertools.combinations(range(len(names)), 2):
        if marks[a, b]:
            source, target = (b, a) if marks[a, b] == 1 else (a, b)
            edges.append(Edge(names[source], names[target], directed=marks[a, b] != marks[b, a]))
    return Graph(tuple(dict.fromkeys([*table.columns, *names])), tuple(edges))
