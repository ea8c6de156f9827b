"""The picture with a row for each cause, a column for each effect and a marker for each edge."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from dicd_cli.choices import Direction
from dicd_cli.drawing.hierarchy import Hierarchy
from dicd_cli.drawing.layout import Point
from dicd_cli.drawing.lettering import question_mark, shortened
from dicd_cli.drawing.page import LARGEST_UNSCALED, Drawing, Swatch, new_figure
from dicd_cli.drawing.scene import Mark, Scene
from dicd_cli.drawing.styles import MUTED_INK, UNSIGNED, Style
from dicd_cli.graph.direction_marks import is_unknown

# In points. Cells shrink to fit the usual side, and then the side grows to keep names readable.
LARGEST_CELL = 20.0
USUAL_SIDE = 560.0
SMALLEST_NAMED_CELL = 6.0
# More names would take a poster. Past this the matrix is an overview, with a few for bearings.
MOST_NAMED_ROWS = 250
OVERVIEW_NAMES = 50

NAME_TEXT = 10.0
# Longer names would make the margins larger than the matrix.
LONGEST_NAME = 40
# Of a row's height, so that names on neighbouring rows do not touch.
NAME_SHARE = 0.75
# Of a cell's side, at full strength; of that marker's area, at no strength.
MARKER_SHARE = 0.8
WEAKEST_AREA = 0.15
# Markers outgrow cells that are too small to see.
SMALLEST_MARKER = 4.0
# A hollow marker needs more room, and its outline is a share of its side, so the hole never closes.
SMALLEST_HOLLOW_MARKER = 5.5
HOLLOW_OUTLINE_SHARE = 0.11
# Of a full marker's side.
QUESTION_SHARE = 0.6
# A smaller question mark would pass for a weak edge.
SMALLEST_QUESTION = 5.0
# Past this, markers in an SVG or a PDF become one image, since viewers stall on so many shapes.
MOST_VECTOR_MARKERS = 20_000

GRID = "#e6e8eb"
DIAGONAL = "#b8bdc4"


def draw_matrix(scene: Scene) -> Drawing:
    causes, effects = _causes_and_effects(scene)
    height, width = max(len(causes), 1), max(len(effects), 1)
    count = max(height, width)
    stride = 1 if count <= MOST_NAMED_ROWS else math.ceil(count / OVERVIEW_NAMES)
    cell = min(max(USUAL_SIDE / count, SMALLEST_NAMED_CELL / stride), LARGEST_CELL)
    figure, axes = new_figure(cell * width, cell * height)
    axes.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    if scene.hierarchy:
        _part_layers(axes, scene.hierarchy, causes, effects)
    else:
        ends = [-0.5, count - 0.5]
        axes.plot(ends, ends, color=DIAGONAL, linewidth=0.6, zorder=0.9)
    _label_axes(axes, scene, causes, effects, cell, stride)
    any_hollow = any(is_unknown(mark.direction) for mark in scene.marks)
    full = max(MARKER_SHARE * cell, SMALLEST_HOLLOW_MARKER if any_hollow else SMALLEST_MARKER)

    def sample(style: Style, size: float | None) -> Line2D:
        return Line2D(
            [],
            [],
            linestyle="none",
            marker=style.marker,
            markersize=full * math.sqrt(_area(size)),
            markerfacecolor=style.colour if style.filled else "none",
            markeredgecolor=style.colour,
            markeredgewidth=0 if style.filled else 1,
        )

    row = {name: number for number, name in enumerate(causes)}
    column = {name: number for number, name in enumerate(effects)}
    _draw_questions(axes, scene.marks, row, column, full)
    for style in scene.legend.values():
        for hollow in (False, True) if any_hollow else (False,):
            marks = [
                m for m in scene.marks if m.style is style and is_unknown(m.direction) == hollow
            ]
            _draw_markers(axes, _cells(marks, row, column), style, full, hollow)
    for markers in axes.collections:
        markers.set_rasterized(len(scene.marks) > MOST_VECTOR_MARKERS)
    if scene.hierarchy and (unplaced := scene.hierarchy.unplaced):
        key = {f"unplaced column ({len(unplaced):,})": Swatch(1.2, _unplaced_swatch)}
        return Drawing(figure, axes, sample, (key,), direction_sample=_direction_sample)
    return Drawing(figure, axes, sample, direction_sample=_direction_sample)


def _causes_and_effects(scene: Scene) -> tuple[Sequence[str], Sequence[str]]:
    """In a hierarchy, columns get no bare rows, and roots no bare columns."""
    if not scene.hierarchy:
        return scene.nodes, scene.nodes
    latents, edges = set(scene.hierarchy.latents), [mark.edge for mark in scene.marks]
    sources = {e.source for e in edges} | {e.target for e in edges if not e.directed}
    targets = {e.target for e in edges} | {e.source for e in edges if not e.directed}
    return (
        [name for name in scene.nodes if name in latents or name in sources],
        [name for name in scene.nodes if name not in latents or name in targets],
    )


def _part_layers(
    axes: Axes, hierarchy: Hierarchy, causes: Sequence[str], effects: Sequence[str]
) -> None:
    """Rule a line between layers, and shade the unplaced columns."""
    layer = {name: height for height, names in hierarchy.layers.items() for name in names}
    for names, rule in ((causes, axes.axhline), (effects, axes.axvline)):
        for place in range(1, len(names)):
            if layer.get(names[place - 1]) != layer.get(names[place]):
                rule(place - 0.5, color=MUTED_INK, linewidth=0.6)
    if hierarchy.unplaced:
        end = len(effects) - 0.5
        axes.axvspan(end - len(hierarchy.unplaced), end, color=GRID, linewidth=0, zorder=0)


def _unplaced_swatch(centre: Point, box: Point) -> list[Rectangle]:
    return [Rectangle((centre[0] - box[0] / 2, centre[1] - box[1] / 2), *box, color=GRID)]


def _area(size: float | None) -> float:
    return WEAKEST_AREA + (1 - WEAKEST_AREA) * (0.5 if size is None else size)


def _cells(
    marks: Sequence[Mark], row: Mapping[str, int], column: Mapping[str, int]
) -> NDArray[np.float64]:
    """The row, column and area of each marker."""
    cells = []
    for mark in marks:
        cause, effect = mark.edge.source, mark.edge.target
        cells.append((row[cause], column[effect], _area(mark.size)))
        if not mark.edge.directed:
            cells.append((row[effect], column[cause], _area(mark.size)))
    return np.reshape(cells, (-1, 3))


def _draw_markers(
    axes: Axes, cells: NDArray[np.float64], style: Style, full: float, hollow: bool
) -> None:
    rows, columns, areas = cells.T
    outline = 0 if style.filled else min(1.0, full / 8)
    axes.scatter(
        columns,
        rows,
        s=full**2 * areas,
        marker=style.marker,
        facecolors="white" if hollow else style.colour if style.filled else "none",
        edgecolors=style.colour,
        linewidths=HOLLOW_OUTLINE_SHARE * full * np.sqrt(areas)
        if hollow and areas.size
        else outline,
    )


def _draw_questions(
    axes: Axes,
    marks: Sequence[Mark],
    row: Mapping[str, int],
    column: Mapping[str, int],
    full: float,
) -> None:
    """A question mark in the cell that an ambiguous arrow would have if it were reversed."""
    ambiguous = (mark.edge for mark in marks if mark.direction == "ambiguous")
    cells = [
        (column[edge.source], row[edge.target])
        for edge in ambiguous
        if edge.target in row and edge.source in column
    ]
    if cells:
        x, y = np.transpose(cells)
        size = max(QUESTION_SHARE * full, SMALLEST_QUESTION) ** 2
        axes.scatter(x, y, s=size, marker=question_mark(), color=MUTED_INK, linewidths=0)


def _direction_sample(direction: Direction) -> Swatch:
    questioned = direction == "ambiguous"

    def draw(centre: Point, box: Point) -> list[Line2D]:
        (x, y), (width, height) = centre, box
        side, offset = MARKER_SHARE * height, width / 4 if questioned else 0
        square = Line2D([x - offset], [y], marker="s", markersize=side, color=UNSIGNED.colour)
        if is_unknown(direction):
            square.set(markerfacecolor="white", markeredgewidth=HOLLOW_OUTLINE_SHARE * side)
        question = Line2D([x + offset], [y], marker=question_mark(), markersize=side)
        question.set(color=MUTED_INK, markeredgewidth=0)
        return [square, question] if questioned else [square]

    return Swatch(2.2 if questioned else 1.1, draw)


def _label_axes(
    axes: Axes,
    scene: Scene,
    causes: Sequence[str],
    effects: Sequence[str],
    cell: float,
    stride: int,
) -> None:
    def names(nodes: Sequence[str]) -> list[str]:
        return [shortened(", ".join(scene.label(name)), LONGEST_NAME) for name in nodes[::stride]]

    axes.set_xticks(range(0, len(effects), stride), names(effects), rotation=90)
    axes.set_yticks(range(0, len(causes), stride), names(causes))
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    axes.tick_params(length=0, labelsize=min(NAME_TEXT, NAME_SHARE * cell * stride))
    axes.set_axisbelow(True)
    axes.grid(color=GRID, linewidth=0.5)
    axes.spines[:].set(color=DIAGONAL)
    size = NAME_TEXT * max(1.0, cell * max(len(causes), len(effects)) / LARGEST_UNSCALED)
    thinned = f" (1 name in {stride} shown)" if stride > 1 else ""
    axes.set_xlabel(f"Effect{thinned}", size=size, color=MUTED_INK, labelpad=0.7 * size)
    axes.set_ylabel(f"Cause{thinned}", size=size, color=MUTED_INK, labelpad=0.7 * size)
