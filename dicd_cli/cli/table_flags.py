"""The flags that say how a table is read, for every command that reads one.

Each defaults to None, and but for `EnvCol` is a key of `TableOptions`.
"""

from collections.abc import Mapping
from typing import Annotated, Any, cast

from dicd_cli.choices import Missing, SiteScale
from dicd_cli.cli.terminal import option
from dicd_cli.data.options import TableOptions

PANEL, _TEXT = "Table", "Text files"

EnvCol = Annotated[
    list[str] | None,
    option(
        PANEL,
        "NAME",
        "The column that names each row's site, batch or experiment. a,b or a repeat crosses two.",
    ),
]
Columns = Annotated[
    list[str] | None,
    option(PANEL, "NAMES", "Use only these: names or glob patterns, with commas between."),
]
Exclude = Annotated[
    list[str] | None, option(PANEL, "NAMES", "Leave these out, given in the same way.")
]
Group = Annotated[
    list[str] | None,
    option(PANEL, "NAME=PATTERNS", "Make these columns one variable, for --model mlp. Repeatable."),
]
Na = Annotated[
    list[str] | None,
    option(
        PANEL, "CODES", "Values that mean missing: -200 in any column, chol=0 in one. Repeatable."
    ),
]
Transform = Annotated[
    list[str] | None,
    option(
        PANEL,
        "rank|log",
        "Fit normal scores or logarithms, against outliers and skew. NAMES=log changes only those"
        " columns. Repeatable.",
    ),
]
Thin = Annotated[
    int | None,
    option(PANEL, "K", "Use every Kth row of each environment, for rows correlated in time."),
]
Scale = Annotated[
    SiteScale | None,
    option(
        PANEL,
        None,
        "free standardises each column within each environment, for gains that differ by site.",
        "shared",
    ),
]
Gaps = Annotated[
    Missing | None,
    option(
        PANEL,
        None,
        "drop leaves out incomplete rows, but stops at losing half of them or an environment. force"
        " goes on. error refuses any gap.",
        "drop",
    ),
]
Sample = Annotated[
    int | None,
    option(
        PANEL,
        "N",
        "The rows kept of a long table, for all but the linear fit, which streams.",
        "5 million cells",
    ),
]
Delimiter = Annotated[
    str | None, option(_TEXT, "CHAR", "What separates the cells, or tab or space.", "detected")
]
Decimal = Annotated[
    str | None, option(_TEXT, ".|,", "The decimal mark. The other may group thousands.", "detected")
]
SkipRows = Annotated[int | None, option(_TEXT, "N", "The lines above the header.", "detected")]
SkipLines = Annotated[
    str | None, option(_TEXT, "LINES", "Leave out these lines, counted from 1, as in 2,7-9.")
]
Encoding = Annotated[
    str | None, option(_TEXT, "NAME", "Of the files that you name, such as cp1252.", "UTF-8")
]


def table_options(arguments: Mapping[str, Any]) -> TableOptions:
    """Those among a command's arguments."""
    return cast(
        TableOptions, {k: v for k, v in arguments.items() if k in TableOptions.__annotations__}
    )
