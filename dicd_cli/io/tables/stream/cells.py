"""Consecutive cells of one column, with what it takes to read them and to cite one."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dicd_cli.arrays import Floats, Places
from dicd_cli.choices import Mark
from dicd_cli.errors import InputError
from dicd_cli.io.tables.cells import is_text, plain, to_numbers
from dicd_cli.wording import quoted


class Cells(NamedTuple):
    name: str
    values: pa.Array
    marks: tuple[Mark, ...]  # the decimal marks that they may have, their file's usual one first
    label: str | None  # of their file, if the table has several
    places: Places
    lines: Places | None

    def numbers(self) -> Floats | None:
        """1,234 and 1.234 are decimals if the file's other numbers are written so."""
        usual, *others = self.marks
        if not others or not is_text(plain(self.values)):
            return to_numbers(self.values, usual)
        if (numbers := to_numbers(self.values, usual, grouped=False)) is not None:
            return numbers
        grouped, other = (to_numbers(self.values, mark) for mark in self.marks)
        if grouped is None or other is None:
            return other if grouped is None else grouped
        if not (differs := np.abs(grouped) > np.abs(other)).any():
            return grouped
        raise InputError(
            f"Column {quoted(self.name)} has values such as"
            f" {quoted(self.values[int(differs.argmax())].as_py())}, where the"
            f" {'point' if usual == ',' else 'comma'} could mark decimals or thousands. Name the"
            " decimal mark: --decimal , or --decimal ."
        )

    def describe(self, row: int) -> str:
        file = "" if self.label is None else f" of {self.label}"
        line = "" if self.lines is None else f" (line {self.lines[row]})"
        return f"data row {self.places[row] + 1}{file}{line}"
