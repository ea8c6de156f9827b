"""The page's sortable tables, and those of them that describe the data."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from markupsafe import Markup

from dicd_cli.io.run_folder import SavedRun
from dicd_cli.report.prose import joined, named, names, number_text
from dicd_cli.report.subject import mapping, records, texts

Kind = Literal["name", "word", "number", "share"]

_KINDS_IN_WORDS = {
    "continuous": "a measurement",
    "binary": "two values",
    "ordinal": "ordered levels",
    "nominal": "unordered levels",
}
_MISFITS = {
    "discrete": "few or tied values",
    "nonlinear": "curved links",
    "heteroscedastic": "uneven noise",
    "distribution": "an unsuited distribution",
}


@dataclass(frozen=True)
class Column:
    """A name is the user's text, and a word is ours. `meaning` goes in the table's key."""

    heading: str
    kind: Kind
    meaning: str = ""

    @property
    def numeric(self) -> bool:
        return self.kind not in ("name", "word")


@dataclass(frozen=True)
class Cell:
    """The script sorts by `value` if there is one. `detail` is a second, smaller line."""

    text: str
    value: float | None = None
    detail: str = ""
    is_doubtful: bool = False


@dataclass(frozen=True)
class Table:
    """`edges`, if there are any, are the number and the arrow of the edge that each row opens."""

    columns: tuple[Column, ...]
    rows: tuple[tuple[Cell, ...], ...]
    edges: Sequence[tuple[int, str]] = ()


def tabulate(
    values: Mapping[Column, Sequence[Any]], edges: Sequence[tuple[int, str]] = ()
) -> Table:
    """None and NaN are empty cells, and a column of nothing else is left out."""
    cells = {column: [cell(v, column.kind) for v in below] for column, below in values.items()}
    kept = {column: below for column, below in cells.items() if any(c.text for c in below)}
    return Table(tuple(kept), tuple(zip(*kept.values(), strict=True)), edges)


def cell(value: Any, kind: Kind) -> Cell:
    if isinstance(value, Cell):
        return value
    if isinstance(value, str):
        return Cell(value)
    if value is None or math.isnan(value):
        return Cell("")
    if isinstance(value, int):
        return Cell(f"{value:,}", value)
    if kind == "share":
        return Cell(f"{value:z.2f}".replace("-", "−"), float(value))
    return Cell(number_text(value), float(value))


def environment_table(run: SavedRun) -> Table:
    own = [name for name, _, _ in run.environments]
    empty = Counter[str]()
    for name, _, _ in run.variables:
        empty.update(run.gaps(name))
    targeted = mapping(run.section("knowledge").get("targeted"))
    targets = Column(
        "Intervenes on", "name", "Variables that were taken to be set or disturbed there."
    )
    return tabulate(
        {
            Column("Environment", "name"): own,
            targets: [names(texts(targeted.get(name))) for name in own],
            Column("Rows used", "number"): [used for _, used, _ in run.environments],
            Column("Rows left out", "number"): [x or None for _, _, x in run.environments],
            Column("Empty cells", "number"): [empty[name] or None for name in own],
        }
    )


def variable_table(run: SavedRun) -> Table:
    """Empty if all are continuous and complete, and pass the model's tests."""
    variables = run.variables
    gaps = [run.gaps(name) for name, _, _ in variables]
    misfits = defaultdict(list)
    for name, test in records(run.section("directions").get("misfits"), variable=str, test=str):
        misfits[name].append(_MISFITS.get(test, test))
    if not (misfits or any(gaps)) and all(kind == "continuous" for _, kind, _ in variables):
        return tabulate({})
    rows = {name: used + dropped for name, used, dropped in run.environments}
    absent = ([name for name, count in own.items() if count == rows.get(name)] for own in gaps)
    totals = [sum(own.values()) or None for own in gaps]
    whole = max(sum(rows.values()), 1)
    misfit = Column("Misfit", "word", "What its values show that the model does not allow for.")
    return tabulate(
        {
            Column("Variable", "name"): [name for name, _, _ in variables],
            Column("Kind", "word"): [_KINDS_IN_WORDS.get(kind, kind) for _, kind, _ in variables],
            Column("Levels", "name"): [_levels(kind, levels) for _, kind, levels in variables],
            Column("Empty cells", "number"): [
                count and Cell(f"{count:,}", count, f"{count / whole:.0%}") for count in totals
            ],
            Column("Absent from", "name", "Environments in which it has no value at all."): [
                names(own) for own in absent
            ],
            misfit: [joined(misfits[name]) for name, _, _ in variables],
        }
    )


def _levels(kind: str, levels: Sequence[str]) -> Markup:
    return names(levels) if kind == "nominal" else Markup(" &lt; ").join(map(named, levels))
