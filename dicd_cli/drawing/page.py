"""What every matplotlib picture shares: its settings, colours and text, the title and the legend.

`render` calls a function that draws one kind of picture, puts the title above and the legend
below, and returns the saved bytes. Lengths are in points.
"""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.markers import MarkerStyle
from matplotlib.offsetbox import AnchoredOffsetbox, AuxTransformBox, HPacker, TextArea, VPacker
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.textpath import TextPath, text_to_path
from matplotlib.transforms import Affine2D, Bbox, Transform

from dicd_cli.choices import Direction
from dicd_cli.drawing.scene import Scene, Style
from dicd_cli.wording import printable

Point = tuple[float, float]
# Shapes around the origin that illustrate a label. In a large picture they grow with the legend's
# text, but line widths and markers do not, since those stand for sizes in the picture.
Sample = Sequence[Artist]
# A row of the legend. A label with an empty sample is a caption.
Key = Mapping[str, Sample]

INK = "#222222"
MUTED_INK = "#5f6670"
RULE = "#b8bdc4"
NODE_FILL = "#f4f5f7"
LATENT_FILL = "#fdf3d0"
MARK_FILL, MARK_INK = "#ffd9a8", "#a33b00"

POINTS_PER_INCH = 72
# matplotlib ships this font, so pictures need none from the system.
FONT = "DejaVu Sans"

# From the middle of a line of text down to its baseline, as a share of the font's size.
BASELINE_DROP = 0.35

LEGEND_TEXT = 9.0
TITLE_TEXT = 13.0
TITLE_COLUMNS = 60
ROW_GAP = 7.0
MARGIN_INCHES = 0.15
SWATCH_MARGIN_INCHES = 0.03
SAMPLE_HEIGHT = 11.0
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
class Drawing:
    """A picture and its legend. One that `scrolls` is read at its full width, however long."""

    axes: Axes
    keys: Sequence[Key]
    scrolls: bool = False


@dataclass(frozen=True)
class Parts:
    """An SVG picture, and apart from it the rows of its legend: each label's own SVG, if any."""

    svg: bytes
    keys: Sequence[Mapping[str, bytes | None]]


def render(
    draw: Callable[[], Drawing], format: str, title: str | None = None, remark: str = ""
) -> bytes:
    """`remark` goes under the legend."""
    with _our_settings():
        drawing = draw()
        figure = cast(Figure, drawing.axes.figure)
        return _saved(figure, _add_title_and_legend(figure, drawing, title, remark), format)


def render_parts(draw: Callable[[], Drawing]) -> Parts:
    """For a web page, whose legend must wrap, and keep its size while the picture is zoomed."""

    def swatch(sample: Sample) -> bytes:
        figure = Figure(dpi=POINTS_PER_INCH)
        area = _sample_area(sample, Affine2D().scale(1 / POINTS_PER_INCH) + figure.dpi_scale_trans)
        anchor: dict[str, Any] = {"bbox_to_anchor": (0, 0), "bbox_transform": figure.transFigure}
        box = AnchoredOffsetbox("center", child=area, pad=0, frameon=False, **anchor)
        extent = figure.add_artist(box).get_window_extent()
        return _saved(figure, extent, "svg", SWATCH_MARGIN_INCHES)

    with _our_settings():
        drawing = draw()
        figure = cast(Figure, drawing.axes.figure)
        svg = _saved(figure, figure.get_tightbbox().transformed(figure.dpi_scale_trans), "svg")
        rows = (
            {label: swatch(x) if x else None for label, x in key.items()} for key in drawing.keys
        )
        return Parts(svg, [row for row in rows if row])


@contextmanager
def _our_settings() -> Iterator[None]:
    """The caller's matplotlib settings are set aside meanwhile."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        # The picture carries one warning that lists the names, in place of one for each glyph.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def _saved(figure: Figure, extent: Bbox, format: str, margin: float = MARGIN_INCHES) -> bytes:
    page = extent.transformed(figure.dpi_scale_trans.inverted()).padded(margin)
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


def edge_keys(
    scene: Scene,
    of_style: Callable[[Style], Sample],
    of_size: Callable[[float], Sample],
    of_direction: Callable[[Direction], Sample],
) -> list[Key]:
    """The rows that explain the edges, with the samples of one kind of picture."""
    sizes = {label: of_size(size) for label, size in scene.scale.samples.items()}
    return [
        {label: of_style(style) for label, style in scene.legend.items()},
        {scene.scale.caption: [], **sizes},
        {label: of_direction(direction) for label, direction in scene.directions.items()},
        *({x: []} for text in scene.footnotes for x in wrapped(printable(text), REMARK_COLUMNS)),
    ]


def symbol(marker: str | Path, side: float, centre: Point = (0, 0), **look: Any) -> PathPatch:
    """One of matplotlib's markers as a shape, which scales with what it is drawn in."""
    style = MarkerStyle(marker)
    placed = style.get_transform() + Affine2D().scale(side).translate(*centre)
    return PathPatch(style.get_path().transformed(placed), **look)


def text_width(text: str, size: float) -> float:
    font = FontProperties(family=[FONT], size=size)
    return text_to_path.get_text_width_height_descent(text, font, False)[0]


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


def _add_title_and_legend(figure: Figure, drawing: Drawing, title: str | None, remark: str) -> Bbox:
    """Both go outside everything drawn so far. Returns the extent of the whole, in points."""
    axes = drawing.axes
    taken = figure.get_tightbbox().transformed(figure.dpi_scale_trans)
    zoom = max(1.0, (taken.width if drawing.scrolls else max(taken.size)) / LARGEST_UNSCALED)

    def add_rows(rows: list[Artist], anchor: str, y: float) -> Bbox:
        box = AnchoredOffsetbox(
            anchor,
            child=VPacker(children=rows, sep=ROW_GAP * zoom, align="center"),
            bbox_to_anchor=(0.5, (y - axes.bbox.y0) / axes.bbox.height),
            bbox_transform=axes.transAxes,
            pad=zoom,
            borderpad=0,
            frameon=False,
        )
        return figure.add_artist(box).get_window_extent()

    remarks: list[Key] = [{line: []} for line in wrapped(remark, REMARK_COLUMNS) if line]
    scale = Affine2D().scale(zoom / POINTS_PER_INCH) + figure.dpi_scale_trans
    rows = [_key_row(key, LEGEND_TEXT * zoom, scale) for key in (*drawing.keys, *remarks) if key]
    extents = [taken, add_rows(rows, "upper center", taken.y0)]
    if title:
        font = {"size": TITLE_TEXT * zoom, "weight": "bold"}
        rows = [TextArea(line, textprops=font) for line in wrapped(printable(title), TITLE_COLUMNS)]
        extents.append(add_rows(rows, "lower center", taken.y1))
    return Bbox.union(extents)


def _key_row(key: Key, em: float, scale: Transform) -> Artist:
    entries: list[Artist] = []
    for label, sample in key.items():
        text = TextArea(label, textprops={"size": em, "color": INK if sample else MUTED_INK})
        entry = HPacker(children=[_sample_area(sample, scale), text], sep=em / 2, align="center")
        entries.append(entry if sample else text)
    return HPacker(children=entries, sep=1.4 * em, align="center")


def _sample_area(sample: Sample, scale: Transform) -> AuxTransformBox:
    area = AuxTransformBox(scale)
    for artist in sample:
        area.add_artist(artist)
    return area
