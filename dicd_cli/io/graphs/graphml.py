"""GraphML. Node ids are the names, and edges carry their attributes."""

import re
from collections.abc import Mapping
from xml.etree import ElementTree

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Graph, named_latents
from dicd_cli.graph.lags import assemble_with_lags
from dicd_cli.io.graphs.fields import (
    DIRECTED,
    UNDIRECTED,
    arc_attributes,
    joined_ends,
    numbered_names,
    parse_edge,
)
from dicd_cli.wording import counted

# XML cannot hold most control characters in any form. They are written `_x001B_`, as Office
# files do, and so is an underscore that would otherwise start such a code.
_NEEDS_CODE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-F]{4})")
_CODE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_HEADER = {
    "xmlns": _NAMESPACE,
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:schemaLocation": f"{_NAMESPACE} {_NAMESPACE}/1.0/graphml.xsd",
}
_TYPES: dict[type, str] = {bool: "boolean", int: "long", float: "double"}

_YED_LABEL = "NodeLabel"

# What yEd's arrowheads mean. The T is that of an inhibition.
_YED_ENDS = {
    **dict.fromkeys(("standard", "delta", "white_delta", "plain", "short"), ">"),
    **dict.fromkeys(("concave", "convex", "t_shape"), ">"),
    **{"none": "-", "transparent_circle": "o"},
}


def render(graph: Graph) -> str:
    """Any edge that is not directed is two arcs, since networkx reads only one kind in a file."""
    ids = {name: _NEEDS_CODE.sub(lambda m: f"_x{ord(m[0]):04X}_", name) for name in graph.nodes}
    root = ElementTree.Element("graphml", _HEADER)
    body, types = ElementTree.Element("graph", edgedefault="directed"), {}

    def add(tag: str, identity: dict[str, str], attributes: Mapping[str, object]) -> None:
        element = ElementTree.SubElement(body, tag, identity)
        for key, value in attributes.items():
            types[tag, key] = _TYPES.get(type(value), "string")
            ElementTree.SubElement(element, "data", key=key).text = str(value)

    latents = set(named_latents(graph))
    for name in graph.nodes:
        add("node", {"id": ids[name]}, {"latent": name in latents} if latents else {})
    for source, target, attributes in arc_attributes(graph):
        add("edge", {"source": ids[source], "target": ids[target]}, attributes)
    for (tag, key), own in reversed(types.items()):
        declared = {"id": key, "for": tag, "attr.name": key, "attr.type": own}
        ElementTree.SubElement(root, "key", declared)
    root.append(body)
    ElementTree.indent(root)
    return f"<?xml version='1.0' encoding='utf-8'?>\n{ElementTree.tostring(root, 'unicode')}\n"


def parse(text: str, label: str) -> Graph:
    """Reads the XML directly, so that directed and undirected edges may share a file."""
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"Cannot read {label}: it is not well-formed XML ({error}).") from error
    graphs = root.findall("{*}graph")
    if len(graphs) != 1:
        raise InputError(
            f"Cannot read {label}: it holds {counted(len(graphs), 'GraphML graph')}, not one."
        )
    graph = graphs[0]
    if graph.find(".//{*}hyperedge") is not None:
        raise InputError(f"Cannot read {label}: it has hyperedges. Write them as plain edges.")
    keys = {key.get("id"): key.get("attr.name", "") for key in root.iterfind("{*}key")}

    def attributes(element: ElementTree.Element) -> dict[str, str]:
        own = {keys.get(d.get("key"), ""): d.text or "" for d in element.iterfind("{*}data")}
        shown = ((x.text or "").strip() for x in element.iterfind(f"{{*}}data//{{*}}{_YED_LABEL}"))
        return own | {_YED_LABEL: next(filter(None, shown), "")}

    links = [(x.get("source", ""), x.get("target", ""), x) for x in graph.iterfind(".//{*}edge")]
    joined = {end for link in links for end in link[:2]}
    nodes = [
        (node.get("id", ""), attributes(node))
        for node in graph.iterfind(".//{*}node")
        if node.find("{*}graph") is None or node.get("id") in joined  # A group is only a frame.
    ]
    names = numbered_names(nodes) or {
        node: own.get(_YED_LABEL) or _CODE.sub(lambda m: chr(int(m[1], 16)), node)
        for node, own in nodes
    }
    default = "false" if graph.get("edgedefault") == "undirected" else "true"
    edges = (
        parse_edge(names.get(a, a), names.get(b, b), attributes(x), _mark(x, default), label)
        for a, b, x in links
    )
    return assemble_with_lags((names[node_id] for node_id, _ in nodes), edges, label)


def _mark(edge: ElementTree.Element, directed: str) -> str:
    """yEd calls every edge directed, so its arrowheads decide."""
    if (arrows := edge.find("{*}data//{*}Arrows")) is not None:
        return yed_mark(arrows.get("source", "none"), arrows.get("target", "none"))
    return DIRECTED if edge.get("directed", directed) in ("true", "1") else UNDIRECTED


def yed_mark(at_source: str, at_target: str) -> str:
    """An arrowhead that has no known meaning keeps its name, and so is refused by it."""
    return joined_ends(*(_YED_ENDS.get(end, end) for end in (at_source, at_target)))
