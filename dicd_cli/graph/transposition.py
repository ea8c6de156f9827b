"""Matrices whose row is the effect, as pcalg and LiNGAM write them. No numpy is imported."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from dicd_cli.errors import InputError
from dicd_cli.notes import Note, warning

if TYPE_CHECKING:
    from dicd_cli.graph.comparison import Comparison
    from dicd_cli.graph.graph import Graph

Transpose = Literal["graph", "truth", "both"]

# Of the arrows that two graphs share. A poor estimate reverses about half.
_NEARLY_ALL = 0.8
_FEWEST_REVERSED = 2


def transposed(graph: Graph) -> Graph:
    """With each arrow reversed, and its weight kept."""
    if _is_directed_by_fit(graph):
        raise InputError(
            "--transpose is for another tool's matrix, and this graph has the directions of a dicd"
            " run, or lags. Leave the flag out, or name the other graph."
        )
    edges = (replace(x, source=x.target, target=x.source) if x.directed else x for x in graph.edges)
    return replace(graph, edges=tuple(edges))


def reversal_warnings(found: Comparison, transpose: Transpose | None = None) -> list[Note]:
    """One that names the flag, if nearly all arrows are reversed. `transpose` is the flag given."""
    backwards = len(found.reversed)
    shared = backwards + sum(edge.directed for edge in found.right)
    if backwards < max(_FEWEST_REVERSED, _NEARLY_ALL * shared):
        return []
    graphs = {"graph": found.estimate, "truth": found.truth}
    open_sides = [side for side, graph in graphs.items() if not _is_directed_by_fit(graph)]
    # A matrix lists all its nodes. An edge list may have been made from one, but beside a run it
    # more likely shows the run's error.
    sides = [x for x in open_sides if graphs[x].lists_all_nodes] or open_sides * bool(
        open_sides[1:]
    )
    if not (sides or transpose):
        return []
    fact = f"{backwards:,} of the {shared:,} arrows that both graphs have are reversed."
    if transpose:
        message = (
            f"{fact} Check that --transpose {transpose} names the matrix whose row is the effect."
        )
        return [warning("mostly-reversed", message)]
    remedy = " or ".join(f"--transpose {side}" for side in sides)
    message = f"{fact} If a matrix has the effect in its row, as in pcalg and LiNGAM, add {remedy}."
    return [warning("mostly-reversed", message, flag=("--transpose", sides[0]))]


def _is_directed_by_fit(graph: Graph) -> bool:
    return any(edge.direction or edge.lag for edge in graph.edges)
