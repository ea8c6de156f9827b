"""Graph files. A format is chosen by name for writing, and recognised by content for reading."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, decode, is_parquet
from dicd_cli.graph.graph import Graph
from dicd_cli.io.graphs import dot, graphml, json, lavaan, tabular
from dicd_cli.wording import quoted, suggestion

_RENDERERS: dict[str, Callable[[Graph, Mapping[str, object]], str]] = {
    "adjacency": lambda graph, _: tabular.render_adjacency(graph),
    "edges": lambda graph, _: tabular.render_edge_list(graph),
    "graphml": lambda graph, _: graphml.render(graph),
    "dot": dot.render,
    "json": json.render,
    "lavaan": lambda graph, _: lavaan.render(graph),
}
_SUFFIXES = {
    ".csv": "edges",
    ".graphml": "graphml",
    ".dot": "dot",
    ".gv": "dot",
    ".json": "json",
    ".lav": "lavaan",
}

# One character is too little to go by: a CSV header may start with a name such as `<b>`.
_XML_START = re.compile(r"\s*<(\?xml|!|graphml)")
_JSON_START = re.compile(r'\s*[{\[]\s*["{}\[\]]')
_DOT_START = re.compile(
    r"""(\s | //[^\n]* | \#[^\n]* | /\*.*?\*/)*+  # comments
        (strict\s+)? (di)?graph (\s*\{ | \s+[^{,;]*\{ | \s*"[^"]*"\s*\{)""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)


def render_graph(graph: Graph, format: str, report: Mapping[str, object] | None = None) -> str:
    """The text of a file in one of the formats: adjacency, edges, graphml, dot, json or lavaan.

    With the `report` of its run, JSON gains the hidden causes, and DOT's legend the assumptions.
    """
    if format not in _RENDERERS:
        nearest = suggestion(format, list(_RENDERERS))
        raise InputError(f"No graph format is named {quoted(format)}. {nearest}")
    return _RENDERERS[format](graph, report or {})


def format_of(path: PathLike) -> str | None:
    """The format that a file's suffix asks for, if any."""
    return _SUFFIXES.get(Path(path).suffix.lower())


def parse_graph(data: bytes, label: str, encoding: str | None = None) -> Graph:
    """Read any of the formats, told apart by content. `label` is the file's name in messages."""
    if is_parquet(data):
        raise InputError(
            f"Cannot read {label}: it is a Parquet table, not a graph file. Save a graph as CSV,"
            " or learn one from a data table with `dicd discover`."
        )
    text = decode(data, label, encoding)
    if _XML_START.match(text):
        return graphml.parse(text, label)
    if _JSON_START.match(text):
        return json.parse(text, label)
    if _DOT_START.match(text):
        return dot.parse(text, label)
    if lavaan.START.match(text):
        return lavaan.parse(text, label)
    return tabular.parse(text, label)
