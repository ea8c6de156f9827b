"""The `dicd` command. Nothing heavy is imported until a subcommand runs."""

from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from dicd_cli.cli import discover, effect, evaluate, plot, root_cause, score, simulate
from dicd_cli.cli.flags import Panel
from dicd_cli.version import __version__


class _PlainHelp:
    """typer would show its own `--help` with `<bool>`, as if it took a value."""

    def get_help_option(self, ctx: Any) -> Any:
        if option := super().get_help_option(ctx):  # type: ignore[misc]
            option.metavar = ""
        return option


class _Group(_PlainHelp, TyperGroup):
    pass


class _Command(_PlainHelp, TyperCommand):
    pass


app = typer.Typer(
    cls=_Group,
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


for _name, _module in {
    "simulate": simulate,
    "discover": discover,
    "effect": effect,
    "root-cause": root_cause,
    "score": score,
    "evaluate": evaluate,
    "plot": plot,
}.items():
    app.command(_name, cls=_Command, epilog=_module.EXAMPLE)(_module.command)
