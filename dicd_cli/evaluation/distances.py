"""Distances that depend on what a graph implies, and that not every graph has."""

from collections.abc import Callable
from dataclasses import dataclass

import gadjid
import numpy as np

from dicd_cli.graph.algorithms import LINE, Marks, cpdag, marks_of, obstacle
from dicd_cli.graph.comparison import Comparison
from dicd_cli.graph.graph import Graph


@dataclass(frozen=True)
class Distances:
    """`unavailable` gives the reason for each distance that is None, by its name."""

    cpdag_shd: int | None
    sid: int | None
    ancestor_aid: int | None
    unavailable: dict[str, str]


@dataclass(frozen=True)
class _Structure:
    """A graph and its equivalence class. Each `not_` says why the graph is not that, if so."""

    marks: Marks
    completed: Marks
    not_in_a_class: str | None = None
    not_dag_or_cpdag: str | None = None
    not_dag: str | None = None


def measure_distances(found: Comparison) -> Distances:
    """gadjid panics on a graph that a distance is not defined for, so none reaches it."""
    nodes = found.nodes
    guess = _structure(found.estimate, nodes, "the estimate")
    true = _structure(found.truth, nodes, "the truth")
    # An effect of or on a latent that just one graph has is neither right nor wrong.
    spare = len(found.latents) - len(found.matches)
    unshared = f"only one of the graphs has {spare:,} of the latents" if spare else None
    reasons = {
        "cpdag_shd": guess.not_in_a_class or true.not_in_a_class,
        "sid": guess.not_dag or true.not_dag or unshared,
        "ancestor_aid": guess.not_dag_or_cpdag or true.not_dag_or_cpdag or unshared,
    }

    def wrong_effects(distance: Callable[..., tuple[float, int]]) -> int:
        if len(nodes) < 2:
            return 0
        return distance(true.marks, guess.marks, edge_direction="from row to column")[1]

    differs = guess.completed != true.completed
    return Distances(
        cpdag_shd=None if reasons["cpdag_shd"] else int(np.triu(differs | differs.T).sum()),
        sid=None if reasons["sid"] else wrong_effects(gadjid.sid),
        ancestor_aid=None if reasons["ancestor_aid"] else wrong_effects(gadjid.ancestor_aid),
        unavailable={name: reason for name, reason in reasons.items() if reason},
    )


def _structure(graph: Graph, nodes: tuple[str, ...], role: str) -> _Structure:
    marks = marks_of(graph, nodes)
    completed = cpdag(marks)
    if completed is None:
        reason = f"{role} {obstacle(marks, nodes)}"
        return _Structure(marks, marks, reason, reason, reason)
    if not (marks == LINE).any():
        return _Structure(marks, completed)
    reason = f"{role} has undirected edges"
    is_cpdag = np.array_equal(marks, completed)
    not_cpdag = None if is_cpdag else f"{reason} but is not a CPDAG"
    return _Structure(marks, completed, not_dag_or_cpdag=not_cpdag, not_dag=reason)
