"""JSON with `format_version`, a list of names and a list of edges. Node-link JSON is read too."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Graph
from dicd_cli.graph.lags import assemble_with_lags
from dicd_cli.io.graphs.fields import DIRECTED, UNDIRECTED, numbered_names, parse_edge

FORMAT_VERSION = 1


class Document:
    """For the dataclass that a command returns."""

    def to_dict(self: Any) -> dict[str, Any]:
        """What the command prints with `--format json`."""
        # Through JSON, tuples become lists.
        return {"format_version": FORMAT_VERSION, **json.loads(json.dumps(asdict(self)))}


def render(graph: Graph, report: Mapping[str, object]) -> str:
    """Only a bidirected edge has the key `bidirected`, and only one with circles has `mark`."""
    edges = [asdict(edge) for edge in graph.edges]
    for edge in edges:
        if not edge["bidirected"]:
            del edge["bidirected"]
        if circles := edge.pop("circles"):
            edge["mark"] = circles
    hidden = {"confounders": report["confounders"]} if "confounders" in report else {}
    return dump_versioned({"nodes": graph.nodes, "edges": edges, **hidden})


def parse(text: str, label: str) -> Graph:
    match document := load_versioned(text, label):
        case {"nodes": [*nodes], "edges": [*edges]} | {"nodes": [*nodes], "links": [*edges]}:
            if names := _names(nodes):
                return _graph(names, edges, document.get("directed") is not False, label)
            if not nodes and not edges:
                return Graph((), ())
        case {"files": _}:
            raise InputError(f"Cannot read {label}: it is a run's report. Name the run's folder.")
    raise InputError(
        f"Cannot read {label}: a JSON graph needs `nodes`, a list of names as text or of objects"
        " with an `id`, and `edges` or `links`, a list of objects with `source` and `target`."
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


def _names(nodes: Sequence[Any]) -> list[tuple[str | int, str]]:
    """Each node's id and name, or nothing if one has neither. D3 counts nodes that have no id."""
    if all(isinstance(node, str) for node in nodes):
        return [(node, node) for node in nodes]
    if not all(isinstance(node, dict) and node.keys() & {"id", "name"} for node in nodes):
        return []
    ids = [node.get("id", place) for place, node in enumerate(nodes)]
    if not all(isinstance(each, str | int) for each in ids):
        return []
    names = numbered_names(list(zip(ids, nodes, strict=True)))
    return [(each, names.get(each, str(each))) for each in ids]


def _graph(
    nodes: Sequence[tuple[str | int, str]], entries: Sequence[Any], directed: bool, label: str
) -> Graph:
    names, edges = dict(nodes), []
    for entry in entries:
        match entry:
            case {"source": str() | int() as source, "target": str() | int() as target}:
                source, target = (names.get(end, str(end)) for end in (source, target))
                mark = DIRECTED if directed else UNDIRECTED
                edges.append(parse_edge(source, target, entry, mark, label))
            case _:
                raise InputError(
                    f"Cannot read {label}: the edge {json.dumps(entry)[:80]} needs a `source` and a"
                    " `target`, both names as text."
                )
    return assemble_with_lags((name for _, name in nodes), edges, label)
