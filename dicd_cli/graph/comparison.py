"""An estimate laid over the truth, edge by edge. Metrics and pictures both count from here."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal

from dicd_cli.errors import InputError
from dicd_cli.graph.factors import correlation_notes, without_correlations
from dicd_cli.graph.graph import (
    Edge,
    Graph,
    assemble,
    edge_ends,
    latent_name,
    named_latents,
    renamed,
    without_bidirected,
)
from dicd_cli.graph.lags import earlier_values, folded, is_lagged, summary_graph, without_lags
from dicd_cli.graph.matching import match_latents
from dicd_cli.wording import listed

_EMPTY = Graph((), ())

Timing = Literal["lagged", "summary"]


@dataclass(frozen=True)
class Comparison:
    """Every pair of nodes that either graph joins is in exactly one of the five groups.

    `missing` holds the truth's edges, and the other four the estimate's. An edge is `undirected`
    when the two graphs give it different marks, short of opposite arrows: just one directs it, or
    just one has it bidirected. A pair with a bidirected edge and another counts once for each.

    A true latent goes by the name of the estimated latent that it is matched with. `latents` holds
    those of both graphs, and `matches` gives a matched one's name in the truth. `unmatched` does
    so for the other true latents, which are renamed only if the estimate uses their names.
    `estimate` and `truth` are the two graphs under these names.

    `compared_as` is "lagged" if both graphs are, and "summary" if they are compared as summary
    graphs. There a pair that either graph joins both ways counts once for each direction.
    """

    nodes: tuple[str, ...]
    right: tuple[Edge, ...]
    reversed: tuple[Edge, ...]
    undirected: tuple[Edge, ...]
    extra: tuple[Edge, ...]
    missing: tuple[Edge, ...]
    latents: tuple[str, ...] = ()
    matches: Mapping[str, str] = field(default_factory=dict)
    unmatched: Mapping[str, str] = field(default_factory=dict)
    estimate: Graph = field(default=_EMPTY, compare=False, repr=False)
    truth: Graph = field(default=_EMPTY, compare=False, repr=False)
    compared_as: Timing | None = None
    notes: tuple[str, ...] = ()


def compare(estimate: Graph, truth: Graph) -> Comparison:
    """Match columns by name and latents by their edges. A node an edge list lacks is isolated.

    Two lagged graphs share their earlier values. Beside a graph without lags, one is summarised.
    """
    if told := correlation_notes((estimate, truth), "compared"):
        found = compare(without_correlations(estimate), without_correlations(truth))
        return replace(found, notes=(*found.notes, *told))
    estimate, truth = _assembled(estimate, "the estimate"), _assembled(truth, "the truth")
    earlier = earlier_values(estimate) + earlier_values(truth)
    if is_lagged(estimate) and is_lagged(truth):
        widened = (
            replace(x, nodes=(*dict.fromkeys(x.nodes + earlier),)) for x in (estimate, truth)
        )
        return replace(_overlaid(*widened), compared_as="lagged")
    lagged, plain = (estimate, truth) if is_lagged(estimate) else (truth, estimate)
    # A graph without lags may still have a column named `x[t-1]`, which then matches by its name.
    if not is_lagged(lagged) or not set(earlier).isdisjoint(plain.nodes):
        return _overlaid(without_lags(estimate), without_lags(truth))

    self_edges = any(edge.source == edge.target for edge in plain.edges)
    note = (
        f"Only the {'estimate' if lagged is estimate else 'truth'} has lags, so its summary graph"
        " is compared: an arrow wherever one variable acts on another at any lag."
    )
    if not self_edges and any(x.source == x.target for x in map(folded, lagged.edges)):
        note += " Self-lags are left out, since the other graph has no self-edges."
    return replace(compare_summaries(estimate, truth, self_edges=self_edges), notes=(note,))


def compare_summaries(estimate: Graph, truth: Graph, *, self_edges: bool) -> Comparison:
    summaries = (summary_graph(graph, self_edges=self_edges) for graph in (estimate, truth))
    return replace(_overlaid(*summaries), compared_as="summary")


def _overlaid(estimate: Graph, truth: Graph) -> Comparison:
    latents, true_latents = named_latents(estimate), _true_latents(estimate, truth)
    _check_names(estimate, truth, {*latents, *true_latents})

    matches = match_latents(
        without_bidirected(estimate), without_bidirected(truth), latents, true_latents
    )
    unmatched = _name_apart([n for n in true_latents if n not in matches.values()], estimate, truth)
    truth = renamed(truth, {old: new for new, old in (matches | unmatched).items()})
    two_way = _two_way_pairs(estimate) | _two_way_pairs(truth)

    def place(edge: Edge) -> tuple[frozenset[str], str | None, bool]:
        is_two_way = edge_ends(edge) in two_way and not edge.bidirected
        return edge_ends(edge), edge.source if is_two_way else None, edge.bidirected

    unseen = {place(edge): edge for edge in truth.edges}
    # Like is matched with like first, and then a bidirected edge with what its pair has left.
    alike = [unseen.pop(place(edge), None) for edge in estimate.edges]

    right, backwards, undirected, extra = [], [], [], []
    for edge, true_edge in zip(estimate.edges, alike, strict=True):
        true_edge = true_edge or unseen.pop((edge_ends(edge), None, not edge.bidirected), None)
        if true_edge is None:
            extra.append(edge)
        elif _kind(edge) != _kind(true_edge):
            undirected.append(edge)
        elif (edge.directed or edge.circles == "o->") and edge.source != true_edge.source:
            backwards.append(edge)
        else:
            right.append(edge)
    return Comparison(
        nodes=tuple(dict.fromkeys(estimate.nodes + truth.nodes)),
        right=tuple(right),
        reversed=tuple(backwards),
        undirected=tuple(undirected),
        extra=tuple(extra),
        missing=tuple(unseen.values()),
        latents=(*latents, *unmatched),
        matches=matches,
        unmatched=unmatched,
        estimate=estimate,
        truth=truth,
    )


def _two_way_pairs(graph: Graph) -> set[frozenset[str]]:
    """Only a summary graph has any."""
    pairs = Counter(edge_ends(edge) for edge in graph.edges if not edge.bidirected)
    return {ends for ends, edges in pairs.items() if edges > 1}


def _kind(edge: Edge) -> object:
    """Two circles say as little of the direction as two tails."""
    return edge.marks, edge.circles == "o->"


def _assembled(graph: Graph, label: str) -> Graph:
    """A graph built in Python has not been through a reader, and may hold a pair both ways."""
    return assemble(graph.nodes, graph.edges, label, lists_all_nodes=graph.lists_all_nodes)


def _true_latents(estimate: Graph, truth: Graph) -> tuple[str, ...]:
    """Those named as latents and, if the estimate is latent, the causes that it lacks."""
    causes = {edge.source for edge in truth.edges if edge.directed and edge.source != edge.target}
    # A latent model that finds no latent leaves no edge. So may any other model, but then the
    # truth has measured causes, and one that the estimate lacks is misspelt or left out.
    found_none = (
        estimate.lists_all_nodes and not estimate.edges and causes.isdisjoint(estimate.nodes)
    )
    latents = set(named_latents(truth))
    if named_latents(estimate) or found_none:
        latents |= causes.difference(estimate.nodes)
    return tuple(name for name in truth.nodes if name in latents)


def _name_apart(latents: list[str], estimate: Graph, truth: Graph) -> dict[str, str]:
    """Each of these true latents, by a name that the estimate does not use."""
    taken = {*estimate.nodes, *truth.nodes}
    fresh = (name for name in map(latent_name, count(1)) if name not in taken)
    return {next(fresh) if name in estimate.nodes else name: name for name in latents}


def _check_names(estimate: Graph, truth: Graph, latents: Collection[str]) -> None:
    only_estimated = sorted(set(estimate.nodes).difference(truth.nodes, latents))
    only_true = sorted(set(truth.nodes).difference(estimate.nodes, latents))
    if (only_estimated and truth.lists_all_nodes) or (only_true and estimate.lists_all_nodes):
        # Both sides are listed, so that a misspelt name appears next to its twin.
        sides = [
            f"only the {side} has {listed(names)}"
            for side, names in (("estimate", only_estimated), ("truth", only_true))
            if names
        ]
        raise InputError(
            f"The graphs name different nodes: {'; '.join(sides)}. Nodes are matched by their"
            " exact names, so rename or remove these."
        )
