"""Every metric of an estimate against the true graph.

Most count edges. The CPDAG's SHD, the structural intervention distance (SID) and the ancestor
adjustment identification distance (AID) depend on what a graph implies, and not every graph has
them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import gadjid
import numpy as np

from dicd_cli.graph.algorithms import LINE, Marks, cpdag, marks_of, obstacle
from dicd_cli.graph.comparison import Comparison, Timing, compare, compare_summaries
from dicd_cli.graph.graph import (
    Edge,
    Graph,
    edge_ends,
    latent_name,
    named_latents,
    without_bidirected,
)
from dicd_cli.graph.lags import folded, variables_of
from dicd_cli.graph.transposition import Transpose, reversal_warnings
from dicd_cli.io.graphs.fields import BIDIRECTED, DIRECTED, UNDIRECTED, mark_of
from dicd_cli.io.graphs.json import Document
from dicd_cli.io.loading import GraphInput, GraphSource, load_pair
from dicd_cli.notes import messages
from dicd_cli.wording import listed

Pairs = tuple[tuple[str, str], ...]

_WRONG = ("missing", "extra", "reversed", "undirected")
_DISTANCES = ("cpdag_shd", "sid", "ancestor_aid")
# JSON has these keys only where they apply.
_OPTIONAL = ("compared_as", "between_variables", "summary", "marks")


@dataclass(frozen=True)
class Scores:
    shd: int
    tpr: float
    fdr: float
    precision: float
    f1: float

    @classmethod
    def of(cls, hits: int, estimated: int, true: int, shd: int = 0) -> "Scores":
        """`hits` of the `estimated` edges are among the `true` ones.

        A rate over no edges takes its best value: an empty estimate makes no false claim, and an
        empty truth leaves nothing to find.
        """
        return cls(
            shd,
            tpr=hits / true if true else 1.0,
            fdr=(estimated - hits) / estimated if estimated else 0.0,
            precision=hits / estimated if estimated else 1.0,
            f1=2 * hits / (estimated + true) if estimated + true else 1.0,
        )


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
class Evaluation(Scores, Document):
    """A missing, extra, reversed or undirected edge costs 1 in `shd`; only right ones are hits.

    A distance that these graphs do not have is None, and `unavailable` gives the reason by its
    name. Edges are (source, target): `missing` as the truth has them, the rest as the estimate.
    If not all in such a list are arrows, `marks` gives each one's mark under the list's name.

    `matches` gives the true latent for an estimated one, whose name it takes in the edges.
    `missing_latents` gives the other true latents, by their names in the edges. `placed_right` is
    the share of columns with the right latent parents, and None if neither graph has latents.

    `compared_as` is "lagged" if both graphs have lags, "summary" if just one does, and else None.
    Two lagged graphs also have the scores `between_variables`, which leave out the self-lags, and
    `summary`, which ignore the lags as well.
    """

    skeleton: Scores  # with the edges' directions ignored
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
    compared_as: Timing | None = None
    between_variables: Scores | None = None
    summary: Scores | None = None
    notes: tuple[str, ...] = ()
    marks: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {key: x for key, x in super().to_dict().items() if x or key not in _OPTIONAL}


def evaluate(
    estimate: GraphSource,
    truth: GraphSource,
    *,
    encoding: str | None = None,
    transpose: Transpose | None = None,
    min_strength: float | None = None,
) -> Evaluation:
    """Score an estimate against the true graph, matching columns by name, latents by edges.

    Each is a Graph, the result of `discover` or `simulate`, a run folder or a graph file.
    `transpose` names those whose matrix has the effect in its row, the estimate as "graph".
    `min_strength` leaves out the estimate's weaker edges first.
    """
    graphs = load_pair(GraphInput(estimate, truth), truth, encoding, transpose, min_strength)
    found = compare(*graphs)
    told = [*graphs[0].notes, *graphs[1].notes, *reversal_warnings(found, transpose)]
    between_variables = summary = None
    if found.compared_as == "lagged":
        between_variables = _scores(found, lambda edge: folded(edge).source != edge.target)
        summary = _scores(compare_summaries(*graphs, self_edges=False))
    right, missing, extra = len(found.right), len(found.missing), len(found.extra)
    backwards, undirected = len(found.reversed), len(found.undirected)
    shared = right + backwards + undirected
    estimated, true = shared + extra, shared + missing
    wrong = {name: _in_order(getattr(found, name)) for name in _WRONG}
    pairs: Any = {name: tuple((x.source, x.target) for x in wrong[name]) for name in wrong}
    distances, unavailable = _distances(found)
    latents = [name for name in found.latents if name not in found.unmatched]
    return Evaluation(
        **vars(_scores(found)),
        skeleton=_skeleton_scores(found),
        placed_right=_share_placed_right(found),
        cpdag_shd=distances.get("cpdag_shd"),
        sid=distances.get("sid"),
        ancestor_aid=distances.get("ancestor_aid"),
        unavailable=unavailable,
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
        **pairs,
        matches=dict(found.matches),
        missing_latents=dict(found.unmatched),
        extra_latents=tuple(name for name in latents if name not in found.matches),
        warnings=(*_warnings(found), *messages(told, warnings=True)),
        compared_as=found.compared_as,
        between_variables=between_variables,
        summary=summary,
        notes=(*messages(told, warnings=False), *found.notes),
        marks=_marks(found, wrong),
    )


def _scores(found: Comparison, counts: Callable[[Edge], bool] = lambda edge: True) -> Scores:
    groups = found.right, found.reversed + found.undirected, found.extra, found.missing
    right, wrong, extra, missing = (sum(map(counts, edges)) for edges in groups)
    return Scores.of(right, right + wrong + extra, right + wrong + missing, wrong + extra + missing)


def _marks(found: Comparison, wrong: dict[str, list[Edge]]) -> dict[str, tuple[str, ...]]:
    graphs = found.estimate, found.truth
    own, true = ({edge_ends(x) for x in graph.edges if x.bidirected} for graph in graphs)
    in_one = own ^ true
    marks = {name: tuple(map(mark_of, edges)) for name, edges in wrong.items()}
    marks["undirected"] = tuple(
        BIDIRECTED if edge_ends(x) in in_one else UNDIRECTED for x in wrong["undirected"]
    )
    return {name: each for name, each in marks.items() if set(each) - {DIRECTED}}


def _skeleton_scores(found: Comparison) -> Scores:
    """The two arrows of a pair in a summary graph are one link."""
    estimated, true = (set(map(edge_ends, x.edges)) for x in (found.estimate, found.truth))
    return Scores.of(len(estimated & true), len(estimated), len(true), len(estimated ^ true))


def _share_placed_right(found: Comparison) -> float | None:
    """A column is right if it has the same latent parents in both graphs, or none in either."""
    latents = set(found.latents)
    if not latents:
        return None
    columns = set(found.nodes) - latents

    def placements(graph: Graph) -> set[tuple[str, str]]:
        return {(e.source, e.target) for e in graph.edges if e.directed and e.source in latents}

    wrong = {child for _, child in placements(found.estimate) ^ placements(found.truth)}
    return len(columns - wrong) / len(columns) if columns else 1.0


def _distances(found: Comparison) -> tuple[dict[str, int], dict[str, str]]:
    """By name, the distances that these graphs have, and why they lack the others.

    gadjid panics on a graph that a distance is not defined for, so none reaches it.
    """
    guess, guess_class, reasons = _structure(found.estimate, found.nodes, "the estimate")
    true, true_class, true_reasons = _structure(found.truth, found.nodes, "the truth")
    reasons = true_reasons | reasons
    # An effect of or on a latent that just one graph has is neither right nor wrong.
    if spare := len(found.latents) - len(found.matches):
        unshared = f"only one of the graphs has {spare:,} of the latents"
        reasons = {"sid": unshared, "ancestor_aid": unshared} | reasons

    distances = {}
    if guess_class is not None and true_class is not None:
        differs = guess_class != true_class
        distances["cpdag_shd"] = int(np.triu(differs | differs.T).sum())
    for name, distance in (("sid", gadjid.sid), ("ancestor_aid", gadjid.ancestor_aid)):
        if name not in reasons:
            distances[name] = distance(true, guess, "from row to column")[1] if len(true) > 1 else 0
    return distances, {name: reasons[name] for name in _DISTANCES if name in reasons}


def _structure(
    graph: Graph, nodes: tuple[str, ...], role: str
) -> tuple[Marks, Marks | None, dict[str, str]]:
    """The graph's marks, its CPDAG, and the reason for each distance that it rules out."""
    marks = marks_of(without_bidirected(graph), nodes)
    if any(edge.bidirected or edge.circles == "o->" for edge in graph.edges):
        return marks, None, dict.fromkeys(_DISTANCES, f"{role} has edges for hidden causes")
    completed = cpdag(marks)
    if completed is None:
        return marks, None, dict.fromkeys(_DISTANCES, f"{role} {obstacle(marks, nodes)}")
    reasons = {}
    if (marks == LINE).any():
        reasons["sid"] = f"{role} has undirected edges"
        if not np.array_equal(marks, completed):
            reasons["ancestor_aid"] = f"{role} has undirected edges but is not a CPDAG"
    return marks, completed, reasons


def _warnings(found: Comparison) -> Iterator[str]:
    """Two edge lists can never mismatch, so a different spelling would pass for a poor estimate."""
    columns = set(variables_of(found.estimate)).difference(found.latents)
    true_columns = set(variables_of(found.truth)).difference(found.latents)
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


def _in_order(edges: Iterable[Edge]) -> list[Edge]:
    """So that the result does not depend on the order of a file's lines."""
    return sorted(edges, key=lambda edge: (edge.source, edge.target, edge.bidirected))
