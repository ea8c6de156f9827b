"""The picture of named boxes and arrows, and its form for a graph with latents.

A known arrow has a filled head, an unknown one a hollow head, and an ambiguous one a question mark
as well. Latents are ellipses, layer by layer, and the columns below them are a list of boxes.
A hidden common cause is a dashed box.

The parts of a node or an arrow have ids such as `node-3-0` and `arrow-3-5-0-1`, whose first numbers
are places in `nodes_of(scene)`. The web page's script finds them by those.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse, FancyBboxPatch, Patch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.text import Text

from dicd_cli.arrays import Floats
from dicd_cli.choices import Direction, is_unknown
from dicd_cli.drawing import lag_marks, page
from dicd_cli.drawing.layer_layout import lay_out_layers
from dicd_cli.drawing.layers import Layers
from dicd_cli.drawing.layout import SHORTEST_HOLLOW_HEAD, Layout, Route, arrowhead_length, lay_out
from dicd_cli.drawing.page import Drawing, Key, Point
from dicd_cli.drawing.scene import (
    HIDDEN,
    HIDDEN_ARROW_SIZE,
    LAG_MEANING,
    UNSIGNED,
    DrawnEdge,
    Scene,
    Style,
    as_node_link,
    bundled,
    line_width,
)

# In points, as are all lengths here.
NAME_TEXT = 11.0
HEADING_TEXT = 10.0
HEADING_GAP = 9.0
LINE_SPACING = 1.25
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

MARK_OUTLINE = 2.2  # so that a changed variable stands out in greyscale too

# Half the width of an arrowhead over its length.
ARROWHEAD_FLARE = 0.38
# The same on every line, so that a thick one cannot close the hole of a hollow head.
HOLLOW_OUTLINE = 0.9
# The disc on an ambiguous arrow, which is far wider than the thickest line, and its lettering.
BADGE = 10.0
BADGE_LETTER = 6.2
# The z-order of heads and question marks, since no passing edge may hide a direction.
ABOVE_LINES = 2
# In the legend. A line is long enough to show a whole period of every dash pattern.
SAMPLE_LINE = 28.0
SAMPLE_ROUTE = Route(np.linspace((0, 0), (SAMPLE_LINE, 0), 4), None)
SAMPLE_NODE = (20.0, page.SAMPLE_HEIGHT)


def nodes_of(scene: Scene) -> dict[str, int]:
    return {name: place for place, name in enumerate(as_node_link(scene).nodes)}


def draw_node_link(scene: Scene, compact: bool = False) -> Drawing:
    if scene.layers:
        return _draw_layers(scene, scene.layers)
    places, scene = nodes_of(scene), as_node_link(scene)
    labels = {
        name: page.wrapped(page.shortened(name, LONGEST_NAME), NAME_COLUMNS) for name in scene.nodes
    }
    labels |= {name: [*labels[name], *scene.labels[name][1:]] for name in scene.labels}
    loops: dict[str, list[DrawnEdge]] = {name: [] for name in labels}
    for drawn in sorted(bundled(x for x in scene.edges if x.is_self_lag), key=lambda x: x.lags):
        loops[drawn.edge.source].append(drawn)
    boxes = {name: _box_around(lines, BOX_PADDING, loops[name]) for name, lines in labels.items()}
    layout = lay_out(boxes, scene.arrows, compact)
    axes = _axes_with_edges(scene.arrows, layout, places)
    for name in scene.nodes:
        shape = _dashed_box if name in scene.hidden else _rounded_box
        outline = shape(layout.centres[name], boxes[name], radius=5.0, linewidth=0.8)
        outline = _marked(outline) if name in (scene.marked or ()) else outline
        (x, y), row = layout.centres[name], lag_marks.LOOP_ROW
        parts = _node(outline, labels[name], (x, y + len(loops[name]) * row / 2))
        bottom = y - (boxes[name][1] - BOX_PADDING[1]) / 2
        for number, drawn in enumerate(reversed(loops[name])):
            parts += lag_marks.loop_row(drawn, (x, bottom + (number + 0.4) * row))
        _add(axes, parts, f"node-{places[name]}")
    key = {
        f"hidden common cause ({len(scene.hidden):,})": [_dashed_box((0, 0), SAMPLE_NODE)],
        HIDDEN.name: _arrow(SAMPLE_ROUTE, HIDDEN, HIDDEN_ARROW_SIZE),
    }
    keys = [_mark_key(scene), key if scene.hidden else {}, _lag_key(scene), *_edge_keys(scene)]
    return Drawing(axes, keys)


def _marked(outline: Patch) -> Patch:
    outline.set(facecolor=page.MARK_FILL, edgecolor=page.MARK_INK, linewidth=MARK_OUTLINE)
    return outline


def _mark_key(scene: Scene) -> Key:
    sample = _marked(_rounded_box((0, 0), SAMPLE_NODE))
    return {} if scene.marked is None else {scene.mark_meaning: [sample]}


def _lag_key(scene: Scene) -> Key:
    key: dict[str, page.Sample] = {}
    if any(drawn.lags for drawn in scene.arrows):
        sample = lag_marks.tag("", (SAMPLE_LINE / 2, 0), UNSIGNED)
        key[LAG_MEANING] = [*_arrow(SAMPLE_ROUTE, UNSIGNED), *sample]
    if count := sum(drawn.is_self_lag for drawn in scene.edges):
        key[f"follows its own past ({count:,})"] = lag_marks.loop((0, 0), UNSIGNED)
    return key


def _draw_layers(scene: Scene, layers: Layers) -> Drawing:
    labels = {
        n: page.wrapped(page.shortened(n, LONGEST_NAME), LISTED_NAME_COLUMNS) + scene.label(n)[1:]
        for n in scene.nodes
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
    arrows = bundled(scene.edges)
    layout = lay_out_layers(layers, boxes, arrows)

    places = nodes_of(scene)
    axes, key = _axes_with_edges(arrows, layout, places), {}
    for meaning, names, shape in (
        ("latent", layers.latents, _ellipse),
        ("measured column", layers.columns, _rounded_box),
        ("unplaced column", layers.unplaced, _dashed_box),
    ):
        for name in names:
            (x, y), box = layout.centres[name], boxes[name]
            outline = shape((x, y), box)
            outline = _marked(outline) if name in (scene.marked or ()) else outline
            if shape is _rounded_box:
                start = x - (box[0] - COLUMN_PADDING[0]) / 2
                parts = _node(outline, labels[name], (start, y), align="left")
            else:
                parts = _node(outline, labels[name], (x, y))
            _add(axes, parts, f"node-{places[name]}")
        if names:
            key[f"{meaning} ({len(names):,})"] = [shape((0, 0), SAMPLE_NODE)]
    _add_headings(axes, layers, layout, boxes)
    return Drawing(axes, [_mark_key(scene), key, *_edge_keys(scene)], scrolls=True)


def _add_headings(axes: Axes, layers: Layers, layout: Layout, boxes: dict[str, Point]) -> None:
    def heading(words: str, x: float, y: float) -> None:
        axes.text(x, y + HEADING_GAP, words, size=HEADING_TEXT, color=page.MUTED_INK, ha="center")

    for height, names in layers.by_height.items():
        heading(f"Layer {height}", layout.centres[names[0]][0], layout.height)
    if layers.columns:
        heading("Columns", layout.centres[layers.columns[0]][0], layout.height)
    if layers.unplaced:
        top = max(layout.centres[name][1] + boxes[name][1] / 2 for name in layers.unplaced)
        heading("Unplaced: under no latent", layout.width / 2, top)


def _box_around(lines: list[str], padding: Point, loops: Sequence[DrawnEdge] = ()) -> Point:
    width = max(
        [*(page.text_width(x, NAME_TEXT) for x in lines), *map(lag_marks.loop_width, loops)]
    )
    height = len(lines) * NAME_TEXT * LINE_SPACING + len(loops) * lag_marks.LOOP_ROW
    return max(width + padding[0], NARROWEST_BOX), height + padding[1]


def _ellipse(centre: Point, box: Point) -> Patch:
    return Ellipse(centre, *box, facecolor=page.LATENT_FILL, edgecolor=page.INK, linewidth=1.0)


def _rounded_box(centre: Point, box: Point, radius: float = 3.0, linewidth: float = 0.6) -> Patch:
    corner = (centre[0] - box[0] / 2, centre[1] - box[1] / 2)
    outline = FancyBboxPatch(corner, *box, f"round,pad=0,rounding_size={radius}")
    outline.set(facecolor=page.NODE_FILL, edgecolor=page.MUTED_INK, linewidth=linewidth)
    return outline


def _dashed_box(centre: Point, box: Point, radius: float = 3.0, linewidth: float = 0.6) -> Patch:
    outline = _rounded_box(centre, box, radius, linewidth)
    outline.set(facecolor="white", linestyle=(0, (2.5, 1.8)))
    return outline


def _node(outline: Patch, lines: list[str], at: Point, align: str = "center") -> list[Artist]:
    parts: list[Artist] = [outline]
    # One text a line: an SVG then aligns each, whatever font its viewer has.
    for number, line in enumerate(lines):
        rise = ((len(lines) - 1) / 2 - number) * LINE_SPACING - page.BASELINE_DROP
        y = at[1] + rise * NAME_TEXT
        parts.append(Text(at[0], y, line, size=NAME_TEXT, ha=align, va="baseline"))
    return parts


def _axes_with_edges(
    arrows: Sequence[DrawnEdge], layout: Layout, places: Mapping[str, int]
) -> Axes:
    # A graph with no nodes still gets a page, for its legend.
    width, height = max(layout.width, 1.0), max(layout.height, 1.0)
    axes = page.new_axes(width, height)
    axes.set(xlim=(0, width), ylim=(0, height))
    axes.set_axis_off()
    for number, (drawn, route) in enumerate(zip(arrows, layout.routes, strict=True)):
        edge = drawn.edge
        route = route.with_back_head(arrowhead_length(drawn)) if edge.bidirected else route
        name = f"arrow-{places[edge.source]}-{places[edge.target]}-{number}"
        _add(axes, _arrow(route, drawn.style, drawn.size, drawn.direction), name)
    _add(axes, lag_marks.tags(arrows, layout.routes), "tag")
    return axes


def _add(axes: Axes, parts: Sequence[Artist], name: str) -> None:
    for number, part in enumerate(parts):
        axes.add_artist(part).set(clip_on=False, gid=f"{name}-{number}")


def _arrow(
    route: Route, style: Style, size: float | None = None, direction: Direction | None = None
) -> list[Patch]:
    """An edge's line, with any head and question mark."""
    curve = Path(route.spline, [Path.MOVETO] + [Path.CURVE4] * (len(route.spline) - 1))
    line = PathPatch(curve, fill=False, edgecolor=style.colour)
    line.set(linewidth=line_width(size), linestyle=(0.0, style.line.value))
    parts: list[Patch] = [line]
    for base, tip in ((route.spline[-1], route.tip), (route.spline[0], route.back_tip)):
        if tip is not None:
            parts.append(_head(base, tip, style.colour, direction))
    if direction == "ambiguous":
        parts += _badge(route.at(np.array([0.5]))[0], style.colour)
    return parts


def _head(base: Floats, tip: Point, colour: str, direction: Direction | None) -> Polygon:
    along = np.subtract(tip, base)
    sideways = ARROWHEAD_FLARE * np.array([-along[1], along[0]])
    hollow = is_unknown(direction)
    return Polygon(
        [tip, base + sideways, base - sideways],
        facecolor="white" if hollow else colour,
        edgecolor=colour,
        linewidth=HOLLOW_OUTLINE if hollow else 0.6,
        # Where two heads overlap, the one in doubt must not be taken for the other.
        zorder=ABOVE_LINES + hollow,
    )


def _badge(centre: Point, colour: str) -> list[Patch]:
    disc = page.symbol("o", BADGE, centre, facecolor="white", edgecolor=colour, linewidth=0.6)
    letter = page.symbol(page.question_mark(), BADGE_LETTER, centre, color=page.INK, linewidth=0)
    for part in (disc, letter):
        # Curves are slow to measure, and the page's margin has room for a badge.
        part.set(zorder=ABOVE_LINES, snap=False, in_layout=False)
    return [disc, letter]


def _edge_keys(scene: Scene) -> list[Key]:
    arrow = Route(SAMPLE_ROUTE.spline, (SAMPLE_LINE + SHORTEST_HOLLOW_HEAD, 0))
    return page.edge_keys(
        scene,
        of_style=lambda style: _arrow(SAMPLE_ROUTE, style),
        of_size=lambda size: _arrow(SAMPLE_ROUTE, UNSIGNED, size),
        of_direction=lambda direction: _arrow(arrow, UNSIGNED, direction=direction),
    )
