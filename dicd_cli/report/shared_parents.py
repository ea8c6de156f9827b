"""The heat map of how often two columns share a latent parent."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from dicd_cli.drawing.layout import Point
from dicd_cli.drawing.lettering import shortened
from dicd_cli.drawing.matrix import DIAGONAL, LONGEST_NAME, NAME_SHARE, NAME_TEXT, USUAL_SIDE
from dicd_cli.drawing.page import Drawing, Swatch, new_figure, render
from dicd_cli.drawing.scene import Scene
from dicd_cli.drawing.styles import INK

SHADES = colormaps["Blues"]
LEGEND_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
# In points. The smallest cell that holds a number, and the largest.
NUMBERED_CELL = 18.0
LARGEST_CELL = 26.0
NUMBER_SHARE = 0.38
# Past this share a cell is too dark for dark digits.
DARK_SHARE = 0.6
MOST_NAMES = 70


def shared_parents_svg(shares: pd.DataFrame, scene: Scene) -> bytes:
    """Columns are in the order of the graph's picture, so its groups show as blocks."""
    order = [name for name in dict.fromkeys((*scene.nodes, *shares.index)) if name in shares.index]
    return render(replace(scene, title=None), lambda _: _draw(shares.loc[order, order]), "svg")


def _draw(shares: pd.DataFrame) -> Drawing:
    count = len(shares)
    cell, stride = min(USUAL_SIDE / count, LARGEST_CELL), math.ceil(count / MOST_NAMES)
    figure, axes = new_figure(cell * count, cell * count)
    values = np.where(np.eye(count, dtype=bool), np.nan, shares.to_numpy())
    axes.imshow(values, SHADES.with_extremes(bad=DIAGONAL), vmin=0, vmax=1, interpolation="none")
    names = [shortened(name, LONGEST_NAME) for name in shares.index[::stride]]
    axes.set_xticks(range(0, count, stride), names, rotation=90)
    axes.set_yticks(range(0, count, stride), names)
    axes.xaxis.tick_top()
    axes.tick_params(length=0, labelsize=min(NAME_TEXT, NAME_SHARE * cell * stride))
    axes.spines[:].set(color=DIAGONAL)
    if stride > 1:
        axes.set_ylabel(f"1 name in {stride} shown")
    if cell >= NUMBERED_CELL:
        _write_percentages(axes, values, NUMBER_SHARE * cell)
    key = {f"{share:.0%}": _swatch(share) for share in LEGEND_SHARES}
    return Drawing(figure, axes, None, (key,))


def _write_percentages(axes: Axes, values: np.ndarray, size: float) -> None:
    for row, column in np.argwhere(values > 0):
        share = values[row, column]
        colour = "white" if share > DARK_SHARE else INK
        axes.text(
            column, row, f"{100 * share:.0f}", size=size, color=colour, ha="center", va="center"
        )


def _swatch(share: float) -> Swatch:
    def draw(centre: Point, box: Point) -> list[Rectangle]:
        corner = (centre[0] - box[0] / 2, centre[1] - box[1] / 2)
        return [Rectangle(corner, *box, facecolor=SHADES(share), edgecolor=DIAGONAL)]

    return Swatch(1.2, draw)
