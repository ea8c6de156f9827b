"""causal-learn's learners of latent structure, with their defaults, on standardised columns."""

import itertools
from typing import Any

import pandas as pd

from benchmarks.peers import standardised
from dicd_cli import Edge, Graph

# GIN's kernel tests grow with the square of the rows or faster, and it runs hundreds of them.
GIN_ROWS = 500


def rlcd(table: pd.DataFrame, sites: pd.Series) -> Graph:
    from causallearn.search.HiddenCausal.RLCD import RLCD

    return _graph(RLCD(standardised(table)).G, table)


def gin(table: pd.DataFrame, sites: pd.Series) -> Graph:
    from causallearn.search.HiddenCausal.GIN.GIN import GIN

    return _graph(GIN(standardised(table)[:GIN_ROWS])[0], table)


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
