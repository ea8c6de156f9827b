"""The picture of named boxes and arrows."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.bezier import BezierSegment
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path
from numpy.typing import ArrayLike, NDArray

from dicd_cli.choices import Direction
from dicd_cli.drawing.layout import Point, Route, lay_out
from dicd_cli.drawing.lettering import LINE_SPACING, question_mark, shortened, text_width, wrapped
from dicd_cli.drawing.page import Drawing, Swatch, new_figure
from dicd_cli.drawing.scene import Mark, Scene
from dicd_cli.drawing.styles import (
    INK,
    MUTED_INK,
    NODE_FILL,
    PLAIN_LINE,
    UNSIGNED,
    Style,
    line_width,
)
from dicd_cli.graph.direction_marks import is_unknown

NAME_TEXT = 11.0
NAME_COLUMNS = 24
# About three lines. Past that, one name would shrink the rest of the picture.
LONGEST_NAME = 72
# From the middle of a line of text down to its baseline, as a share of the font's size.
BASELINE_DROP = 0.35
BOX_PADDING = (16.0, 11.0)
# Leaves room for several arrowheads on a node with a one-letter name.
NARROWEST_BOX = 34.0
CORNER_RADIUS = 5.0
# Half the width of an arrowhead over its length.
ARROWHEAD_FLARE = 0.38
# The same on every line, so that a thick one cannot close the hole of a hollow head.
HOLLOW_OUTLINE = 0.9
# The disc on an ambiguous arrow, which is far wider than the thickest line, and its lettering.
BADGE = 10.0
BADGE_LETTER_SHARE = 0.62
# Lines are patches, at 1. No passing edge may hide a direction.
ABOVE_LINES = 2
SAMPLE_ARROW_EMS = 3.8


def draw_node_link(scene: Scene) -> Drawing:
    labels = {name: wrapped(shortened(name, LONGEST_NAME), NAME_COLUMNS) for name in scene.nodes}
    boxes = {name: _box_around(lines) for name, lines in labels.items()}
    layout = lay_out(boxes, scene.marks)
    # A graph with no nodes still gets a page, for its legend.
    width, height = max(layout.width, 1.0), max(layout.height, 1.0)
    figure, axes = new_figure(width, height)
    axes.set(xlim=(0, width), ylim=(0, height))
    axes.set_axis_off()
    for mark, route in zip(scene.marks, layout.routes, strict=True):
        draw_edge(axes, mark, route)
    for name in scene.nodes:
        _draw_node(axes, labels[name], layout.centres[name], boxes[name])
    return Drawing(figure, axes, line_sample, direction_sample=arrow_sample)


def _box_around(lines: list[str]) -> Point:
    width = max(text_width(line, NAME_TEXT) for line in lines) + BOX_PADDING[0]
    return max(width, NARROWEST_BOX), len(lines) * NAME_TEXT * LINE_SPACING + BOX_PADDING[1]


def _draw_node(axes: Axes, lines: list[str], centre: Point, box: Point) -> None:
    (x, y), (width, height) = centre, box
    outline = FancyBboxPatch(
        (x - width / 2, y - height / 2),
        width,
        height,
        boxstyle=f"round,pad=0,rounding_size={CORNER_RADIUS}",
        facecolor=NODE_FILL,
        edgecolor=MUTED_INK,
        linewidth=0.8,
        clip_on=False,
    )
    axes.add_artist(outline)
    # One text a line: an SVG then centres each, whatever font its viewer has.
    for number, line in enumerate(lines):
        rise = ((len(lines) - 1) / 2 - number) * LINE_SPACING - BASELINE_DROP
        axes.text(x, y + rise * NAME_TEXT, line, size=NAME_TEXT, ha="center", va="baseline")


def draw_edge(axes: Axes, mark: Mark, route: Route) -> None:
    codes = [Path.MOVETO] + [Path.CURVE4] * (len(route.spline) - 1)
    line = PathPatch(
        Path(route.spline, codes),
        fill=False,
        edgecolor=mark.style.colour,
        linewidth=line_width(mark.size),
        linestyle=_dashes(mark.style),
        clip_on=False,
    )
    axes.add_artist(line)
    if route.tip is None:
        return
    axes.add_artist(_head(route.spline[-1], route.tip, mark.style.colour, mark.direction))
    if mark.direction == "ambiguous":
        for part in _badge(_halfway(route.spline), mark.style.colour, BADGE):
            axes.add_artist(part)


def _head(base: ArrayLike, tip: Point, colour: str, direction: Direction | None) -> Polygon:
    along = np.subtract(tip, base)
    sideways = ARROWHEAD_FLARE * np.array([-along[1], along[0]])
    hollow = is_unknown(direction)
    return Polygon(
        [tip, np.add(base, sideways), np.subtract(base, sideways)],
        facecolor="white" if hollow else colour,
        edgecolor=colour,
        linewidth=HOLLOW_OUTLINE if hollow else 0.6,
        clip_on=False,
        # Where two heads overlap, the one in doubt must not be taken for the other.
        zorder=ABOVE_LINES + hollow,
    )


def _halfway(spline: NDArray[np.float64]) -> Point:
    """By length, since the pieces of a spline differ widely in theirs."""
    steps = np.linspace(0, 1, 9)
    pieces = (BezierSegment(spline[start : start + 4]) for start in range(0, len(spline) - 1, 3))
    points = np.vstack([piece(steps) for piece in pieces])
    travelled = np.append(0, np.cumsum(np.hypot(*np.diff(points, axis=0).T)))
    x, y = (float(np.interp(travelled[-1] / 2, travelled, axis)) for axis in points.T)
    return x, y


def _badge(centre: Point, colour: str, size: float) -> list[Line2D]:
    disc = Line2D([centre[0]], [centre[1]], marker="o", markersize=size)
    disc.set(markerfacecolor="white", markeredgecolor=colour, markeredgewidth=0.6)
    letter = Line2D([centre[0]], [centre[1]], marker=question_mark(), color=INK)
    letter.set(markersize=BADGE_LETTER_SHARE * size, markeredgewidth=0)
    for part in (disc, letter):
        part.set(clip_on=False, zorder=ABOVE_LINES, snap=False)
    return [disc, letter]


def arrow_sample(direction: Direction) -> Swatch:
    def draw(centre: Point, box: Point) -> list[Artist]:
        (x, y), (width, height) = centre, box
        start, tip = x - width / 2, x + width / 2
        base = tip - 0.85 * height
        line = Line2D([start, base], [y, y], color=UNSIGNED.colour, linewidth=PLAIN_LINE)
        parts = [line, _head((base, y), (tip, y), UNSIGNED.colour, direction)]
        if direction == "ambiguous":
            parts += _badge(((start + base) / 2, y), UNSIGNED.colour, height)
        return parts

    return Swatch(SAMPLE_ARROW_EMS, draw)


def _dashes(style: Style) -> tuple[float, tuple[float, ...]]:
    return 0.0, style.line.value


def line_sample(style: Style, size: float | None) -> Line2D:
    return Line2D(
        [],
        [],
        color=style.colour,
        linewidth=line_width(size),
        linestyle=_dashes(style),
        solid_capstyle="butt",
    )
