"""What a learner is given and what it gives back: `learn(task, settings, monitor) -> Fit`.

A learner neither prints nor touches files, and leaves its task unchanged.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.dataset import Dataset
from dicd_cli.deadlines import OutOfTime as OutOfTime
from dicd_cli.deadlines import within
from dicd_cli.graph.baselines import with_baselines
from dicd_cli.graph.constraints import Constraints
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.model.images import ImageModel
from dicd_cli.notes import Note

Result = TypeVar("Result")

# Past the time limit, the stages after the fit share so many seconds with the reading, or get this
# share of the limit if that is more. Each may still take the least, which is ample for most tables.
_GRACE_SECONDS, _GRACE_SHARE, _LEAST_SECONDS = 3.0, 0.1, 0.5
_OVERTIME_SECONDS = 2.0

# Of any learner that centres each environment.
OFFSETS_NOTE = Note(
    "batch-offsets",
    "The environments' levels look like batch offsets, so each was centred. Their differences in"
    " level are no evidence for any edge or arrow.",
)

# Of a learner that finds shifts to be common.
POOLED_NOTE = Note(
    "pooled-margins",
    "Too few variables clearly keep their level across the environments, so margins are measured"
    " on the pooled rows.",
)


@dataclass(frozen=True, eq=False)
class Task:
    dataset: Dataset
    constraints: Constraints
    # One of many fits, of which only the edges' ends are read. A learner may skip all else, and
    # must break ties by its seed, so that they do not pass for agreement.
    is_resample: bool = False
    # The constraints fix every edge, and only the weights and strengths are read.
    is_refit: bool = False
    has_own_rules: bool = False  # The constraints are the method's, so no conflict is sought.
    # The user's names for latents, each with the columns below it.
    latent_names: Mapping[str, Set[str]] = field(default_factory=dict)

    @property
    def wants_evidence(self) -> bool:
        return not (self.is_resample or self.is_refit)

    @property
    def wants_conflicts(self) -> bool:
        return self.wants_evidence and self.constraints.binds_edges and not self.has_own_rules


@dataclass(frozen=True)
class Progress:
    """`total` is None for a wait whose length is not known."""

    stage: str
    done: int = 0
    total: int | None = None
    detail: str = ""


ProgressCallback = Callable[[Progress], None]


class Monitor:
    """A run's progress reports, its time limit, and the time and device of each stage."""

    def __init__(self, time_limit: float | None, report: ProgressCallback = lambda _: None) -> None:
        self.report = report
        self.timed_out = False  # whether some work was cut short
        self.skipped: list[str] = []  # the stages that were given up or cut short
        self.gave_up = False  # on a stage, and so on all that follow
        self.notes: list[Note] = []  # on how the work went, as against what it found
        self.seconds: dict[str, float] = {"setup": 0.0}
        self.devices: dict[str, str] = {}
        self._limit = math.inf if time_limit is None else time_limit
        self._deadline = monotonic() + self._limit

    @property
    def seconds_left(self) -> float:
        return self._deadline - monotonic()

    def overtime(self) -> "Monitor":
        """For a small further fit, which gets a while even past the limit."""
        return Monitor(max(self.seconds_left, _OVERTIME_SECONDS), self.report)

    def has_time(self) -> bool:
        """Ask only where work remains, since a no marks the run as timed out."""
        self.timed_out |= self.seconds_left < 0
        return not self.timed_out

    def check_time(self) -> None:
        if not self.has_time():
            raise OutOfTime

    @contextmanager
    def until_limit(self) -> Iterator[None]:
        """The body is left where it stands, if its `deadlines` show that it would end late."""
        try:
            with within(self.seconds_left):
                yield
        except OutOfTime:
            self.timed_out = True

    def attempt(self, name: str, work: Callable[[], Result]) -> Result | None:
        """A stage that is all or nothing. None if it, or one before it, would end too late.

        Its loops must keep to `deadlines`.
        """
        grace = max(_GRACE_SECONDS - self.seconds.get("read", 0), _GRACE_SHARE * self._limit)
        seconds = max(self.seconds_left + grace, _LEAST_SECONDS)
        if not self.gave_up:
            with self.stage(name), within(seconds), suppress(OutOfTime):
                return work()
        self.gave_up = True
        self.skipped += [name] * (name not in self.skipped)
        return None

    @contextmanager
    def stage(self, name: str, device: str = "cpu") -> Iterator[None]:
        """A stage's time adds up over its visits, and leaves out any setup inside it."""
        started = monotonic() - self.seconds["setup"]
        try:
            yield
        finally:
            seconds = monotonic() - self.seconds["setup"] - started
            self.seconds[name] = self.seconds.get(name, 0) + seconds
            self.devices[name] = device

    @contextmanager
    def setup(self) -> Iterator[None]:
        """Loading libraries and compiling, which the time limit does not count."""
        started = monotonic()
        yield
        self.seconds["setup"] += (seconds := monotonic() - started)
        self._deadline += seconds


class Directions(NamedTuple):
    """How much worse the best graph with an edge's reverse scores. Row is cause."""

    margins: Floats  # (variables, variables), not finite where no such graph was found
    cut: float  # a margin above it identifies the arrow
    confounded: Mask | None = None  # where a hidden cause fits as well as the edge


class Conflict(NamedTuple):
    """A required or forbidden edge that the data speak against."""

    source: str
    target: str
    required: bool
    cost: float  # in −2 log-likelihood, with penalties


@dataclass(frozen=True, eq=False)
class Confounding:
    """What a search for hidden common causes found, which may be none."""

    task: Task  # whose dataset has a column of draws for each
    edges: tuple[Edge, ...] = ()  # from them
    # By edge, the share of its information that is left, where hidden causes take some.
    retained: Mapping[tuple[str, str], float] = field(default_factory=dict)

    def added_to(self, graph: Graph) -> Graph:
        """With the hidden causes, and with the baselines of its discrete variables."""
        nodes = (*graph.nodes, *self.task.constraints.hidden)
        graph = replace(graph, nodes=nodes, edges=(*graph.edges, *self.edges))
        return with_baselines(graph, self.task.dataset)


@dataclass(frozen=True)
class Fit:
    """An acyclic graph over the dataset's variables, and what the report should say of it."""

    graph: Graph
    device: str = "cpu"
    details: Mapping[str, Any] = field(default_factory=dict)  # plain JSON values
    notes: Sequence[Note] = ()  # with the warnings
    converged: bool = True  # apart from the time limit
    directions: Directions | None = None
    conflicts: Sequence[Conflict] = ()
    confounding: Confounding | None = None  # if hidden causes were sought
    image: ImageModel | None = None  # of a learner that takes images
