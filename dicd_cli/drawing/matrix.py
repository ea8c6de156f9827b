"""The pictures that are matrices.

The graph's own has a row for each cause, a column for each effect and a marker for each edge. An
arrow of unknown direction has a hollow marker, and hidden common causes have the first rows, above
a dashed line. A lagged graph has a block of columns for each lag. The other is a heat map of how
often two columns share a latent parent.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import groupby, product
from typing import Any, TypeVar

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from dicd_cli.arrays import Floats
from dicd_cli.choices import Direction, is_unknown
from dicd_cli.drawing import page
from dicd_cli.drawing.layers import Layers
from dicd_cli.drawing.page import Drawing, Sample
from dicd_cli.drawing.scene import HIDDEN, UNSIGNED, Scene, Style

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
SAMPLE_MARKER = 7.5

GRID = "#e6e8eb"

# The heat map's largest cell, the smallest that holds a number, and the number's share of it.
LARGEST_HEAT_CELL = 26.0
SMALLEST_NUMBERED_CELL = 18.0
NUMBER_SHARE = 0.38
# The heat map keeps the usual side, which has room for this many names.
MOST_HEAT_NAMES = 70
# Past this share a cell is too dark for dark digits.
DARK_SHARE = 0.6

# A column of the graph's matrix: an effect, and a lag.
_Slot = tuple[str, int]
_Name = TypeVar("_Name", str, _Slot)


def draw_matrix(scene: Scene) -> Drawing:
    causes, names = _causes_and_effects(scene)
    slots = _slots(scene, names)
    effects = [name for name, _ in slots]
    height, width = max(len(causes), 1), max(len(effects), 1)
    count = max(height, width)
    stride = 1 if count <= MOST_NAMED_ROWS else math.ceil(count / OVERVIEW_NAMES)
    cell = min(max(USUAL_SIDE / count, SMALLEST_NAMED_CELL / stride), LARGEST_CELL)
    # They lie above row 0, and far enough apart for each to be named in an overview too.
    hidden = {name: stride * row for row, name in enumerate(scene.hidden, -len(scene.hidden))}
    top = -(len(hidden) + 0.5) * stride if hidden else -0.5
    axes = page.new_axes(cell * width, cell * (height - 0.5 - top))
    axes.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, top))
    if scene.lags:
        _separate_lags(axes, slots, _places(causes), cell)
    elif scene.layers:
        _separate_layers(axes, scene.layers, causes, effects)
    else:
        ends = [-0.5, count - 0.5]
        axes.plot(ends, ends, color=page.RULE, linewidth=0.6, zorder=0.9)

    rows, columns = ([", ".join(scene.label(n)) for n in names] for names in (causes, effects))
    _name_cells(axes, rows, columns, cell, stride, hidden)
    axes.set_axisbelow(True)
    axes.grid(color=GRID, linewidth=0.5)
    axes.xaxis.set_label_position("top")
    text = NAME_TEXT * max(1.0, cell * count / page.LARGEST_UNSCALED)
    thinned = f" (1 name in {stride} shown)" if stride > 1 else ""
    axes.set_xlabel(f"Effect{thinned}", size=text, color=page.MUTED_INK, labelpad=0.7 * text)
    axes.set_ylabel(f"Cause{thinned}", size=text, color=page.MUTED_INK, labelpad=0.7 * text)

    any_hollow = any(is_unknown(drawn.direction) for drawn in scene.edges)
    full = max(MARKER_SHARE * cell, SMALLEST_HOLLOW_MARKER if any_hollow else SMALLEST_MARKER)
    _draw_markers(axes, scene, hidden | _places(causes), _places(slots), full)

    keys = page.edge_keys(scene, _style_sample, partial(_size_sample, full), _direction_sample)
    if scene.layers and (unplaced := scene.layers.unplaced):
        shading = page.symbol("s", page.SAMPLE_HEIGHT, color=GRID)
        keys.insert(0, {f"unplaced column ({len(unplaced):,})": [shading]})
    if scene.lags:
        keys.insert(
            0, {"Lag: steps from cause to effect. On a diagonal, a variable's own past.": []}
        )
    if scene.marked is not None:
        _shade_marked(axes, scene.marked, hidden | _places(causes), effects)
        sample = page.symbol("s", page.SAMPLE_HEIGHT, color=page.MARK_FILL)
        keys.insert(0, {scene.mark_meaning: [sample]})
    if scene.hidden:
        axes.axhline(-stride / 2, color=page.MUTED_INK, linewidth=0.8, dashes=HIDDEN.line.value)
        label = f"hidden common cause ({len(hidden):,}), in the rows above the dashed line"
        keys.insert(0, {label: _style_sample(HIDDEN)})
    return Drawing(axes, keys)


def _shade_marked(
    axes: Axes, marked: Collection[str], rows: Mapping[str, int], effects: Sequence[str]
) -> None:
    look: dict[str, Any] = {"color": page.MARK_FILL, "linewidth": 0, "zorder": 0}
    for place in (rows[name] for name in rows if name in marked):
        axes.axhspan(place - 0.5, place + 0.5, **look)
    for place in (place for place, name in enumerate(effects) if name in marked):
        axes.axvspan(place - 0.5, place + 0.5, **look)


def draw_shared_parents(names: Sequence[str], shares: Floats) -> Drawing:
    """`shares[i, j]` is how often `names[i]` and `names[j]` have a parent in common."""
    count, shades = len(names), colormaps["Blues"].with_extremes(bad=page.RULE)
    cell, stride = min(USUAL_SIDE / count, LARGEST_HEAT_CELL), math.ceil(count / MOST_HEAT_NAMES)
    axes = page.new_axes(cell * count, cell * count)
    shares = np.where(np.eye(count, dtype=bool), np.nan, shares)
    axes.imshow(shares, shades, vmin=0, vmax=1, interpolation="none")
    _name_cells(axes, names, names, cell, stride, {})
    if stride > 1:
        axes.set_ylabel(f"1 name in {stride} shown")
    if cell >= SMALLEST_NUMBERED_CELL:
        for row, column in np.argwhere(shares > 0):
            share = shares[row, column]
            number = axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center")
            number.set(size=NUMBER_SHARE * cell, color="white" if share > DARK_SHARE else page.INK)
    key = {
        f"{share:.0%}": [page.symbol("s", page.SAMPLE_HEIGHT, fc=shades(share), ec=page.RULE)]
        for share in (0.0, 0.25, 0.5, 0.75, 1.0)
    }
    return Drawing(axes, [key])


def _name_cells(
    axes: Axes,
    rows: Sequence[str],
    columns: Sequence[str],
    cell: float,
    stride: int,
    above: Mapping[str, int],
) -> None:
    """`above` has the places of further rows, which are all named."""
    for axis, names, more, turn in ((axes.xaxis, columns, {}, 90), (axes.yaxis, rows, above, 0)):
        shown = [page.shortened(name, LONGEST_NAME) for name in (*more, *names[::stride])]
        axis.set_ticks([*more.values(), *range(0, len(names), stride)], shown, rotation=turn)
    axes.xaxis.tick_top()
    axes.tick_params(length=0, labelsize=min(NAME_TEXT, NAME_SHARE * cell * stride))
    axes.spines[:].set(color=page.RULE)


def _causes_and_effects(scene: Scene) -> tuple[Sequence[str], Sequence[str]]:
    """With latents, a measured variable gets no empty row, and a root no empty column."""
    if not scene.layers:
        return scene.nodes, scene.nodes
    latents, edges = set(scene.layers.latents), [drawn.edge for drawn in scene.edges]
    sources = {e.source for e in edges} | {e.target for e in edges if not e.directed}
    targets = {e.target for e in edges} | {e.source for e in edges if not e.directed}
    return (
        [name for name in scene.nodes if name in latents or name in sources],
        [name for name in scene.nodes if name not in latents or name in targets],
    )


def _slots(scene: Scene, effects: Sequence[str]) -> list[_Slot]:
    """Where whole blocks would be too wide to name, those of the lags lose their empty columns."""
    lags = sorted({*(scene.lags or [0]), *(0 for _ in scene.hidden)})
    slots = [(name, lag) for lag in lags for name in effects]
    if len(slots) <= MOST_NAMED_ROWS:
        return slots
    used = {(drawn.edge.target, drawn.edge.lag) for drawn in scene.edges}
    return [slot for slot in slots if not slot[1] or slot in used]


def _separate_lags(axes: Axes, slots: Sequence[_Slot], row: Mapping[str, int], cell: float) -> None:
    """Rule a line between the blocks, name each below, and mark its diagonal."""
    blocks, narrowest = {}, len(slots)
    for lag, own in groupby(range(len(slots)), key=lambda place: slots[place][1]):
        places = list(own)
        blocks[f"Lag {lag}"] = (places[0] + places[-1]) / 2
        narrowest = min(narrowest, len(places))
        if places[0]:
            axes.axvline(places[0] - 0.5, color=page.MUTED_INK, linewidth=0.8)
        diagonal = [row.get(slots[place][0], math.nan) for place in places]
        axes.plot(places, diagonal, color=page.RULE, linewidth=0.6, zorder=0.9)
    below = axes.secondary_xaxis("bottom")
    room = narrowest * cell
    text = min(NAME_TEXT * max(1.0, cell * len(slots) / page.LARGEST_UNSCALED), NAME_SHARE * room)
    turn = 90 * any(page.text_width(name, text) > NAME_SHARE * room for name in blocks)
    below.set_xticks(list(blocks.values()), list(blocks), rotation=turn)
    below.tick_params(length=0, labelsize=text)
    below.spines[:].set_visible(False)


def _separate_layers(
    axes: Axes, layers: Layers, causes: Sequence[str], effects: Sequence[str]
) -> None:
    """Rule a line between layers, and shade the unplaced columns."""
    layer = {name: height for height, names in layers.by_height.items() for name in names}
    for names, rule in ((causes, axes.axhline), (effects, axes.axvline)):
        for place in range(1, len(names)):
            if layer.get(names[place - 1]) != layer.get(names[place]):
                rule(place - 0.5, color=page.MUTED_INK, linewidth=0.6)
    if layers.unplaced:
        end = len(effects) - 0.5
        axes.axvspan(end - len(layers.unplaced), end, color=GRID, linewidth=0, zorder=0)


def _places(names: Sequence[_Name]) -> dict[_Name, int]:
    return {name: place for place, name in enumerate(names)}


def _draw_markers(
    axes: Axes, scene: Scene, row: Mapping[str, int], column: Mapping[_Slot, int], full: float
) -> None:
    """`full` is the side of a marker at full strength."""
    questions = []
    # The x, y and area of each marker, by its style and whether it is hollow.
    markers: dict[tuple[Style, bool], list[tuple[int, int, float]]] = defaultdict(list)
    for drawn in (*scene.hidden_edges, *scene.edges):
        cause, effect, area = drawn.edge.source, drawn.edge.target, _area(drawn.size)
        lag = drawn.edge.lag or 0
        alike = markers[drawn.style, is_unknown(drawn.direction)]
        alike.append((column[effect, lag], row[cause], area))
        if not drawn.edge.directed:
            alike.append((column[cause, lag], row[effect], area))
        # An ambiguous arrow puts a question mark in the cell that its reverse would have.
        if drawn.direction == "ambiguous" and effect in row and (cause, lag) in column:
            questions.append((column[cause, lag], row[effect]))

    if questions:
        x, y = np.transpose(questions)
        size = max(QUESTION_SHARE * full, SMALLEST_QUESTION) ** 2
        axes.scatter(x, y, s=size, marker=page.question_mark(), color=page.MUTED_INK, linewidths=0)
    for style, hollow in product((HIDDEN, *scene.legend.values()), (False, True)):
        if not markers[style, hollow]:
            continue
        x, y, areas = np.transpose(markers[style, hollow])
        if hollow:
            face, outline = "white", HOLLOW_OUTLINE_SHARE * full * np.sqrt(areas)
        else:
            face, outline = (style.colour, 0) if style.filled else ("none", min(1.0, full / 8))
        look = {"facecolors": face, "edgecolors": style.colour, "linewidths": outline}
        axes.scatter(x, y, s=full**2 * areas, marker=style.marker, **look)
    for collection in axes.collections:
        collection.set_rasterized(len(scene.edges) > page.MOST_VECTOR_SHAPES)


def _area(size: float | None) -> float:
    return WEAKEST_AREA + (1 - WEAKEST_AREA) * (0.5 if size is None else size)


def _style_sample(style: Style) -> Sample:
    marker = page.symbol(style.marker, SAMPLE_MARKER, color=style.colour, fill=style.filled)
    marker.set_linewidth(0 if style.filled else 1)
    return [marker]


def _size_sample(full: float, size: float) -> Sample:
    side = full * math.sqrt(_area(size))
    return [Line2D([0], [0], marker="s", markersize=side, markeredgewidth=0, color=UNSIGNED.colour)]


def _direction_sample(direction: Direction) -> Sample:
    side = SAMPLE_MARKER
    square = page.symbol("s", side, color=UNSIGNED.colour, fill=not is_unknown(direction))
    question = page.symbol(page.question_mark(), side, (1.2 * side, 0), color=page.MUTED_INK, lw=0)
    return [square, question] if direction == "ambiguous" else [square]
