"""Print `docs/reference.md`, from the same definitions as `--help`."""

import re
from collections import defaultdict
from collections.abc import Iterator

import typer
from typer.core import TyperArgument, TyperCommand, TyperOption

from dicd_cli.cli.app import app

INTRODUCTION = """# Command reference

`make docs` generates this page from the code. All commands share their
[streams and exit codes](files.md#streams-and-exit-codes).
"""

GUIDE_SECTIONS = {
    "simulate": "simulating-data",
    "discover": "a-worked-example",
    "effect": "what-happens-if-we-change-this",
    "root-cause": "where-did-a-change-start",
    "score": "questionnaires",
    "evaluate": "evaluating-a-graph",
    "plot": "plotting",
}

# Listed under discover, and not again under the other commands that read a table.
TABLE_PANELS = ("Table", "Rows that depend on one another", "Text files")

_FLAG_OR_CODE = re.compile(r"`[^`]*`|(--(?:model|method) \w+|--[a-z][a-z0-9-]*)")


def page() -> str:
    commands = typer.main.get_command(app).commands.values()
    return "\n".join([INTRODUCTION, *(line for each in commands for line in _section(each))])


def _section(command: TyperCommand) -> Iterator[str]:
    yield f"## dicd {command.name}\n"
    yield f"{command.help} [More](guide.md#{GUIDE_SECTIONS[command.name]}).\n"
    yield f"    {command.epilog.removeprefix('Example: ')}\n"
    panels = defaultdict(list)
    for parameter in command.params:
        other = "Argument" if isinstance(parameter, TyperArgument) else "Options"
        panels[parameter.rich_help_panel or other].append(parameter)
    for title, parameters in panels.items():
        if command.name != "discover" and title in TABLE_PANELS and "Table" in panels:
            continue
        yield _row(_with_code(title), "Meaning")
        yield "|---|---|"
        for each in parameters:
            yield _row(f"`{_usage(each, typer.Context(command))}`", _with_code(_meaning(each)))
        yield ""
    if command.name != "discover" and "Table" in panels:
        flags = "[the flags for tables, dependent rows and text](#dicd-discover)"
        yield f"It also takes {flags}, except `--group`.\n"


def _usage(parameter: TyperArgument | TyperOption, context: typer.Context) -> str:
    if isinstance(parameter, TyperArgument):
        return parameter.metavar
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return f"{names} {parameter.display_type_rich(context).strip('<>')}".strip()


def _meaning(parameter: TyperArgument | TyperOption) -> str:
    if parameter.default is None or parameter.default is False:
        return parameter.help
    return f"{parameter.help} Default: {parameter.default}."


def _with_code(text: str) -> str:
    return _FLAG_OR_CODE.sub(lambda found: f"`{found[1]}`" if found[1] else found[0], text)


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    print(page(), end="")
