"""A table as numbers, with its schema and its environments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.imputation import impute
from dicd_cli.data.moments import Moments
from dicd_cli.data.options import Scope, TableSettings
from dicd_cli.data.rescaling import Rescaling
from dicd_cli.data.sampling import NO_ENVIRONMENT
from dicd_cli.data.schema import Variable
from dicd_cli.notes import Note, messages

Columns = Mapping[str, Floats]


@dataclass(frozen=True)
class Environment:
    name: str
    rows_used: int
    rows_dropped: int


@dataclass(frozen=True, eq=False)
class Computed:
    """A column that is left out, since it is a linear function of its `sources`."""

    variable: Variable
    sources: tuple[str, ...]
    cells: Floats
    places: Places  # of their rows


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table's rows in their order. `read_table` gives one in which each has an environment.

    Of a long table `cells` is a sample, while the counts are those of all rows. So are the
    `moments` of a plain one.
    """

    schema: tuple[Variable, ...]  # the graph's nodes, in the order of their first columns
    columns: tuple[str, ...]  # in table order, in which a group's may lie apart
    environments: tuple[Environment, ...]  # sorted by name, each with at least one row

    cells: Floats  # (rows, columns), NaN in the gaps; each column is contiguous
    environment_of_row: Places  # (rows,), indices of `environments`, or NO_ENVIRONMENT
    places: Places  # (rows,), among the source's
    source_rows: int  # with its lines of bare separators

    env_col: str | None = None  # `a,b` if columns are crossed
    times: Floats | None = None  # (rows,), with `--time` or `--lags`; dates are in seconds
    has_dates: bool = False
    has_clock: bool = False  # whether a variable stands for the times, so that trends must stay
    step: float = 1.0  # the usual one from a time to the next
    clusters: Floats | None = None  # (rows,), any number for each
    constants: tuple[str, ...] = ()  # the variables that are constant within clusters
    row_weight: float = 1.0  # the evidence of a row, where that of an independent one is 1
    lag_inflation: float = 1.0  # the further factor of the variance of an earlier value's slope
    gaps: Mapping[str, int] = field(default_factory=dict)  # of each column with any, `env_col` too
    # The table's empty cells, by column and then by environment. Dropping rows leaves them.
    gaps_by_environment: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    incomplete_rows: Mapping[str, int] = field(default_factory=dict)  # by environment
    lost_environments: tuple[Environment, ...] = ()  # dropped, for they had no complete row
    rows_dropped: int = 0  # with those thinned out or of no environment, but not bare separators
    left_out: Mapping[str, str] = field(default_factory=dict)  # why a column is no variable
    computed: tuple[Computed, ...] = ()
    rescalings: tuple[Rescaling, ...] = ()  # in the order in which they were made
    note_records: tuple[Note, ...] = ()
    settings: TableSettings = field(default_factory=TableSettings)
    seconds_to_read: float = 0.0
    known_moments: Moments | None = None  # if None, `moments` are computed from `completions`
    known_completions: Floats | None = None  # if None, they are drawn when first asked for
    # The same rows for a learner that takes less. None if it is what every learner takes.
    narrowed: "Callable[[Scope], Dataset] | None" = field(default=None, repr=False)

    @cached_property
    def is_complete(self) -> Mask:
        """(rows,)"""
        is_labelled: Mask = self.environment_of_row != NO_ENVIRONMENT
        return is_labelled & ~np.isnan(self.cells).any(axis=1) if self.gaps else is_labelled

    @cached_property
    def has_gaps(self) -> bool:
        return bool(self.gaps) and bool(np.isnan(self.cells).any())

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is continuous and complete, so that its moments are sufficient."""
        return not (self.has_gaps or any(each.is_discrete for each in self.schema))

    @cached_property
    def completions(self) -> Floats:
        """(copies, rows, columns): `cells` with each gap imputed. Without gaps there is one."""
        if not self.has_gaps:
            return self.cells[None]
        if self.known_completions is not None:
            return self.known_completions
        variables = [self.schema[index] for index in self.variable_of_column]
        return impute(self.cells, self.environment_of_row, variables)

    @cached_property
    def values(self) -> Floats:
        """`cells`, with an imputed value in each gap."""
        return self.completions[0] if self.has_gaps else self.cells

    @cached_property
    def moments(self) -> Moments:
        """Of the columns as numbers, over all completions."""
        return self.known_moments or Moments.from_copies(self.completions, self.environment_of_row)

    @cached_property
    def seen_together(self) -> Floats:
        """(columns, columns): the rows of `cells` in which both have a value."""
        is_seen = (~np.isnan(self.cells)).astype(np.float32)
        return np.asarray(is_seen.T @ is_seen, float)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.schema)

    @cached_property
    def given(self) -> tuple[str, ...]:
        """The variables that are only parents."""
        return tuple(each.name for each in self.schema if each.is_given)

    @property
    def lags(self) -> int:
        return max(each.lag for each in self.schema)

    @property
    def is_dependent(self) -> bool:
        """Whether its rows are known to depend on one another."""
        return self.times is not None or self.clusters is not None

    @property
    def dependent_rows(self) -> int:
        """All that were read, if a flag says that they depend on one another, and otherwise 0."""
        return (self.rows_used + self.rows_dropped) * bool(self.settings.dependence)

    @cached_property
    def groups(self) -> Mapping[str, tuple[str, ...]]:
        return {each.name: each.columns for each in self.schema if each.is_group}

    @cached_property
    def variable_of_column(self) -> Places:
        """(columns,), indices of `variables`."""
        owner = {name: index for index, each in enumerate(self.schema) for name in each.columns}
        return np.array([owner[name] for name in self.columns], np.intp)

    @property
    def rows_used(self) -> int:
        return sum(each.rows_used for each in self.environments)

    @property
    def is_sampled(self) -> bool:
        return int((self.environment_of_row != NO_ENVIRONMENT).sum()) < self.rows_used

    @property
    def notes(self) -> tuple[str, ...]:
        return messages(self.note_records, warnings=False)

    @property
    def warnings(self) -> tuple[str, ...]:
        return messages(self.note_records, warnings=True)

    def columns_of(self, variable: str) -> Places:
        """Their indices in `columns`."""
        return np.flatnonzero(self.variable_of_column == self.variables.index(variable))

    def by_column(self) -> Columns:
        """Views of `cells`."""
        return dict(zip(self.columns, self.cells.T, strict=True))

    def with_notes(self, *notes: Note) -> "Dataset":
        return replace(self, note_records=(*self.note_records, *notes))


def number_text(value: float) -> str:
    """The shortest text that gives a cell's value back, as a float32 if it is one."""
    if value.is_integer():
        return repr(value + 0.0).removesuffix(".0")
    return str(np.float32(value)) if float(np.float32(value)) == value else repr(value)
