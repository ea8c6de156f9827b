"""Where the nodes and edges of a node-link picture go, by Graphviz's layered or spring layout.

Graphviz sees only numbered boxes of given sizes, so neither names nor fonts can upset it.
Lengths are in points, and y runs upwards.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pygraphviz
from matplotlib.bezier import BezierSegment

from dicd_cli.arrays import Floats
from dicd_cli.choices import is_unknown
from dicd_cli.drawing.page import POINTS_PER_INCH, Point
from dicd_cli.drawing.scene import DrawnEdge, line_width

# Graphviz's arrowhead at `arrowsize=1`.
UNIT_ARROWHEAD = 10.0
# On the thinnest line too, a hollow head is long enough for its hole to show.
SHORTEST_HOLLOW_HEAD = 9.5

# Graphviz keeps passing edges as far apart as nodes, which would shrink a dense graph's names to
# nothing. So the gap narrows as the points to place grow in number.
NODE_GAP_BY_POINTS = {50: 13.0, 300: 3.0}
ISOLATED_GAP = 10.0
# At least an arrowhead and enough dashes to tell the line's style; more where many edges cross.
LAYER_GAP_BY_ARRIVALS = {12: 42.0, 30: 85.0}
# Further room between layers, so that a question mark leaves some of its line to be seen.
QUESTION_ROOM = 12.0
# Where arrows have tags for their lags, the further room along them and the factor on the gap
# between them, by direction: a tag is wider than it is high. The gap also opens a feedback loop.
TAG_ROOM = {"LR": (34.0, 2.0), "TB": (12.0, 2.8)}
# Width over height of the page or screen on which the picture should come out largest.
PAGE_SHAPE = 1.4
# Arrows between rows of wide boxes lie flat and hide each other, so columns win a near tie.
ACROSS_PREFERENCE = 1.3
# Layers are never shorter in all than this share of their breadth, or edges would run along them.
LEAST_DEPTH = 0.65
# The rows of isolated nodes may be as wide as the legend, however narrow the rest is.
LEAST_ROW_WIDTH = 360.0

# Bounds the rounds of Graphviz's placement solver, per node, which is slow on deep graphs.
PLACEMENT_ROUNDS = 5
# Graphviz cannot be interrupted, and its time grows with about the square of these. At either
# limit a layout takes of the order of ten seconds.
MOST_POINTS = 8_000
MOST_EDGES = 3_000

# Of the spring layout: an edge's length at rest, and the room that is kept clear around a box.
SPRING_LENGTH = 95.0
SPRING_CLEARANCE = 13.0
# Its edges go round the boxes while boxes times edges are at most this, which takes seconds.
MOST_ROUTED_AROUND = 60_000


@dataclass(frozen=True)
class Route:
    """The control points of a cubic spline, and the tips of the arrowheads that continue it."""

    spline: Floats
    tip: Point | None
    back_tip: Point | None = None

    def with_back_head(self, length: float) -> "Route":
        """The head takes its room from the start of the spline."""
        spline, (x, y) = self.spline.copy(), self.spline[0]
        along = self.at(np.array([min(length / (self.length or 1), 0.5)]))[0] - spline[0]
        spline[:2] += along
        return Route(spline, self.tip, (x, y))

    @property
    def length(self) -> float:
        return float(self._course[1][-1])

    def at(self, shares: Floats) -> Floats:
        """The points at these shares of the length. A spline's pieces differ widely in theirs."""
        points, travelled = self._course
        return np.transpose([np.interp(shares * self.length, travelled, x) for x in points.T])

    @cached_property
    def _course(self) -> tuple[Floats, Floats]:
        """Points along the spline, and the distance to each."""
        steps, starts = np.linspace(0, 1, 9), range(0, len(self.spline) - 1, 3)
        points = np.vstack([BezierSegment(self.spline[at : at + 4])(steps) for at in starts])
        return points, np.append(0, np.cumsum(np.hypot(*np.diff(points, axis=0).T)))


@dataclass(frozen=True)
class Layout:
    """`routes` are in the order of the edges. The size leaves out the isolated nodes below."""

    centres: dict[str, Point]
    routes: tuple[Route, ...]
    width: float
    height: float


def can_lay_out(nodes: Sequence[str], edges: Sequence[DrawnEdge]) -> bool:
    """Whether `lay_out` would finish in seconds."""
    points, _ = _workload(nodes, edges)
    return len(edges) <= MOST_EDGES and points <= MOST_POINTS


def lay_out(
    boxes: Mapping[str, Point], edges: Sequence[DrawnEdge], compact: bool = False
) -> Layout:
    """`boxes` gives each node's width and height, in causal order.

    A `compact` layout gives up that order, and takes a fraction of the area for many nodes.
    """
    ends = {name for drawn in edges for name in (drawn.edge.source, drawn.edge.target)}
    linked = {name: box for name, box in boxes.items() if name in ends}
    isolated = {name: box for name, box in boxes.items() if name not in ends}
    place = _by_springs if compact else _best_orientation
    return with_rows(place(linked, edges), isolated, ISOLATED_GAP)


def with_rows(above: Layout, boxes: Mapping[str, Point], gap: float) -> Layout:
    """Add centred rows of boxes, which start `gap` below the layout."""
    centres = dict(above.centres)
    pitch = max((height for _, height in boxes.values()), default=0) + ISOLATED_GAP
    for number, row in enumerate(_rows(boxes, max(above.width, LEAST_ROW_WIDTH))):
        rooms = np.array([boxes[name][0] + ISOLATED_GAP for name in row])
        middles = (above.width - rooms.sum()) / 2 + np.cumsum(rooms) - rooms / 2
        y = -gap - pitch * (number + 0.5)
        centres |= {name: (x, y) for name, x in zip(row, middles, strict=True)}
    return replace(above, centres=centres)


def interpolated(table: dict[int, float], key: float) -> float:
    """Linear between the table's entries, and constant beyond them."""
    return float(np.interp(key, list(table), list(table.values())))


def arrowhead_length(drawn: DrawnEdge) -> float:
    """Grows with the line, so that the head stays well wider than it."""
    length = 4.5 + 1.7 * line_width(drawn.size)
    return max(length, SHORTEST_HOLLOW_HEAD) if is_unknown(drawn.direction) else length


def _workload(nodes: Sequence[str], edges: Sequence[DrawnEdge]) -> tuple[int, int]:
    """The points to place, and the most edges that end in one layer.

    The points are the nodes, and a bend of each edge in each layer that it reaches. Both numbers
    are estimated with each node in its earliest layer. Graphviz's own layers need no more points.
    """
    links = sorted((upper, lower) for upper, lower in _links(nodes, edges) if upper != lower)
    layer = [0] * len(nodes)
    for upper, lower in links:
        layer[lower] = max(layer[lower], layer[upper] + 1)
    bends = sum(layer[lower] - layer[upper] for upper, lower in links)
    arrivals = Counter(layer[lower] for _, lower in links)
    return len(nodes) + bends, max(arrivals.values(), default=0)


def _links(nodes: Sequence[str], edges: Sequence[DrawnEdge]) -> list[tuple[int, int]]:
    """The places of each edge's ends, the earlier first.

    Layers then follow the order of the nodes, and an edge that goes against it points back up.
    """
    place = {name: number for number, name in enumerate(nodes)}
    ends = ((place[drawn.edge.source], place[drawn.edge.target]) for drawn in edges)
    return [(min(pair), max(pair)) for pair in ends]


def _best_orientation(boxes: Mapping[str, Point], edges: Sequence[DrawnEdge]) -> Layout:
    """Left to right suits broad graphs and top to bottom deep ones, so try both."""
    run = partial(_in_layers, boxes, edges)
    across, down = run(rankdir="LR"), run(rankdir="TB")
    page_across, page_down = (max(each.width / PAGE_SHAPE, each.height) for each in (across, down))
    if page_across <= ACROSS_PREFERENCE * page_down:
        flat = across.width < LEAST_DEPTH * across.height
        return run(rankdir="LR", ratio=1 / LEAST_DEPTH) if flat else across
    flat = down.height < LEAST_DEPTH * down.width
    return run(rankdir="TB", ratio=LEAST_DEPTH) if flat else down


def _in_layers(
    boxes: Mapping[str, Point], edges: Sequence[DrawnEdge], rankdir: str, **attributes: object
) -> Layout:
    points, arrivals = _workload(list(boxes), edges)
    room = QUESTION_ROOM if any(drawn.direction == "ambiguous" for drawn in edges) else 0.0
    tag_room, spread = TAG_ROOM[rankdir] if any(drawn.lags for drawn in edges) else (0.0, 1.0)
    room = max(room, tag_room)
    return _run_graphviz(
        "dot",
        boxes,
        edges,
        rankdir=rankdir,
        nodesep=spread * interpolated(NODE_GAP_BY_POINTS, points) / POINTS_PER_INCH,
        ranksep=(interpolated(LAYER_GAP_BY_ARRIVALS, arrivals) + room) / POINTS_PER_INCH,
        nslimit=PLACEMENT_ROUNDS,
        **attributes,
    )


def _by_springs(boxes: Mapping[str, Point], edges: Sequence[DrawnEdge]) -> Layout:
    """Stress majorisation, after which the boxes are moved just far enough to lie apart."""
    apart = {"overlap": "vpsc", "sep": f"+{SPRING_CLEARANCE}", "esep": "+3", "pack": 8}
    routed = len(boxes) * len(edges) <= MOST_ROUTED_AROUND
    return _run_graphviz(
        "neato", boxes, edges, splines=str(routed).lower(), ratio=1 / PAGE_SHAPE, **apart
    )


def _run_graphviz(
    program: str, boxes: Mapping[str, Point], edges: Sequence[DrawnEdge], **attributes: object
) -> Layout:
    names = list(boxes)
    graph = pygraphviz.AGraph(directed=True, strict=False, **attributes)
    graph.edge_attr["len"] = SPRING_LENGTH / POINTS_PER_INCH
    graph.node_attr.update(shape="box", fixedsize="true", label="")
    for place, (width, height) in enumerate(boxes.values()):
        graph.add_node(place, width=width / POINTS_PER_INCH, height=height / POINTS_PER_INCH)
    links = [(*link, str(key)) for key, link in enumerate(_links(names, edges))]
    for link, drawn in zip(links, edges, strict=True):
        direction = "forward" if names[link[0]] == drawn.edge.source else "back"
        graph.add_edge(
            *link,
            dir=direction if drawn.edge.marks[1] == "arrow" else "none",
            arrowsize=arrowhead_length(drawn) / UNIT_ARROWHEAD,
        )
    graph.layout(program)
    _, _, width, height = map(float, graph.graph_attr["bb"].split(","))
    return Layout(
        {name: _point(graph.get_node(place).attr["pos"]) for place, name in enumerate(names)},
        tuple(_route(graph.get_edge(*link).attr["pos"]) for link in links),
        width,
        height,
    )


def _point(text: str) -> Point:
    x, y = text.split(",")
    return float(x), float(y)


def _route(text: str) -> Route:
    """Graphviz writes the spline's points after any tip: `s,x,y` at its start, `e,x,y` its end."""
    first, *rest = text.split()
    if first[0] not in "se":
        return Route(np.array([_point(word) for word in (first, *rest)]), None)
    spline = np.array([_point(word) for word in rest])
    return Route(spline if first[0] == "e" else spline[::-1], _point(first[2:]))


def _rows(boxes: Mapping[str, Point], room: float) -> Iterator[list[str]]:
    row: list[str] = []
    used = 0.0
    for name, (width, _) in boxes.items():
        if row and used + width > room:
            yield row
            row, used = [], 0.0
        row.append(name)
        used += width + ISOLATED_GAP
    yield row
