"""`dicd plot`: draw a graph, alone or against the truth."""

import sys
from typing import Annotated

import typer

from dicd_cli.choices import PictureFormat, PictureKind
from dicd_cli.cli import table_flags
from dicd_cli.cli.terminal import OUTPUT, Debug, Quiet, open_terminal, option
from dicd_cli.errors import InputError
from dicd_cli.files import STANDARD_STREAM
from dicd_cli.notes import messages
from dicd_cli.wording import quoted

EXAMPLE = "Example: dicd plot run/ --truth truth.csv --out graph.svg"

_PICTURE = "Picture"


def command(
    graph: Annotated[
        str, typer.Argument(metavar="GRAPH", help="A run folder, a graph file, or - for stdin.")
    ],
    truth: Annotated[
        str | None,
        option(_PICTURE, "FILE", "The true graph: show right, reversed, extra and missing edges."),
    ] = None,
    kind: Annotated[
        PictureKind | None,
        option(
            _PICTURE,
            None,
            "Boxes and arrows, or rows of causes and columns of effects.",
            "graph, unless it is too large to read",
        ),
    ] = None,
    image_shape: Annotated[
        str | None,
        option(
            _PICTURE,
            "HxW",
            "The columns are an image's pixels, as in 8x8: show which each latent governs.",
        ),
    ] = None,
    title: Annotated[
        str | None, option(_PICTURE, "TEXT", "A heading for the picture or page.")
    ] = None,
    encoding: table_flags.Encoding = None,
    out: Annotated[str | None, option(OUTPUT, "FILE", "Write here instead of to stdout.")] = None,
    format: Annotated[
        PictureFormat | None,
        option(
            OUTPUT,
            None,
            "The picture's format; html is a page that reports on the whole run.",
            "the suffix of --out, or svg",
        ),
    ] = None,
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Draw a graph, alone or against the true one, or write a page about its run."""
    with open_terminal(quiet, debug) as terminal:
        if out == STANDARD_STREAM:
            out = None
        if out is None and format != "dot" and sys.stdout.isatty():
            raise InputError(
                f"A terminal cannot show the picture. Add --out graph.{format or 'svg'},"
                " or redirect stdout."
            )

        from dicd_cli.plotting import make_picture

        picture = make_picture(
            graph,
            out,
            truth=truth,
            kind=kind,
            format=format,
            title=title,
            image_shape=image_shape,
            encoding=encoding,
        )
        notes = picture.notes
        terminal.remark(messages(notes, warnings=False), messages(notes, warnings=True))
        if out is None:
            terminal.result(picture.data)
        else:
            terminal.say(f"Wrote {quoted(out)}.")
