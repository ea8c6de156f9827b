"""Graphviz's DOT language. A node's name is the text that Graphviz shows for it."""

import html
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any

from dicd_cli.choices import MEANINGS, Direction, footnote, is_unknown
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import (
    Edge,
    Graph,
    marked_direction,
    named_latents,
    shows_directions,
)
from dicd_cli.graph.lags import assemble_with_lags
from dicd_cli.io.graphs.fields import attribute_texts, joined_ends, mark_of, parse_edge
from dicd_cli.wording import printable, quoted

# A quoted id has only the escape \", and Graphviz keeps those that start with % for itself.
_NO_ID = re.compile(r'\A%|\\("|\n|\Z)|[\x00-\x08\x0b-\x1f\x7f]')

# The shapes that point, among them those of our pictures and the T of an inhibition.
_ARROWHEAD = re.compile(r"(o?[lr]?(normal|vee|diamond|tee)|empty|(half)?open|ediamond)+")
_ENDS = {"": ">", "none": "-", "odot": "o"}

_MARK_ATTRIBUTES = {
    "-->": {},
    "---": {"dir": "none"},
    "<->": {"dir": "both"},
    "o->": {"dir": "both", "arrowtail": "odot"},
    "o-o": {"dir": "both", "arrowtail": "odot", "arrowhead": "odot"},
}

# Graphviz expands both backslash escapes and HTML entities in a label.
_ESCAPES = {code: f"&#{code};" for code in range(1, 32)} | str.maketrans(
    {"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"}
)
_ESCAPED = re.compile(r"\\(.)|&#(\d{1,2});|&#?\w+;")

_STDERR = 2

# The `class` of a picture's hidden causes, which are no part of the graph that is read from it.
HIDDEN_CLASS = "dicd-hidden-cause"

# How each direction looks, as text for a legend.
DIRECTION_SAMPLES: dict[Direction, str] = {
    "identified": "——▶",
    "ambiguous": "–?–▷",
    "untested": "——▷",
}


def dot_label(text: str) -> str:
    """The quoted literal that Graphviz shows as exactly `text`."""
    return f'"{text.translate(_ESCAPES)}"'


def node_ids(names: Sequence[str]) -> dict[str, str]:
    """Each quoted id is the name wherever DOT allows, since other tools take ids for names."""
    ids, taken = {}, set(names)
    for place, name in enumerate(names):
        own = name
        if _NO_ID.search(name):
            own = f"_{place}"
            while own in taken:
                own = f"_{own}"
        ids[name] = '"' + own.replace('"', '\\"') + '"'
    return ids


def edge_attributes(edge: Edge) -> dict[str, str]:
    """The literals that `parse` reads an edge back from. DOT's `weight` is a hint for layout."""
    known = {
        "coefficient" if key == "weight" else key: f'"{text}"'
        for key, text in attribute_texts(edge).items()
    }
    return known | _MARK_ATTRIBUTES[mark_of(edge)]


def direction_attributes(direction: Direction | None) -> dict[str, str]:
    """A hollow head is still a head, so the edge reads back as it was."""
    if not is_unknown(direction):
        return {}
    return {"arrowhead": "onormal"} | ({"label": '" ?"'} if direction == "ambiguous" else {})


def render(graph: Graph, report: Mapping[str, object]) -> str:
    import pydot

    ids = node_ids(graph.nodes)
    document = pydot.Dot("", graph_type="digraph")  # DoWhy takes only a nameless one as a string.
    latents = set(named_latents(graph))
    for name, node_id in ids.items():
        node = pydot.Node(node_id, label=dot_label(name))
        if latents:
            # As in a path diagram.
            node.set("shape", "ellipse" if name in latents else "box")
        document.add_node(node)
    if marked := shows_directions(graph):
        document.set("label", _direction_legend(footnote(report)))
    for edge in graph.edges:
        arrow = pydot.Edge(ids[edge.source], ids[edge.target])
        marks = direction_attributes(marked_direction(edge)) if marked else {}
        for key, literal in (edge_attributes(edge) | marks).items():
            arrow.set(key, literal)
        document.add_edge(arrow)
    return document.to_string(indent=2)


def _direction_legend(assumption: str) -> str:
    lines = [f"{DIRECTION_SAMPLES[direction]} {text}" for direction, text in MEANINGS.items()]
    return '"' + "".join(f"{line.translate(_ESCAPES)}\\l" for line in (*lines, assumption)) + '"'


def parse(text: str, label: str) -> Graph:
    document = _read_document(text, label)
    document.delete_nodes_from([x for x in document.nodes() if x.attr["class"] == HIDDEN_CLASS])
    names = {node: _shown_text(node) for node in document.nodes()}
    edges = (
        _edge(names[edge[0]], names[edge[1]], edge.attr.to_dict(), document.directed, label)
        for edge in document.edges()
        if "invis" not in (edge.attr["style"] or "")
    )
    return assemble_with_lags(names.values(), edges, label)


def _read_document(text: str, label: str) -> Any:
    """Graphviz's own parser resolves chains, subgraphs, ports and default attributes."""
    import pygraphviz

    with tempfile.TemporaryFile() as log:
        try:
            with _stderr_into(log):
                document = pygraphviz.AGraph().from_string(text)
            document.nodes()  # Names are decoded only now, which can fail as well.
            complaint = ""
        except (ValueError, LookupError, TypeError) as error:
            complaint = str(error)
        log.seek(0)
        # A warning counts too: it says that Graphviz guessed, as when it splits `1a` in two.
        complaint = log.readline().decode(errors="replace").strip() or complaint
    if complaint:
        remedy = (
            "In a digraph, write an undirected edge as `a -> b [dir=none]`."
            if "'--'" in complaint
            else "Mend the DOT text; a name that is not a plain word goes in double quotes."
        )
        raise InputError(f'Cannot read {label}: Graphviz says "{printable(complaint)}". {remedy}')
    return document


@contextmanager
def _stderr_into(log: IO[bytes]) -> Iterator[None]:
    """Graphviz gives the line at fault only on the C library's stderr."""
    original = os.dup(_STDERR)
    try:
        os.dup2(log.fileno(), _STDERR)
        yield
    finally:
        os.dup2(original, _STDERR)
        os.close(original)


def _shown_text(node: Any) -> str:
    """The inverse of `dot_label`. igraph numbers its nodes and keeps the names in `name`."""
    own_name = node.attr["name"] or str(node)
    escapes = {"N": own_name, "n": "\n", "l": "\n", "r": "\n"}

    def expand(match: re.Match[str]) -> str:
        if match[1]:
            return escapes.get(match[1], match[1])
        # `html.unescape` drops control characters.
        return chr(int(match[2])) if match[2] else html.unescape(match[0])

    return _ESCAPED.sub(expand, node.attr["label"] or r"\N")


def _edge(tail: str, head: str, values: dict[str, str], in_digraph: bool, label: str) -> Edge:
    """The edge as it is drawn. A circle counts even where `dir` would hide it."""
    head_shape, tail_shape = values.get("arrowhead", ""), values.get("arrowtail", "")
    usual = "both" if tail_shape == "odot" else "forward" if in_digraph else "none"
    if (direction := values.get("dir") or usual) not in ("forward", "back", "both", "none"):
        raise InputError(
            f"Cannot read {label}: the `dir` of {quoted(tail)} -> {quoted(head)} is"
            f" {quoted(direction)}. Write forward, back, both or none."
        )
    shapes = (
        tail_shape if direction in ("back", "both") else "none",
        head_shape if direction in ("forward", "both") else "none",
    )
    # A shape that has no known meaning keeps its name, and so is refused by it.
    mark = joined_ends(*(">" if _ARROWHEAD.fullmatch(x) else _ENDS.get(x, x) for x in shapes))
    return parse_edge(tail, head, {**values, "weight": values.get("coefficient")}, mark, label)
