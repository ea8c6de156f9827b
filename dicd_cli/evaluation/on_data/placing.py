"""A graph laid over a dataset's columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dicd_cli.errors import InputError
from dicd_cli.graphs.constraints import Mask
from dicd_cli.graphs.equivalence import ARROW, extension, marks_of, obstacle
from dicd_cli.graphs.graph import Graph
from dicd_cli.graphs.layers import latent_name, named_latents
from dicd_cli.tables.dataset import Dataset
from dicd_cli.wording import listed, suggestion


@dataclass(frozen=True, eq=False)
class Placed:
    """The nodes are the dataset's columns, and then the latents."""

    adjacency: Mask  # row is cause
    columns: int
    obstacle: str | None  # why no acyclic graph fits it; an undirected edge then fills both cells
    undirected: int

    @property
    def has_latents(self) -> bool:
        return len(self.adjacency) > self.columns

    @property
    def causal(self) -> list[bool]:
        """By column, whether its predictors are just its parents."""
        return [not column.any() for column in self.adjacency[self.columns :, : self.columns].T]

    @property
    def predictors(self) -> Mask:
        """(columns, columns). The other children of a latent stand in for it."""
        children = self.adjacency[self.columns :, : self.columns]
        parents = self.adjacency[: self.columns, : self.columns]
        return (parents | children.T @ children) & ~np.eye(self.columns, dtype=bool)


def measured_nodes(graph: Graph) -> list[str]:
    latents = set(named_latents(graph))
    return [name for name in graph.nodes if name not in latents]


def place_graph(graph: Graph, dataset: Dataset) -> Placed:
    """A column that the graph lacks is isolated."""
    _check_names(graph, dataset.columns, dataset.notes)
    nodes = (*dataset.columns, *named_latents(graph))
    marks = marks_of(graph, nodes)
    directed = extension(marks)
    return Placed(
        marks != 0 if directed is None else directed == ARROW,
        len(dataset.columns),
        obstacle(marks, nodes) if directed is None else None,
        sum(not edge.directed for edge in graph.edges),
    )


def _check_names(graph: Graph, columns: Sequence[str], notes: Sequence[str]) -> None:
    joined = {name for edge in graph.edges for name in (edge.source, edge.target)}
    absent = [name for name in measured_nodes(graph) if name in joined and name not in columns]
    if absent:
        why = [note for note in notes if listed(absent[:1]) in note]
        remedy = " ".join(why) or (
            f"{suggestion(absent[0], columns)} A hidden variable is named like {latent_name(1)},"
            " and a group of columns cannot be checked."
        )
        raise InputError(f"The graph has {listed(absent)}, which the table does not give. {remedy}")
