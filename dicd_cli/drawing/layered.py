"""The picture of a hierarchy: latents as ellipses, layer by layer, and columns as boxes."""

from collections.abc import Callable

from matplotlib.axes import Axes
from matplotlib.patches import Ellipse, FancyBboxPatch, Patch

from dicd_cli.drawing.hierarchy import Hierarchy
from dicd_cli.drawing.layer_layout import lay_out_layers
from dicd_cli.drawing.layout import Layout, Point
from dicd_cli.drawing.lettering import LINE_SPACING, shortened, text_width, wrapped
from dicd_cli.drawing.node_link import (
    BASELINE_DROP,
    LONGEST_NAME,
    NAME_COLUMNS,
    NAME_TEXT,
    NARROWEST_BOX,
    arrow_sample,
    draw_edge,
    line_sample,
)
from dicd_cli.drawing.page import Drawing, Swatch, new_figure
from dicd_cli.drawing.scene import Scene
from dicd_cli.drawing.styles import INK, LATENT_FILL, MUTED_INK, NODE_FILL

# A list has room for wider names than a graph of boxes, and every extra line lengthens it.
LISTED_NAME_COLUMNS = 48
COLUMN_PADDING = (14.0, 3.5)
LATENT_PADDING = (8.0, 8.0)
# An ellipse must be larger than the box of text in it, to clear the corners.
ELLIPSE_GROWTH = 1.25
CORNER_RADIUS = 3.0
HEADING_TEXT = 10.0
HEADING_GAP = 9.0

Shape = Callable[[Point, Point], Patch]


def draw_layered(scene: Scene, hierarchy: Hierarchy) -> Drawing:
    labels = _labels(scene, hierarchy)
    boxes = {name: _box(labels[name], COLUMN_PADDING) for name in hierarchy.unplaced}
    boxes |= _boxes_of_one_width({name: labels[name] for name in hierarchy.columns}, COLUMN_PADDING)
    for layer in hierarchy.layers.values():
        inner = _boxes_of_one_width({name: labels[name] for name in layer}, LATENT_PADDING)
        boxes |= {name: (ELLIPSE_GROWTH * w, ELLIPSE_GROWTH * h) for name, (w, h) in inner.items()}
    layout = lay_out_layers(hierarchy, boxes, scene.marks)

    figure, axes = new_figure(layout.width, layout.height)
    axes.set(xlim=(0, layout.width), ylim=(0, layout.height))
    axes.set_axis_off()
    for mark, route in zip(scene.marks, layout.routes, strict=True):
        draw_edge(axes, mark, route)
    key = {}
    for meaning, names, shape in (
        ("latent", hierarchy.latents, _latent),
        ("measured column", hierarchy.columns, _column),
        ("unplaced column", hierarchy.unplaced, _unplaced),
    ):
        for name in names:
            axes.add_artist(shape(layout.centres[name], boxes[name])).set_clip_on(False)
            inset = boxes[name][0] - COLUMN_PADDING[0] if shape is _column else None
            _letter(axes, labels[name], layout.centres[name], inset)
        if names:
            key[f"{meaning} ({len(names):,})"] = _swatch(shape)
    _add_headings(axes, hierarchy, layout, boxes)
    return Drawing(figure, axes, line_sample, (key,), scrolls=True, direction_sample=arrow_sample)


def _labels(scene: Scene, hierarchy: Hierarchy) -> dict[str, list[str]]:
    labels = {n: wrapped(shortened(n, LONGEST_NAME), LISTED_NAME_COLUMNS) for n in scene.nodes}
    for name in hierarchy.latents:
        labels[name] = [shortened(line, NAME_COLUMNS) for line in scene.label(name)]
    return labels


def _box(lines: list[str], padding: Point) -> Point:
    width = max(text_width(line, NAME_TEXT) for line in lines) + padding[0]
    return max(width, NARROWEST_BOX), len(lines) * NAME_TEXT * LINE_SPACING + padding[1]


def _boxes_of_one_width(labels: dict[str, list[str]], padding: Point) -> dict[str, Point]:
    boxes = {name: _box(lines, padding) for name, lines in labels.items()}
    widest = max((width for width, _ in boxes.values()), default=0.0)
    return {name: (widest, height) for name, (_, height) in boxes.items()}


def _latent(centre: Point, box: Point) -> Patch:
    return Ellipse(centre, *box, facecolor=LATENT_FILL, edgecolor=INK, linewidth=1.0)


def _column(centre: Point, box: Point) -> Patch:
    return FancyBboxPatch(
        (centre[0] - box[0] / 2, centre[1] - box[1] / 2),
        *box,
        boxstyle=f"round,pad=0,rounding_size={CORNER_RADIUS}",
        facecolor=NODE_FILL,
        edgecolor=MUTED_INK,
        linewidth=0.6,
    )


def _unplaced(centre: Point, box: Point) -> Patch:
    outline = _column(centre, box)
    outline.set(facecolor="white", linestyle=(0, (2.5, 1.8)))
    return outline


def _swatch(shape: Shape) -> Swatch:
    return Swatch(2.2, lambda centre, box: [shape(centre, box)])


def _letter(axes: Axes, lines: list[str], centre: Point, inset: float | None) -> None:
    """Centred, or flush left in a space `inset` wide."""
    x, y = centre
    x, align = (x, "center") if inset is None else (x - inset / 2, "left")
    for number, line in enumerate(lines):
        rise = ((len(lines) - 1) / 2 - number) * LINE_SPACING - BASELINE_DROP
        axes.text(x, y + rise * NAME_TEXT, line, size=NAME_TEXT, ha=align, va="baseline")


def _add_headings(
    axes: Axes, hierarchy: Hierarchy, layout: Layout, boxes: dict[str, Point]
) -> None:
    def heading(words: str, x: float, y: float) -> None:
        axes.text(x, y + HEADING_GAP, words, size=HEADING_TEXT, color=MUTED_INK, ha="center")

    for height, names in hierarchy.layers.items():
        heading(f"Layer {height}", layout.centres[names[0]][0], layout.height)
    if hierarchy.columns:
        heading("Columns", layout.centres[hierarchy.columns[0]][0], layout.height)
    if hierarchy.unplaced:
        top = max(layout.centres[name][1] + boxes[name][1] / 2 for name in hierarchy.unplaced)
        heading("Unplaced: under no latent", layout.width / 2, top)
