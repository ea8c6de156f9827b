"""The checked table that learners work on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from dicd_cli.choices import Method, Model
from dicd_cli.data.findings import Finding
from dicd_cli.data.moments import Moments
from dicd_cli.data.options import TableSettings
from dicd_cli.data.schema import Variable
from dicd_cli.notes import Note, note, warning


@dataclass(frozen=True)
class Environment:
    name: str
    rows_used: int
    rows_dropped: int


@dataclass(frozen=True, eq=False)
class Dataset:
    """Complete rows of finite numbers, in columns that vary. `read_table` makes one.

    Of a long table `values` is a sample, while `moments` are those of all rows.
    """

    columns: tuple[str, ...]
    environments: tuple[Environment, ...]  # sorted by name, each with at least one row
    values: NDArray[np.float64]  # (rows, columns)
    environment_of_row: NDArray[np.intp]  # (rows,), places in `environments`
    moments: Moments
    variables: tuple[str, ...]  # the graph's nodes: groups and ungrouped columns, in table order
    variable_of_column: NDArray[np.intp]  # (columns,), places in `variables`
    groups: Mapping[str, tuple[str, ...]]  # each group's share of `columns`
    places: NDArray[np.intp]  # (rows,), among the source's
    source_rows: int  # with its lines of bare separators
    env_col: str | None = None  # `a,b` if columns are crossed
    lost_environments: tuple[Environment, ...] = ()  # those with no complete row
    rows_dropped: int = 0  # with those thinned out or of no environment, but not bare separators
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # with the message of every finding
    findings: tuple[Finding, ...] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)  # why a column is no variable
    latent_wording: Mapping[str, str] = field(default_factory=dict)  # of some notes and warnings
    settings: TableSettings = field(default_factory=TableSettings)
    seconds_to_read: float = 0.0

    @property
    def rows_used(self) -> int:
        return sum(each.rows_used for each in self.environments)

    @property
    def schema(self) -> tuple[Variable, ...]:  # TEMPORARY
        return tuple(
            Variable(n, "continuous", (), self.groups.get(n, (n,))) for n in self.variables
        )

    @property
    def note_records(self) -> tuple[Note, ...]:  # TEMPORARY
        codes = {each.message: each.kind for each in self.findings}
        warnings = (warning(codes.get(text, "table"), text) for text in self.warnings)
        return (*(note("table", text) for text in self.notes), *warnings)

    def notes_for(self, model: Model) -> tuple[str, ...]:
        return self._worded(self.notes, model)

    def warnings_for(self, model: Model, method: Method) -> tuple[str, ...]:
        """The warnings, less the findings that do no harm to this kind of fit."""
        harmless = {each.message for each in self.findings if not each.concerns(model, method)}
        return self._worded((each for each in self.warnings if each not in harmless), model)

    def columns_of(self, variable: str) -> NDArray[np.intp]:
        """Their places in `columns`."""
        return np.flatnonzero(self.variable_of_column == self.variables.index(variable))

    def _worded(self, remarks: Iterable[str], model: Model) -> tuple[str, ...]:
        wording = self.latent_wording if model == "latent" else {}
        return tuple(wording.get(remark, remark) for remark in remarks)
