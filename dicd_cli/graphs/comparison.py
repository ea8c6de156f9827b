"""An estimate laid over the truth, edge by edge. Metrics and pictures both count from here."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dicd_cli.errors import InputError
from dicd_cli.graphs.assembly import assemble, edge_ends
from dicd_cli.graphs.graph import Edge, Graph
from dicd_cli.wording import listed


@dataclass(frozen=True)
class Comparison:
    """Every pair of nodes that either graph joins is in exactly one of the five groups.

    `missing` holds the truth's edges, and the other four the estimate's. An edge is `undirected`
    when just one of the graphs gives it a direction; undirected in both, it is `right`.

    A true latent goes by the name of the estimated latent that it is matched with. `latents` holds
    those of both graphs, and `matches` gives a matched one's name in the truth.
    """

    nodes: tuple[str, ...]
    right: tuple[Edge, ...]
    reversed: tuple[Edge, ...]
    undirected: tuple[Edge, ...]
    extra: tuple[Edge, ...]
    missing: tuple[Edge, ...]
    latents: tuple[str, ...] = ()
    matches: Mapping[str, str] = field(default_factory=dict)


def compare(estimate: Graph, truth: Graph) -> Comparison:
    """Match nodes by name. A node that an edge list lacks is isolated there."""
    _check_names(estimate, truth)
    # A graph built by hand has not been through a reader, and may hold a pair both ways.
    estimated = assemble(estimate.nodes, estimate.edges, "the estimate").edges
    unmatched = {edge_ends(e): e for e in assemble(truth.nodes, truth.edges, "the truth").edges}

    right, backwards, undirected, extra = [], [], [], []
    for edge in estimated:
        true_edge = unmatched.pop(edge_ends(edge), None)
        if true_edge is None:
            extra.append(edge)
        elif edge.directed != true_edge.directed:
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
        missing=tuple(unmatched.values()),
    )


def _check_names(estimate: Graph, truth: Graph) -> None:
    only_estimated = sorted(set(estimate.nodes) - set(truth.nodes))
    only_true = sorted(set(truth.nodes) - set(estimate.nodes))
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
