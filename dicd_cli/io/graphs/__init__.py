"""Graph files. A format is chosen by name for writing, and recognised by content for reading."""

import re
from collections.abc import Callable, Mapping

from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, decode, format_by_ending, is_parquet
from dicd_cli.graph.graph import Graph
from dicd_cli.io.graphs import bnlearn, dagitty, dot, gml, graphml, json, lavaan, tabular, tetrad
from dicd_cli.wording import quoted, suggestion

_RENDERERS: dict[str, Callable[[Graph, Mapping[str, object]], str]] = {
    "adjacency": lambda graph, _: tabular.render_adjacency(graph),
    "edges": lambda graph, _: tabular.render_edge_list(graph),
    "graphml": lambda graph, _: graphml.render(graph),
    "dot": dot.render,
    "json": json.render,
    "lavaan": lambda graph, _: lavaan.render(graph),
    "dagitty": lambda graph, _: dagitty.render(graph),
    "tetrad": lambda graph, _: tetrad.render(graph),
    "gml": lambda graph, _: gml.render(graph),
}
SUFFIXES = {
    ".csv": "edges",
    ".graphml": "graphml",
    ".dot": "dot",
    ".gv": "dot",
    ".json": "json",
    ".lav": "lavaan",
    ".gml": "gml",
    ".dagitty": "dagitty",
    ".tetrad": "tetrad",
    # DoWhy and Tetrad open only a .txt file.
    ".dagitty.txt": "dagitty",
    ".tetrad.txt": "tetrad",
}

# One character is too little to go by: a CSV header may start with a name such as `<b>`.
_XML_START = re.compile(r"\s*<(\?xml|!|graphml)")
_JSON_START = re.compile(r'\s*[{\[]\s*["{}\[\]]')
_DOT_START = re.compile(
    r"""(\s | //[^\n]* | \#[^\n]* | /\*.*?\*/)*+  # comments
        (strict\s+)? (di)?graph (\s*\{ | \s+[^{,;]*\{ | \s*"[^"]*"\s*\{)""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)

_PARSERS = (
    (_XML_START, graphml.parse),
    (_JSON_START, json.parse),
    (gml.START, gml.parse),
    (tetrad.START, tetrad.parse),
    (_DOT_START, dot.parse),  # The two above also start with the word graph.
    (dagitty.START, dagitty.parse),
    (bnlearn.START, bnlearn.parse),
    (lavaan.START, lavaan.parse),
)


def render_graph(graph: Graph, format: str, report: Mapping[str, object] | None = None) -> str:
    """The text of a file in one of the formats that `discover --format` names.

    With the `report` of its run, JSON gains the hidden causes, and DOT's legend the assumptions.
    """
    if format not in _RENDERERS:
        nearest = suggestion(format, list(_RENDERERS))
        raise InputError(f"No graph format is named {quoted(format)}. {nearest}")
    return _RENDERERS[format](graph, report or {})


def format_of(path: PathLike) -> str | None:
    """The format that a file's suffix asks for, if any."""
    return format_by_ending(path, SUFFIXES)


def parse_graph(data: bytes, label: str, encoding: str | None = None, cuts: bool = True) -> Graph:
    """Read any of the formats, told apart by content. `label` is the file's name in messages.

    A table of bootstrap strengths is no graph without a cut. Unless this `cuts`, the caller must.
    """
    if is_parquet(data):
        raise InputError(
            f"Cannot read {label}: it is a Parquet table, not a graph file. Save a graph as CSV,"
            " or learn one from a data table with `dicd discover`."
        )
    text = decode(data, label, encoding)
    for start, parse in _PARSERS:
        if start.match(text):
            return parse(text, label)
    return tabular.parse(text, label, cuts)
