"""What a command has to say beside its result."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """`code` names the kind of note for programs, and `message` is whole sentences for people.

    `columns` are the columns or variables that it is about, and `flag` is the command-line
    arguments that it suggests. A warning is a note that casts doubt on the result.
    """

    code: str
    message: str
    columns: tuple[str, ...] = ()
    flag: tuple[str, ...] = ()
    is_warning: bool = False


def note(code: str, message: str, columns: Iterable[str] = (), flag: Iterable[str] = ()) -> Note:
    return Note(code, message, tuple(columns), tuple(flag))


def warning(code: str, message: str, columns: Iterable[str] = (), flag: Iterable[str] = ()) -> Note:
    return Note(code, message, tuple(columns), tuple(flag), is_warning=True)


def messages(notes: Iterable[Note], *, warnings: bool) -> tuple[str, ...]:
    """Of the warnings, or else of the other notes."""
    return tuple(each.message for each in notes if each.is_warning == warnings)


def named_columns(notes: Iterable[Note], code: str | None = None) -> set[str]:
    """Those that the notes are about, or the notes with this code."""
    return {name for each in notes if code in (None, each.code) for name in each.columns}
