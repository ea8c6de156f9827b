"""The picture of an image's latents: a panel for each, showing the pixels that it governs.

A pixel's tint is the strength of the strongest path down to it. A layer of several latents also
gets an overview, which gives each pixel the colour of its strongest latent.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TypeVar

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Rectangle

from dicd_cli.arrays import Floats
from dicd_cli.data.pixels import Cell, PixelGrid
from dicd_cli.drawing import page
from dicd_cli.drawing.layers import Layers
from dicd_cli.drawing.page import Drawing, Key, Point, Sample
from dicd_cli.drawing.scene import LEGEND_STRENGTHS, NEGATIVE, POSITIVE, Scene, bounded_strength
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
# Signs grow no further than in a cell of this side.
LARGEST_SIGNED_CELL = 14.0
# In characters, to stay within a panel or a cell.
LONGEST_NAME = 16
LONGEST_DETAIL = 26
LONGEST_NUMBER = 4

# Panels in a row, unless more would keep the page nearer to a square.
USUAL_ROW = 6
# The tint at no strength, so that even the weakest pixel stands out from the blank ones.
WEAKEST_TINT = 0.14
# The overview goes through its colours once at each tint.
OVERVIEW_TINTS = (0.6, 0.28)

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class _Look:
    """`sign` is a marker in matplotlib's code, so that no meaning rests on colour alone."""

    colour: Colour
    sign: str | None = None


BLANK = _Look(to_rgb("white"))
UNPLACED = _Look(to_rgb("#e9eaec"), ".")
ABSENT = _Look(to_rgb("#b4b8be"), "x")
# Each sign's size, as a share of its cell's side, and its colour.
SIGNS = {"_": (0.42, page.INK), ".": (0.2, page.MUTED_INK), "x": (0.42, page.MUTED_INK)}

_Item = TypeVar("_Item")
_Looks = dict[Cell, _Look]
# The path strength from each latent to each pixel below it.
_Governed = Mapping[str, Mapping[Cell, float]]


@dataclass(frozen=True)
class _Panel:
    """`numbers` maps the number of a latent to the cells that show it."""

    name: str
    detail: str
    looks: _Looks
    numbers: Mapping[str, Sequence[Cell]]


def draw_image_panels(scene: Scene, layers: Layers, grid: PixelGrid) -> Drawing:
    governed = {
        latent: {grid.cells[name]: value for name, value in columns.items() if name in grid.cells}
        for latent, columns in path_strengths(scene, layers).items()
    }
    placed = {cell for cells in governed.values() for cell in cells}
    ground = dict.fromkeys(np.ndindex(grid.shape), ABSENT)
    ground |= {cell: BLANK if cell in placed else UNPLACED for cell in grid.cells.values()}
    by_heading = {
        f"Layer {height}: {counted(len(latents), 'latent')}": [
            *([_overview(latents, governed)] if len(latents) > 1 else []),
            *(_latent_panel(latent, governed[latent], layers) for latent in latents),
        ]
        for height, latents in layers.by_height.items()
    }

    count = sum(map(len, by_heading.values()))
    across = max(USUAL_ROW, math.ceil(math.sqrt(count)))
    side = PANEL_SIDE / max(grid.shape)
    pitch = (PANEL_SIDE + PANEL_GAP, side * grid.shape[0] + PANEL_HEADING + PANEL_GAP)
    axes, corners = in_layers(by_heading, across, pitch, PANEL_HEADING, trim=PANEL_GAP / 2)
    raster = count * math.prod(grid.shape) > page.MOST_VECTOR_SHAPES
    for panel, corner in corners:
        _draw_panel(axes, panel, ground, corner, raster)
    return Drawing(axes, _keys(scene, governed, ground), scrolls=True)


def in_layers(
    layers: Mapping[str, Sequence[_Item]],
    across: int,
    pitch: Point,
    heading: float,
    trim: float = 0,
) -> tuple[Axes, list[tuple[_Item, Point]]]:
    """A page with each layer's heading, and each panel's top left corner below its own `heading`.

    A row has at most `across` panels, and `pitch` is the step from one to the next.
    """
    across = min(across, max(map(len, layers.values())))
    depths = [LAYER_HEADING + math.ceil(len(x) / across) * pitch[1] for x in layers.values()]
    width, depth = across * pitch[0] - PANEL_GAP, sum(depths) - trim
    axes, corners = page.new_axes(width, depth), []
    axes.set(xlim=(0, width), ylim=(depth, 0))
    axes.set_axis_off()
    for (title, panels), top in zip(layers.items(), accumulate(depths, initial=0), strict=False):
        axes.text(0, top + NAME_TEXT, title, size=NAME_TEXT, weight="bold")
        axes.plot([0, width], [top + 1.6 * NAME_TEXT] * 2, color=page.RULE, linewidth=0.6)
        for place, panel in enumerate(panels):
            row, column = divmod(place, across)
            corners.append(
                (panel, (column * pitch[0], top + LAYER_HEADING + heading + row * pitch[1]))
            )
    return axes, corners


def path_strengths(scene: Scene, layers: Layers) -> dict[str, dict[str, float]]:
    """For each latent and column, the product of the signed strengths on the strongest path.

    Unlike a sum over paths it stays within -1 and 1. An edge with no strength counts as 1. The
    strongest path is the shortest one when an edge's length is -log(strength).
    """
    latents, steps = set(layers.latents), nx.DiGraph()
    steps.add_nodes_from(layers.latents)
    for drawn in scene.edges:
        size = 1.0 if (strength := bounded_strength(drawn.edge)) is None else strength
        value = -size if drawn.style is NEGATIVE else size
        length = -math.log(size) if size else math.inf
        ends = (drawn.edge.source, drawn.edge.target)
        for start, end in [ends] if drawn.edge.directed else [ends, ends[::-1]]:
            if start in latents:
                steps.add_edge(start, end, value=value, weight=length)
    return {
        latent: {
            end: math.prod(steps.edges[step]["value"] for step in pairwise(path))
            for end, path in nx.single_source_dijkstra_path(steps, latent).items()
            if end not in latents
        }
        for latent in layers.latents
    }


def _tint(colour: str | Colour, share: float) -> Colour:
    red, green, blue = (1 - share * (1 - part) for part in to_rgb(colour))
    return red, green, blue


def _shade(value: float) -> _Look:
    share = WEAKEST_TINT + (1 - WEAKEST_TINT) * abs(value)
    if value < 0:
        return _Look(_tint(NEGATIVE.colour, share), "_")
    return _Look(_tint(POSITIVE.colour, share))


def _number(latent: str) -> str:
    return page.shortened(latent.removeprefix(LATENT_PREFIX), LONGEST_NUMBER)


def _latent_panel(latent: str, cells: Mapping[Cell, float], layers: Layers) -> _Panel:
    detail = counted(len(cells), "pixel")
    if parents := layers.parents.get(latent):
        detail += f", under {', '.join(map(_number, parents))}"
    return _Panel(latent, detail, {cell: _shade(value) for cell, value in cells.items()}, {})


def _overview(latents: Sequence[str], governed: _Governed) -> _Panel:
    """Each pixel in the colour of the layer's latent that governs it most."""
    # Grey, the eighth colour, would pass for an absent pixel.
    hues = [colormaps["tab10"](number)[:3] for number in (0, 1, 2, 3, 4, 5, 6, 8, 9)]
    palette = [_tint(hue, share) for share in OVERVIEW_TINTS for hue in hues]
    # The strongest comes last, and so wins. A tie goes to the earlier latent.
    ranked = sorted(
        (abs(value), -place, cell)
        for place, latent in enumerate(latents)
        for cell, value in governed[latent].items()
    )
    owners = {cell: -place for _, place, cell in ranked}
    looks, numbers = {}, defaultdict(list)
    for cell, place in owners.items():
        looks[cell] = _Look(palette[place % len(palette)])
        numbers[_number(latents[place])].append(cell)
    return _Panel("Overview", "strongest latent per pixel", looks, numbers)


def _draw_panel(axes: Axes, panel: _Panel, ground: _Looks, corner: Point, raster: bool) -> None:
    """`ground` has every cell of the image, row by row, and shows where the panel has none."""
    (left, top), (height, width) = corner, np.add(max(ground), 1)
    side = PANEL_SIDE / max(height, width)
    axes.text(left, top - 16, page.shortened(panel.name, LONGEST_NAME), size=NAME_TEXT)
    detail = page.shortened(panel.detail, LONGEST_DETAIL)
    axes.text(left, top - 5, detail, size=SMALL_TEXT, color=page.MUTED_INK)

    looks = ground | panel.looks
    colours = np.reshape([look.colour for look in looks.values()], (height, width, 3))
    xs, ys = left + side * np.arange(width + 1), top + side * np.arange(height + 1)
    # Cells and signs lie under all else, so that those of every panel are rasterized in one pass.
    axes.pcolormesh(xs, ys, colours, rasterized=raster, zorder=0)
    frame = Rectangle(corner, side * width, side * height, fill=False, edgecolor=page.RULE)
    axes.add_artist(frame).set(linewidth=0.6, clip_on=False)

    def centres(cells: Sequence[Cell]) -> Floats:
        return np.array([(left + side * (x + 0.5), top + side * (y + 0.5)) for y, x in cells])

    for sign, (share, ink) in SIGNS.items():
        marked = [cell for cell, look in looks.items() if look.sign == sign]
        if marked and side >= SMALLEST_SIGNED_CELL:
            (signs,) = axes.plot(*centres(marked).T, sign, color=ink, rasterized=raster, zorder=0)
            signs.set(markersize=share * min(side, LARGEST_SIGNED_CELL), markeredgewidth=0.6)
    for number, cells in panel.numbers.items():
        shown = cells if side >= SMALLEST_NUMBERED_CELL else [_most_central(cells)]
        for x, y in centres(shown):
            axes.text(x, y, number, size=SMALL_TEXT - 1, ha="center", va="center_baseline")


def _most_central(cells: Sequence[Cell]) -> Cell:
    middle = np.mean(cells, axis=0)
    return min(sorted(cells), key=lambda cell: math.dist(cell, middle))


def _keys(scene: Scene, governed: _Governed, ground: _Looks) -> list[Key]:
    if any(drawn.edge.strength is not None for drawn in scene.edges):
        first, *others = LEGEND_STRENGTHS
        shades = {f"path strength {first:g}": _shade(first)} | {f"{v:g}": _shade(v) for v in others}
    else:
        shades = {"governed (no strengths given)": _shade(1.0)}
    if any(value < 0 for cells in governed.values() for value in cells.values()):
        shades["negative"] = _shade(-0.6)
    states = {"under other latents": BLANK}
    for meaning, look in (("unplaced", UNPLACED), ("not in the graph", ABSENT)):
        if count := list(ground.values()).count(look):
            states[f"{meaning} ({count:,})"] = look
    return [{label: _sample(look) for label, look in row.items()} for row in (shades, states)]


def _sample(look: _Look) -> Sample:
    square = page.symbol("s", page.SAMPLE_HEIGHT, fc=look.colour, ec=page.RULE, lw=0.6)
    if look.sign is None:
        return [square]
    share, ink = SIGNS[look.sign]
    return [square, page.symbol(look.sign, share * page.SAMPLE_HEIGHT, color=ink, lw=0.6)]
