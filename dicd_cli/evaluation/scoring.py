"""Every metric of one estimate against one truth."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from dicd_cli.evaluation.distances import measure_distances
from dicd_cli.evaluation.placement import share_placed_right
from dicd_cli.evaluation.rates import Rates
from dicd_cli.graph.comparison import Comparison, compare
from dicd_cli.graph.graph import Edge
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
