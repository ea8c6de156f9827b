"""Tetrad's text, which causal-learn also prints: a line of nodes, and a numbered list of edges."""

import re
from collections.abc import Collection

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph, assemble, named_latents
from dicd_cli.io.graphs.fields import assemble_with_latents, check_names, mark_of, parse_edge
from dicd_cli.wording import quoted

START = re.compile(r"\s*Graph Nodes:")

# Scores and lists of triples may follow the edges, each under a heading.
_HEADING = re.compile(r"(?!\d+\.\s)(Graph \w+|Graph Node \w+|[\w ]+ triples.*):", re.IGNORECASE)
_NUMBER = re.compile(r"^\d+\.\s+")
_LATENT = re.compile(r"\((.+)\)")

_UNFIT = re.compile(r"[\s;,\x00-\x1f\x7f]|\A\(.*\)\Z")
_RULE = "none may have a space, comma, semicolon or control character, or be in parentheses"


def render(graph: Graph) -> str:
    check_names(graph, _UNFIT, "Tetrad's text", _RULE)
    latents = set(named_latents(graph))
    nodes = ";".join(f"({name})" if name in latents else name for name in graph.nodes)
    edges = (f"{n}. {x.source} {mark_of(x)} {x.target}\n" for n, x in enumerate(graph.edges, 1))
    return f"Graph Nodes:\n{nodes}\n\nGraph Edges:\n{''.join(edges)}"


def parse(text: str, label: str) -> Graph:
    sections: dict[str, list[str]] = {}
    for line in filter(None, map(str.strip, text.replace(":", ":\n", 1).split("\n"))):
        if _HEADING.fullmatch(line):
            lines = sections.setdefault(line, [])
        else:
            lines.append(line)
    if "Graph Edges:" not in sections:
        raise InputError(f"Cannot read {label}: Tetrad's text needs the line `Graph Edges:`.")
    # Older releases separate the nodes by commas.
    separator = ";" if ";" in "".join(sections["Graph Nodes:"]) else ","
    listing = filter(
        None, map(str.strip, separator.join(sections["Graph Nodes:"]).split(separator))
    )
    matches = [(name, _LATENT.fullmatch(name)) for name in listing]
    nodes = assemble((match[1] if match else name for name, match in matches), (), label).nodes
    known = set(nodes)
    edges = (_edge(line, known, label) for line in sections["Graph Edges:"])
    return assemble_with_latents(nodes, edges, (x[1] for _, x in matches if x), label)


def _edge(line: str, nodes: Collection[str], label: str) -> Edge:
    """Properties and bootstrap shares may follow. causal-learn allows spaces in a name."""
    words = _NUMBER.sub("", line).split()

    def longest_name(start: int) -> int:
        ends = range(len(words), start, -1)
        return next((end for end in ends if " ".join(words[start:end]) in nodes), 0)

    middle = longest_name(0)
    if not middle or not (end := longest_name(middle + 1)):
        raise InputError(
            f"Cannot read {label}: the line {quoted(line)} is no edge between two of its nodes."
            " Write one as `1. a --> b`, and list both under `Graph Nodes:`."
        )
    source, target = " ".join(words[:middle]), " ".join(words[middle + 1 : end])
    return parse_edge(source, target, {}, words[middle], label)
