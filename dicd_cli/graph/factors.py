"""Factor models as people write them: with R's names for the columns, and correlated latents."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import combinations

from dicd_cli.graph.graph import Edge, Graph, named_latents, renamed, without_bidirected
from dicd_cli.notes import Note, note
from dicd_cli.wording import LATENT_PREFIX, counted, listed

_R_RESERVED = {
    *("if", "else", "repeat", "while", "function", "for", "next", "break", "in"),
    *("TRUE", "FALSE", "NULL", "Inf", "NaN", "NA"),
}


def r_name(name: str) -> str:
    """What R's `read.csv` calls a column of this name."""
    valid = re.sub(r"[^\w.]", ".", name)
    valid = valid if re.match(r"[^\W\d_]|\.(?!\d)", name) else f"X{valid}"
    return valid + "." * (valid in _R_RESERVED)


def correlation(first: str, second: str) -> Edge:
    return Edge(first, second, directed=False, bidirected=True)


def in_terms_of(graph: Graph, header: Collection[str]) -> tuple[Graph, list[Note]]:
    """With the table's spelling of R's names, and with the latents of a plain list marked.

    In such a list no cause is a column, and each has several effects. Its roots correlate.
    """
    counts = Counter(map(r_name, header))
    spelt = {r_name(name): name for name in header if counts[r_name(name)] == 1}
    taken = {*header, *named_latents(graph)}
    graph = renamed(
        graph,
        {
            x: spelt[x]
            for x in graph.nodes
            if x in spelt and x not in taken and spelt[x] not in graph.nodes
        },
    )
    causes = Counter(edge.source for edge in graph.edges)
    is_plain = all(edge.directed and not edge.lag for edge in graph.edges) and taken.isdisjoint(
        causes
    )
    if not (len(graph.edges) > 2 and is_plain and min(causes.values()) > 1):
        return graph, []
    effects = {edge.target for edge in graph.edges}
    among = (
        correlation(*pair) for pair in combinations((x for x in causes if x not in effects), 2)
    )
    graph = replace(graph, edges=(*graph.edges, *among))
    message = f"The table lacks {listed(causes)}, so those are latents. Their roots correlate."
    return renamed(graph, {x: LATENT_PREFIX + x for x in causes}), [note("plain-latents", message)]


def without_correlations(graph: Graph) -> Graph:
    """A graph with latents loses its bidirected edges. Any other is left as it is."""
    return without_bidirected(graph) if named_latents(graph) else graph


def correlation_notes(graphs: Iterable[Graph], fate: str) -> list[str]:
    """Of what `without_correlations` takes out."""
    count = sum(len(each.edges) - len(without_correlations(each).edges) for each in graphs)
    return [f"Not {fate}: the model's {counted(count, 'correlation')}."] * bool(count)
