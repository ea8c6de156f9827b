"""Where a hierarchy's nodes and edges go: layers from left to right, and the columns as a list.

A list keeps every name level and at full size, however many there are. Graphviz would neither
hold the order nor keep a group together. Lengths are in points, and y runs upwards.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import numpy as np

from dicd_cli.drawing.hierarchy import Hierarchy
from dicd_cli.drawing.layout import Layout, Point, Route, arrowhead_length, between, with_rows
from dicd_cli.drawing.scene import Mark

COLUMN_GAP = 2.5
GROUP_GAP = 11.0
LATENT_GAP = 8.0
# The gap between layers grows with the longest climb across it, or edges would run side by side.
LAYER_GAP_BY_CLIMB = {60: 70.0, 500: 210.0}
# Room for the heading of the unplaced columns.
UNPLACED_GAP = 34.0
# Of a node's height: the most that the arrowheads on it spread, and the step between two.
PORT_SPREAD = 0.7
PORT_STEP = 0.45
# How far an edge within one layer swings out, by the distance between its ends.
SWING_BY_DISTANCE = {0: 24.0, 400: 80.0}

# A node's name, or the number of a mark that passes through the layer.
Stop = str | int


@dataclass(frozen=True)
class _Frame:
    """Level 0 holds the columns. `sides` are each level's left and right, `ys` its stops."""

    boxes: Mapping[str, Point]
    level: dict[str, int]
    sides: list[tuple[float, float]]
    ys: list[dict[Stop, float]]

    def y(self, name: str) -> float:
        return self.ys[self.level[name]][name]


def lay_out_layers(
    hierarchy: Hierarchy, boxes: Mapping[str, Point], marks: Sequence[Mark]
) -> Layout:
    """The nodes of a layer must have boxes of one width."""
    levels = [hierarchy.columns, *reversed(hierarchy.layers.values())]
    level = {name: number for number, names in enumerate(levels) for name in names}
    ends = [_upper_first(mark, level) for mark in marks]
    ys = _stops(hierarchy, levels, level, boxes, ends)

    extents = [(y, _room(stop, boxes) / 2) for stops in ys for stop, y in stops.items()]
    floor = min(y - half for y, half in extents) - (UNPLACED_GAP if hierarchy.unplaced else 0)
    ys = [{stop: y - floor for stop, y in stops.items()} for stops in ys]
    frame = _Frame(boxes, level, _sides(levels, level, boxes, ends, ys), ys)

    ports = _ports(frame, ends)
    routes = tuple(
        _route(frame, number, mark, ends[number], ports.get(number, 0.0))
        for number, mark in enumerate(marks)
    )
    layers = Layout(
        {name: (fmean(frame.sides[level[name]]), frame.y(name)) for name in level},
        routes,
        max([frame.sides[0][1], *(route.spline[:, 0].max() for route in routes)]),
        max(y + half for y, half in extents) - floor,
    )
    return with_rows(layers, {name: boxes[name] for name in hierarchy.unplaced})


def _upper_first(mark: Mark, level: Mapping[str, int]) -> tuple[str, str]:
    source, target = mark.edge.source, mark.edge.target
    return (source, target) if level[source] >= level[target] else (target, source)


def _room(stop: Stop, boxes: Mapping[str, Point]) -> float:
    return boxes[stop][1] if isinstance(stop, str) else 0.0


def _stops(
    hierarchy: Hierarchy,
    levels: Sequence[Sequence[str]],
    level: Mapping[str, int],
    boxes: Mapping[str, Point],
    ends: Sequence[tuple[str, str]],
) -> list[dict[Stop, float]]:
    """From the columns up: a latent faces the middle of its own children."""
    y = _listed_columns(hierarchy, boxes)
    ys: list[dict[Stop, float]] = [{name: y[name] for name in levels[0]}]
    children = defaultdict(list)
    for child, parents in hierarchy.parents.items():
        for parent in parents:
            children[parent].append(child)
    for number, names in enumerate(levels[1:], start=1):
        wanted: dict[Stop, float] = {}
        for name in names:
            own = [child for child in children[name] if hierarchy.parents[child][0] == name]
            faced = [y[child] for child in own or children[name]] or [min(y.values(), default=0)]
            wanted[name] = (min(faced) + max(faced)) / 2
        for mark, (upper, lower) in enumerate(ends):
            if level[upper] > number > level[lower]:
                wanted[mark] = y[lower]
        ys.append(_spread(wanted, boxes))
        y |= {name: ys[number][name] for name in names}
    return ys


def _listed_columns(hierarchy: Hierarchy, boxes: Mapping[str, Point]) -> dict[str, float]:
    ys, top, group = {}, 0.0, None
    for name in hierarchy.columns:
        first_parent = hierarchy.parents.get(name, [])[:1]
        top -= COLUMN_GAP if first_parent == group else GROUP_GAP
        ys[name] = top - boxes[name][1] / 2
        top, group = top - boxes[name][1], first_parent
    return ys


def _spread(wanted: Mapping[Stop, float], boxes: Mapping[str, Point]) -> dict[Stop, float]:
    """Part the stops that overlap: the mean of pushing them all up and pushing them all down."""
    stops = sorted(wanted, key=lambda stop: -wanted[stop])
    rooms = np.array([_room(stop, boxes) + LATENT_GAP for stop in stops])
    packed = np.cumsum(rooms) - rooms / 2
    slack = np.array([wanted[stop] for stop in stops]) + packed
    slack = (np.minimum.accumulate(slack) + np.maximum.accumulate(slack[::-1])[::-1]) / 2
    return dict(zip(stops, (slack - packed).tolist(), strict=True))


def _sides(
    levels: Sequence[Sequence[str]],
    level: Mapping[str, int],
    boxes: Mapping[str, Point],
    ends: Sequence[tuple[str, str]],
    ys: Sequence[Mapping[Stop, float]],
) -> list[tuple[float, float]]:
    climbs = [0.0] * len(levels)
    for mark, (upper, lower) in enumerate(ends):
        for number in range(level[upper], level[lower], -1):
            start = ys[number][upper if number == level[upper] else mark]
            end = ys[number - 1][lower if number - 1 == level[lower] else mark]
            climbs[number] = max(climbs[number], abs(start - end))
    sides, left = [], 0.0
    for names, climb in zip(reversed(levels), reversed(climbs), strict=True):
        right = left + max((boxes[name][0] for name in names), default=0.0)
        sides.append((left, right))
        left = right + between(LAYER_GAP_BY_CLIMB, climb)
    return sides[::-1]


def _ports(frame: _Frame, ends: Sequence[tuple[str, str]]) -> dict[int, float]:
    """How far above a node's middle each edge from a higher layer meets it, in their order."""
    arrivals = defaultdict(list)
    for mark, (upper, lower) in enumerate(ends):
        if (number := frame.level[lower] + 1) <= frame.level[upper]:
            stop = upper if number == frame.level[upper] else mark
            arrivals[lower].append((frame.ys[number][stop], mark))
    ports: dict[int, float] = {}
    for name, marks in arrivals.items():
        half = min(PORT_SPREAD, PORT_STEP * (len(marks) - 1)) * frame.boxes[name][1] / 2
        offsets = np.linspace(-half, half, len(marks)).tolist()
        ports |= {mark: offset for (_, mark), offset in zip(sorted(marks), offsets, strict=True)}
    return ports


def _route(frame: _Frame, number: int, mark: Mark, ends: tuple[str, str], port: float) -> Route:
    upper, lower = ends
    if frame.level[upper] == frame.level[lower]:
        spline = np.array(_swing(frame, upper, lower))
    else:
        spline = np.array(_descent(frame, number, upper, lower, port))
    if mark.edge.source != upper:
        spline = spline[::-1]
    if not mark.edge.directed:
        return Route(spline, None)
    (x, y), along = spline[-1], spline[-1] - spline[-2]
    spline[-2:] -= along / np.hypot(*along) * arrowhead_length(mark)
    return Route(spline, (x, y))


def _descent(frame: _Frame, mark: int, upper: str, lower: str, port: float) -> list[Point]:
    """Edges fan out from the parent, pass level between other latents, and arrive level."""
    corners = [(frame.sides[frame.level[upper]][1], frame.y(upper))]
    for number in range(frame.level[upper] - 1, frame.level[lower], -1):
        corners += [(side, frame.ys[number][mark]) for side in frame.sides[number]]
    corners.append((_outline(frame, lower, port), frame.y(lower) + port))
    points = corners[:1]
    for (x0, y0), (x1, y1) in pairwise(corners):
        fan = (y1 - y0) / 3 if len(points) == 1 else 0.0
        points += [(x0 + (x1 - x0) / 3, y0 + fan), (x1 - (x1 - x0) / 3, y1), (x1, y1)]
    return points


def _swing(frame: _Frame, source: str, target: str) -> list[Point]:
    """An arc on the layer's quieter side: right of the columns, and left of latents."""
    start, end = frame.y(source), frame.y(target)
    if source == target:
        quarter = frame.boxes[source][1] / 4
        start, end = start + quarter, end - quarter
    left, right = frame.sides[frame.level[source]]
    swing = between(SWING_BY_DISTANCE, abs(start - end))
    x, out = (left, left - swing) if frame.level[source] else (right, right + swing)
    return [(x, start), (out, start), (out, end), (x, end)]


def _outline(frame: _Frame, name: str, rise: float) -> float:
    """The left of a column's box or a latent's ellipse, at some height above its middle."""
    left, _ = frame.sides[frame.level[name]]
    if frame.level[name] == 0:
        return left
    width, height = frame.boxes[name]
    return left + width / 2 * (1 - math.sqrt(1 - (2 * rise / height) ** 2))
