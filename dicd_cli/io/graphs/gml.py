"""GML, through networkx. Labels are the names, and edges carry their attributes."""

import re
from collections.abc import Mapping
from typing import Any

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Graph
from dicd_cli.graph.lags import assemble_with_lags
from dicd_cli.io.graphs.fields import DIRECTED, UNDIRECTED, as_arcs, numbered_names, parse_edge
from dicd_cli.io.graphs.graphml import yed_mark
from dicd_cli.wording import printable

START = re.compile(
    r"""(\s | \#.* | (Creator|Version) \s+ ("[^"]*"|\S+))*+ graph \s* \[""", re.VERBOSE
)

# The ends that the older key `arrow` gives a head.
_ARROWS = {"none": UNDIRECTED, "last": DIRECTED, "first": "<--", "both": "<->"}


def render(graph: Graph) -> str:
    import networkx as nx

    return "".join(f"{line}\n" for line in nx.generate_gml(as_arcs(graph)))


def parse(text: str, label: str) -> Graph:
    import networkx as nx

    start = START.match(text)
    assert start
    try:
        # Only networkx declares a multigraph, and it refuses a pair with two edges in any other.
        document = nx.parse_gml(f"{start[0]} multigraph 1 {text[start.end() :]}", label=None)
    except (nx.NetworkXError, ValueError, TypeError, LookupError, AttributeError) as error:
        reason = printable(str(error))
        raise InputError(f"Cannot read {label}: it is not valid GML ({reason}).") from error
    except RecursionError as error:
        raise InputError(f"Cannot read {label}: its brackets are nested too deeply.") from error
    nodes = [
        (x, own)
        for x, own in document.nodes(data=True)
        if not own.get("isGroup") or document.degree(x)
    ]
    names = numbered_names(nodes) or {x: str(own.get("label", x)) for x, own in nodes}
    usual, is_yed = DIRECTED if document.is_directed() else UNDIRECTED, "yFiles" in start[0]
    edges = (
        parse_edge(names[a], names[b], fields, _drawn_mark(fields, is_yed) or usual, label)
        for a, b, fields in document.edges(data=True)
    )
    return assemble_with_lags(names.values(), edges, label)


def _drawn_mark(fields: Mapping[str, Any], is_yed: bool) -> str | None:
    """yEd calls every graph directed, and names only the arrowheads that it draws."""
    if not isinstance(graphics := fields.get("graphics"), dict):
        return None
    if "arrow" in graphics:
        return _ARROWS.get(arrow := str(graphics["arrow"]), arrow)
    ends = [str(graphics.get(key, "none")) for key in ("sourceArrow", "targetArrow")]
    return yed_mark(*ends) if is_yed or ends != ["none", "none"] else None
