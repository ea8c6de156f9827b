"""What a learner is given and what it gives back: `learn(task, settings, progress) -> Fit`.

A learner neither prints nor touches files, and leaves its task unchanged.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dicd_cli.arrays import Floats
from dicd_cli.data.dataset import Dataset
from dicd_cli.graph.constraints import Constraints
from dicd_cli.graph.graph import Graph
from dicd_cli.notes import Note

# Of any learner that centres each environment.
OFFSETS_NOTE = Note(
    "batch-offsets",
    "The environments' levels look like batch offsets, so each was centred. Their differences in"
    " level are no evidence for any edge or arrow.",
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

    @property
    def wants_evidence(self) -> bool:
        return not (self.is_resample or self.is_refit)


@dataclass(frozen=True)
class Progress:
    """`total` is None for a wait whose length is not known."""

    stage: str
    done: int = 0
    total: int | None = None
    detail: str = ""


ProgressCallback = Callable[[Progress], None]


class Stage(NamedTuple):
    device: str
    seconds: float


class Directions(NamedTuple):
    """How much worse the best graph with an edge's reverse scores. Row is cause."""

    margins: Floats  # (variables, variables), not finite where no such graph was found
    cut: float  # a margin above it identifies the arrow


class Resisted(NamedTuple):
    """A required or forbidden edge that the data speak against."""

    source: str
    target: str
    required: bool
    cost: float  # in −2 log-likelihood, with penalties


@dataclass(frozen=True)
class Fit:
    """An acyclic graph over the dataset's variables, and what the report should say of it."""

    graph: Graph
    converged: bool
    timed_out: bool
    device: str
    details: Mapping[str, Any] = field(default_factory=dict)  # plain JSON values
    setup_seconds: float = 0.0  # compiling, which does not count as fitting
    notes: Sequence[Note] = ()  # with the warnings
    stages: Mapping[str, Stage] = field(default_factory=dict)  # the parts of the fit, if several
    later_stages: Mapping[str, Stage] = field(default_factory=dict)  # work that is not fitting
    directions: Directions | None = None
    resisted: Sequence[Resisted] = ()
    scores: Floats | None = None  # (the dataset's rows, the graph's latents)
