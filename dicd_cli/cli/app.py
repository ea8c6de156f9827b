"""The `dicd` command. Nothing heavy is imported until a subcommand runs."""

import typer

from dicd_cli.cli import discover, effect, evaluate, plot, root_cause, score, simulate
from dicd_cli.cli.flags import Panel
from dicd_cli.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    epilog=discover.EXAMPLE,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"dicd {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def main(
    version: bool = Panel(None).switch(
        "Show the version.", "--version", callback=_print_version, is_eager=True
    ),
) -> None:
    """Learn a causal graph from a table whose rows come from several sites or experiments."""


app.command("simulate", epilog=simulate.EXAMPLE)(simulate.command)
app.command("discover", epilog=discover.EXAMPLE)(discover.command)
app.command("effect", epilog=effect.EXAMPLE)(effect.command)
app.command("root-cause", epilog=root_cause.EXAMPLE)(root_cause.command)
app.command("score", epilog=score.EXAMPLE)(score.command)
app.command("evaluate", epilog=evaluate.EXAMPLE)(evaluate.command)
app.command("plot", epilog=plot.EXAMPLE)(plot.command)
