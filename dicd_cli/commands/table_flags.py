"""The flags that say how a table is read, for every command that reads one.

Each defaults to None, and but for `EnvCol` goes as it is into a `TableOptions`.
"""

from typing import Annotated

from dicd_cli.choices import SiteScale
from dicd_cli.commands.terminal import option

PANEL = "Table"

EnvCol = Annotated[
    str | None,
    option(
        PANEL,
        "NAME",
        "The column that names each row's site, batch or experiment. a,b crosses two.",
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
