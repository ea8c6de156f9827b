"""The picture of an image's latents: a panel for each, showing the pixels that it governs."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from dicd_cli.drawing.hierarchy import Hierarchy
from dicd_cli.drawing.layout import Point
from dicd_cli.drawing.lettering import shortened
from dicd_cli.drawing.page import Drawing, Swatch, new_figure
from dicd_cli.drawing.pixels import Cell, PixelGrid
from dicd_cli.drawing.reach import reach
from dicd_cli.drawing.scale import LEGEND_STRENGTHS
from dicd_cli.drawing.scene import Scene
from dicd_cli.drawing.styles import INK, MUTED_INK, NEGATIVE, POSITIVE
from dicd_cli.wording import LATENT_PREFIX, counted

# In points.
PANEL_SIDE = 104.0
PANEL_GAP = 14.0
PANEL_HEADING = 27.0
LAYER_HEADING = 26.0
NAME_TEXT = 10.0
SMALL_TEXT = 7.5
# Smaller cells have no room for a sign, or for a number.
SMALLEST_SIGNED_CELL = 3.5
SMALLEST_NUMBERED_CELL = 9.0
# In characters, to stay within a panel or a cell.
LONGEST_NAME = 16
LONGEST_DETAIL = 26
LONGEST_NUMBER = 4

# Panels in a row, unless more would keep the page nearer to a square.
USUAL_ROW = 6
# The tint at no strength, so that even the weakest pixel stands out from the blank ones.
WEAKEST_TINT = 0.14
# The overview goes through its colours once at each tint.
MAP_TINTS = (0.6, 0.28)
# Past this, the cells of an SVG or a PDF become one image, since viewers stall on so many shapes.
MOST_VECTOR_CELLS = 20_000
FRAME = "#b8bdc4"

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class _Look:
    """`sign` is a marker in matplotlib's code, so that no meaning rests on colour alone."""

    colour: Colour
    sign: str | None = None


BLANK = _Look(to_rgb("white"))
UNPLACED = _Look(to_rgb("#e9eaec"), ".")
ABSENT = _Look(to_rgb("#b4b8be"), "x")


@dataclass(frozen=True)
class _Panel:
    name: str
    detail: str
    looks: Mapping[Cell, _Look]
    numbers: Mapping[str, Sequence[Cell]]


def draw_image_panels(scene: Scene, hierarchy: Hierarchy, grid: PixelGrid) -> Drawing:
    governed = {
        latent: {grid.cells[name]: value for name, value in columns.items() if name in grid.cells}
        for latent, columns in reach(hierarchy, scene.marks).items()
    }
    placed = {cell for cells in governed.values() for cell in cells}
    ground = {cell: BLANK if cell in placed else UNPLACED for cell in grid.cells.values()}
    layers = {
        height: [
            *([_map(latents, governed)] if len(latents) > 1 else []),
            *(_latent_panel(latent, governed[latent], hierarchy) for latent in latents),
        ]
        for height, latents in hierarchy.layers.items()
    }

    count = sum(map(len, layers.values()))
    across = min(max(USUAL_ROW, math.ceil(math.sqrt(count))), max(map(len, layers.values())))
    cell = PANEL_SIDE / max(grid.shape)
    pitch = (PANEL_SIDE + PANEL_GAP, cell * grid.shape[0] + PANEL_HEADING + PANEL_GAP)
    rows = {height: math.ceil(len(panels) / across) for height, panels in layers.items()}
    width = across * pitch[0] - PANEL_GAP
    depth = sum(rows.values()) * pitch[1] + len(layers) * LAYER_HEADING - PANEL_GAP / 2
    figure, axes = new_figure(width, depth)
    axes.set(xlim=(0, width), ylim=(depth, 0))
    axes.set_axis_off()

    rasterized = count * math.prod(grid.shape) > MOST_VECTOR_CELLS
    top = 0.0
    for height, panels in layers.items():
        heading = f"Layer {height}: {counted(len(hierarchy.layers[height]), 'latent')}"
        axes.text(0, top + NAME_TEXT, heading, size=NAME_TEXT, weight="bold")
        axes.plot([0, width], [top + 1.6 * NAME_TEXT] * 2, color=FRAME, linewidth=0.6)
        for place, panel in enumerate(panels):
            row, column = divmod(place, across)
            corner = (column * pitch[0], top + LAYER_HEADING + PANEL_HEADING + row * pitch[1])
            _draw_panel(axes, panel, ground, grid.shape, corner, rasterized)
        top += LAYER_HEADING + rows[height] * pitch[1]
    return Drawing(figure, axes, None, _keys(scene, governed, ground, grid.shape), scrolls=True)


def _tint(colour: str | Colour, share: float) -> Colour:
    red, green, blue = (1 - share * (1 - part) for part in to_rgb(colour))
    return red, green, blue


def _shade(value: float) -> _Look:
    share = WEAKEST_TINT + (1 - WEAKEST_TINT) * abs(value)
    if value < 0:
        return _Look(_tint(NEGATIVE.colour, share), "_")
    return _Look(_tint(POSITIVE.colour, share))


def _number(latent: str) -> str:
    return shortened(latent.removeprefix(LATENT_PREFIX), LONGEST_NUMBER)


def _latent_panel(latent: str, cells: Mapping[Cell, float], hierarchy: Hierarchy) -> _Panel:
    detail = counted(len(cells), "pixel")
    if parents := hierarchy.parents.get(latent):
        detail += f", under {', '.join(map(_number, parents))}"
    return _Panel(latent, detail, {cell: _shade(value) for cell, value in cells.items()}, {})


def _map(latents: Sequence[str], governed: Mapping[str, Mapping[Cell, float]]) -> _Panel:
    """Each pixel in the colour of the layer's latent that governs it most."""
    # Grey, the eighth colour, would pass for an absent pixel.
    hues = [colormaps["tab10"](number)[:3] for number in (0, 1, 2, 3, 4, 5, 6, 8, 9)]
    palette = [_tint(hue, share) for share in MAP_TINTS for hue in hues]
    claims = sorted(
        (abs(value), -place, cell)
        for place, latent in enumerate(latents)
        for cell, value in governed[latent].items()
    )
    owners = {cell: -place for _, place, cell in claims}
    looks, numbers = {}, defaultdict(list)
    for cell, place in owners.items():
        looks[cell] = _Look(palette[place % len(palette)])
        numbers[_number(latents[place])].append(cell)
    return _Panel("Overview", "strongest latent per pixel", looks, numbers)


def _draw_panel(
    axes: Axes,
    panel: _Panel,
    ground: Mapping[Cell, _Look],
    shape: Cell,
    corner: Point,
    rasterized: bool,
) -> None:
    (left, top), (height, width) = corner, shape
    side = PANEL_SIDE / max(shape)
    axes.text(left, top - 16, shortened(panel.name, LONGEST_NAME), size=NAME_TEXT)
    detail = shortened(panel.detail, LONGEST_DETAIL)
    axes.text(left, top - 5, detail, size=SMALL_TEXT, color=MUTED_INK)

    looks = {**ground, **panel.looks}
    colours = np.full((height, width, 3), ABSENT.colour)
    for cell, look in looks.items():
        colours[cell] = look.colour
    xs, ys = left + side * np.arange(width + 1), top + side * np.arange(height + 1)
    # Cells and signs lie under all else, so that those of every panel are rasterized in one pass.
    axes.pcolormesh(xs, ys, colours, rasterized=rasterized, zorder=0)
    frame = Rectangle(corner, side * width, side * height, fill=False, edgecolor=FRAME)
    axes.add_artist(frame).set(linewidth=0.6, clip_on=False)

    def centres(cells: Sequence[Cell]) -> list[Point]:
        return [(left + side * (column + 0.5), top + side * (row + 0.5)) for row, column in cells]

    if side >= SMALLEST_SIGNED_CELL:
        signed = defaultdict(list)
        for row, column in np.ndindex(shape):
            if sign := looks.get((row, column), ABSENT).sign:
                signed[sign].append((row, column))
        for sign, marked in signed.items():
            axes.add_artist(_signs(sign, centres(marked), side)).set(
                rasterized=rasterized, zorder=0
            )
    for number, cells in panel.numbers.items():
        shown = cells if side >= SMALLEST_NUMBERED_CELL else [_most_central(cells)]
        for x, y in centres(shown):
            axes.text(x, y, number, size=SMALL_TEXT - 1, ha="center", va="center_baseline")


def _most_central(cells: Sequence[Cell]) -> Cell:
    middle = np.mean(cells, axis=0)
    return min(sorted(cells), key=lambda cell: math.dist(cell, middle))


def _signs(sign: str, centres: Sequence[Point], side: float) -> Line2D:
    xs, ys = zip(*centres, strict=True)
    size = min(side, 14.0) * (0.2 if sign == "." else 0.42)
    colour = INK if sign == "_" else MUTED_INK
    return Line2D(
        xs, ys, linestyle="none", marker=sign, markersize=size, markeredgewidth=0.6, color=colour
    )


def _keys(
    scene: Scene,
    governed: Mapping[str, Mapping[Cell, float]],
    ground: Mapping[Cell, _Look],
    shape: Cell,
) -> tuple[dict[str, Swatch], ...]:
    if any(mark.edge.strength is not None for mark in scene.marks):
        first, *others = LEGEND_STRENGTHS
        shades = {f"path strength {first:g}": _shade(first)} | {f"{v:g}": _shade(v) for v in others}
    else:
        shades = {"governed (no strengths given)": _shade(1.0)}
    if any(value < 0 for cells in governed.values() for value in cells.values()):
        shades["negative"] = _shade(-0.6)
    states = {"under other latents": BLANK}
    if unplaced := sum(look is UNPLACED for look in ground.values()):
        states[f"unplaced ({unplaced:,})"] = UNPLACED
    if absent := shape[0] * shape[1] - len(ground):
        states[f"not in the graph ({absent:,})"] = ABSENT
    return tuple({label: _swatch(look) for label, look in row.items()} for row in (shades, states))


def _swatch(look: _Look) -> Swatch:
    def draw(centre: Point, box: Point) -> list[Artist]:
        corner = (centre[0] - box[0] / 2, centre[1] - box[1] / 2)
        square = Rectangle(corner, *box, facecolor=look.colour, edgecolor=FRAME, linewidth=0.6)
        return [square, _signs(look.sign, [centre], box[0])] if look.sign else [square]

    return Swatch(1.2, draw)
