"""`dicd score`: each row's score on each latent."""

from typing import Literal

import typer

import dicd_cli
from dicd_cli.cli import flags
from dicd_cli.cli.flags import DEBUG, OUTPUT, QUIET, Panel
from dicd_cli.cli.terminal import destination, open_terminal
from dicd_cli.data.options import TableOptions
from dicd_cli.files import choose_format

EXAMPLE = "Example: dicd score run/ --data new.csv --out scores.csv"

Format = Literal["csv", "json"]

_SUFFIXES: dict[str, Format] = {".csv": "csv", ".json": "json"}


@flags.with_table_flags
def command(
    run: str = typer.Argument(
        metavar="RUN",
        help="The folder of a latent run, whose table flags are the defaults. A graph file with"
        " latents, such as a lavaan model, is first fitted to the table.",
    ),
    data: list[str] = Panel("Rows to score").option(
        "PATH", "A table: a file, a folder, or - for stdin. Repeatable.", default=...
    ),
    env_col: list[str] | None = flags.ENV_COL,
    table: TableOptions = flags.TABLE_TO_SCORE,
    format: Format | None = OUTPUT.choice(
        "The result's format.", shown="the suffix of --out, or csv"
    ),
    out: str | None = OUTPUT.option("FILE", "Write the scores here instead of to stdout."),
    quiet: bool = QUIET,
    debug: bool = DEBUG,
) -> None:
    """Give each row of a table its score on each latent of a run."""
    with open_terminal(quiet, debug) as terminal:
        from dicd_cli.io.graphs.json import dump_versioned
        from dicd_cli.io.scores import render_scores

        if out := destination(out):
            format = choose_format(format, out, _SUFFIXES)
        found = dicd_cli.score(run, data, env_col, **table)
        terminal.remark(found.notes, found.warnings)
        text = (
            dump_versioned(found.to_dict())
            if format == "json"
            else render_scores(found.table).decode()
        )
        terminal.deliver(text, out, run, *data)
