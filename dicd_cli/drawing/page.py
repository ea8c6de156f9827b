"""What every matplotlib picture shares: its settings, its text, the title and the legend.

`render` calls a function that draws one kind of picture, puts the title above and the legend
below, and returns the saved bytes. Lengths are in points.
"""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnchoredOffsetbox, DrawingArea, HPacker, TextArea, VPacker
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from dicd_cli.choices import Direction
from dicd_cli.drawing.scene import INK, MUTED_INK, UNSIGNED, Scene, Style
from dicd_cli.graph.direction_marks import FOOTNOTE
from dicd_cli.wording import printable

Point = tuple[float, float]

POINTS_PER_INCH = 72
# matplotlib ships this font, so pictures need none from the system.
FONT = "DejaVu Sans"

LEGEND_TEXT = 9.0
TITLE_TEXT = 13.0
TITLE_COLUMNS = 60
ROW_GAP = 7.0
MARGIN_INCHES = 0.15
# Long enough to show a whole period of every dash pattern.
SAMPLE_LINE_EMS = 3.1
SWATCH_EMS = 1.2
REMARK_COLUMNS = 90
# A larger drawing is seen scaled down, so its title and legend grow to stay readable.
LARGEST_UNSCALED = 620.0

# Sharp in print, unless that would take more pixels than viewers open with ease.
PRINT_DPI = 300
MOST_PIXELS_A_SIDE = 5_000
# Past this, the shapes in an SVG or a PDF become one image, since viewers stall on so many.
MOST_VECTOR_SHAPES = 20_000

_SETTINGS = {
    # An SVG's viewer may lack our font. Verdana has nearly the same widths.
    "font.sans-serif": [FONT, "Verdana"],
    "text.color": INK,
    "text.parse_math": False,
    # Hinting would make text wider or narrower than the boxes measured for it.
    "text.hinting": "no_hinting",
    "lines.scale_dashes": False,
    "svg.fonttype": "none",
    # Without a salt the ids in an SVG are random.
    "svg.hashsalt": "dicd",
    # TrueType, since publishers refuse the default Type 3 fonts.
    "pdf.fonttype": 42,
}
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@dataclass(frozen=True)
class Swatch:
    """The legend's picture of a shape. `draw` takes its centre, and its width and height."""

    width_ems: float
    draw: Callable[[Point, Point], Sequence[Artist]]


@dataclass(frozen=True)
class Drawing:
    """`sample` makes the legend's picture of an edge of some style and size, if edges are shown.

    `keys` are further rows of the legend. A drawing that `scrolls` is read at its full width.
    `direction_sample` makes the legend's picture of an arrow that is known, or is not.
    """

    axes: Axes
    sample: Callable[[Style, float | None], Line2D] | None
    keys: Sequence[Mapping[str, Swatch]] = ()
    scrolls: bool = False
    direction_sample: Callable[[Direction], Swatch] | None = None


def render(scene: Scene, draw: Callable[[Scene], Drawing], format: str, remark: str = "") -> bytes:
    """`remark` goes under the legend. The caller's matplotlib settings are set aside meanwhile."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        # The picture carries one warning that lists the names, in place of one for each glyph.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        drawing = draw(scene)
        figure = cast(Figure, drawing.axes.figure)
        _add_title_and_legend(figure, drawing, scene, remark)
        page = figure.get_tightbbox().padded(MARGIN_INCHES)
        output = io.BytesIO()
        figure.savefig(
            output,
            format=format,
            bbox_inches=page,
            dpi=min(PRINT_DPI, MOST_PIXELS_A_SIDE / max(page.size)),
            metadata=_NO_DATE.get(format),
        )
    return output.getvalue()


def new_axes(width: float, height: float) -> Axes:
    """Axes that fill a figure of their own. The saved page grows to hold all around them."""
    figure = Figure((width / POINTS_PER_INCH, height / POINTS_PER_INCH), dpi=POINTS_PER_INCH)
    return figure.add_axes((0, 0, 1, 1))


def corner(centre: Point, box: Point) -> Point:
    return centre[0] - box[0] / 2, centre[1] - box[1] / 2


def square_swatch(**look: Any) -> Swatch:
    return Swatch(SWATCH_EMS, lambda centre, box: [Rectangle(corner(centre, box), *box, **look)])


def shortened(name: str, longest: int) -> str:
    """A very long name loses its middle, since related names tend to differ at an end."""
    text = printable(name)
    kept = longest // 2
    return text if len(text) <= longest else f"{text[: kept - 1]}…{text[-kept:]}"


def wrapped(text: str, columns: int) -> list[str]:
    """Break after a space or a separator where there is one, and otherwise inside the word."""
    lines = re.findall(rf".{{1,{columns}}}(?:$|(?<=[ _./-]))|.{{{columns}}}", text)
    return [line.strip() for line in lines] or [""]


@cache
def question_mark() -> Path:
    """The outline of a bold question mark, centred on the origin, for use as a marker."""
    font = FontProperties(family=[FONT], weight="bold")
    glyph = TextPath((0, 0), "?", size=1, prop=font, usetex=False)
    return glyph.transformed(Affine2D().translate(*-glyph.get_extents().get_points().mean(axis=0)))


def beyond_font(texts: Iterable[str]) -> list[str]:
    """The texts with a character that the font lacks."""
    known = get_font(findfont(FontProperties(family=[FONT]))).get_charmap()
    return [text for text in texts if any(ord(char) not in known for char in printable(text))]


def _add_title_and_legend(figure: Figure, drawing: Drawing, scene: Scene, remark: str) -> None:
    """Both go outside everything drawn so far, so they never cover it."""
    axes = drawing.axes
    taken = figure.get_tightbbox().transformed(figure.dpi_scale_trans)
    zoom = max(1.0, (taken.width if drawing.scrolls else max(taken.size)) / LARGEST_UNSCALED)

    def add_rows(rows: list[Artist], anchor: str, y: float) -> None:
        box = AnchoredOffsetbox(
            anchor,
            child=VPacker(children=rows, sep=ROW_GAP * zoom, align="center"),
            bbox_to_anchor=(0.5, (y - axes.bbox.y0) / axes.bbox.height),
            bbox_transform=axes.transAxes,
            pad=zoom,
            borderpad=0,
            frameon=False,
        )
        figure.add_artist(box)

    em = LEGEND_TEXT * zoom
    rows = [_key_row(key, em) for key in drawing.keys]
    if drawing.sample:
        rows += _edge_rows(drawing.sample, scene, em)
    if (swatch_of := drawing.direction_sample) and (directions := scene.directions):
        rows.append(_key_row({label: swatch_of(key) for label, key in directions.items()}, em))
        rows.append(_text(FOOTNOTE, em, MUTED_INK))
    if remark:
        rows += [_text(line, em, MUTED_INK) for line in wrapped(remark, REMARK_COLUMNS)]
    add_rows(rows, "upper center", taken.y0)
    if scene.title:
        font = {"size": TITLE_TEXT * zoom, "weight": "bold"}
        lines = wrapped(printable(scene.title), TITLE_COLUMNS)
        add_rows([TextArea(line, textprops=font) for line in lines], "lower center", taken.y1)


def _text(words: str, em: float, colour: str = INK) -> TextArea:
    return TextArea(words, textprops={"size": em, "color": colour})


def _key_row(key: Mapping[str, Swatch], em: float) -> Artist:
    entries: list[Artist] = []
    for label, swatch in key.items():
        width, height = swatch.width_ems * em, SWATCH_EMS * em
        area = DrawingArea(width, height)
        for artist in swatch.draw((width / 2, height / 2), (width, height)):
            area.add_artist(artist)
        entries.append(HPacker(children=[area, _text(label, em)], sep=em / 2, align="center"))
    return HPacker(children=entries, sep=1.4 * em, align="center")


def _edge_rows(
    sample_of: Callable[[Style, float | None], Line2D], scene: Scene, em: float
) -> list[Artist]:
    def entry(label: str, sample: Line2D) -> HPacker:
        width = SAMPLE_LINE_EMS * em if sample.get_marker() == "None" else sample.get_markersize()
        sample.set_data([0, width / 2, width], [0.35 * em] * 3)
        sample.set_markevery([1])
        area = DrawingArea(width, 0.7 * em)
        area.add_artist(sample)
        return HPacker(children=[area, _text(label, em)], sep=em / 2, align="baseline")

    classes: list[Artist] = []
    for label, style in scene.legend.items():
        sample = sample_of(style, None)
        sample.set_markersize(0.75 * em)
        classes.append(entry(label, sample))
    sizes: list[Artist] = [_text(scene.scale.caption, em, MUTED_INK)]
    for label, size in scene.scale.samples.items():
        sizes.append(entry(label, sample_of(replace(UNSIGNED, marker="s"), size)))
    return [HPacker(children=row, sep=1.4 * em) for row in (classes, sizes) if row]
