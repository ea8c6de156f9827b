"""What `--bootstrap` and `--min-support` make of a fitted graph."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.graphs.graph import Graph
from dicd_cli.learners import support
from dicd_cli.learners.bootstrap import fit_resamples
from dicd_cli.learners.registry import Learner
from dicd_cli.learners.result import ProgressCallback
from dicd_cli.learners.settings import ColumnGraphSettings
from dicd_cli.learners.task import Task
from dicd_cli.wording import counted


@dataclass(frozen=True, eq=False)
class Stability:
    graph: Graph
    details: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # only if the time ran out
    shared_parents: Floats | None = None  # (columns, columns)


def assess_stability(
    learner: Learner,
    task: Task,
    graph: Graph,
    on_gpu: bool,
    deadline: float,
    progress: ProgressCallback,
) -> Stability:
    settings, columns = learner.settings, task.dataset.columns
    graphs = fit_resamples(learner, task, on_gpu, deadline, progress)
    fits = len(graphs)
    result = Stability(graph, {"fits": fits})
    if fits < settings.bootstrap:
        cut = f"--time-limit stopped --bootstrap after {fits:,} of {settings.bootstrap:,} fits."
        result = replace(result, warnings=(cut if fits else f"{cut} No edge has a support.",))
    if not graphs:
        return result
    if not isinstance(settings, ColumnGraphSettings):
        shares = support.shared_parents(graphs, columns)
        notes = tuple(support.shared_parents_notes(graph, shares, columns, fits))
        return replace(result, notes=notes, shared_parents=shares)

    votes = support.Votes(graphs)
    names = task.constraints.variables
    required = {(names[a], names[b]) for a, b in np.argwhere(task.constraints.required)}
    # A required edge is in every fit, which is no support.
    edges = (e if (e.source, e.target) in required else votes.supported(e) for e in graph.edges)
    graph = replace(graph, edges=tuple(edges))
    details = {"fits": fits, "absent_edges": votes.absent_from(graph)}
    is_tested = any(edge.support is not None for edge in graph.edges)
    notes = (support.support_note(graph, fits),) if is_tested else ()
    kept = _above(graph, settings.min_support)
    if dropped := len(graph.edges) - len(kept.edges):
        graph = _refitted(learner, task, kept, progress)
        notes += (f"--min-support dropped {counted(dropped, 'edge')}, and the rest were refitted.",)
    return replace(result, graph=graph, details={**details, "edges_dropped": dropped}, notes=notes)


def _above(graph: Graph, least: float) -> Graph:
    """Part of an acyclic graph is acyclic."""
    edges = (edge for edge in graph.edges if edge.support is None or edge.support >= least)
    return replace(graph, edges=tuple(edges))


def _refitted(learner: Learner, task: Task, graph: Graph, progress: ProgressCallback) -> Graph:
    """A weight depends on the other parents, so it is estimated again with just these edges."""
    adjacency = graph.weights() != 0
    others = ~adjacency & ~np.eye(len(adjacency), dtype=bool)
    fixed = replace(task.constraints, forbidden=others, required=adjacency)
    fit = learner.load()(Task(task.dataset, fixed, is_refit=True), learner.settings, progress)
    fresh = {(edge.source, edge.target): edge for edge in fit.graph.edges}
    edges = (
        replace(edge, weight=new.weight, strength=new.strength)
        for edge in graph.edges
        for new in [fresh[edge.source, edge.target]]
    )
    return replace(graph, edges=tuple(edges))
