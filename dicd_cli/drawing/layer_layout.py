"""Where the nodes and edges of a graph with latents go: layers from left to right, then a list.

A list of the columns keeps every name horizontal and at full size, however many there are.
Graphviz would neither hold the order nor keep a group together. As in Sugiyama's method, an edge
that skips a layer gets a dummy node there. Lengths are in points, and y runs upwards.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import fmean

import numpy as np

from dicd_cli.drawing.layers import Layers
from dicd_cli.drawing.layout import Layout, Route, arrowhead_length, interpolated, with_rows
from dicd_cli.drawing.page import Point
from dicd_cli.drawing.scene import DrawnEdge

COLUMN_GAP = 2.5
GROUP_GAP = 11.0
LATENT_GAP = 8.0
# The gap between layers grows with the longest climb across it, or edges would run side by side.
LAYER_GAP_BY_CLIMB = {60: 70.0, 500: 210.0}
# Room for the heading of the unplaced columns.
UNPLACED_GAP = 44.0
# Of a node's height: the most that the arrowheads on it spread, and the step between two.
PORT_SPREAD = 0.7
PORT_STEP = 0.45
# How far an edge within one layer swings out, by the distance between its ends.
SWING_BY_DISTANCE = {0: 24.0, 400: 80.0}

# A node's name, or for a dummy node the number of its edge and its level. Level 0 is the columns.
_Node = str | tuple[int, int]
# An edge from its upper end to its lower, through a dummy node in each level between.
_Chain = list[_Node]


@dataclass(frozen=True)
class _Frame:
    """`sides` are the left and the right of each level. A dummy node's box has no size."""

    boxes: Mapping[_Node, Point]
    level: Mapping[_Node, int]
    sides: list[tuple[float, float]]
    y: Mapping[_Node, float]


def lay_out_layers(
    layers: Layers, node_boxes: Mapping[str, Point], edges: Sequence[DrawnEdge]
) -> Layout:
    """The nodes of a layer must have boxes of one width."""
    levels = [layers.columns, *reversed(layers.by_height.values())]
    level: dict[_Node, int] = {name: n for n, names in enumerate(levels) for name in names}
    chains: list[_Chain] = []
    for number, drawn in enumerate(edges):
        upper, lower = sorted((drawn.edge.source, drawn.edge.target), key=lambda end: -level[end])
        dummies = [(number, between) for between in range(level[upper] - 1, level[lower], -1)]
        level |= {dummy: dummy[1] for dummy in dummies}
        chains.append([upper, *dummies, lower])
    boxes = {node: node_boxes[node] if isinstance(node, str) else (0, 0) for node in level}

    y = _vertical_places(layers, boxes, chains)
    top = max(middle + boxes[node][1] / 2 for node, middle in y.items())
    floor = min(middle - boxes[node][1] / 2 for node, middle in y.items())
    y = {node: middle - floor for node, middle in y.items()}
    widths = [boxes[names[0]][0] if names else 0.0 for names in levels]
    frame = _Frame(boxes, level, _sides(widths, level, y, chains), y)

    routes = tuple(map(partial(_route, frame), edges, chains, _ports(frame, chains)))
    centres = {n: (fmean(frame.sides[level[n]]), y[n]) for n in layers.columns + layers.latents}
    width = max([frame.sides[0][1], *(route.spline[:, 0].max() for route in routes)])
    unplaced = {name: node_boxes[name] for name in layers.unplaced}
    return with_rows(Layout(centres, routes, width, top - floor), unplaced, UNPLACED_GAP)


def _vertical_places(
    layers: Layers, boxes: Mapping[_Node, Point], chains: Sequence[_Chain]
) -> dict[_Node, float]:
    """From the list of columns up: a latent faces the middle of its own children."""
    y: dict[_Node, float] = {}
    top, group = 0.0, None
    for name in layers.columns:
        first_parent = layers.parents.get(name, [])[:1]
        top -= COLUMN_GAP if first_parent == group else GROUP_GAP
        y[name] = top - boxes[name][1] / 2
        top, group = top - boxes[name][1], first_parent

    children = defaultdict(list)
    for child, parents in layers.parents.items():
        for parent in parents:
            children[parent].append(child)
    for level, names in enumerate(reversed(layers.by_height.values()), start=1):
        lowest = min((middle for node, middle in y.items() if isinstance(node, str)), default=0)
        wanted: dict[_Node, float] = {}
        for name in names:
            own = [child for child in children[name] if layers.parents[child][0] == name]
            faced = [y[child] for child in own or children[name]] or [lowest]
            wanted[name] = (min(faced) + max(faced)) / 2
        for chain in chains:
            wanted |= {dummy: y[chain[-1]] for dummy in chain[1:-1] if dummy[1] == level}
        y |= _without_overlap(wanted, boxes)
    return y


def _without_overlap(
    wanted: Mapping[_Node, float], boxes: Mapping[_Node, Point]
) -> dict[_Node, float]:
    """The mean of pushing all the nodes that overlap up, and of pushing them all down."""
    nodes = sorted(wanted, key=lambda node: -wanted[node])
    rooms = np.array([boxes[node][1] + LATENT_GAP for node in nodes])
    packed = np.cumsum(rooms) - rooms / 2
    slack = np.array([wanted[node] for node in nodes]) + packed
    slack = (np.minimum.accumulate(slack) + np.maximum.accumulate(slack[::-1])[::-1]) / 2
    return dict(zip(nodes, (slack - packed).tolist(), strict=True))


def _sides(
    widths: list[float],
    level: Mapping[_Node, int],
    y: Mapping[_Node, float],
    chains: Sequence[_Chain],
) -> list[tuple[float, float]]:
    climbs = [0.0] * len(widths)
    for start, end in (step for chain in chains for step in pairwise(chain)):
        if level[start] > level[end]:
            climbs[level[start]] = max(climbs[level[start]], abs(y[start] - y[end]))
    sides, left = [], 0.0
    for width, climb in zip(reversed(widths), reversed(climbs), strict=True):
        sides.append((left, left + width))
        left = left + width + interpolated(LAYER_GAP_BY_CLIMB, climb)
    return sides[::-1]


def _ports(frame: _Frame, chains: Sequence[_Chain]) -> list[float | None]:
    """How far above a node's middle each edge from a higher layer meets it, in their order."""
    arrivals = defaultdict(list)
    for number, (*_, previous, lower) in enumerate(chains):
        if frame.level[previous] > frame.level[lower]:
            arrivals[lower].append((frame.y[previous], number))
    ports: list[float | None] = [None] * len(chains)
    for name, arriving in arrivals.items():
        half = min(PORT_SPREAD, PORT_STEP * (len(arriving) - 1)) * frame.boxes[name][1] / 2
        offsets = np.linspace(-half, half, len(arriving))
        for (_, number), port in zip(sorted(arriving), offsets, strict=True):
            ports[number] = port
    return ports


def _route(frame: _Frame, drawn: DrawnEdge, chain: _Chain, port: float | None) -> Route:
    """An edge within one layer has no port."""
    spline = np.array(_arc(frame, *chain) if port is None else _descent(frame, chain, port))
    if drawn.edge.source != chain[0]:
        spline = spline[::-1]
    if drawn.edge.marks[1] != "arrow":
        return Route(spline, None)
    (x, y), along = spline[-1], spline[-1] - spline[-2]
    spline[-2:] -= along / np.hypot(*along) * arrowhead_length(drawn)
    return Route(spline, (x, y))


def _descent(frame: _Frame, chain: _Chain, port: float) -> list[Point]:
    """Edges fan out from the parent, and are horizontal between other latents and on arrival."""
    upper, *dummies, lower = chain
    corners = [(frame.sides[frame.level[upper]][1], frame.y[upper])]
    for dummy in dummies:
        corners += [(side, frame.y[dummy]) for side in frame.sides[frame.level[dummy]]]
    left, _ = frame.sides[frame.level[lower]]
    if frame.level[lower] > 0:
        # A latent's ellipse curves away from the side of its box.
        width, height = frame.boxes[lower]
        left += width / 2 * (1 - math.sqrt(1 - (2 * port / height) ** 2))
    corners.append((left, frame.y[lower] + port))
    points = corners[:1]
    for (x0, y0), (x1, y1) in pairwise(corners):
        fan = (y1 - y0) / 3 if len(points) == 1 else 0.0
        points += [(x0 + (x1 - x0) / 3, y0 + fan), (x1 - (x1 - x0) / 3, y1), (x1, y1)]
    return points


def _arc(frame: _Frame, upper: _Node, lower: _Node) -> list[Point]:
    """On the side of the layer with fewer edges: right of the columns, and left of latents."""
    start, end, level = frame.y[upper], frame.y[lower], frame.level[upper]
    if upper == lower:
        quarter = frame.boxes[upper][1] / 4
        start, end = start + quarter, end - quarter
    left, right = frame.sides[level]
    swing = interpolated(SWING_BY_DISTANCE, abs(start - end))
    x, out = (left, left - swing) if level else (right, right + swing)
    return [(x, start), (out, start), (out, end), (x, end)]
