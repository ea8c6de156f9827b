"""The flags that say how a table is read, for every command that reads one.

Each defaults to None, and but for `--env-col` is a key of `TableOptions`.
"""

from collections.abc import Mapping
from typing import Any, cast

from dicd_cli.cli.terminal import Panel
from dicd_cli.data.options import TableOptions

_TABLE, _TEXT = Panel("Table"), Panel("Text files")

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
TRANSFORM = _TABLE.option(
    "rank|log",
    "Fit normal scores or logarithms, against outliers and skew. NAMES=log changes only those"
    " columns. Repeatable.",
)
THIN = _TABLE.option("K", "Use every Kth row of each environment, for rows correlated in time.")
SITE_SCALE = _TABLE.choice(
    "free standardises each column within each environment, for gains that differ by site.",
    shown="shared",
)
MISSING = _TABLE.choice(
    "drop leaves out incomplete rows, but stops at losing half of them or an environment. force"
    " goes on. error refuses any gap.",
    shown="drop",
)
SAMPLE = _TABLE.option(
    "N",
    "The rows kept of a long table, for all but the linear fit, which streams.",
    shown="5 million cells",
)
DELIMITER = _TEXT.option("CHAR", "What separates the cells, or tab or space.", shown="detected")
DECIMAL = _TEXT.option(".|,", "The decimal mark. The other may group thousands.", shown="detected")
SKIP_ROWS = _TEXT.option("N", "The lines above the header.", shown="detected")
SKIP_LINES = _TEXT.option("LINES", "Leave out these lines, counted from 1, as in 2,7-9.")
ENCODING = _TEXT.option("NAME", "Of the files that you name, such as cp1252.", shown="UTF-8")


def table_options(arguments: Mapping[str, Any]) -> TableOptions:
    """Those among a command's arguments."""
    return cast(
        TableOptions, {k: v for k, v in arguments.items() if k in TableOptions.__annotations__}
    )
