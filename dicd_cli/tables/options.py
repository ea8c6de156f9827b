"""The options that say how a table is read. Nothing here imports a heavy library."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from dicd_cli.choices import SiteScale, Transform, check_choice, check_count
from dicd_cli.errors import InputError
from dicd_cli.tables.groups import Groups
from dicd_cli.tables.selection import Patterns
from dicd_cli.wording import quoted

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


def check_settings(options: TableOptions) -> TableSettings:
    """Refuse what is wrong whatever the table holds."""
    thin, site_scale = options.get("thin"), options.get("site_scale")
    thin = 1 if thin is None else thin
    site_scale = "shared" if site_scale is None else site_scale
    check_count("thin", thin, 1)
    check_choice("site_scale", site_scale, SiteScale)
    transforms = _texts(options.get("transform"))
    if len({kind for names, kind in map(split_transform, transforms) if not names}) > 1:
        raise InputError(
            "--transform cannot be both rank and log. Name the columns of one, as in"
            " --transform rank --transform dose=log."
        )
    return TableSettings(_texts(options.get("na")), transforms, int(thin), site_scale)


def split_transform(text: str) -> tuple[str, str]:
    """The column patterns of `[NAMES=]KIND`, which may be empty, and the kind."""
    patterns, equals, kind = (part.strip() for part in text.rpartition("="))
    check_choice("transform", kind, Transform)
    if equals and not patterns:
        raise InputError(f"--transform {quoted(text)} names no column before its '='.")
    return patterns, kind


def check_option_names(options: TableOptions, caller: str) -> None:
    """`**options` lets a mistyped name through."""
    for name in options:
        if name not in TableOptions.__annotations__:
            raise TypeError(f"{caller}() got an unexpected keyword argument {name!r}")


def given_options(options: TableOptions) -> list[str]:
    return [name for name, value in options.items() if _is_set(value)]


def _texts(given: Codes | None) -> tuple[str, ...]:
    if given is None:
        return ()
    if isinstance(given, Mapping):
        raise InputError("Give a column's own option as text, such as 'chol=0', not as a mapping.")
    if isinstance(given, str) or not isinstance(given, Iterable):
        return (str(given).strip(),)
    return tuple(str(each).strip() for each in given)


def _is_set(value: Any) -> bool:
    return len(value) > 0 if hasattr(value, "__len__") else value is not None
