"""Fitting tables whose rows depend on one another, and scoring the edges between variables.

A variable's edges from its own past are easy to find, and count nowhere. An undirected edge is
half an arrow each way, which is what a coin would earn.
"""

import time
from typing import Any, NamedTuple

import pandas as pd

from benchmarks import simulations
from benchmarks.checkpoints import checkpointed
from benchmarks.methods import Run
from dicd_cli import Graph, discover
from dicd_cli.graph.graph import arcs
from dicd_cli.wording import split_lag

Arrows = dict[tuple[str, str, int], float]  # by cause, effect and lag: 1, or 1/2 if undirected


class Accuracy(NamedTuple):
    precision: float
    recall: float
    f1: float
    skeleton_f1: float  # the lag must still be right
    shd: float
    false_edges: int


@checkpointed
def fit(table: pd.DataFrame, **settings: Any) -> Run:
    """The flags follow from the columns `time` and `subject`. The seconds are the whole call's."""
    flags: dict[str, Any] = {"time": "time", "lags": "auto"} if "time" in table else {}
    flags |= {"cluster": "subject"} if "subject" in table else {}
    started = time.perf_counter()
    graph = discover(table, "site" if "site" in table else None, **flags | settings).graph
    return Run(graph, time.perf_counter() - started)


def warm_up() -> None:
    """So that no timing holds the loading of the compiled search."""
    for kinds in ("continuous", "mixed"):
        discover(simulations.draw(1, variables=6, kinds=kinds)[0].data, "site")


def arrows(graph: Graph, *, summary: bool = False) -> Arrows:
    """A summary graph has one arrow for all of a pair's lags."""
    found: Arrows = {}
    for source, effect, edge in arcs(graph):
        cause, lag = split_lag(source)
        if cause != effect and not edge.bidirected:
            key = cause, effect, 0 if summary else lag
            found[key] = max(found.get(key, 0), 1 if edge.directed else 0.5)
    return found


def compare(graph: Graph, truth: Graph, *, summary: bool = False) -> Accuracy:
    found, true = arrows(graph, summary=summary), arrows(truth, summary=summary)
    right, claimed = sum(found.get(arrow, 0) for arrow in true), sum(found.values())
    pairs, true_pairs = _skeleton(found), _skeleton(true)
    false_edges = len(pairs - true_pairs)
    return Accuracy(
        right / (claimed or 1),
        right / (len(true) or 1),
        2 * right / (claimed + len(true) or 1),
        2 * len(pairs & true_pairs) / (len(pairs) + len(true_pairs) or 1),
        false_edges + len(true) - right,
        false_edges,
    )


def _skeleton(found: Arrows) -> set[tuple[object, ...]]:
    return {(a, b, lag) if lag else tuple(sorted((a, b))) for a, b, lag in found}
