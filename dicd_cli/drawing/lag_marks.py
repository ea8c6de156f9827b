"""How a node-link picture shows lags: a tag on an arrow, and a loop inside a variable's box.

Nearly every variable of a series follows its own past. As arrows, those edges would crowd out the
ones between variables. Lengths are in points.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

from dicd_cli.arrays import Floats
from dicd_cli.drawing import page
from dicd_cli.drawing.layout import Route
from dicd_cli.drawing.page import Point
from dicd_cli.drawing.scene import DrawnEdge, Style, lag_text, line_width

LAG_TEXT = 7.5
TAG_HEIGHT = 10.5
TAG_PADDING = 6.0
NARROWEST_TAG = 14.0
# A tag lies over lines and under arrowheads, so it never hides a direction.
TAG_ORDER = 1.5
# The shares of an arrow's length at which its tag may stand, the best first.
TAG_PLACES = np.array([0.5, 0.42, 0.58, 0.34, 0.66, 0.26, 0.74, 0.18, 0.82])
# Other lines are looked at in steps shorter than a tag is high.
LINE_STEP = 4.0
# To cover another tag, a question mark or an arrow's end is as bad as to cover so many steps.
CLASH = 30

LOOP_ROW = 12.0
LOOP_RADIUS = 3.8
# From the loop's left to its text.
LOOP_ROOM = 13.0
# A line's full width would close the loop, and its full dashes would leave little of it.
LOOP_LINE_SHARE = 0.5
LOOP_DASH_SHARE = 0.55
# The arc in degrees, and the head that continues it at the top, on a circle of radius 1.
LOOP_ARC = (80, 380)
LOOP_HEAD = np.array([(0.85, 0.8), (-0.15, 1.6), (-0.2, 0.4)])


def tags(edges: Sequence[DrawnEdge], routes: Sequence[Route]) -> list[Artist]:
    """One for each arrow with lags, on its line and where it covers the least else."""
    if not any(drawn.lags for drawn in edges):
        return []
    lines = [x.at(np.linspace(0, 1, 2 + int(x.length / LINE_STEP))) for x in routes]
    points, owners = np.vstack(lines), np.repeat(range(len(lines)), list(map(len, lines)))
    # The x, y, width and height of all that no tag should touch.
    taken = [(*end, TAG_HEIGHT, TAG_HEIGHT) for line in lines for end in line[[0, -1]]]
    for drawn, line in zip(edges, lines, strict=True):
        if drawn.direction == "ambiguous":
            taken.append((*line[len(line) // 2], TAG_HEIGHT, TAG_HEIGHT))

    parts = []
    # The shortest arrows have the least choice, so they choose first.
    for number in sorted(range(len(edges)), key=lambda number: len(lines[number])):
        if lags := edges[number].lags:
            size, places = _tag_size(lag_text(lags)), routes[number].at(TAG_PLACES)
            boxes = np.array(taken)
            costs = _overlaps(places, points[owners != number], np.add(size, LINE_STEP))
            costs += CLASH * _overlaps(places, boxes[:, :2], boxes[:, 2:] + size)
            x, y = places[costs.argmin()]
            taken.append((x, y, *size))
            parts += tag(lag_text(lags), (x, y), edges[number].style)
    return parts


def tag(text: str, centre: Point, style: Style) -> list[Artist]:
    (x, y), (width, height) = centre, _tag_size(text)
    corner = x - width / 2, y - height / 2
    plate = FancyBboxPatch(corner, width, height, "round,pad=0,rounding_size=3")
    plate.set(facecolor="white", edgecolor=style.colour, linewidth=0.5, zorder=TAG_ORDER)
    return [plate, _lettering(text, centre, "center")]


def loop_width(drawn: DrawnEdge) -> float:
    """With its text."""
    return LOOP_ROOM + page.text_width(lag_text(drawn.lags), LAG_TEXT)


def loop_row(drawn: DrawnEdge, centre: Point) -> list[Artist]:
    left, y = centre[0] - loop_width(drawn) / 2, centre[1]
    text = _lettering(lag_text(drawn.lags), (left + LOOP_ROOM, y), "left")
    return [*loop((left + LOOP_RADIUS, y), drawn.style, drawn.size), text]


def loop(centre: Point, style: Style, size: float | None = None) -> list[Artist]:
    placed = Affine2D().scale(LOOP_RADIUS).translate(*centre)
    arc = PathPatch(Path.arc(*LOOP_ARC).transformed(placed), fill=False, edgecolor=style.colour)
    dashes = tuple(LOOP_DASH_SHARE * length for length in style.line.value)
    arc.set(linewidth=max(LOOP_LINE_SHARE * line_width(size), 0.6), linestyle=(0.0, dashes))
    return [arc, Polygon(placed.transform(LOOP_HEAD), facecolor=style.colour, linewidth=0)]


def _tag_size(text: str) -> Point:
    return max(page.text_width(text, LAG_TEXT) + TAG_PADDING, NARROWEST_TAG), TAG_HEIGHT


def _overlaps(places: Floats, centres: Floats, spans: Floats) -> Floats:
    """For each place, the centres that are within half of `spans` both across and up."""
    near = np.abs(places[:, None] - centres) < spans / 2
    return np.asarray(near.all(axis=2).sum(axis=1), dtype=float)


def _lettering(text: str, at: Point, align: str) -> Text:
    baseline = at[1] - page.BASELINE_DROP * LAG_TEXT
    return Text(at[0], baseline, text, size=LAG_TEXT, ha=align, va="baseline", zorder=TAG_ORDER)
