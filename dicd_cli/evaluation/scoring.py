"""Every metric of one estimate against one truth."""

from dataclasses import asdict, dataclass
from typing import Any

from dicd_cli.evaluation.distances import measure_distances
from dicd_cli.evaluation.rates import Rates
from dicd_cli.graphs.comparison import compare
from dicd_cli.graphs.formats.json_graph import FORMAT_VERSION
from dicd_cli.graphs.graph import Edge
from dicd_cli.graphs.loading import GraphSource, load_pair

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
    """

    shd: int
    tpr: float
    fdr: float
    precision: float
    f1: float
    skeleton: Skeleton
    cpdag_shd: int | None
    sid: int | None
    ancestor_aid: int | None
    unavailable: dict[str, str]
    counts: Counts
    missing: Pairs
    extra: Pairs
    reversed: Pairs
    undirected: Pairs
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `dicd evaluate --format json` prints."""
        lists = {key: [list(pair) for pair in getattr(self, key)] for key in EDGE_LISTS}
        warnings = list(self.warnings)
        return {"format_version": FORMAT_VERSION, **asdict(self), **lists, "warnings": warnings}


def evaluate(estimate: GraphSource, truth: GraphSource) -> Evaluation:
    """Score an estimate against the true graph, matching nodes by name.

    Each is a Graph, the result of `discover` or `simulate`, a run folder or a graph file.
    """
    estimate, truth = load_pair(estimate, truth)
    found = compare(estimate, truth)
    right, missing, extra = len(found.right), len(found.missing), len(found.extra)
    backwards, undirected = len(found.reversed), len(found.undirected)
    shared = right + backwards + undirected
    estimated, true = shared + extra, shared + missing
    arrows, skeleton = Rates(right, estimated, true), Rates(shared, estimated, true)
    distances = measure_distances(estimate, truth, found.nodes)

    # Two edge lists can never mismatch, so a different spelling would pass for a poor estimate.
    disjoint = estimate.nodes and truth.nodes and set(estimate.nodes).isdisjoint(truth.nodes)
    warning = "The two edge lists share no name. Check that they spell their nodes alike."
    return Evaluation(
        shd=missing + extra + backwards + undirected,
        tpr=arrows.tpr,
        fdr=arrows.fdr,
        precision=arrows.precision,
        f1=arrows.f1,
        skeleton=Skeleton(
            missing + extra, skeleton.tpr, skeleton.fdr, skeleton.precision, skeleton.f1
        ),
        cpdag_shd=distances.cpdag_shd,
        sid=distances.sid,
        ancestor_aid=distances.ancestor_aid,
        unavailable=distances.unavailable,
        counts=Counts(
            len(found.nodes), estimated, true, right, missing, extra, backwards, undirected
        ),
        missing=_pairs(found.missing),
        extra=_pairs(found.extra),
        reversed=_pairs(found.reversed),
        undirected=_pairs(found.undirected),
        warnings=(warning,) if disjoint else (),
    )


def _pairs(edges: tuple[Edge, ...]) -> Pairs:
    """Sorted, so that the result does not depend on the order of a file's lines."""
    return tuple(sorted((edge.source, edge.target) for edge in edges))
