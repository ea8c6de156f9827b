"""What a learner gives back, and how it reports on the way."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dicd_cli.graphs.graph import Graph


@dataclass(frozen=True)
class Progress:
    """`total` is None for a wait whose length is not known."""

    stage: str
    done: int = 0
    total: int | None = None
    detail: str = ""


ProgressCallback = Callable[[Progress], None]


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
