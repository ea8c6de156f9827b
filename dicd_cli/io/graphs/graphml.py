"""GraphML. Node ids are the names, and edges carry their attributes."""

import io
import re
from xml.etree import ElementTree

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Graph, arcs, named_latents
from dicd_cli.graph.lags import assemble_with_lags
from dicd_cli.io.graphs.tabular import parse_edge
from dicd_cli.wording import counted

# XML cannot hold most control characters in any form. They are written `_x001B_`, as Office
# files do, and so is an underscore that would otherwise start such a code.
_NEEDS_CODE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-F]{4})")
_CODE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")

# igraph, yEd and Gephi number their nodes, and keep the names in an attribute.
_NUMBERED_ID = re.compile(r"n?\d+")


def render(graph: Graph) -> str:
    """An edge that is not directed is two arcs, since networkx refuses a file with both kinds."""
    import networkx as nx

    ids = {name: _NEEDS_CODE.sub(lambda m: f"_x{ord(m[0]):04X}_", name) for name in graph.nodes}
    if any(edge.bidirected for edge in graph.edges):
        digraph = nx.MultiDiGraph()
        digraph.add_nodes_from(graph.nodes)
        for key, (source, target, edge) in enumerate(arcs(graph)):
            digraph.add_edge(source, target, key, **edge.attributes(), bidirected=edge.bidirected)
    else:
        digraph = graph.to_networkx()
    if latents := set(named_latents(graph)):
        nx.set_node_attributes(digraph, {name: name in latents for name in graph.nodes}, "latent")
    buffer = io.BytesIO()
    nx.write_graphml_xml(nx.relabel_nodes(digraph, ids), buffer, named_key_ids=True)
    return buffer.getvalue().decode()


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
        return {keys.get(d.get("key"), ""): d.text or "" for d in element.iterfind("{*}data")}

    nodes = [(node.get("id", ""), attributes(node)) for node in graph.iterfind(".//{*}node")]
    names = _names(nodes)
    default = "false" if graph.get("edgedefault") == "undirected" else "true"
    edges = []
    for edge in graph.iterfind(".//{*}edge"):
        source, target = (names.get(i, i) for i in (edge.get("source", ""), edge.get("target", "")))
        directed = edge.get("directed", default) in ("true", "1")
        edges.append(parse_edge(source, target, attributes(edge), directed=directed, label=label))
    return assemble_with_lags((names[node_id] for node_id, _ in nodes), edges, label)


def _names(nodes: list[tuple[str, dict[str, str]]]) -> dict[str, str]:
    """Each node's name, by its id."""
    for key in ("name", "label"):
        if all(_NUMBERED_ID.fullmatch(node_id) and key in values for node_id, values in nodes):
            return {node_id: values[key] for node_id, values in nodes}
    return {node_id: _CODE.sub(lambda m: chr(int(m[1], 16)), node_id) for node_id, _ in nodes}
