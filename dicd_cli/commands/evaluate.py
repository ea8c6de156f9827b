"""`dicd evaluate`: score a graph against the true one."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from dicd_cli.choices import check_count
from dicd_cli.commands.terminal import EXIT_GATE_MISSED, Debug, Quiet, open_terminal
from dicd_cli.errors import InputError
from dicd_cli.files import STANDARD_STREAM, check_writable, write_files
from dicd_cli.wording import quoted

EXAMPLE = "Example: dicd evaluate run/ --truth truth.csv --max-shd 5"

Format = Literal["table", "json", "markdown"]

_SUFFIXES: dict[str, Format] = {".json": "json", ".md": "markdown"}


def command(
    graph: Annotated[
        str,
        typer.Argument(
            metavar="GRAPH",
            help="The estimate: a run folder, or an adjacency CSV, edge list, GraphML, DOT or"
            " JSON file. - is stdin.",
        ),
    ],
    truth: Annotated[
        str, typer.Option(metavar="FILE", help="The true graph, in any of the same forms.")
    ],
    format: Annotated[
        Format | None,
        typer.Option(help="Default: table, unless --out ends in .json or .md."),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the result here instead of stdout.")
    ] = None,
    max_shd: Annotated[
        int | None, typer.Option(metavar="N", help="Exit with code 3 if the SHD is above N.")
    ] = None,
    min_f1: Annotated[
        float | None, typer.Option(metavar="X", help="Exit with code 3 if the F1 is below X.")
    ] = None,
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Score a graph against the true one, and list the edges that differ."""
    with open_terminal(quiet, debug) as terminal:
        if max_shd is not None:
            check_count("max_shd", max_shd, least=0)
        if min_f1 is not None and not 0 <= min_f1 <= 1:
            raise InputError(f"--min-f1 must be from 0 to 1, not {min_f1:g}.")
        target = None if out is None or out == STANDARD_STREAM else Path(out)
        if target:
            check_writable(target)
            format = format or _SUFFIXES.get(target.suffix.lower())

        from dicd_cli.evaluation import evaluate, rendering
        from dicd_cli.graphs.loading import check_spares_inputs

        evaluation = evaluate(graph, truth)
        terminal.remark(warnings=evaluation.warnings)
        render = {
            "table": rendering.render_table,
            "json": rendering.render_json,
            "markdown": rendering.render_markdown,
        }[format or "table"]
        if target:
            check_spares_inputs(target, graph, truth)
            write_files({target: render(evaluation).encode()})
            terminal.say(f"Wrote {quoted(target)}.")
        else:
            terminal.result(render(evaluation))

        missed = []
        if max_shd is not None and evaluation.shd > max_shd:
            missed.append(f"SHD is {evaluation.shd}, above --max-shd {max_shd}.")
        if min_f1 is not None and evaluation.f1 < min_f1:
            missed.append(f"F1 is {evaluation.f1:g}, below --min-f1 {min_f1:g}.")
        if missed:
            terminal.error(" ".join(missed))
            raise typer.Exit(EXIT_GATE_MISSED)
