"""An estimate laid over the truth, edge by edge. Metrics and pictures both count from here."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import (
    Edge,
    Graph,
    assemble,
    edge_ends,
    latent_name,
    named_latents,
    refuse_bidirected,
)
from dicd_cli.graph.matching import match_latents
from dicd_cli.wording import listed

_EMPTY = Graph((), ())


@dataclass(frozen=True)
class Comparison:
    """Every pair of nodes that either graph joins is in exactly one of the five groups.

    `missing` holds the truth's edges, and the other four the estimate's. An edge is `undirected`
    when just one of the graphs gives it a direction; undirected in both, it is `right`.

    A true latent goes by the name of the estimated latent that it is matched with. `latents` holds
    those of both graphs, and `matches` gives a matched one's name in the truth. `unmatched` does
    so for the other true latents, which are renamed only if the estimate uses their names.
    `estimate` and `truth` are the two graphs under these names.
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


def compare(estimate: Graph, truth: Graph) -> Comparison:
    """Match columns by name and latents by their edges. A node an edge list lacks is isolated."""
    latents, true_latents = named_latents(estimate), _true_latents(estimate, truth)
    _check_names(estimate, truth, {*latents, *true_latents})
    estimate, truth = _assembled(estimate, "the estimate"), _assembled(truth, "the truth")

    matches = match_latents(estimate, truth, latents, true_latents)
    unmatched = _name_apart([n for n in true_latents if n not in matches.values()], estimate, truth)
    truth = _renamed(truth, {old: new for new, old in (matches | unmatched).items()})
    unseen = {edge_ends(edge): edge for edge in truth.edges}

    right, backwards, undirected, extra = [], [], [], []
    for edge in estimate.edges:
        true_edge = unseen.pop(edge_ends(edge), None)
        if true_edge is None:
            extra.append(edge)
        elif edge.marks != true_edge.marks:
            undirected.append(edge)
        elif edge.directed and edge.source != true_edge.source:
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


def _assembled(graph: Graph, label: str) -> Graph:
    """A graph built in Python has not been through a reader, and may hold a pair both ways."""
    refuse_bidirected(graph, "A comparison of two graphs")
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


def _renamed(graph: Graph, names: Mapping[str, str]) -> Graph:
    if not names:
        return graph
    new = {name: names.get(name, name) for name in graph.nodes}
    edges = (replace(e, source=new[e.source], target=new[e.target]) for e in graph.edges)
    return replace(graph, nodes=tuple(new.values()), edges=tuple(edges))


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
