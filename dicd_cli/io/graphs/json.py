"""JSON with `format_version`, a list of names and a list of edges."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.graph.lags import assemble_with_lags
from dicd_cli.io.graphs.tabular import parse_edge

FORMAT_VERSION = 1


def render(graph: Graph, report: Mapping[str, object]) -> str:
    """Only a bidirected edge has the key `bidirected`."""
    edges = [asdict(edge) for edge in graph.edges]
    for edge in edges:
        if not edge["bidirected"]:
            del edge["bidirected"]
    hidden = {"confounders": report["confounders"]} if "confounders" in report else {}
    return dump_versioned({"nodes": graph.nodes, "edges": edges, **hidden})


def parse(text: str, label: str) -> Graph:
    match load_versioned(text, label):
        case {"nodes": [*nodes], "edges": [*edges]} if all(isinstance(n, str) for n in nodes):
            return assemble_with_lags(nodes, (_edge(edge, label) for edge in edges), label)
        case {"files": _}:
            raise InputError(f"Cannot read {label}: it is a run's report. Name the run's folder.")
    raise InputError(
        f"Cannot read {label}: a JSON graph needs `nodes`, a list of names as text, and `edges`, a"
        " list of objects with `source` and `target`."
    )


def dump_versioned(document: dict[str, Any]) -> str:
    """Strict JSON that starts with `format_version`."""
    versioned = {"format_version": FORMAT_VERSION, **document}
    return json.dumps(versioned, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def load_versioned(text: str, label: str) -> Any:
    """The JSON value, unless a later dicd wrote it."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {label}: it is not valid JSON ({error}).") from error
    match document:
        case {"format_version": int(version) | float(version)} if version > FORMAT_VERSION:
            raise InputError(
                f"Cannot read {label}: its format_version is {version}, and this dicd reads up to"
                f" {FORMAT_VERSION}. Upgrade dicd."
            )
    return document


def _edge(entry: Any, label: str) -> Edge:
    match entry:
        case {"source": str(source), "target": str(target)}:
            directed = entry.get("directed") not in (False, "false")
            return parse_edge(source, target, entry, directed=directed, label=label)
    raise InputError(
        f"Cannot read {label}: the edge {json.dumps(entry)[:80]} needs a `source` and a `target`,"
        " both names as text."
    )
