"""A graph laid over the table that it is checked against."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dicd_cli.arrays import Mask
from dicd_cli.data.dataset import Dataset
from dicd_cli.errors import InputError
from dicd_cli.graph.algorithms import ARROW, LINE, extension, marks_of, obstacle
from dicd_cli.graph.baselines import with_baselines
from dicd_cli.graph.graph import (
    Edge,
    Graph,
    joined_nodes,
    latent_name,
    measured_nodes,
    named_latents,
    without_bidirected,
)
from dicd_cli.graph.lags import earlier_values
from dicd_cli.model.confounders import CONFOUNDED_KINDS, as_gaussian, with_confounders
from dicd_cli.model.factors.measurement import Measurement, measure
from dicd_cli.notes import Note, note
from dicd_cli.wording import listed, quoted, suggestion


@dataclass(frozen=True, eq=False)
class Placed:
    """A graph laid over a dataset. The nodes are its columns, and then the latents."""

    adjacency: Mask  # row is cause
    columns: int
    obstacle: str | None  # why no acyclic graph fits it; an undirected edge then fills both cells
    undirected: Mask  # the edges that were given no direction, in both of their cells
    bidirected: Mask  # likewise; none in a graph with latents, whose factor model fits them

    @property
    def has_latents(self) -> bool:
        return len(self.adjacency) > self.columns

    @property
    def causal(self) -> list[bool]:
        """By column, whether its predictors are known to be all of its causes."""
        doubtful = np.vstack([self.adjacency[self.columns :], self.undirected, self.bidirected])
        return [not column.any() for column in doubtful.T[: self.columns]]

    @property
    def predictors(self) -> Mask:
        """(columns, columns). The other children of a latent stand in for it."""
        children = self.adjacency[self.columns :, : self.columns]
        parents = self.adjacency[: self.columns, : self.columns]
        return (parents | children.T @ children) & ~np.eye(self.columns, dtype=bool)


def among_contrasts(graph: Graph, recorded: Dataset, dataset: Dataset) -> tuple[Graph, list[Note]]:
    """The part of a graph that the adjusted `dataset` can check, with the baselines' edges."""
    if not recorded.is_dependent:
        return graph, []
    joined = joined_nodes(graph)
    absent = set(recorded.variables).difference(dataset.variables)
    absent |= set(earlier_values(graph)) - joined
    edges = tuple(edge for edge in graph.edges if absent.isdisjoint((edge.source, edge.target)))
    own = replace(graph, nodes=tuple(x for x in graph.nodes if x not in absent), edges=edges)
    names = [name for name in graph.nodes if name in absent and name in joined]
    message = f"The edges at {listed(names)} are not checked: the time or the cluster fixes those."
    return with_baselines(own, dataset), [note("not-checked", message, names)] * bool(names)


def place_graph(graph: Graph, dataset: Dataset) -> Placed:
    """A column that the graph lacks is isolated.

    An arrow in the place of `o->` leaves the independences as they are (Zhang, 2008).
    """
    _check_names(graph, dataset)
    latents = named_latents(graph)
    nodes, plain = (*dataset.columns, *latents), without_bidirected(graph)
    arrows = tuple(Edge(x.source, x.target) if x.circles == "o->" else x for x in plain.edges)
    marks = marks_of(replace(plain, edges=arrows), nodes)
    directed = extension(marks)
    pairs = (Edge(x.source, x.target, directed=False) for x in graph.edges if x.bidirected)
    return Placed(
        marks != 0 if directed is None else directed == ARROW,
        len(dataset.columns),
        obstacle(marks, nodes) if directed is None else None,
        marks_of(plain, nodes) == LINE,
        marks_of(Graph(nodes, () if latents else tuple(pairs)), nodes) == LINE,
    )


def factor_model(graph: Graph, placed: Placed, dataset: Dataset) -> Measurement | str:
    """Of a graph with latents, or else the reason why it has none."""
    if placed.obstacle:
        return f"the graph {placed.obstacle}"
    if not placed.adjacency[placed.columns :, : placed.columns].any():
        return "no latent has a column below it"
    whole = as_placed(graph, placed, dataset)
    joined = joined_nodes(whole)
    if nominal := [x.name for x in dataset.schema if x.kind == "nominal" and x.name in joined]:
        return f"a model of latents takes no nominal variable, such as {quoted(nominal[0])}"
    return measure(whole, dataset)


def as_placed(graph: Graph, placed: Placed, dataset: Dataset) -> Graph:
    """With the directions that its undirected edges were given, and with its correlations."""
    directed = Graph.from_weights(
        (*dataset.columns, *named_latents(graph)), placed.adjacency.astype(float)
    )
    return replace(directed, edges=(*directed.edges, *(x for x in graph.edges if x.bidirected)))


def with_hidden_causes(
    graph: Graph, hidden: Sequence[Edge], dataset: Dataset
) -> tuple[Dataset, Placed]:
    """Fit the sources of the `hidden` edges afresh, and add a column of draws for each."""
    causes = tuple(dict.fromkeys(edge.source for edge in hidden))
    _check_names(Graph(graph.nodes, tuple(hidden)), dataset)
    _check_hidden(hidden, dataset)
    joint = Graph((*graph.nodes, *causes), (*graph.edges, *hidden))
    parents: dict[str, list[str]] = {name: [] for name in (*dataset.columns, *causes)}
    for edge in joint.edges:
        parents[edge.target].append(edge.source)
    completed = with_confounders(as_gaussian(dataset, {edge.target for edge in hidden}), parents)
    return completed, place_graph(joint, completed)


def _check_hidden(hidden: Sequence[Edge], dataset: Dataset) -> None:
    kinds = {each.name: each.kind for each in dataset.schema}
    for cause, name in ((edge.source, edge.target) for edge in hidden):
        if cause in kinds:
            raise InputError(
                f"The table's column {quoted(cause)} has the name of one of the run's hidden"
                " causes. Leave it out with --exclude."
            )
        if kinds[name] not in CONFOUNDED_KINDS:
            raise InputError(
                f"{quoted(name)} is {kinds[name]} in this table, but the run's {cause} acts only on"
                " continuous variables and counts. Give its kind in the run with --type."
            )


def _check_names(graph: Graph, dataset: Dataset) -> None:
    known = [*dataset.columns, *dataset.left_out]
    if absent := [name for name in measured_nodes(graph) if name not in known]:
        raise InputError(
            f"The graph has {listed(absent)}, which the table does not."
            f" {suggestion(absent[0], known)} A hidden variable is named like"
            f" {latent_name(1)}, and a group of columns cannot be checked."
        )
    for name in (end for edge in graph.edges for end in (edge.source, edge.target)):
        if reason := dataset.left_out.get(name):
            raise InputError(
                f"The graph has an edge at {quoted(name)}, which is left out: {reason}."
            )
