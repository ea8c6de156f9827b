"""How each class of edge looks.

No two classes in a picture are told apart by red against green, or by colour alone: they differ
in line and in marker too. Right edges are pale, so that mistakes stand out even in greyscale.
"""

from dataclasses import dataclass
from enum import Enum

INK = "#222222"
MUTED_INK = "#5f6670"
NODE_FILL = "#f4f5f7"
LATENT_FILL = "#fdf3d0"

# Line widths in points. The thinnest still prints; the thickest still leaves an arrowhead distinct.
THINNEST_LINE = 0.6
THICKEST_LINE = 3.2
PLAIN_LINE = 1.2


class Line(Enum):
    """Lengths of dash and gap in points, the same at every width."""

    SOLID = ()
    DASHED = (5.0, 2.5)
    LONG_DASHED = (12.0, 3.5)
    DOTTED = (1.2, 2.2)
    DASH_DOT = (11.0, 2.0, 2.0, 2.0)


@dataclass(frozen=True)
class Style:
    """`line` is for the node-link picture, and `marker`, in matplotlib's code, for the matrix."""

    name: str
    colour: str
    line: Line
    marker: str
    filled: bool = True


POSITIVE = Style("positive weight", "#0072b2", Line.SOLID, "s")
NEGATIVE = Style("negative weight", "#d55e00", Line.DASHED, "o")
UNSIGNED = Style("no sign given", "#4d545e", Line.SOLID, "D")

RIGHT = Style("right", "#56b4e9", Line.SOLID, "s")
REVERSED = Style("reversed", "#882255", Line.DASH_DOT, "^")
UNDIRECTED = Style("undirected", "#0072b2", Line.LONG_DASHED, "D")
EXTRA = Style("extra", "#d55e00", Line.DASHED, "X")
MISSING = Style("missing", "#000000", Line.DOTTED, "o", filled=False)


def line_width(size: float | None) -> float:
    return PLAIN_LINE if size is None else THINNEST_LINE + size * (THICKEST_LINE - THINNEST_LINE)
