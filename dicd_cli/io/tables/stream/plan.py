"""How a table's cells become rows of numbers. Its first rows decide, until later ones disagree."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dicd_cli.choices import Mark
from dicd_cli.data.options import TableSettings
from dicd_cli.errors import InputError
from dicd_cli.io.tables.missing import blank
from dicd_cli.io.tables.sources import Batch, OpenTable, Part
from dicd_cli.io.tables.stream.cells import Cells
from dicd_cli.io.tables.stream.kinds import Kind, judge_columns
from dicd_cli.wording import listed, naming, pasteable

# The first look takes this many cells in all, from at most so many files.
_FIRST_CELLS = 1 << 20
_FIRST_FILES = 20

# The rows that are kept: 40 MB of them, which is ample for any check, network or rank test.
SAMPLE_CELLS = 5_000_000
SAMPLE_ROWS = (10_000, 500_000)

# How an index is headed once pandas has read it back from a CSV file as a column.
_PANDAS_UNNAMED = "Unnamed: "

Evidence = dict[str, list[Cells]]


@dataclass(frozen=True, eq=False)
class Plan:
    kinds: Mapping[str, Kind]  # of the chosen columns, in table order
    env_cols: Sequence[str]
    codes: Mapping[str, Sequence[str]]  # of `--na`, by column
    settings: TableSettings
    decimal: Mark | None
    has_several_files: bool

    def named(self, *what: str) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind.what in what]

    @property
    def variables(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind.is_variable]

    @property
    def sample_rows(self) -> int:
        least, most = SAMPLE_ROWS
        usual = SAMPLE_CELLS // max(len(self.variables), 1)
        return self.settings.sample or max(least, min(usual, most))

    def cells(self, name: str, batch: Batch, part: Part) -> Cells:
        other: Mark = "," if part.mark == "." else "."
        marks = (self.decimal,) if self.decimal else (part.mark, other)
        values = batch.columns[name]
        if codes := self.codes.get(name):
            values = blank(values, codes, () if name in self.env_cols else marks)
        label = part.label if self.has_several_files else None
        return Cells(name, values, marks, label, batch.places, batch.lines)


class Planner:
    def __init__(self, table: OpenTable, chosen: Sequence[str], blank_plan: Plan) -> None:
        self._table, self._plan = table, blank_plan
        self._seen: Evidence = {name: [] for name in chosen}
        looked_at = table.parts[:: -(-len(table.parts) // _FIRST_FILES)]
        rows = max(_FIRST_CELLS // max(len(chosen), 1) // len(looked_at), 1)
        for part in looked_at:
            for batch in _first_batches(part, chosen, rows):
                for name in batch.columns:
                    self._seen[name].append(blank_plan.cells(name, batch, part))

    def plan(self) -> Plan:
        index = {name for part in self._table.parts for name in part.index}
        index |= {name for name in self._seen if name.startswith(_PANDAS_UNNAMED)}
        plan = replace(self._plan, kinds=judge_columns(self._seen, self._plan.decimal, index))
        for part in self._table.parts:
            _require_columns(part, plan)
        return plan

    def add(self, evidence: Evidence) -> None:
        for name, cells in evidence.items():
            self._seen[name] += cells


def _first_batches(part: Part, names: Sequence[str], rows: int) -> Iterator[Batch]:
    for batch in part.batches(names):
        yield batch
        if batch.end >= rows:
            return


def _require_columns(part: Part, plan: Plan) -> None:
    own = {*part.names, *part.keys}
    if absent := [name for name in plan.env_cols if name not in own]:
        raise InputError(
            f"{part.label} has no column {listed(absent)}. Without --env-col, each file is an"
            " environment."
        )
    if absent := [name for name in plan.variables if name not in own]:
        remedy = (
            f"Rename its columns, or add {pasteable(naming('--exclude', absent))}"
            if len(absent) <= len(plan.variables) - 2
            else "If it is not part of the table, name just the files that are."
        )
        raise InputError(f"{part.label} lacks {listed(absent)}, which other files have. {remedy}")
