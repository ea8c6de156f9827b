"""What bnlearn gives: a model string such as `[a][b|a][c|a:b]`, and `boot.strength`'s table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph, assemble
from dicd_cli.io.graphs.fields import finite_number
from dicd_cli.notes import note
from dicd_cli.wording import counted

_FAMILY = r"\[([^][|\n]+)(?:\|([^][|\n]+))?\]"

# The bare string, R's print of it, or the print of a whole network.
START = re.compile(
    rf"""(?: \s*+ (?:\[1\]\ (?=")|"x"\s+"1"\s)? "? (?=(?:{_FAMILY}\s*+)++"?\s*\Z)
           | \s*+ .*Bayesian\ network.*\s+ model:\s* )
        (?P<model> (?:{_FAMILY}\s*+)*+ )""",
    re.VERBOSE,
)

# bnlearn prints these in place of the string of a graph that is not a DAG.
_NO_MODEL = ("", "[partially directed graph]", "[undirected graph]")

# The share of resamples that must have an edge, where no --min-strength is given: the majority.
_USUAL_CUT = 0.5


def parse(text: str, label: str) -> Graph:
    start = START.match(text)
    assert start
    if start["model"].strip() in _NO_MODEL:
        raise InputError(
            f"Cannot read {label}: bnlearn prints no model for a graph with undirected edges. Save"
            " its edges with write.csv(arcs(network), ...)."
        )
    families = re.findall(_FAMILY, start["model"])
    edges = (Edge(x, child) for child, parents in families for x in parents.split(":") if parents)
    return assemble((child for child, _ in families), edges, label)


def are_strengths(rows: Sequence[Mapping[str, str]]) -> bool:
    """Whether an edge list gives the shares of resamples that have each edge, and its direction."""
    shares = (finite_number(row.get(key)) for row in rows for key in ("strength", "direction"))
    return (
        bool(rows)
        and "from" in rows[0]
        and all(share is not None and 0 <= share <= 1 for share in shares)
    )


def averaged(
    nodes: Sequence[str],
    edges: Sequence[Edge],
    rows: Sequence[Mapping[str, str]],
    label: str,
    cuts: bool,
) -> Graph:
    """The arrows that enough resamples have, as most of those direct them. A tie is undirected.

    Each pair has a row each way, and all pairs are listed, so no node is left out.
    """
    cut = _USUAL_CUT * cuts
    present = (
        edge
        for edge, row in zip(edges, rows, strict=True)
        if edge.strength and edge.strength >= cut and (finite_number(row["direction"]) or 0) >= 0.5
    )
    is_whole = len(rows) == len(nodes) * (len(nodes) - 1)
    graph = assemble(nodes, present, label, lists_all_nodes=is_whole)
    bound = f"of at least {cut:g}" if cut else "above 0"
    message = (
        f"{label} holds bootstrap strengths, as bnlearn writes them. It is read as the"
        f" {counted(len(graph.edges), 'edge')} with a strength {bound}, each in its more"
        " frequent direction."
    )
    return replace(graph, notes=(note("bootstrap-strengths", message),))
