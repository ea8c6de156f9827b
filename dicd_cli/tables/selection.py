"""Choosing columns by name or glob pattern."""

from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase

from dicd_cli.errors import InputError
from dicd_cli.wording import listed, quoted, suggestion

Patterns = str | Sequence[str]


def find_column(names: Sequence[str], wanted: str, flag: str) -> str:
    found = _named(names, wanted.strip())
    if not found:
        raise _no_such_column(names, wanted, flag)
    return found[0]


def select_columns(names: Sequence[str], columns: Patterns, exclude: Patterns) -> list[str]:
    """The names that `columns` matches, or all if it is empty, less those that `exclude` does."""
    kept = _matching(names, columns, "--columns") or set(names)
    kept -= _matching(names, exclude, "--exclude")
    return [name for name in names if name in kept]


def refuse_repeated_names(names: Sequence[str], label: str) -> None:
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise InputError(
            f"More than one column of {label} is named {listed(repeated)}. Rename them."
        )


def _matching(names: Sequence[str], patterns: Patterns, flag: str) -> set[str]:
    """A text that is a column's name means that column, even if it has a comma or a bracket."""
    found: set[str] = set()
    for text in [patterns] if isinstance(patterns, str) else patterns:
        for pattern in map(str.strip, [text] if _named(names, text.strip()) else text.split(",")):
            matches = _named(names, pattern) or _glob(names, pattern)
            if pattern and not matches:
                raise _no_such_column(names, pattern, flag)
            found.update(filter(None, matches))
    return found


def _named(names: Sequence[str], wanted: str) -> list[str]:
    """The column of that name, or else the only one that differs from it in letter case."""
    alike = [name for name in names if name and name.casefold() == wanted.casefold()]
    return [wanted] if wanted in alike else alike if len(alike) == 1 else []


def _glob(names: Sequence[str], pattern: str) -> list[str]:
    return [name for name in names if fnmatchcase(name, pattern)]


def _no_such_column(names: Sequence[str], wanted: str, flag: str) -> InputError:
    choices = [name for name in names if name]
    return InputError(f"{flag} {quoted(wanted)} matches no column. {suggestion(wanted, choices)}")
