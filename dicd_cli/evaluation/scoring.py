"""Every metric of one estimate against one truth."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import gadjid
import numpy as np

from dicd_cli.graph.algorithms import LINE, Marks, cpdag, marks_of, obstacle
from dicd_cli.graph.comparison import Comparison, compare
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.graph.latents import latent_name, named_latents
from dicd_cli.io.graphs.json import FORMAT_VERSION
from dicd_cli.io.loading import GraphSource, load_pair
from dicd_cli.wording import listed

Pairs = tuple[tuple[str, str], ...]

EDGE_LISTS = ("missing", "extra", "reversed", "undirected")


@dataclass(frozen=True)
class Counts:
    nodes: int
    estimated_edges: int
    true_edges: int
    right: int
    missing: int
    extra: int
    reversed: int
    undirected: int
    estimated_latents: int
    true_latents: int


@dataclass(frozen=True)
class Skeleton:
    """Scores with the edges' directions ignored."""

    shd: int
    tpr: float
    fdr: float
    precision: float
    f1: float


@dataclass(frozen=True)
class Evaluation:
    """A missing, extra, reversed or undirected edge costs 1 in `shd`; only right ones are hits.

    A distance that these graphs do not have is None, and `unavailable` gives the reason by its
    name. Edges are (source, target): `missing` as the truth has them, the rest as the estimate.

    `matches` gives the true latent for an estimated one, whose name it takes in the edges.
    `missing_latents` gives the other true latents, by their names in the edges. `placed_right` is
    the share of columns with the right latent parents, and None if neither graph has latents.
    """

    shd: int
    tpr: float
    fdr: float
    precision: float
    f1: float
    skeleton: Skeleton
    placed_right: float | None
    cpdag_shd: int | None
    sid: int | None
    ancestor_aid: int | None
    unavailable: dict[str, str]
    counts: Counts
    missing: Pairs
    extra: Pairs
    reversed: Pairs
    undirected: Pairs
    matches: dict[str, str]
    missing_latents: dict[str, str]
    extra_latents: tuple[str, ...]
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `dicd evaluate --format json` prints."""
        lists = {key: [list(pair) for pair in getattr(self, key)] for key in EDGE_LISTS}
        lists |= {key: list(getattr(self, key)) for key in ("extra_latents", "warnings")}
        return {"format_version": FORMAT_VERSION, **asdict(self), **lists}


def evaluate(
    estimate: GraphSource, truth: GraphSource, *, encoding: str | None = None
) -> Evaluation:
    """Score an estimate against the true graph, matching columns by name, latents by edges.

    Each is a Graph, the result of `discover` or `simulate`, a run folder or a graph file.
    """
    found = compare(*load_pair(estimate, truth, encoding))
    right, missing, extra = len(found.right), len(found.missing), len(found.extra)
    backwards, undirected = len(found.reversed), len(found.undirected)
    shared = right + backwards + undirected
    estimated, true = shared + extra, shared + missing
    arrows, skeleton = Rates(right, estimated, true), Rates(shared, estimated, true)
    distances = measure_distances(found)
    latents = [name for name in found.latents if name not in found.unmatched]
    return Evaluation(
        shd=missing + extra + backwards + undirected,
        tpr=arrows.tpr,
        fdr=arrows.fdr,
        precision=arrows.precision,
        f1=arrows.f1,
        skeleton=Skeleton(
            missing + extra, skeleton.tpr, skeleton.fdr, skeleton.precision, skeleton.f1
        ),
        placed_right=share_placed_right(found),
        cpdag_shd=distances.cpdag_shd,
        sid=distances.sid,
        ancestor_aid=distances.ancestor_aid,
        unavailable=distances.unavailable,
        counts=Counts(
            nodes=len(found.nodes),
            estimated_edges=estimated,
            true_edges=true,
            right=right,
            missing=missing,
            extra=extra,
            reversed=backwards,
            undirected=undirected,
            estimated_latents=len(latents),
            true_latents=len(found.matches) + len(found.unmatched),
        ),
        missing=_pairs(found.missing),
        extra=_pairs(found.extra),
        reversed=_pairs(found.reversed),
        undirected=_pairs(found.undirected),
        matches=dict(found.matches),
        missing_latents=dict(found.unmatched),
        extra_latents=tuple(name for name in latents if name not in found.matches),
        warnings=tuple(_warnings(found)),
    )


def _warnings(found: Comparison) -> Iterator[str]:
    """Two edge lists can never mismatch, so a different spelling would pass for a poor estimate."""
    columns = set(found.estimate.nodes).difference(found.latents)
    true_columns = set(found.truth.nodes).difference(found.latents)
    only_estimated, only_true = sorted(columns - true_columns), sorted(true_columns - columns)
    if columns and true_columns and columns.isdisjoint(true_columns):
        yield "The two edge lists share no name. Check that they spell their nodes alike."
    elif found.latents and only_estimated and only_true:
        yield (
            f"Only the estimate has {listed(only_estimated)}, and only the truth has"
            f" {listed(only_true)}. Each counts as an isolated column in the other edge list."
            " Check that the two spell their columns alike."
        )
    if found.unmatched and found.estimate.edges and not named_latents(found.estimate):
        yield (
            "The truth has latents and the estimate has none. Fit with --model latent, or name"
            f" the estimate's latents {latent_name(1)}, {latent_name(2)} and so on."
        )


def _pairs(edges: tuple[Edge, ...]) -> Pairs:
    """Sorted, so that the result does not depend on the order of a file's lines."""
    return tuple(sorted((edge.source, edge.target) for edge in edges))


# MERGED Rates of finding edges, all from one set of counts.


@dataclass(frozen=True)
class Rates:
    """`hits` of the `estimated` edges are among the `true` ones.

    A rate over no edges takes its best value: an empty estimate makes no false claim, and an
    empty truth leaves nothing to find.
    """

    hits: int
    estimated: int
    true: int

    @property
    def tpr(self) -> float:
        return self.hits / self.true if self.true else 1.0

    @property
    def precision(self) -> float:
        return self.hits / self.estimated if self.estimated else 1.0

    @property
    def fdr(self) -> float:
        return (self.estimated - self.hits) / self.estimated if self.estimated else 0.0

    @property
    def f1(self) -> float:
        total = self.estimated + self.true
        return 2 * self.hits / total if total else 1.0


# MERGED The share of columns that sit under the right first-layer latents.


def share_placed_right(found: Comparison) -> float | None:
    """A column is right if it has the same latent parents in both graphs, or none in either."""
    latents = set(found.latents)
    if not latents:
        return None
    columns = set(found.nodes) - latents

    def placements(graph: Graph) -> set[tuple[str, str]]:
        return {(e.source, e.target) for e in graph.edges if e.directed and e.source in latents}

    wrong = {child for _, child in placements(found.estimate) ^ placements(found.truth)}
    return len(columns - wrong) / len(columns) if columns else 1.0


# MERGED Distances that depend on what a graph implies, and that not every graph has.


@dataclass(frozen=True)
class Distances:
    """`unavailable` gives the reason for each distance that is None, by its name."""

    cpdag_shd: int | None
    sid: int | None
    ancestor_aid: int | None
    unavailable: dict[str, str]


@dataclass(frozen=True)
class _Structure:
    """A graph and its equivalence class. Each `not_` says why the graph is not that, if so."""

    marks: Marks
    completed: Marks
    not_in_a_class: str | None = None
    not_dag_or_cpdag: str | None = None
    not_dag: str | None = None


def measure_distances(found: Comparison) -> Distances:
    """gadjid panics on a graph that a distance is not defined for, so none reaches it."""
    nodes = found.nodes
    guess = _structure(found.estimate, nodes, "the estimate")
    true = _structure(found.truth, nodes, "the truth")
    # An effect of or on a latent that just one graph has is neither right nor wrong.
    spare = len(found.latents) - len(found.matches)
    unshared = f"only one of the graphs has {spare:,} of the latents" if spare else None
    reasons = {
        "cpdag_shd": guess.not_in_a_class or true.not_in_a_class,
        "sid": guess.not_dag or true.not_dag or unshared,
        "ancestor_aid": guess.not_dag_or_cpdag or true.not_dag_or_cpdag or unshared,
    }

    def wrong_effects(distance: Callable[..., tuple[float, int]]) -> int:
        if len(nodes) < 2:
            return 0
        return distance(true.marks, guess.marks, edge_direction="from row to column")[1]

    differs = guess.completed != true.completed
    return Distances(
        cpdag_shd=None if reasons["cpdag_shd"] else int(np.triu(differs | differs.T).sum()),
        sid=None if reasons["sid"] else wrong_effects(gadjid.sid),
        ancestor_aid=None if reasons["ancestor_aid"] else wrong_effects(gadjid.ancestor_aid),
        unavailable={name: reason for name, reason in reasons.items() if reason},
    )


def _structure(graph: Graph, nodes: tuple[str, ...], role: str) -> _Structure:
    marks = marks_of(graph, nodes)
    completed = cpdag(marks)
    if completed is None:
        reason = f"{role} {obstacle(marks, nodes)}"
        return _Structure(marks, marks, reason, reason, reason)
    if not (marks == LINE).any():
        return _Structure(marks, completed)
    reason = f"{role} has undirected edges"
    is_cpdag = np.array_equal(marks, completed)
    not_cpdag = None if is_cpdag else f"{reason} but is not a CPDAG"
    return _Structure(marks, completed, not_dag_or_cpdag=not_cpdag, not_dag=reason)
