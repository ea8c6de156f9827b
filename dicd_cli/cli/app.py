"""The `dicd` command. Nothing heavy is imported until a subcommand runs."""

import glob
import os
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from dicd_cli.cli import discover, effect, evaluate, plot, root_cause, score, simulate
from dicd_cli.cli.flags import Panel
from dicd_cli.version import __version__

_SHELL_EXPANDS = os.name != "nt"


class _PlainHelp:
    """typer would show its own `--help` with `<bool>`, as if it took a value."""

    def get_help_option(self, ctx: Any) -> Any:
        if option := super().get_help_option(ctx):  # type: ignore[misc]
            option.metavar = ""
        return option


class _Group(_PlainHelp, TyperGroup):
    def main(self, *arguments: Any, **options: Any) -> Any:
        return super().main(*arguments, **{**options, "windows_expand_args": False})


class _Command(_PlainHelp, TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if _SHELL_EXPANDS else self._expanded(args))

    def _expanded(self, words: list[str]) -> list[str]:
        """On Windows, typer would expand a flag's value too, and give `--cluster *` file names."""
        options = (x for x in self.params if isinstance(x, TyperOption) and not x.is_flag)
        take_values = {name for option in options for name in option.opts}
        expanded = []
        for before, word in zip(["", *words], words, strict=False):
            if word.startswith(("~/", "~\\")):
                word = os.path.expanduser(word)  # noqa: PTH111
            files = [] if before in take_values else glob.glob(word, recursive=True)  # noqa: PTH207
            expanded += sorted(files) or [word]
        return expanded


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
