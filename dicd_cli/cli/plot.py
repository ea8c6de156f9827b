"""`dicd plot`: draw a graph, alone or against the truth."""

import sys

import typer

from dicd_cli.choices import PictureFormat, PictureKind
from dicd_cli.cli import flags
from dicd_cli.cli.flags import DEBUG, OUTPUT, QUIET, Panel
from dicd_cli.cli.terminal import open_terminal
from dicd_cli.errors import InputError
from dicd_cli.files import STANDARD_STREAM
from dicd_cli.graph.transposition import Transpose
from dicd_cli.notes import messages
from dicd_cli.wording import quoted

EXAMPLE = "Example: dicd plot run/ --truth truth.csv --out graph.svg"

_PICTURE = Panel("Picture")


def command(
    graph: str = typer.Argument(
        metavar="GRAPH", help="A run folder, a graph file, or - for stdin."
    ),
    truth: str | None = _PICTURE.option(
        "FILE", "The true graph: show right, reversed, extra and missing edges."
    ),
    kind: PictureKind | None = _PICTURE.choice(
        "Boxes and arrows, or rows of causes and columns of effects.",
        shown="graph, unless it is too large to read; for a run on images, what each latent does",
    ),
    image_shape: str | None = _PICTURE.option(
        "HxW", "The columns are an image's pixels, as in 8x8: show which each latent governs."
    ),
    min_strength: float | None = _PICTURE.option(
        "X", "Leave out the weaker edges, with no new fit. Required ones stay."
    ),
    transpose: Transpose | None = _PICTURE.choice(
        "Which has a matrix with the effect in its row, as pcalg and LiNGAM write."
    ),
    title: str | None = _PICTURE.option("TEXT", "A heading for the picture or page."),
    encoding: str | None = flags.ENCODING,
    out: str | None = OUTPUT.option("FILE", "Write here instead of to stdout."),
    format: PictureFormat | None = OUTPUT.choice(
        "The picture's format; html is a page that reports on the whole run.",
        shown="the suffix of --out, or svg",
    ),
    quiet: bool = QUIET,
    debug: bool = DEBUG,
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

        from dicd_cli.io.loading import GraphInput
        from dicd_cli.plotting import make_picture

        source = GraphInput(graph, beside=truth)
        picture = make_picture(
            source, out, truth, kind, format, title, image_shape, encoding, min_strength, transpose
        )
        notes = picture.notes
        terminal.remark(messages(notes, warnings=False), messages(notes, warnings=True))
        if out is None:
            terminal.result(picture.data)
        else:
            terminal.say(f"Wrote {quoted(out)}.")
