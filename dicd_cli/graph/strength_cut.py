"""A finished graph without its weak edges, by the rule of `discover --min-strength`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from dicd_cli.data.selection import matched
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph, grounds
from dicd_cli.graph.knowledge import ARROW, parse_arrows
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import counted, listed

Section = Mapping[str, Any]


def cut_at_strength(
    graph: Graph, least: float, settings: Section | None = None, knowledge: Section | None = None
) -> Graph:
    """Weaker edges go, unless they were required. Those with no strength stay, as do all nodes.

    `settings` and `knowledge` are those sections of the run's report, if the graph is a run's.
    The result's `notes` say what was done.
    """
    unmeasured = sum(edge.strength is None for edge in graph.edges)
    if unmeasured and unmeasured == len(graph.edges):
        raise InputError(
            "The graph has no strengths for --min-strength to cut at. Give the run's folder or its"
            " edges.csv, or pipe `dicd discover --format edges`."
        )
    required = _required(graph.nodes, settings or {}, knowledge or {})
    weak = [x for x in graph.edges if x.strength is not None and x.strength < least]
    cut = dict.fromkeys(x for x in weak if (x.source, x.target) not in required)
    message = (
        f"--min-strength {least:g} left out {len(cut):,} of {counted(len(graph.edges), 'edge')}."
    )
    if spared := len(weak) - len(cut):
        message += f" It kept {counted(spared, 'required edge')} below that."
    if unmeasured:
        message += f" It kept {counted(unmeasured, 'edge')} with no strength."
    notes = [note("cut", message), *_already_cut(least, settings or {})]
    # Only the report lists what a file of knowledge required, and that of 0.1.0 just counts it.
    if knowledge is None or (
        "required_edges" not in knowledge and knowledge.get("required") != len(required)
    ):
        notes += _perhaps_required(list(cut))
    edges = tuple(edge for edge in graph.edges if edge not in cut)
    return replace(graph, edges=edges, notes=(*graph.notes, *notes))


def _required(nodes: Sequence[str], settings: Section, knowledge: Section) -> set[tuple[str, str]]:
    rules = [
        *parse_arrows(knowledge.get("required_edges") or (), "The report's required_edges"),
        *parse_arrows(settings.get("require") or (), "The report's --require"),
    ]
    return {x for a, b in rules for x in product(matched(nodes, a), matched(nodes, b))}


def _already_cut(least: float, settings: Section) -> Iterator[Note]:
    if isinstance(own := settings.get("min_strength"), int | float) and own > least:
        yield warning(
            "already-cut",
            f"The run was already cut at a strength of {own:g}. To get weaker edges, fit again"
            f" with `dicd discover --min-strength {least:g}`.",
        )


def _perhaps_required(cut: Sequence[Edge]) -> Iterator[Note]:
    if edges := [x for x in cut if grounds(x) == "knowledge"]:
        yield warning(
            "perhaps-required",
            f"Prior knowledge bears on {listed(x.source + ARROW + x.target for x in edges)}, which"
            " --min-strength left out. A required edge would stay, but this graph does not say"
            " which those are.",
        )
