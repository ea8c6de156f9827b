"""The picture of an image run: for each latent, a grid of the images decoded as it varies."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from dicd_cli.arrays import Floats
from dicd_cli.drawing import page
from dicd_cli.drawing.image_panels import NAME_TEXT, PANEL_GAP, SMALL_TEXT, in_layers
from dicd_cli.drawing.page import Drawing, Key, Point
from dicd_cli.graph.graph import Edge
from dicd_cli.model.images import ImageModel
from dicd_cli.wording import LATENT_PREFIX, counted

# In points.
IMAGE_SIDE = 22.0
IMAGE_GAP = 1.0
GRID_HEADING = 15.0

MOST_PARENTS = 2  # that fit beside a name
# Grids in a row, unless more would keep the page nearer to a square.
USUAL_ROW = 4
# An image is enlarged by whole pixels to about this side, so that a viewer does not blur it.
DRAWN_PIXELS = 56


def draw_traversals(model: ImageModel, edges: Sequence[Edge]) -> Drawing:
    """The top layer comes first."""
    grids = dict(zip(model.latents, model.traversals(), strict=True))
    layers: dict[int, list[str]] = {layer: [] for layer in sorted(model.layers, reverse=True)}
    for latent, layer in zip(model.latents, model.layers, strict=True):
        layers[layer].append(latent)

    mosaics = {latent: _mosaic(grid) for latent, grid in grids.items()}
    height, width = mosaics[model.latents[0]].shape
    wide = len(model.percentiles) * (IMAGE_SIDE + IMAGE_GAP)
    scale = min(wide / width, wide / height)
    size = (scale * width, scale * height)
    pitch = (wide + PANEL_GAP, size[1] + GRID_HEADING + PANEL_GAP / 2)
    across = max(USUAL_ROW, round(math.sqrt(len(grids) * pitch[1] / pitch[0])))
    headed = {_heading(layer, len(own), len(layers)): own for layer, own in layers.items()}
    axes, corners = in_layers(headed, across, pitch, GRID_HEADING)
    for latent, (left, top) in corners:
        _draw_names(axes, latent, _parents(latent, edges), (left, top), wide)
        extent = (left, left + size[0], top + size[1], top)
        image = axes.imshow(mosaics[latent], "gray", aspect="auto", extent=extent)
        image.set(clim=(0, 1), interpolation="none")
    return Drawing(axes, _keys(model), scrolls=True)


def _mosaic(grid: Floats) -> Floats:
    """(examples, steps, height, width) as one image, with NaN between its parts."""
    zoom = math.ceil(DRAWN_PIXELS / max(grid.shape[2:]))
    gap = math.ceil(zoom * max(grid.shape[2:]) * IMAGE_GAP / IMAGE_SIDE)
    grid = grid.repeat(zoom, axis=2).repeat(zoom, axis=3)
    grid = np.pad(grid, [(0, 0), (0, 0), (0, gap), (0, gap)], constant_values=np.nan)
    return np.concatenate(np.concatenate(grid, axis=1), axis=1)[:-gap, :-gap]


def _heading(layer: int, latents: int, layers: int) -> str:
    where = ", the top" if layer == layers > 1 else ", next to the pixels" * (layer == 1)
    return f"Layer {layer}{where}: {counted(latents, 'latent')}"


def _parents(latent: str, edges: Sequence[Edge]) -> str:
    own = sorted((x for x in edges if x.target == latent), key=lambda x: -(x.strength or 0))
    signed = ((x.source, math.copysign(x.strength or 0, x.weight or 0)) for x in own)
    texts = [f"{name.removeprefix(LATENT_PREFIX)} ({size:+.2f})" for name, size in signed]
    return ", ".join(texts[:MOST_PARENTS] + ["…"] * (len(own) > MOST_PARENTS))


def _draw_names(axes: Axes, latent: str, parents: str, corner: Point, wide: float) -> None:
    left, baseline = corner[0], corner[1] - GRID_HEADING / 3
    axes.text(left, baseline, latent, size=NAME_TEXT)
    axes.text(left + wide, baseline, parents, size=SMALL_TEXT, color=page.MUTED_INK, ha="right")


def _keys(model: ImageModel) -> list[Key]:
    percentiles = ", ".join(f"{each:g}" for each in model.percentiles)
    text = (
        f"Each row of a grid starts from one of {len(model.examples)} typical images. From left to"
        f" right, the latent is set to its percentiles {percentiles}. The latents below it follow,"
        " and all else stays. White is a high value. Beside a latent are its parents, with their"
        " strengths and signs: near ±1, it mostly passes its parent on."
    )
    return [{line: []} for line in page.wrapped(text, page.REMARK_COLUMNS)]
