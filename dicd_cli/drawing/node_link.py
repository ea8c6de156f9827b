"""The picture of named boxes and arrows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path

from dicd_cli.drawing.layout import Point, Route, lay_out
from dicd_cli.drawing.lettering import LINE_SPACING, shortened, text_width, wrapped
from dicd_cli.drawing.page import Drawing, new_figure
from dicd_cli.drawing.scene import Mark, Scene
from dicd_cli.drawing.styles import MUTED_INK, NODE_FILL, Style, line_width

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
    return Drawing(figure, axes, line_sample)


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
    base = route.spline[-1]
    along = route.tip - base
    sideways = ARROWHEAD_FLARE * np.array([-along[1], along[0]])
    head = Polygon(
        [route.tip, base + sideways, base - sideways],
        color=mark.style.colour,
        linewidth=0.6,
        clip_on=False,
        # Above every line, so that no passing edge hides a direction.
        zorder=line.zorder + 1,
    )
    axes.add_artist(head)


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
