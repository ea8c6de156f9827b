"""What a picture shows, whatever its kind and format: nodes, styled edges and a legend."""

from collections import Counter
from dataclasses import dataclass

import networkx as nx

from dicd_cli.drawing import styles
from dicd_cli.drawing.scale import Scale, scale_of
from dicd_cli.drawing.styles import Style
from dicd_cli.graphs.comparison import compare
from dicd_cli.graphs.graph import Edge, Graph


@dataclass(frozen=True)
class Mark:
    """An edge as it is drawn. `size` comes from the scene's scale."""

    edge: Edge
    style: Style
    size: float | None


@dataclass(frozen=True)
class Scene:
    """`nodes` are in causal order, and later marks lie over earlier ones.

    `legend` maps each label to its style.
    """

    nodes: tuple[str, ...]
    marks: tuple[Mark, ...]
    legend: dict[str, Style]
    scale: Scale
    title: str | None


def signed_scene(graph: Graph, title: str | None = None) -> Scene:
    """One graph, with edges styled by sign."""
    # The ones of a 0/1 matrix have no sign, and nor has a weight that only repeats the strength.
    signed = any(edge.weight not in (None, 1.0, edge.strength) for edge in graph.edges)

    def style(edge: Edge) -> Style:
        if not signed or not edge.weight:
            return styles.UNSIGNED
        return styles.POSITIVE if edge.weight > 0 else styles.NEGATIVE

    scale = scale_of(graph.edges)
    marks = tuple(Mark(edge, style(edge), scale.size(edge)) for edge in graph.edges)
    counts = Counter(mark.style for mark in marks)
    legend = {
        _label(style, counts[style]): style
        for style in (styles.POSITIVE, styles.NEGATIVE, styles.UNSIGNED)
        if counts[style]
    }
    return Scene(_causal_order(graph.nodes, graph.edges), marks, legend, scale, title)


def compared_scene(estimate: Graph, truth: Graph, title: str | None = None) -> Scene:
    """Both graphs at once, with edges styled by verdict and nodes in the truth's order."""
    comparison = compare(estimate, truth)
    verdicts = {
        styles.RIGHT: comparison.right,
        styles.REVERSED: comparison.reversed,
        styles.UNDIRECTED: comparison.undirected,
        styles.EXTRA: comparison.extra,
        styles.MISSING: comparison.missing,
    }
    if not comparison.undirected:
        del verdicts[styles.UNDIRECTED]
    scale = scale_of(estimate.edges, "estimate")
    marks = tuple(
        Mark(edge, style, None if style is styles.MISSING else scale.size(edge))
        for style, edges in verdicts.items()
        for edge in edges
    )
    legend = {_label(style, len(edges)): style for style, edges in verdicts.items()}
    # The estimate orders the nodes that the truth leaves tied.
    nodes = _causal_order(_causal_order(comparison.nodes, estimate.edges), truth.edges)
    return Scene(nodes, marks, legend, scale, title)


def _label(style: Style, count: int) -> str:
    return f"{style.name} ({count:,})"


def _causal_order(nodes: tuple[str, ...], edges: tuple[Edge, ...]) -> tuple[str, ...]:
    """Causes before effects. The nodes of a cycle stay together, and ties keep the given order."""
    place = {name: number for number, name in enumerate(nodes)}
    arrows = nx.DiGraph()
    arrows.add_nodes_from(range(len(nodes)))
    arrows.add_edges_from((place[e.source], place[e.target]) for e in edges if e.directed)
    groups = nx.condensation(arrows)
    members = {group: sorted(numbers) for group, numbers in groups.nodes(data="members")}
    order = nx.lexicographical_topological_sort(groups, key=lambda group: members[group][0])
    return tuple(nodes[number] for group in order for number in members[group])
