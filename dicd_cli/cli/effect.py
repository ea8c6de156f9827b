"""`dicd effect`: what happens to one variable if another is changed."""

from typing import Literal

import typer

import dicd_cli
from dicd_cli.choices import DEFAULT_SEED
from dicd_cli.cli import flags
from dicd_cli.cli.flags import DEBUG, OUTPUT, QUIET, Panel
from dicd_cli.cli.suffixes import REPORT_SUFFIXES, format_by_suffix
from dicd_cli.cli.terminal import destination, open_terminal
from dicd_cli.data.options import TableOptions

EXAMPLE = "Example: dicd effect run/ --data trial.csv --cause rx --on outcome"

_QUESTION = Panel("Question")


@flags.with_table_flags
def command(
    graph: str = typer.Argument(
        metavar="GRAPH",
        help="A run folder, whose table flags are then the defaults, or a graph file. - is stdin.",
    ),
    data: list[str] = _QUESTION.option(
        "PATH", "The table to estimate on: a file or folder. Repeatable.", default=...
    ),
    cause: str = _QUESTION.option(
        "NAME",
        "The variable to change. With lags, it may be an earlier value, named as in the graph.",
        default=...,
    ),
    on: str = _QUESTION.option("NAME", "The outcome.", default=...),
    reference: str | None = _QUESTION.option(
        "LEVEL", "The cause's level that the others are compared with.", shown="the first"
    ),
    treated: bool = _QUESTION.switch(
        "The effect on the treated: on the rows that have a level other than the reference.",
        "--treated",
    ),
    seed: int = _QUESTION.option(
        "N", "Seeds the folds of the cross-fitting.", default=DEFAULT_SEED
    ),
    transpose: Literal["graph"] | None = _QUESTION.choice(
        "The graph is a matrix with the effect in its row, as pcalg and LiNGAM write."
    ),
    env_col: list[str] | None = flags.ENV_COL,
    table: TableOptions = flags.TABLE,
    format: Literal["table", "json"] | None = OUTPUT.choice(
        "Sentences and a table, or JSON.", shown="table, unless --out ends in .json"
    ),
    out: str | None = OUTPUT.option("FILE", "Write the result here instead of to stdout."),
    quiet: bool = QUIET,
    debug: bool = DEBUG,
) -> None:
    """Estimate the total effect of one variable on another, adjusting for what the graph says."""
    with open_terminal(quiet, debug) as terminal:
        from dicd_cli.io.graphs.json import dump_versioned
        from dicd_cli.queries.effect_result import render

        out = destination(out)
        kind = format or format_by_suffix(terminal, "--out", out, REPORT_SUFFIXES, "table")
        found = dicd_cli.effect(
            graph,
            data,
            env_col,
            cause=cause,
            on=on,
            reference=reference,
            treated=treated,
            seed=seed,
            transpose=transpose,
            **table,
        )
        terminal.remark(found.notes, found.warnings)
        text = dump_versioned(found.to_dict()) if kind == "json" else render(found)
        terminal.deliver(text, out, graph, *data)
