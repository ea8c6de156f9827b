"""How a flag is declared, and the flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import typer

from dicd_cli.choices import Missing, SiteScale
from dicd_cli.data.options import NOT_FOR_SCORES


@dataclass(frozen=True)
class Panel:
    """A group of flags in `--help`. Each method declares one, as a parameter's default."""

    title: str | None

    def option(
        self, metavar: str | None, help: str, *, default: object = None, shown: object = None
    ) -> Any:
        """`shown` is the default that the help gives for a flag that is None when absent."""
        help = help if shown is None else f"{help} Default: {shown}."
        return typer.Option(default, metavar=metavar, help=help, rich_help_panel=self.title)

    def choice(self, help: str, *, default: object = None, shown: object = None) -> Any:
        """The help lists the words of the parameter's `Literal` type."""
        return self.option(None, help, default=default, shown=shown)

    def switch(self, help: str, *names: str, **behaviour: Any) -> Any:
        """A flag that takes no value, though typer would show it with `<bool>`."""
        return typer.Option(
            False, *names, metavar="", help=help, rich_help_panel=self.title, **behaviour
        )


OUTPUT = Panel("Output")
QUIET = OUTPUT.switch("Print only warnings and errors on stderr.", "--quiet", "-q")
DEBUG = OUTPUT.switch("Show the traceback of an error.", "--debug")

# How a table is read. Each defaults to None, and but for `--env-col` is a key of `TableOptions`.
_TABLE, _ROWS = Panel("Table"), Panel("Rows that depend on one another")
_TEXT = Panel("Text files and workbooks")

ENV_COL = _TABLE.option(
    "NAME",
    "The column that names each row's site, batch or experiment. a,b or a repeat crosses two.",
)
COLUMNS = _TABLE.option("NAMES", "Use only these: names or glob patterns, with commas between.")
EXCLUDE = _TABLE.option("NAMES", "Leave these out, given in the same way.")
GROUP = _TABLE.option(
    "NAME=PATTERNS", "Make these columns one variable, for --model mlp. Repeatable."
)
NA = _TABLE.option(
    "CODES", "Values that mean missing: -200 in any column, chol=0 in one. Repeatable."
)
TYPE = _TABLE.option(
    "NAMES=KIND",
    "continuous, binary, ordinal, nominal or count. ordinal:low,mid,high orders words. Repeatable.",
    shown="found from the table",
)
TRANSFORM = _TABLE.option(
    "rank|log",
    "Fit normal scores or logarithms, against outliers and skew. NAMES=log changes only those"
    " columns. Repeatable.",
)
TIME = _ROWS.option(
    "NAME",
    "The column of numbers or dates that orders the rows. Trends and cycles then make no edges."
    " a,b joins a date and an hour.",
    shown="the file's order",
)
LAGS = _ROWS.option("N|auto", "Add so many earlier values of each variable as possible causes.")
CLUSTER = _ROWS.option(
    "NAME",
    "Rows that share this value are one subject, or one series. a,b crosses two, and '*' takes"
    " copies of a row for one.",
)
THIN = _ROWS.option("K", "Use every Kth row of each environment, where --lags cannot serve.")
SITE_SCALE = _TABLE.choice(
    "free standardises each column within each environment, for gains that differ by site.",
    shown="shared",
)
MISSING = _TABLE.choice(
    "keep uses every value there is. drop leaves out incomplete rows, but stops at losing half of"
    " them or an environment. force goes on. error refuses any gap.",
    shown="keep; published drop",
)
SAMPLE = _TABLE.option(
    "N",
    "The rows kept of a long table, for all but a linear fit of complete continuous columns.",
    shown="5 million cells",
)
DELIMITER = _TEXT.option("CHAR", "What separates the cells, or tab or space.", shown="detected")
DECIMAL = _TEXT.option(".|,", "The decimal mark. The other may group thousands.", shown="detected")
SKIP_ROWS = _TEXT.option("N", "The lines above the header.", shown="detected")
SKIP_LINES = _TEXT.option("LINES", "Leave out these lines, counted from 1, as in 2,7-9.")
ENCODING = _TEXT.option("NAME", "Of the files that you name, such as cp1252.", shown="UTF-8")
SHEET = _TEXT.option(
    "NAMES",
    "A workbook's sheet, by name or by its place from 1. Several, or '*', are read as files are.",
    shown="the only one with data",
)


# The type and the declaration of each, in the order of `--help`.
_Texts = list[str] | None
_TABLE_FLAGS: dict[str, tuple[object, Any]] = {
    "columns": (_Texts, COLUMNS),
    "exclude": (_Texts, EXCLUDE),
    "group": (_Texts, GROUP),
    "na": (_Texts, NA),
    "type": (_Texts, TYPE),
    "transform": (_Texts, TRANSFORM),
    "time": (_Texts, TIME),
    "lags": (str | None, LAGS),
    "cluster": (_Texts, CLUSTER),
    "thin": (int | None, THIN),
    "site_scale": (SiteScale | None, SITE_SCALE),
    "missing": (Missing | None, MISSING),
    "sample": (int | None, SAMPLE),
    "delimiter": (str | None, DELIMITER),
    "decimal": (str | None, DECIMAL),
    "skip_rows": (int | None, SKIP_ROWS),
    "skip_lines": (str | None, SKIP_LINES),
    "encoding": (str | None, ENCODING),
    "sheet": (_Texts, SHEET),
}

# As the default of a command's parameter `table`, each names the flags that it stands for.
TABLE: Any = tuple(name for name in _TABLE_FLAGS if name != "group")
TABLE_WITH_GROUPS: Any = tuple(_TABLE_FLAGS)
TABLE_TO_SCORE: Any = tuple(name for name in _TABLE_FLAGS if name not in NOT_FOR_SCORES)


def with_table_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer a flag for each key of the parameter `table`, which then gets their values."""
    signature = inspect.signature(command)
    table, parameters = signature.parameters["table"], list(signature.parameters.values())
    place = parameters.index(table)
    parameters[place : place + 1] = [
        inspect.Parameter(name, table.kind, default=declaration, annotation=kind)
        for name, (kind, declaration) in _TABLE_FLAGS.items()
        if name in table.default
    ]

    @functools.wraps(command)
    def gathered(**arguments: Any) -> None:
        options = {name: arguments.pop(name) for name in table.default}
        command(table=options, **arguments)

    vars(gathered)["__signature__"] = signature.replace(parameters=parameters)
    gathered.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathered
