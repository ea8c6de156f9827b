"""What a picture shows, whatever its kind and format: nodes, styled edges and a legend.

An edge's style gives its sign, or its verdict against the truth, and its size gives its strength.
No two styles in a picture are told apart by red against green, or by colour alone: they differ in
line and in marker too. Right edges are pale, so that mistakes stand out even in greyscale. So are
the arrows of hidden common causes, which are no edges of the graph.

A lagged graph is folded: its scene has a node for each variable, and its edges keep their lags.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from itertools import groupby

import networkx as nx

from dicd_cli.choices import FOOTNOTE, MEANINGS, Direction
from dicd_cli.drawing.layers import Layers, arrange
from dicd_cli.graph.comparison import Comparison, compare
from dicd_cli.graph.graph import (
    LEAST_WEIGHT,
    Edge,
    Graph,
    heights,
    marked_direction,
    named_latents,
    shows_directions,
)
from dicd_cli.graph.lags import arrows_by_pair, folded, variables_of
from dicd_cli.wording import abridged

# Line widths in points. The thinnest still prints; the thickest still leaves an arrowhead distinct.
THINNEST_LINE = 0.6
THICKEST_LINE = 3.2
PLAIN_LINE = 1.2

LEGEND_STRENGTHS = (0.1, 0.5, 0.9)

# More arrows from one hidden cause would bury the graph's own, so its strongest few stand for them.
MOST_HIDDEN_ARROWS = 12
STRONGEST_HIDDEN_ARROWS = 3
# The size of such an arrow at full strength, which keeps it thinner than most edges.
HIDDEN_ARROW_SIZE = 0.25

# Of the edges that the legend names.
MOST_PAIRS = 4

LAG_MEANING = "lag, in steps from cause to effect (0 if unmarked)"


class Line(Enum):
    """Lengths of dash and gap in points, the same at every width."""

    SOLID = ()
    DASHED = (5.0, 2.5)
    SHORT_DASHED = (3.0, 2.5)
    LONG_DASHED = (12.0, 3.5)
    DOTTED = (1.2, 2.2)
    DASH_DOT = (11.0, 2.0, 2.0, 2.0)


@dataclass(frozen=True)
class Style:
    """`line` is for the node-link picture, and `marker`, in matplotlib's code, for the matrix."""

    name: str
    colour: str
    line: Line
    marker: str
    filled: bool = True


POSITIVE = Style("positive direct effect", "#0072b2", Line.SOLID, "s")
NEGATIVE = Style("negative direct effect", "#d55e00", Line.DASHED, "o")
UNSIGNED = Style("no sign given", "#4d545e", Line.SOLID, "D")
BIDIRECTED = Style("share a hidden cause", "#7a4fa3", Line.SHORT_DASHED, "P")
HIDDEN = Style("from a hidden cause", "#8d949e", Line.SHORT_DASHED, "v")

RIGHT = Style("right", "#56b4e9", Line.SOLID, "s")
REVERSED = Style("reversed", "#882255", Line.DASH_DOT, "^")
UNDIRECTED = Style("undirected", "#0072b2", Line.LONG_DASHED, "D")
EXTRA = Style("extra", "#d55e00", Line.DASHED, "X")
MISSING = Style("missing", "#000000", Line.DOTTED, "o", filled=False)


@dataclass(frozen=True)
class Scale:
    """What the width of a line, or the area of a marker, stands for.

    `size` runs from 0 to 1, and is None for an edge with no value. `samples` maps the legend's
    labels to their sizes.
    """

    caption: str
    samples: dict[str, float]
    size: Callable[[Edge], float | None]


@dataclass(frozen=True)
class DrawnEdge:
    """`size` comes from the scene's scale. `direction` is None where the picture makes no claim.

    `lags` are written on an arrow that stands for one or more edges, if any of them is lagged.
    """

    edge: Edge
    style: Style
    size: float | None
    direction: Direction | None = None
    lags: tuple[int, ...] = ()

    @property
    def is_self_lag(self) -> bool:
        return bool(self.edge.lag) and self.edge.source == self.edge.target


@dataclass(frozen=True)
class Scene:
    """`nodes` are in causal order, and later edges lie over earlier ones.

    `legend` maps each label to its style. A graph with latents has `layers`, and `labels` has the
    lines of those that show more than their name. A run's hidden common causes are not among the
    nodes: `hidden` has the arrows of each, the strongest first. `notes` say how two graphs
    were made comparable. A picture of a root cause has the `marked` nodes that have changed.
    """

    nodes: tuple[str, ...]
    edges: tuple[DrawnEdge, ...]
    legend: dict[str, Style]
    scale: Scale
    title: str | None
    layers: Layers | None = None
    labels: Mapping[str, list[str]] = field(default_factory=dict)
    hidden: Mapping[str, Sequence[DrawnEdge]] = field(default_factory=dict)
    assumption: str = FOOTNOTE
    notes: Sequence[str] = ()
    marked: Collection[str] | None = None
    has_footnotes: bool = True  # The web page says the same in its own text.

    def label(self, name: str) -> list[str]:
        return self.labels.get(name, [name])

    @property
    def directions(self) -> dict[str, Direction]:
        """The legend's label of each direction that is shown."""
        counts = Counter(drawn.direction for drawn in self.edges)
        return {f"{text} ({counts[key]:,})": key for key, text in MEANINGS.items() if counts[key]}

    @property
    def mark_meaning(self) -> str:
        return f"its own mechanism changed, with the kind and size ({len(self.marked or ()):,})"

    @cached_property
    def arrows(self) -> tuple[DrawnEdge, ...]:
        """Those that run from box to box, which a self-lag does not."""
        return bundled(drawn for drawn in self.edges if not drawn.is_self_lag)

    @property
    def lags(self) -> list[int]:
        """Those that the edges have, in order. Empty unless one is above 0."""
        lags = sorted({drawn.edge.lag or 0 for drawn in self.edges})
        return lags if any(lags) else []

    @property
    def hidden_edges(self) -> tuple[DrawnEdge, ...]:
        return tuple(drawn for arrows in self.hidden.values() for drawn in arrows)

    @property
    def footnotes(self) -> list[str]:
        """The sentences under the directions."""
        marked = (drawn.edge for drawn in self.edges if drawn.direction)
        pairs = [f"{e.source}→{e.target}" for e in marked if e.evidence == "confounding"]
        doubt = "Confounding: a hidden cause of both ends fits as well as"
        confounded = [f"{doubt} {abridged(pairs, most=MOST_PAIRS)}."] if pairs else []
        assumed = [self.assumption] * ("identified" in self.directions.values())
        return [*self.notes, *confounded, *assumed] if self.has_footnotes else []


def with_hidden_causes(scene: Scene, edges: Sequence[Edge]) -> Scene:
    """They are left out beside a truth that has latents, or nodes of the same names."""
    if scene.layers or not {edge.source for edge in edges}.isdisjoint(scene.nodes):
        return scene
    edges = [edge for edge in edges if edge.target in scene.nodes]  # and not an earlier value
    hidden: dict[str, list[DrawnEdge]] = {edge.source: [] for edge in edges}
    for edge in sorted(edges, key=lambda edge: -(edge.strength or 0)):
        hidden[edge.source].append(DrawnEdge(edge, HIDDEN, bounded_strength(edge)))
    return replace(scene, hidden=hidden)


def with_marks(scene: Scene, marks: Mapping[str, str]) -> Scene:
    """Each goes below its variable's name. A computed column becomes a node for it."""
    further = [name for name in marks if name not in scene.nodes and name not in scene.hidden]
    nodes = scene.nodes if scene.layers else (*scene.nodes, *further)
    labels = {name: [*scene.label(name), text] for name, text in marks.items()}
    return replace(scene, nodes=nodes, labels={**scene.labels, **labels}, marked=tuple(marks))


def as_node_link(scene: Scene) -> Scene:
    """With the hidden causes among the nodes, and the arrows that are drawn among the edges."""
    labels, arrows = dict(scene.labels), list[DrawnEdge]()
    for name, own in scene.hidden.items():
        if (count := len(own)) > MOST_HIDDEN_ARROWS:
            own = own[:STRONGEST_HIDDEN_ARROWS]
            reach = f"acts on {'all ' * (count == len(scene.nodes))}{count:,} variables"
            labels[name] = [*scene.label(name), reach, f"{len(own)} strongest shown"]
        arrows += (replace(x, size=HIDDEN_ARROW_SIZE * (x.size or 0)) for x in own)
    nodes, edges = (*scene.hidden, *scene.nodes), (*arrows, *scene.edges)
    return replace(scene, nodes=nodes, edges=edges, labels=labels)


def bundled(edges: Iterable[DrawnEdge]) -> tuple[DrawnEdge, ...]:
    """Edges that differ only in lag and size become one arrow, as wide as the strongest."""
    bundles: dict[object, list[DrawnEdge]] = {}
    for x in edges:
        look = x.edge.marks, x.style, x.direction, x.is_self_lag
        bundles.setdefault((x.edge.source, x.edge.target, *look), []).append(x)

    def arrow(own: list[DrawnEdge]) -> DrawnEdge:
        lags = tuple(sorted({x.edge.lag or 0 for x in own}))
        return replace(max(own, key=lambda x: x.size or 0), lags=lags if any(lags) else ())

    return tuple(map(arrow, bundles.values()))


def lag_text(lags: Sequence[int]) -> str:
    """As in "lag 1", "lags 0, 2" and "lags 1–4"."""
    runs = ([x for _, x in run] for _, run in groupby(enumerate(lags), lambda x: x[1] - x[0]))
    parts = (f"{x[0]}–{x[-1]}" if len(x) > 2 else ", ".join(map(str, x)) for x in runs)
    return f"lag{'s' * (len(lags) > 1)} {', '.join(parts)}"


def signed_scene(
    graph: Graph, title: str | None = None, falling: Mapping[str, Collection[str]] | None = None
) -> Scene:
    """One graph, with edges styled by sign.

    A latent run of release 0.1.0 has no signed weights, but lists each latent's `falling` children.
    """
    signed = has_coefficients(graph)

    def style(edge: Edge) -> Style:
        if edge.bidirected:
            return BIDIRECTED
        if falling and not signed:
            return NEGATIVE if edge.target in falling.get(edge.source, ()) else POSITIVE
        if not (signed and edge.weight) or repeats_strength(edge):
            return UNSIGNED
        return POSITIVE if edge.weight > 0 else NEGATIVE

    scale, graded = _scale_of(graph.edges, "graph"), shows_directions(graph)
    edges = tuple(_drawn(folded(edge), style(edge), scale, graded) for edge in graph.edges)
    counts = Counter(drawn.style for drawn in edges)
    styles = (POSITIVE, NEGATIVE, UNSIGNED, BIDIRECTED)
    legend = {f"{s.name} ({counts[s]:,})": s for s in styles if counts[s]}
    graph = _folded_graph(graph)
    if latents := named_latents(graph):
        layers = arrange(graph.nodes, graph.edges, heights(graph, latents))
        return Scene(layers.nodes, edges, legend, scale, title, layers)
    # Within a feedback loop, the edges of one time still set an order.
    nodes = _causal_order(graph.nodes, tuple(edge for edge in graph.edges if edge.lag == 0))
    return Scene(_causal_order(nodes, graph.edges), edges, legend, scale, title)


def compared_scene(
    estimate: Graph, truth: Graph, title: str | None = None, comparison: Comparison | None = None
) -> Scene:
    """Both graphs at once, with edges styled by verdict and nodes in the truth's order.

    An arrow of a summary graph is drawn as the edges behind it, so that their lags show.
    """
    comparison = comparison or compare(estimate, truth)
    verdicts = {
        RIGHT: comparison.right,
        REVERSED: comparison.reversed,
        UNDIRECTED: comparison.undirected,
        EXTRA: comparison.extra,
        MISSING: comparison.missing,
    }
    if not comparison.undirected:
        del verdicts[UNDIRECTED]
    scale, graded = _scale_of(estimate.edges, "estimate"), shows_directions(estimate)

    def behind(members: Sequence[Edge], graph: Graph) -> list[Edge]:
        if comparison.compared_as != "summary":
            return list(map(folded, members))
        arrows = arrows_by_pair(graph)
        found = (None if x.bidirected else arrows.get((x.source, x.target)) for x in members)
        return [x for edge, own in zip(members, found, strict=True) for x in own or [edge]]

    edges = tuple(
        DrawnEdge(edge, style, None) if style is MISSING else _drawn(edge, style, scale, graded)
        for style, members in verdicts.items()
        for edge in behind(members, truth if style is MISSING else estimate)
    )
    legend = {f"{style.name} ({len(members):,})": style for style, members in verdicts.items()}
    own, true = _folded_graph(comparison.estimate), _folded_graph(comparison.truth)
    nodes = comparison.nodes
    if comparison.compared_as == "lagged":
        nodes = tuple(dict.fromkeys(own.nodes + true.nodes))
    if not comparison.latents:
        # The estimate orders the nodes that the truth leaves tied.
        nodes = _causal_order(_causal_order(nodes, own.edges), true.edges)
        return Scene(nodes, edges, legend, scale, title, notes=comparison.notes)

    # The estimate's own layers and groups, with what it missed fitted in. The truth's strengths
    # must not draw a node away from its estimated parent.
    missed = map(folded, comparison.missing)
    missing = tuple(Edge(e.source, e.target, directed=e.directed) for e in missed)
    height = heights(true, comparison.latents) | heights(own, named_latents(own))
    layers = arrange(nodes, own.edges + missing, height)
    labels = {n: [n, f"truth: {true}"] for n, true in comparison.matches.items() if true != n}
    labels |= {name: [true, "truth only"] for name, true in comparison.unmatched.items()}
    return Scene(layers.nodes, edges, legend, scale, title, layers, labels, notes=comparison.notes)


def has_coefficients(graph: Graph) -> bool:
    """The ones of a 0/1 matrix are not coefficients, nor is a weight that repeats the strength."""
    return any(e.weight not in (None, 1.0) and not repeats_strength(e) for e in graph.edges)


def repeats_strength(edge: Edge) -> bool:
    """As the weight of a network does, or one at a nominal variable. It has no sign."""
    return edge.strength is not None and edge.weight == (edge.strength or LEAST_WEIGHT)


def bounded_strength(edge: Edge) -> float | None:
    """Another tool's `strength` need not lie between 0 and 1."""
    return None if edge.strength is None else min(abs(edge.strength), 1.0)


def line_width(size: float | None) -> float:
    return PLAIN_LINE if size is None else THINNEST_LINE + size * (THICKEST_LINE - THINNEST_LINE)


def _folded_graph(graph: Graph) -> Graph:
    return replace(graph, nodes=variables_of(graph), edges=tuple(map(folded, graph.edges)))


def _drawn(edge: Edge, style: Style, scale: Scale, graded: bool) -> DrawnEdge:
    return DrawnEdge(edge, style, scale.size(edge), marked_direction(edge) if graded else None)


def _scale_of(edges: Sequence[Edge], owner: str) -> Scale:
    if not edges:
        return Scale(f"The {owner} has no edges", {}, lambda edge: None)
    if any(edge.strength is not None for edge in edges):
        return Scale("Strength", {f"{s:g}": s for s in LEGEND_STRENGTHS}, bounded_strength)
    magnitudes = sorted(abs(edge.weight) for edge in edges if edge.weight is not None)
    if len(set(magnitudes)) <= 1:
        return Scale("No strengths given: one size for all", {}, lambda edge: None)

    # Weights in unlike units can lie decades apart, and in proportion only one would show.
    def rank(value: float) -> float:
        first, last = bisect_left(magnitudes, value), bisect_right(magnitudes, value) - 1
        return (first + last) / 2 / (len(magnitudes) - 1)

    shown = (magnitudes[0], magnitudes[len(magnitudes) // 2], magnitudes[-1])
    return Scale(
        "Rank of |weight|, which depends on units (no strengths given)",
        {f"{value:.3g}": rank(value) for value in shown},
        lambda edge: None if edge.weight is None else rank(abs(edge.weight)),
    )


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
