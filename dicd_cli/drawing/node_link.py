"""The picture of named boxes and arrows, and its form for a graph with latents.

A known arrow has a filled head, an unknown one a hollow head, and an ambiguous one a question mark
as well. Latents are ellipses, layer by layer, and the columns below them are a list of boxes.
"""

from collections.abc import Callable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.bezier import BezierSegment
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse, FancyBboxPatch, Patch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from numpy.typing import ArrayLike

from dicd_cli.arrays import Floats
from dicd_cli.choices import Direction
from dicd_cli.drawing import page
from dicd_cli.drawing.layer_layout import lay_out_layers
from dicd_cli.drawing.layers import Layers
from dicd_cli.drawing.layout import Layout, lay_out
from dicd_cli.drawing.page import Drawing, Point, Swatch
from dicd_cli.drawing.scene import (
    INK,
    LATENT_FILL,
    MUTED_INK,
    NODE_FILL,
    PLAIN_LINE,
    UNSIGNED,
    Scene,
    Style,
    line_width,
)
from dicd_cli.graph.direction_marks import is_unknown

# In points, as are all lengths here.
NAME_TEXT = 11.0
HEADING_TEXT = 10.0
HEADING_GAP = 9.0
LINE_SPACING = 1.25
# From the middle of a line of text down to its baseline, as a share of the font's size.
BASELINE_DROP = 0.35
NAME_COLUMNS = 24
# A list has room for wider names than a graph of boxes, and every extra line lengthens it.
LISTED_NAME_COLUMNS = 48
# About three lines. Past that, one name would shrink the rest of the picture.
LONGEST_NAME = 72

BOX_PADDING = (16.0, 11.0)
COLUMN_PADDING = (14.0, 3.5)
LATENT_PADDING = (8.0, 8.0)
# Leaves room for several arrowheads on a node with a one-letter name.
NARROWEST_BOX = 34.0
# An ellipse must be larger than the box of text in it, to clear the corners.
ELLIPSE_GROWTH = 1.25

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
    if scene.layers:
        return _draw_layers(scene, scene.layers)
    labels = {
        name: page.wrapped(page.shortened(name, LONGEST_NAME), NAME_COLUMNS) for name in scene.nodes
    }
    boxes = {name: _box_around(lines, BOX_PADDING) for name, lines in labels.items()}
    layout = lay_out(boxes, scene.edges)
    axes = _axes_with_edges(scene, layout)
    for name in scene.nodes:
        outline = _rounded_box(layout.centres[name], boxes[name], radius=5.0, linewidth=0.8)
        _draw_node(axes, outline, labels[name], layout.centres[name])
    return Drawing(axes, _line_sample, direction_sample=_arrow_sample)


def _draw_layers(scene: Scene, layers: Layers) -> Drawing:
    labels = {
        n: page.wrapped(page.shortened(n, LONGEST_NAME), LISTED_NAME_COLUMNS) for n in scene.nodes
    }
    for name in layers.latents:
        labels[name] = [page.shortened(line, NAME_COLUMNS) for line in scene.label(name)]

    def of_one_width(names: tuple[str, ...], padding: Point, growth: float) -> dict[str, Point]:
        own = {name: _box_around(labels[name], padding) for name in names}
        widest = max((width for width, _ in own.values()), default=0.0)
        return {name: (growth * widest, growth * height) for name, (_, height) in own.items()}

    boxes = {name: _box_around(labels[name], COLUMN_PADDING) for name in layers.unplaced}
    boxes |= of_one_width(layers.columns, COLUMN_PADDING, 1.0)
    for layer in layers.by_height.values():
        boxes |= of_one_width(layer, LATENT_PADDING, ELLIPSE_GROWTH)
    layout = lay_out_layers(layers, boxes, scene.edges)

    axes, key = _axes_with_edges(scene, layout), {}
    for meaning, names, shape in (
        ("latent", layers.latents, _ellipse),
        ("measured column", layers.columns, _rounded_box),
        ("unplaced column", layers.unplaced, _dashed_box),
    ):
        for name in names:
            (x, y), box = layout.centres[name], boxes[name]
            if shape is _rounded_box:
                start = x - (box[0] - COLUMN_PADDING[0]) / 2
                _draw_node(axes, shape((x, y), box), labels[name], (start, y), align="left")
            else:
                _draw_node(axes, shape((x, y), box), labels[name], (x, y))
        if names:
            key[f"{meaning} ({len(names):,})"] = _node_sample(shape)
    _add_headings(axes, layers, layout, boxes)
    return Drawing(axes, _line_sample, [key], scrolls=True, direction_sample=_arrow_sample)


def _add_headings(axes: Axes, layers: Layers, layout: Layout, boxes: dict[str, Point]) -> None:
    def heading(words: str, x: float, y: float) -> None:
        axes.text(x, y + HEADING_GAP, words, size=HEADING_TEXT, color=MUTED_INK, ha="center")

    for height, names in layers.by_height.items():
        heading(f"Layer {height}", layout.centres[names[0]][0], layout.height)
    if layers.columns:
        heading("Columns", layout.centres[layers.columns[0]][0], layout.height)
    if layers.unplaced:
        top = max(layout.centres[name][1] + boxes[name][1] / 2 for name in layers.unplaced)
        heading("Unplaced: under no latent", layout.width / 2, top)


def _box_around(lines: list[str], padding: Point) -> Point:
    font = FontProperties(family=[page.FONT], size=NAME_TEXT)
    width = max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
    height = len(lines) * NAME_TEXT * LINE_SPACING
    return max(width + padding[0], NARROWEST_BOX), height + padding[1]


def _ellipse(centre: Point, box: Point) -> Patch:
    return Ellipse(centre, *box, facecolor=LATENT_FILL, edgecolor=INK, linewidth=1.0)


def _rounded_box(centre: Point, box: Point, radius: float = 3.0, linewidth: float = 0.6) -> Patch:
    outline = FancyBboxPatch(page.corner(centre, box), *box, f"round,pad=0,rounding_size={radius}")
    outline.set(facecolor=NODE_FILL, edgecolor=MUTED_INK, linewidth=linewidth)
    return outline


def _dashed_box(centre: Point, box: Point) -> Patch:
    outline = _rounded_box(centre, box)
    outline.set(facecolor="white", linestyle=(0, (2.5, 1.8)))
    return outline


def _draw_node(
    axes: Axes, outline: Patch, lines: list[str], at: Point, align: str = "center"
) -> None:
    axes.add_artist(outline).set_clip_on(False)
    # One text a line: an SVG then aligns each, whatever font its viewer has.
    for number, line in enumerate(lines):
        rise = ((len(lines) - 1) / 2 - number) * LINE_SPACING - BASELINE_DROP
        axes.text(at[0], at[1] + rise * NAME_TEXT, line, size=NAME_TEXT, ha=align, va="baseline")


def _axes_with_edges(scene: Scene, layout: Layout) -> Axes:
    # A graph with no nodes still gets a page, for its legend.
    width, height = max(layout.width, 1.0), max(layout.height, 1.0)
    axes = page.new_axes(width, height)
    axes.set(xlim=(0, width), ylim=(0, height))
    axes.set_axis_off()
    for drawn, route in zip(scene.edges, layout.routes, strict=True):
        colour = drawn.style.colour
        curve = Path(route.spline, [Path.MOVETO] + [Path.CURVE4] * (len(route.spline) - 1))
        line = axes.add_artist(PathPatch(curve, fill=False, edgecolor=colour, clip_on=False))
        line.set(linewidth=line_width(drawn.size), linestyle=(0.0, drawn.style.line.value))
        if route.tip is not None:
            axes.add_artist(_head(route.spline[-1], route.tip, colour, drawn.direction))
        if drawn.direction == "ambiguous":
            for part in _badge(_halfway(route.spline), colour, BADGE):
                axes.add_artist(part)
    return axes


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


def _halfway(spline: Floats) -> Point:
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
    letter = Line2D([centre[0]], [centre[1]], marker=page.question_mark(), color=INK)
    letter.set(markersize=BADGE_LETTER_SHARE * size, markeredgewidth=0)
    for part in (disc, letter):
        part.set(clip_on=False, zorder=ABOVE_LINES, snap=False)
    return [disc, letter]


def _node_sample(shape: Callable[[Point, Point], Patch]) -> Swatch:
    return Swatch(2.2, lambda centre, box: [shape(centre, box)])


def _arrow_sample(direction: Direction) -> Swatch:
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


def _line_sample(style: Style, size: float | None) -> Line2D:
    line = Line2D([], [], color=style.colour, solid_capstyle="butt")
    line.set(linewidth=line_width(size), linestyle=(0.0, style.line.value))
    return line
