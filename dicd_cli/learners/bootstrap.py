"""Fitting again on resampled rows, as joblib tasks."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.steps import resample
from dicd_cli.errors import DicdError
from dicd_cli.graph.graph import Edge, Graph, edge_ends
from dicd_cli.graph.latents import named_latents
from dicd_cli.learners.contract import Progress, ProgressCallback, Task
from dicd_cli.learners.registry import Learner
from dicd_cli.learners.settings import ColumnGraphSettings
from dicd_cli.parallel import run_tasks
from dicd_cli.wording import counted, listed


def fit_resamples(
    learner: Learner, task: Task, on_gpu: bool, deadline: float, progress: ProgressCallback
) -> list[Graph]:
    """Those that end before `deadline`, a `time.time`. Each is seeded by its number."""
    count = learner.settings.bootstrap
    jobs = [(learner, task, number, deadline) for number in range(count)]
    graphs: list[Graph] = []
    progress(Progress("Resampling", 0, count))
    # Fits that share one GPU would only queue for it, and each would take its memory.
    with closing(run_tasks(_fit_one, jobs, 1 if on_gpu else count)) as results:
        for graph in filter(None, results):
            graphs.append(graph)
            progress(Progress("Resampling", len(graphs), count))
    return graphs


def _fit_one(learner: Learner, task: Task, number: int, deadline: float) -> Graph | None:
    """None if the time runs out."""
    if time.time() >= deadline:
        return None
    learn, settings = learner.load(), learner.settings
    rng = np.random.default_rng([settings.seed, number])
    dataset = resample(task.dataset, rng, repeats=settings.takes_repeated_rows)
    if len(dataset.variables) < 2:
        return Graph(dataset.variables, ())
    if (seconds_left := deadline - time.time()) <= 0:
        return None
    settings = replace(
        settings,
        seed=int(rng.integers(2**31)),
        time_limit=None if settings.time_limit is None else seconds_left,
    )
    resampled = Task(dataset, task.constraints.among(dataset.variables), is_resample=True)
    try:
        fit = learn(resampled, settings, lambda _: None)
    except DicdError as error:
        rows = len(dataset.values)
        raise type(error)(f"--bootstrap failed on a resample of {rows:,} rows. {error}") from error
    return None if fit.timed_out else fit.graph


# MERGED What `--bootstrap` and `--min-support` make of a fitted graph.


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
        shares = shared_parents(graphs, columns)
        notes = tuple(shared_parents_notes(graph, shares, columns, fits))
        return replace(result, notes=notes, shared_parents=shares)

    votes = Votes(graphs)
    names = task.constraints.variables
    required = {(names[a], names[b]) for a, b in np.argwhere(task.constraints.required)}
    # A required edge is in every fit, which is no support.
    edges = (e if (e.source, e.target) in required else votes.supported(e) for e in graph.edges)
    graph = replace(graph, edges=tuple(edges))
    details = {"fits": fits, "absent_edges": votes.absent_from(graph)}
    is_tested = any(edge.support is not None for edge in graph.edges)
    notes = (support_note(graph, fits),) if is_tested else ()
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


# MERGED What fits on resampled rows agree on.

# An edge or a column's place is called stable from this share of the fits.
STABLE = 0.9

# The report lists the edges that the graph lacks, but this share of the fits have.
_NOTABLE = 0.5


class Votes:
    def __init__(self, graphs: Sequence[Graph]) -> None:
        self._fits = len(graphs)
        self._arrows = Counter((e.source, e.target) for graph in graphs for e in graph.edges)

    def supported(self, edge: Edge) -> Edge:
        along = self._arrows[edge.source, edge.target]
        either = along + self._arrows[edge.target, edge.source]
        share = along / either if either else None
        return replace(edge, support=either / self._fits, direction_support=share)

    def absent_from(self, graph: Graph) -> list[dict[str, Any]]:
        """Each pair once, the way round that more fits have it."""
        seen = set(map(edge_ends, graph.edges))
        absent = []
        for ends, _ in self._arrows.most_common():
            edge = self.supported(Edge(*ends))
            if frozenset(ends) not in seen and (edge.support or 0) >= _NOTABLE:
                absent.append({"source": edge.source, "target": edge.target, **edge.attributes()})
            seen.add(frozenset(ends))
        return absent


def support_note(graph: Graph, fits: int) -> str:
    supports = [edge.support for edge in graph.edges if edge.support is not None]
    stable = sum(support >= STABLE for support in supports)
    return (
        f"{stable:,} of {counted(len(supports), 'edge')} came back in at least {STABLE:.0%} of"
        f" {counted(fits, 'resampled fit')}."
    )


def shared_parents(graphs: Sequence[Graph], columns: Sequence[str]) -> Floats:
    """(columns, columns): the share of the graphs in which two have a latent parent in common.

    The diagonal is the share in which a column has any.
    """
    places = {name: place for place, name in enumerate(columns)}
    total = np.zeros((len(columns), len(columns)))
    for graph in graphs:
        rows = {name: row for row, name in enumerate(named_latents(graph))}
        children = np.zeros((len(rows), len(columns)))
        for edge in graph.edges:
            if edge.target in places:
                children[rows[edge.source], places[edge.target]] = 1
        total += children.T @ children > 0
    return total / len(graphs)


def shared_parents_notes(
    graph: Graph, shares: Floats, columns: Sequence[str], fits: int
) -> Iterator[str]:
    siblings = shared_parents([graph], columns) > 0
    np.fill_diagonal(siblings, False)
    loose = [
        name
        for name, own, row in zip(columns, siblings, shares, strict=True)
        if own.any() and np.median(row[own]) < STABLE
    ]
    resamples = f"{STABLE:.0%} of {counted(fits, 'resampled fit')}"
    if loose:
        yield f"Kept with their siblings in under {resamples}: {listed(loose)}."
    elif siblings.any():
        yield f"Every placed column stayed with its siblings in at least {resamples}."
