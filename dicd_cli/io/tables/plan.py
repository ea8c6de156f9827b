"""How a table's cells become rows of numbers, as far as its first rows can tell."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.choices import Mark
from dicd_cli.data.identifiers import Verdict, find_identifiers
from dicd_cli.data.options import MOST_LABELS, MOST_LEVELS, Scope, Stated, TableSettings
from dicd_cli.data.scales import order_of
from dicd_cli.errors import InputError
from dicd_cli.io.tables.cells import Cells, label_rows
from dicd_cli.io.tables.column_types import ColumnType, Content, why_no_levels
from dicd_cli.io.tables.delimited import Batch
from dicd_cli.io.tables.keys import Keys
from dicd_cli.io.tables.parts import Part
from dicd_cli.io.tables.sources import OpenTable
from dicd_cli.io.tables.vocabulary import Vocabulary
from dicd_cli.wording import quoted

# The columns' types are first inferred from this many cells in all, of at most so many files.
_FIRST_CELLS = 1 << 20
_FIRST_FILES = 20

NOT_TAKEN, NO_ORDER = "not numbers", "words with no order"
_NO_KEYS = ("free text", "neither numbers nor words")

Runs = dict[str, list[Cells]]  # by column
Start = Sequence[tuple[Batch, Part]]  # a table's first batches


@dataclass(frozen=True, eq=False)
class Plan:
    env_cols: Sequence[str]
    codes: Mapping[str, Sequence[str]]  # of `--na`, by column
    settings: TableSettings
    decimal: Mark | None
    has_several_files: bool
    named: Collection[str]  # by the user, and so never taken for identifiers
    stated: Mapping[str, Stated]
    group_of: Mapping[str, str]
    scope: Scope
    keys: Keys = field(default_factory=Keys)
    identifiers: Mapping[str, Verdict] = field(default_factory=dict)
    types: Mapping[str, ColumnType] = field(default_factory=dict)  # in table order
    # Once the pass is over: the first runs of each column of words, with their files' numbers.
    first_cells: Mapping[str, Sequence[tuple[int, Cells]]] = field(default_factory=dict)

    def holding(self, *contents: Content) -> list[str]:
        return [name for name, own in self.types.items() if own.content in contents]

    @property
    def numeric(self) -> list[str]:
        return [name for name, own in self.types.items() if own.is_numeric]

    @property
    def kept(self) -> list[str]:
        """The columns whose cells the pass keeps. Labels that are no variable serve a check."""
        return self.holding("numbers", "two words", "labels")

    @property
    def variables(self) -> list[str]:
        return [name for name, own in self.types.items() if not own.reason]

    @property
    def keeps_gaps(self) -> bool:
        return self.settings.missing == "keep"

    def keeps_case(self, name: str) -> bool:
        return name in self.stated and self.stated[name].keeps_case

    def judged(self, vocabularies: Mapping[str, Vocabulary]) -> "Plan":
        """With a reason for each column of labels that these words make no variable."""
        types = dict(self.types)
        for name in (name for name in self.holding("labels") if name in vocabularies):
            levels = vocabularies[name].levels(self.keeps_case(name))
            reason = types[name].reason or self._why_not(name, levels)
            types[name] = types[name]._replace(reason=reason)
        return replace(self, types=types)

    def _why_not(self, name: str, levels: Sequence[str]) -> str:
        stated, kinds = self.stated.get(name), self.scope.kinds
        if stated and stated.is_flag:
            if len(levels) > MOST_LEVELS:
                raise InputError(
                    f"--type makes {quoted(name)} {stated.kind}, but it has over {MOST_LEVELS}"
                    " different words, which is the limit. Merge some, or leave it out."
                )
            return ""
        is_ordered = (stated and stated.kind == "ordinal") or len(levels) <= 2 or order_of(levels)
        if (len(levels) > MOST_LABELS or not is_ordered) and (reason := why_no_levels(levels)):
            return reason
        if "ordinal" not in kinds or name in self.group_of:
            return NOT_TAKEN
        if self.types[name].is_sparse and not self.keeps_gaps:
            return "words in under half of the rows"
        return "" if is_ordered or "nominal" in kinds else NO_ORDER

    def cells(self, name: str, batch: Batch, part: Part) -> Cells:
        other: Mark = "," if part.mark == "." else "."
        number_marks = (self.decimal,) if self.decimal else (part.mark, other)
        is_label = name in (*self.env_cols, *self.keys.cluster_cols)
        marks = () if is_label and name not in self.keys.time_cols else number_marks
        label = part.label if self.has_several_files else None
        cells = Cells(name, batch.columns[name], marks, label, batch.places, batch.lines)
        return cells.without(self.codes[name]) if name in self.codes else cells


def read_start(first: Start, names: Sequence[str], plan: Plan) -> tuple[Plan, Runs]:
    """The plan with its identifiers, and the first cells of the columns that still need a type."""
    if (filled := [each for each in first if len(each[0].places)]) and plan.keys.columns:
        keys = [{x: plan.cells(x, *each) for x in plan.keys.columns} for each in filled]
        plan = replace(plan, keys=plan.keys.suited_to(keys, _environments(filled, plan)))
    runs = {
        name: [plan.cells(name, batch, part) for batch, part in first if name in batch.columns]
        for name in names
    }
    verdicts = _find_identifiers(first, names, plan)
    types = dict.fromkeys(names, ColumnType("numbers"))
    for name, verdict in verdicts.items():
        if verdict != "doubtful":
            types[name] = ColumnType("labels" if verdict == "labels" else "text", reason=verdict)
            del runs[name]
    return replace(plan, identifiers=verdicts, types=types), runs


def with_first_cells(plan: Plan, first: Start) -> Plan:
    """Of the labels, identifiers and dates, which may tell the rows' clusters or times."""
    kept: dict[str, list[tuple[int, Cells]]] = {}
    for name in plan.holding("labels", "text"):
        for batch, part in first if plan.types[name].reason not in _NO_KEYS else ():
            if name in batch.columns and len(batch.places):
                kept.setdefault(name, []).append((part.number, plan.cells(name, batch, part)))
    return replace(plan, first_cells=kept)


def first_batches(table: OpenTable, names: Sequence[str]) -> Start:
    first = []
    looked_at = table.parts[:: -(-len(table.parts) // _FIRST_FILES)]
    for part in looked_at:
        for batch in part.batches(names):
            first.append((batch, part))
            if batch.end >= max(_FIRST_CELLS // max(len(names), 1) // len(looked_at), 1):
                break
    return first


def _find_identifiers(first: Start, names: Sequence[str], plan: Plan) -> dict[str, Verdict]:
    """Before the pass, so that an identifier's gaps and letters cost no rows."""
    columns: dict[str, Floats] = {}
    lettered = set()
    for name in names if first else ():
        runs: list[Floats | None] = []
        for batch, part in first:
            cells = plan.cells(name, batch, part) if name in batch.columns else None
            run = cells.numbers() if cells else np.full(len(batch.places), np.nan)
            if cells and run is None:
                lettered.add(name)
                run = cells.without_serials().numbers()
            runs.append(run)
        if len(numbers := [run for run in runs if run is not None]) == len(runs):
            columns[name] = np.concatenate(numbers)
    if not columns:
        return {}
    index = {name for _, part in first for name in part.index}
    # pandas gives this name to an index that it reads back from a CSV file as a column.
    index |= {name for name in names if name.startswith("Unnamed: ")}
    candidates = [name for name in columns if name not in plan.named]
    return find_identifiers(columns, candidates, _environments(first, plan), index, lettered)


def _environments(first: Start, plan: Plan) -> Places:
    known: dict[str | None, int] = {}
    environments = []
    for batch, part in first:
        texts = {n: plan.cells(n, batch, part).values for n in plan.env_cols if n in batch.columns}
        labels, label_of_row = label_rows(texts, part.site, len(batch.places))
        codes = np.array([known.setdefault(label, len(known)) for label in labels], np.intp)
        environments.append(codes[label_of_row])
    return np.concatenate(environments)
