"""What a learner gives back, and how it reports on the way."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dicd_cli.graphs.graph import Graph
from dicd_cli.tables.moments import Floats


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


@dataclass(frozen=True)
class Fit:
    """An acyclic graph over the dataset's columns, and what the report should say of it."""

    graph: Graph
    converged: bool
    timed_out: bool
    device: str
    details: Mapping[str, Any] = field(default_factory=dict)  # plain JSON values
    setup_seconds: float = 0.0  # compiling, which does not count as fitting
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    stages: Mapping[str, Stage] = field(default_factory=dict)  # the parts of the fit, if several
    scores: Floats | None = None  # (the dataset's rows, the graph's latents)
