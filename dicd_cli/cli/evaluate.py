"""`dicd evaluate`: score a graph against the true one, or check it against a table."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

import typer

import dicd_cli
from dicd_cli.choices import CheckedModel, check_count, check_share, flag
from dicd_cli.cli import flags
from dicd_cli.cli.flags import DEBUG, OUTPUT, QUIET, Panel
from dicd_cli.cli.suffixes import REPORT_SUFFIXES, format_by_suffix
from dicd_cli.cli.terminal import EXIT_GATE_MISSED, open_terminal
from dicd_cli.data.options import TableOptions
from dicd_cli.errors import InputError
from dicd_cli.files import STANDARD_STREAM, check_writable
from dicd_cli.graph.transposition import Transpose

EXAMPLE = "Example: dicd evaluate run/ --truth truth.csv --max-shd 5"

Format = Literal["table", "json", "markdown"]

_SUFFIXES = {**REPORT_SUFFIXES, ".md": "markdown"}

_GRAPH, _TRUTH, _DATA = Panel("Graph"), Panel("Against the truth"), Panel("Against a table")


@flags.with_table_flags
def command(
    graph: str = typer.Argument(
        metavar="GRAPH",
        help="The estimate: a run folder, or a matrix, edge list, GraphML, GML, DOT, JSON, DAGitty,"
        " Tetrad, bnlearn or lavaan file. - is stdin.",
    ),
    min_strength: float | None = _GRAPH.option(
        "X", "Leave out the estimate's weaker edges first, with no new fit. Required ones stay."
    ),
    transpose: Transpose | None = _GRAPH.choice(
        "Which has a matrix with the effect in its row, as pcalg and LiNGAM write."
    ),
    truth: str | None = _TRUTH.option("FILE", "The true graph, in any of the same forms."),
    max_shd: int | None = _TRUTH.option("N", "Exit with code 3 if the SHD is above N."),
    min_f1: float | None = _TRUTH.option("X", "Exit with code 3 if the F1 is below X."),
    data: list[str] | None = _DATA.option(
        "PATH", "A table to check the graph against: a file or folder. Repeatable."
    ),
    model: CheckedModel | None = _DATA.choice(
        "Check with straight lines or with curves.", shown="a run's own, or linear"
    ),
    env_col: list[str] | None = flags.ENV_COL,
    table: TableOptions = flags.TABLE,
    format: Format | None = OUTPUT.choice(
        "The result's format.", shown="table, unless --out ends in .json or .md"
    ),
    out: str | None = OUTPUT.option("FILE", "Write the result here instead of to stdout."),
    quiet: bool = QUIET,
    debug: bool = DEBUG,
) -> None:
    """Score a graph against the true one, or check how well it fits a table."""
    with open_terminal(quiet, debug) as terminal:
        from dicd_cli.evaluation.rendering import render_check, render_scores

        target = None if out is None or out == STANDARD_STREAM else Path(out)
        if target:
            check_writable(target)
        kind = format or format_by_suffix(terminal, "--out", out, _SUFFIXES, "table")

        if truth is not None and data is None:
            _refuse({"model": model, "env_col": env_col, **table, "encoding": None}, needs="--data")
            check_count("max_shd", max_shd or 0, least=0)
            check_share("min_f1", min_f1 or 0)
            scores = dicd_cli.evaluate(
                graph,
                truth,
                encoding=table["encoding"],
                transpose=transpose,
                min_strength=min_strength,
            )
            terminal.remark(scores.notes, scores.warnings)
            terminal.deliver(render_scores(scores, kind), target, graph, truth)
            if missed := " ".join(_missed_gates(scores, max_shd, min_f1)):
                terminal.error(missed)
                raise typer.Exit(EXIT_GATE_MISSED)
        elif data is not None and truth is None:
            _refuse({"max_shd": max_shd, "min_f1": min_f1}, needs="--truth")
            found = dicd_cli.evaluate_on_data(
                graph,
                data,
                env_col,
                model=model,
                transpose=transpose,
                min_strength=min_strength,
                **table,
            )
            terminal.remark(found.notes, found.warnings)
            terminal.deliver(render_check(found, kind), target, graph, *data)
        else:
            raise InputError(
                "Give either --truth, to score the graph against the true one, or --data, to check"
                " it against a table."
            )


def _refuse(arguments: Mapping[str, object], needs: str) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"{flag(name)} goes only with {needs}. Leave it out.")


def _missed_gates(
    scores: "dicd_cli.Evaluation", max_shd: int | None, min_f1: float | None
) -> Iterator[str]:
    if max_shd is not None and scores.shd > max_shd:
        yield f"SHD is {scores.shd}, above --max-shd {max_shd}."
    if min_f1 is not None and scores.f1 < min_f1:
        yield f"F1 is {scores.f1:g}, below --min-f1 {min_f1:g}."
