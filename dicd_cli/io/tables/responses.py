"""Every row of a table in a fitted model's codes, batch by batch, with what identifies it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.arrays import Floats, Places
from dicd_cli.data import selection
from dicd_cli.data.identifiers import is_quantity, names_unit, says_id
from dicd_cli.data.levels import in_codes_of
from dicd_cli.data.options import EVERYTHING, FEWEST_ROWS, Dialect, TableOptions, check_settings
from dicd_cli.data.schema import Variable
from dicd_cli.errors import InputError
from dicd_cli.io.tables.arrow import as_floats
from dicd_cli.io.tables.cells import Cells, as_text, label_rows, spelled
from dicd_cli.io.tables.delimited import Batch
from dicd_cli.io.tables.parts import Part
from dicd_cli.io.tables.plan import Plan
from dicd_cli.io.tables.reader import choose_env_columns
from dicd_cli.io.tables.recoding import na_with_labels, recoded
from dicd_cli.io.tables.sources import OpenTable
from dicd_cli.io.tables.value_labels import Reading
from dicd_cli.wording import listed

_LONGEST_IDENTIFIER = 64  # in characters; longer texts are comments


class Responses(NamedTuple):
    """Consecutive rows."""

    places: Places  # among the table's rows
    cells: Floats  # (rows, variables), NaN in the gaps
    environments: Sequence[str | None]
    environment_of_row: Places
    identifiers: pa.Array | None  # as text


@dataclass
class ResponseReader:
    table: OpenTable
    plan: Plan
    variables: Sequence[Variable]
    spelling: Mapping[str, str]  # the header's name of each variable that it has
    identifier: str | None
    rows: int = 0  # read so far, with any lines of bare separators
    # By variable, the values that it cannot have. They are read as gaps.
    unknown: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))

    @classmethod
    def of(
        cls,
        table: OpenTable,
        variables: Sequence[Variable],
        env_col: str | None,
        options: TableOptions,
        identifier: str | None = None,
    ) -> "ResponseReader":
        """Unless the table has that `identifier`, one is sought among its other columns."""
        spelling = spellings(table, [each.name for each in variables]) if variables else {}
        settings, env_cols = check_settings(options), choose_env_columns(table, env_col, [])
        codes = selection.codes_by_column(
            settings.na, table.header, [*spelling.values()], [*env_cols]
        )
        readings = {spelling[x.name]: Reading(x.is_worded) for x in variables if x.name in spelling}
        table, codes = recoded(table, env_cols, readings), na_with_labels(table, codes)
        decimal, several = Dialect.of(options).decimal, len(table.parts) > 1
        plan = Plan(env_cols, codes, settings, decimal, several, (), {}, {}, EVERYTHING)
        others = [x for x in table.header if x not in {*spelling.values(), *env_cols}]
        if identifier not in others:
            identifier = _find_identifier(table.parts[0], others)
        return cls(table, plan, variables, spelling, identifier)

    def __iter__(self) -> Iterator[Responses]:
        wanted = [*self.spelling.values(), *self.plan.env_cols]
        wanted += [] if self.identifier is None else [self.identifier]
        for part in self.table.parts:
            start = self.rows
            for batch in part.batches(wanted or part.names[:1]):
                self.rows = start + batch.end
                if len(batch.places):
                    yield self._responses(batch, part, start)

    def _responses(self, batch: Batch, part: Part, start: int) -> Responses:
        rows = len(batch.places)
        cells = np.full((rows, len(self.variables)), np.nan, order="F")
        for column, own in zip(cells.T, self.variables, strict=True):
            if (name := self.spelling.get(own.name)) in batch.columns:
                column[:], unknown = in_codes_of(own, *_as_read(self.plan.cells(name, batch, part)))
                self.unknown[own.name] |= dict.fromkeys(unknown)
        keys = {
            x: self.plan.cells(x, batch, part).values
            for x in self.plan.env_cols
            if x in batch.columns
        }
        identifiers = None
        if self.identifier is not None:
            identifiers = _trimmed(batch.columns.get(self.identifier, pa.nulls(rows)))
        return Responses(
            start + batch.places, cells, *label_rows(keys, part.site, rows), identifiers
        )


def spellings(table: OpenTable, names: Sequence[str]) -> dict[str, str]:
    """The header's name for each of these that it has, in any letter case."""
    header = set(table.header)
    others = {selection.caseless(name): name for name in table.header if name not in names}
    found = {x: x if x in header else others.get(selection.caseless(x), "") for x in names}
    if not (found := {name: own for name, own in found.items() if own}):
        raise InputError(
            f"None of the run's columns is in {table.label}. The run has"
            f" {listed(dict.fromkeys(names))}, and the table {listed(table.header)}."
        )
    for part in table.parts:
        selection.refuse_repeated_names([x for x in part.names if x in found.values()], part.label)
    return found


def _as_read(cells: Cells) -> tuple[Floats, Variable]:
    """Numbers, or else the codes of a nominal variable."""
    variable = Variable(cells.name, "continuous", (), (cells.name,))
    if (numbers := cells.numbers()) is not None:
        return np.where(np.isfinite(numbers), numbers, np.nan), variable
    words = spelled(as_text(cells.values)).dictionary_encode()
    return as_floats(words.indices), variable.with_words(words.dictionary.to_pylist())


def _trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(cells.cast(pa.string()))


def _find_identifier(part: Part, names: Sequence[str]) -> str | None:
    """A column whose first rows all differ, at best one named like an id. Or else any so named."""
    names = [x for x in names if part.names.count(x) == 1 and not is_quantity(x)]
    if not names or (batch := next(part.batches(names), None)) is None:
        return None

    def tells_rows_apart(name: str) -> bool:
        texts = _trimmed(batch.columns[name])
        is_short = pc.all(
            pc.match_substring_regex(texts, rf"^.{{1,{_LONGEST_IDENTIFIER}}}$")
        ).as_py()
        has_decimals = pc.any(pc.match_substring_regex(texts, r"^-?\d*[.,]\d+(e.*)?$")).as_py()
        is_enough = len(texts) >= FEWEST_ROWS or names_unit(name)
        return (
            is_enough
            and is_short
            and not has_decimals
            and pc.count_distinct(texts).as_py() == len(texts)
        )

    names = [
        x
        for x in names
        if not (pa.types.is_nested(own := batch.columns[x].type) or pa.types.is_binary(own))
    ]
    distinct = list(filter(tells_rows_apart, names))
    return next(chain(filter(says_id, distinct), distinct, filter(says_id, names)), None)
