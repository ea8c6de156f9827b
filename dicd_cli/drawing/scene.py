"""What a picture shows, whatever its kind and format: nodes, styled edges and a legend."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import networkx as nx

from dicd_cli.choices import Direction
from dicd_cli.drawing import styles
from dicd_cli.drawing.hierarchy import Hierarchy, arrange
from dicd_cli.drawing.scale import Scale, scale_of
from dicd_cli.drawing.styles import Style
from dicd_cli.graph.comparison import Comparison, compare
from dicd_cli.graph.direction_marks import MEANINGS, marked_direction, shows_directions
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.graph.latents import heights, named_latents


@dataclass(frozen=True)
class Mark:
    """An edge as it is drawn. `size` comes from the scene's scale.

    `direction` is None where the picture makes no claim about it.
    """

    edge: Edge
    style: Style
    size: float | None
    direction: Direction | None = None


@dataclass(frozen=True)
class Scene:
    """`nodes` are in causal order, and later marks lie over earlier ones.

    `legend` maps each label to its style. A graph with latents has a `hierarchy`, and `labels`
    has the lines of those that show more than their name.
    """

    nodes: tuple[str, ...]
    marks: tuple[Mark, ...]
    legend: dict[str, Style]
    scale: Scale
    title: str | None
    hierarchy: Hierarchy | None = None
    labels: Mapping[str, list[str]] = field(default_factory=dict)

    def label(self, name: str) -> list[str]:
        return self.labels.get(name, [name])

    @property
    def directions(self) -> dict[str, Direction]:
        """The legend's label of each direction that is shown."""
        counts = Counter(mark.direction for mark in self.marks)
        return {f"{text} ({counts[key]:,})": key for key, text in MEANINGS.items() if counts[key]}


def signed_scene(graph: Graph, title: str | None = None) -> Scene:
    """One graph, with edges styled by sign."""
    # The ones of a 0/1 matrix have no sign, and nor has a weight that only repeats the strength.
    signed = any(edge.weight not in (None, 1.0, edge.strength) for edge in graph.edges)

    def style(edge: Edge) -> Style:
        if not signed or not edge.weight:
            return styles.UNSIGNED
        return styles.POSITIVE if edge.weight > 0 else styles.NEGATIVE

    scale = scale_of(graph.edges)
    marked = shows_directions(graph)
    marks = tuple(_mark(edge, style(edge), scale, marked) for edge in graph.edges)
    counts = Counter(mark.style for mark in marks)
    legend = {
        _label(style, counts[style]): style
        for style in (styles.POSITIVE, styles.NEGATIVE, styles.UNSIGNED)
        if counts[style]
    }
    if latents := named_latents(graph):
        hierarchy = arrange(graph.nodes, graph.edges, heights(graph, latents))
        return Scene(hierarchy.nodes, marks, legend, scale, title, hierarchy)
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
    marked = shows_directions(estimate)
    marks = tuple(
        Mark(edge, style, None) if style is styles.MISSING else _mark(edge, style, scale, marked)
        for style, edges in verdicts.items()
        for edge in edges
    )
    legend = {_label(style, len(edges)): style for style, edges in verdicts.items()}
    if comparison.latents:
        hierarchy = _compared_hierarchy(comparison)
        return Scene(hierarchy.nodes, marks, legend, scale, title, hierarchy, _labels(comparison))
    # The estimate orders the nodes that the truth leaves tied.
    nodes = _causal_order(_causal_order(comparison.nodes, estimate.edges), truth.edges)
    return Scene(nodes, marks, legend, scale, title)


def _mark(edge: Edge, style: Style, scale: Scale, with_direction: bool) -> Mark:
    return Mark(edge, style, scale.size(edge), marked_direction(edge) if with_direction else None)


def _compared_hierarchy(comparison: Comparison) -> Hierarchy:
    """The estimate's own layers and groups, with what it missed fitted in."""
    # The truth's strengths must not draw a node away from its estimated parent.
    missing = tuple(Edge(e.source, e.target, directed=e.directed) for e in comparison.missing)
    estimate = comparison.estimate
    layers = heights(comparison.truth, comparison.latents)
    layers |= heights(estimate, named_latents(estimate))
    return arrange(comparison.nodes, estimate.edges + missing, layers)


def _labels(comparison: Comparison) -> dict[str, list[str]]:
    matches, unmatched = comparison.matches.items(), comparison.unmatched.items()
    labels = {name: [name, f"truth: {true}"] for name, true in matches if true != name}
    return labels | {name: [true, "truth only"] for name, true in unmatched}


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
