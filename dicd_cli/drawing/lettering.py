"""The user's text as it is lettered: safe, of bounded length, and measured in the one font."""

import re
from collections.abc import Iterable
from functools import cache

from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.path import Path
from matplotlib.textpath import TextPath, text_to_path
from matplotlib.transforms import Affine2D

from dicd_cli.wording import printable

# matplotlib ships this font, so pictures need none from the system.
FONT = "DejaVu Sans"
LINE_SPACING = 1.25


def shortened(name: str, longest: int) -> str:
    """A very long name loses its middle, since related names tend to differ at an end."""
    text = printable(name)
    kept = longest // 2
    return text if len(text) <= longest else f"{text[: kept - 1]}…{text[-kept:]}"


def wrapped(text: str, columns: int) -> list[str]:
    """Break after a space or a separator where there is one, and otherwise inside the word."""
    lines = re.findall(rf".{{1,{columns}}}(?:$|(?<=[ _./-]))|.{{{columns}}}", text)
    return [line.strip() for line in lines] or [""]


def text_width(text: str, size: float) -> float:
    """In points."""
    font = FontProperties(family=[FONT], size=size)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


@cache
def question_mark() -> Path:
    """The outline of a bold question mark, centred on the origin, for use as a marker."""
    glyph = TextPath(
        (0, 0), "?", size=1, prop=FontProperties(family=[FONT], weight="bold"), usetex=False
    )
    return glyph.transformed(Affine2D().translate(*-glyph.get_extents().get_points().mean(axis=0)))


def beyond_font(texts: Iterable[str]) -> list[str]:
    """The texts with a character that the font lacks."""
    known = get_font(findfont(FontProperties(family=[FONT]))).get_charmap()
    return [text for text in texts if any(ord(char) not in known for char in printable(text))]
