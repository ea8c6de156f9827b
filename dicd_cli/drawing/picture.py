"""From a graph to the bytes of its picture: the choice of kind and format, and their checks."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from dicd_cli.choices import PictureFormat, PictureKind, check_choice
from dicd_cli.drawing.dot_picture import dot_picture
from dicd_cli.drawing.layout import can_lay_out
from dicd_cli.drawing.lettering import beyond_font
from dicd_cli.drawing.matrix import draw_matrix
from dicd_cli.drawing.node_link import draw_node_link
from dicd_cli.drawing.page import render
from dicd_cli.drawing.scene import Scene, compared_scene, signed_scene
from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, check_writable, choose_format, write_files
from dicd_cli.graphs.loading import GraphSource, check_spares_inputs, load_graph, load_pair
from dicd_cli.wording import counted, listed

_FORMAT_OF_SUFFIX: dict[str, PictureFormat] = {
    f".{format}": format for format in get_args(PictureFormat)
}

# Past these the eye cannot follow an arrow to its end, nor read the names on one page.
MOST_READABLE_NODES = 150
MOST_READABLE_EDGES = 150


@dataclass(frozen=True)
class Picture:
    data: bytes
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def plot(
    graph: GraphSource,
    out: PathLike | None = None,
    *,
    truth: GraphSource | None = None,
    kind: PictureKind | None = None,
    format: PictureFormat | None = None,
    title: str | None = None,
) -> bytes:
    """Draw a graph, return the picture, and write it to `out` if that is given.

    Edges show their sign and strength, or with `truth` whether they are right, reversed, extra or
    missing. `kind` defaults to "graph", and to "matrix" for a graph too large to read that way.
    `format` defaults to the suffix of `out`, and without `out` to "svg".
    """
    return make_picture(graph, out, truth=truth, kind=kind, format=format, title=title).data


def make_picture(
    graph: GraphSource,
    out: PathLike | None,
    *,
    truth: GraphSource | None,
    kind: PictureKind | None,
    format: PictureFormat | None,
    title: str | None,
) -> Picture:
    """`plot`, with what the command has to say about the picture."""
    format = _chosen_format(format, out)
    if kind is not None:
        check_choice("kind", kind, PictureKind)
    if kind == "matrix" and format == "dot":
        raise InputError("DOT cannot hold a matrix. Choose svg, png or pdf, or drop --kind matrix.")
    if out is not None:
        check_writable(out)

    if truth is None:
        scene = signed_scene(load_graph(graph), title)
    else:
        scene = compared_scene(*load_pair(graph, truth), title)
    if out is not None:
        check_spares_inputs(
            out, *(path for path in (graph, truth) if isinstance(path, str | os.PathLike))
        )

    picture = (
        Picture(dot_picture(scene).encode()) if format == "dot" else _drawn(scene, kind, format)
    )
    if out is not None:
        write_files({Path(out): picture.data})
    return picture


def _chosen_format(format: PictureFormat | None, out: PathLike | None) -> PictureFormat:
    if format is not None:
        check_choice("format", format, PictureFormat)
    return (format or "svg") if out is None else choose_format(format, out, _FORMAT_OF_SUFFIX)


def _drawn(scene: Scene, kind: PictureKind | None, format: PictureFormat) -> Picture:
    size = f"{counted(len(scene.nodes), 'node')} and {counted(len(scene.marks), 'edge')}"
    feasible = can_lay_out(scene.nodes, scene.marks)
    readable = len(scene.nodes) <= MOST_READABLE_NODES and len(scene.marks) <= MOST_READABLE_EDGES
    if kind == "graph" and not feasible:
        raise InputError(
            f"Laying out these {size} would take too long. Use --kind matrix, or --format dot"
            " to lay them out with another tool."
        )
    notes = []
    if kind is None and not (feasible and readable):
        kind = "matrix"
        way_back = " --kind graph draws arrows all the same." if feasible else ""
        notes.append(f"Drew a matrix, since {size} are too many to read as arrows.{way_back}")
    data = render(scene, draw_matrix if kind == "matrix" else draw_node_link, format)
    return Picture(data, tuple(notes), _font_warnings(scene, format))


def _font_warnings(scene: Scene, format: PictureFormat) -> tuple[str, ...]:
    if format == "svg" or not (texts := beyond_font((*scene.nodes, scene.title or ""))):
        return ()
    return (
        f"The built-in font lacks characters of {listed(texts)}, which appear as boxes."
        " An SVG picture leaves them to the fonts of its viewer.",
    )
