"""The options that say how a table is read. Nothing here imports a heavy library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from dicd_cli.choices import SiteScale
from dicd_cli.tables.groups import Groups
from dicd_cli.tables.selection import Patterns

Codes = str | float | Sequence[str | float]


class TableOptions(TypedDict, total=False):
    """The keyword arguments of `read_table`, for functions that pass them on. None is absent."""

    columns: Patterns | None
    exclude: Patterns | None
    group: Groups | None
    na: Codes | None
    transform: str | Sequence[str] | None
    thin: int | None
    site_scale: SiteScale | None


@dataclass(frozen=True)
class TableSettings:
    """The options that changed a dataset's values or rows, as its report records them."""

    na: tuple[str, ...] = ()
    transform: tuple[str, ...] = ()
    thin: int = 1
    site_scale: SiteScale = "shared"


def given_options(options: TableOptions, caller: str) -> list[str]:
    """The names of those that are set. `**options` lets a mistyped name through: refuse it."""
    for name in options:
        if name not in TableOptions.__annotations__:
            raise TypeError(f"{caller}() got an unexpected keyword argument {name!r}")
    return [name for name, value in options.items() if _is_set(value)]


def _is_set(value: Any) -> bool:
    return len(value) > 0 if hasattr(value, "__len__") else value is not None
