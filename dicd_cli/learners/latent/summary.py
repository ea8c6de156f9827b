"""What the user is told of any hierarchy: its unplaced columns, and what data cannot test."""

from collections.abc import Collection
from typing import Any, NamedTuple

from dicd_cli.graph.graph import Graph
from dicd_cli.learners.latent.hierarchy import FEWEST_TESTABLE, Hierarchy
from dicd_cli.wording import counted, listed, quoted

_MOST_DOUBTS_SHOWN = 5

# A parent of this strength explains 4% of its child, too little to say whose child it is.
_WEAK = 0.2

# With fewer, a tenth or more of the tables whose items load at 0.75 get the wrong latents.
_ENOUGH_ROWS = 150


class Summary(NamedTuple):
    notes: tuple[str, ...]
    details: dict[str, Any]


def summarise(
    hierarchy: Hierarchy, graph: Graph, doubts: list[str], falling: Collection[str], free_rows: int
) -> Summary:
    """`graph` is the hierarchy with its strengths. The `falling` nodes fall as a parent rises."""
    conventions = [
        _convention(root, children)
        for root, children in hierarchy.roots()
        if len(children) < FEWEST_TESTABLE
    ]
    doubts = doubts + _weak_ties(graph)
    notes = [*_overview(hierarchy), *_few_rows(free_rows), *_reversed(hierarchy, falling)]
    notes += _first_few(conventions, "convention")
    notes += _first_few([f"In doubt: {doubt}" for doubt in doubts], "doubt")
    details = {
        "layers": [list(hierarchy.names(layer + 1)) for layer in range(len(hierarchy.masks))],
        "unplaced": hierarchy.unplaced,
        "conventions": conventions,
        "doubts": doubts,
    }
    return Summary(tuple(notes), details)


def _few_rows(free_rows: int) -> list[str]:
    note = (
        "The rows are too few to be sure of any but strong latents: others may be missed, merged"
        f" or split with no doubt raised. It takes about {_ENOUGH_ROWS} rows, and one more for each"
        " further environment."
    )
    return [note] * (free_rows + 1 < _ENOUGH_ROWS)


def _overview(hierarchy: Hierarchy) -> list[str]:
    if not hierarchy.masks:
        return ["No columns are shown to share a cause, so all are unplaced."]
    *lower, top = map(str, hierarchy.sizes)
    layers = f"From the columns up, the layers hold {', '.join(lower)} and {top} latents."
    unplaced = f"Unplaced, with no latent above: {listed(hierarchy.unplaced)}."
    return [layers] * bool(lower) + [unplaced] * bool(hierarchy.unplaced)


def _reversed(hierarchy: Hierarchy, falling: Collection[str]) -> list[str]:
    columns = [column for column in hierarchy.columns if column in falling]
    note = (
        "Weights have no sign. These columns fall as their latent rises, as reverse-keyed items"
        f" do: {listed(columns)}."
    )
    return [note] * bool(columns)


def _weak_ties(graph: Graph) -> list[str]:
    firm = {edge.target for edge in graph.edges if (edge.strength or 0) >= _WEAK}
    weak = dict.fromkeys(edge.target for edge in graph.edges if edge.target not in firm)
    doubt = f"Only weakly tied to a latent, with strength under {_WEAK}: {listed(weak)}."
    return [doubt] * bool(weak)


def _convention(root: str, children: list[str]) -> str:
    number, rival = ("two", "an edge between") if len(children) == 2 else ("three", "edges among")
    return (
        f"{quoted(root)} is a convention: it has only {number} children ({listed(children)}), and"
        f" {rival} them would fit the data as well."
    )


def _first_few(remarks: list[str], noun: str) -> list[str]:
    rest = len(remarks) - _MOST_DOUBTS_SHOWN
    more = f"A run folder's report.json lists these and {counted(rest, f'more {noun}')}."
    return remarks[:_MOST_DOUBTS_SHOWN] + [more] * (rest > 0)
