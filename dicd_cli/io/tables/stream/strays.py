"""The error for words among numbers: where they are, and the flag that gets past all of them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from dicd_cli.choices import Mark
from dicd_cli.errors import InputError
from dicd_cli.wording import MOST_NAMES_LISTED, counted, naming, pasteable, quoted

_MOST_DESCRIBED = 4
_MOST_CODES = 5


class Stray(NamedTuple):
    column: str
    value: str
    label: str | None  # of its file, if the table has several
    row: int
    line: int | None

    @property
    def place(self) -> str:
        """The line, or else the row."""
        where = f"data row {self.row}" if self.line is None else f"line {self.line}"
        return where if self.label is None else f"{where} of {self.label}"


def refuse_strays(strays: Sequence[Stray], decimal: Mark | None) -> NoReturn:
    ordered = sorted(strays, key=lambda stray: (stray.label or "", stray.row))
    names = Counter(stray.place for stray in ordered if stray.value.strip() == stray.column)
    rows = list({stray.place: stray for stray in reversed(ordered)}.values())[::-1]
    first = next((stray for stray in rows if not names[stray.place]), None)
    others = [
        f"{stray.place} repeats the header"
        if names[stray.place]
        else f"{stray.place} has {quoted(stray.value)} in {quoted(stray.column)}"
        for stray in rows[:_MOST_DESCRIBED]
        if stray is not first
    ]
    if len(rows) > _MOST_DESCRIBED:
        others.append(f"and so on for at least {counted(len(rows) - _MOST_DESCRIBED, 'more row')}")
    sentences = [_describe(first)] if first else []
    if others:
        sentences.append(f"{'Also,' if first else 'In the table,'} {'; '.join(others)}.")
    if names:
        sentences.append("If the sections are different sites, save each as a file of its own.")
    if decimal and any(set(stray.value) & set(".,") for stray in strays):
        sentences.append(f"--decimal {decimal} may be wrong.")
    raise InputError(" ".join([*sentences, _remedy(ordered, rows, bool(names))]))


def _describe(stray: Stray) -> str:
    where = "" if stray.place == f"data row {stray.row}" else f" ({stray.place})"
    return (
        f"Column {quoted(stray.column)} holds numbers, but data row {stray.row} has"
        f" {quoted(stray.value)}{where}, which is not a plain number."
    )


def _remedy(strays: Sequence[Stray], rows: Sequence[Stray], repeats_header: bool) -> str:
    values = list(dict.fromkeys(stray.value.strip() for stray in strays))
    are_codes = len(values) <= _MOST_CODES and not any(set(value) & set(",=") for value in values)
    first = rows[0].line or 0
    can_skip = first and rows[0].label is None and len(rows) <= MOST_NAMES_LISTED
    if can_skip and (repeats_header or not are_codes or len(strays) > len(rows)):
        header = f"If line {first} is the header, add --skip-rows {first - 1}. Otherwise mend"
        lines = ",".join(str(stray.line) for stray in rows)
        return f"{header if rows[0].row == 1 else 'Mend'} the file, or add --skip-lines {lines}"
    if are_codes:
        flags = [word for value in values for word in ("--na", value)]
        return f"Mend such cells, or if they mean missing add {pasteable(flags)}"
    columns = list(dict.fromkeys(stray.column for stray in strays))
    return f"Mend such cells, or add {pasteable(naming('--exclude', columns))}"
