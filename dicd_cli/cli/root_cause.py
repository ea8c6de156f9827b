"""`dicd root-cause`: where a change between a run's table and a new one started."""

from typing import Literal

import typer

import dicd_cli
from dicd_cli.cli import flags
from dicd_cli.cli.flags import DEBUG, OUTPUT, QUIET, Panel
from dicd_cli.cli.terminal import EXIT_GATE_MISSED, open_terminal
from dicd_cli.data.options import TableOptions
from dicd_cli.wording import quoted

EXAMPLE = "Example: dicd root-cause run/ --data today.parquet --max-shift 2"

_QUESTION = Panel("Question")


@flags.with_table_flags
def command(
    run: str = typer.Argument(
        metavar="RUN",
        help="The folder of a run on healthy data. Its table flags are the defaults, and its"
        " --type, --transform, --site-scale and --lags cannot be changed.",
    ),
    data: list[str] = _QUESTION.option(
        "PATH", "The new table: a file, a folder, or - for stdin. Repeatable.", default=...
    ),
    max_shift: float | None = _QUESTION.option(
        "X", "Exit with code 3 if a change is larger than X, in deviations of the noise."
    ),
    env_col: list[str] | None = flags.ENV_COL,
    table: TableOptions = flags.TABLE,
    format: Literal["table", "json"] = OUTPUT.choice(
        "Sentences and the largest changes, or the whole ranking as JSON.", default="table"
    ),
    out: str | None = OUTPUT.option(
        "FILE",
        "Also draw the graph with the changed variables marked: .svg, .png, .pdf, .dot or .html.",
    ),
    quiet: bool = QUIET,
    debug: bool = DEBUG,
) -> None:
    """Rank the variables of a new table by how much their own mechanisms have changed."""
    with open_terminal(quiet, debug) as terminal:
        from dicd_cli.io.graphs.json import dump_versioned
        from dicd_cli.queries.root_cause import render

        found = dicd_cli.root_cause(run, data, env_col, max_shift=max_shift, out=out, **table)
        terminal.remark(found.notes, found.warnings)
        if out is not None:
            terminal.say(f"Wrote {quoted(out)}.")
        terminal.result(dump_versioned(found.to_dict()) if format == "json" else render(found))
        if found.passed is False:
            name, size = quoted(found.ranking[0].variable), round(found.size, 2)
            terminal.error(
                f"The change in {name} has size {size:g}, above --max-shift {max_shift:g}."
            )
            raise typer.Exit(EXIT_GATE_MISSED)
