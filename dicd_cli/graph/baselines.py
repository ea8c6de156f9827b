"""The edges from baselines, which no one is shown. `data/baselines.py` says what those are."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from dicd_cli.data.dataset import Dataset
from dicd_cli.graph.constraints import Constraints
from dicd_cli.graph.graph import Edge, Graph


def _baselines(dataset: Dataset) -> dict[str, list[str]]:
    found = defaultdict(list)
    for each in dataset.schema:
        if each.baseline_of:
            found[each.baseline_of].append(each.name)
    return dict(found)


def with_baselines(graph: Graph, dataset: Dataset) -> Graph:
    """Each is a parent of its variable, unless that is only given, and of all that it causes."""
    baselines = _baselines(dataset)
    pairs = [(name, name) for name in baselines if name not in dataset.given]
    pairs += [(edge.source, edge.target) for edge in graph.edges if edge.source in baselines]
    edges = (Edge(each, target) for source, target in pairs for each in baselines[source])
    return replace(graph, edges=(*graph.edges, *edges))


def without_baselines(graph: Graph, dataset: Dataset) -> Graph:
    """Their nodes stay."""
    names = {each.name for each in dataset.schema if each.baseline_of}
    return replace(graph, edges=tuple(edge for edge in graph.edges if edge.source not in names))


def for_contrasts(constraints: Constraints, dataset: Dataset) -> Constraints:
    """For an adjusted dataset, from those of the recorded one."""
    own = [each.name for each in dataset.schema if not each.baseline_of]
    baselines = [each for each in dataset.schema if each.baseline_of]
    constraints = constraints.among(own)
    if not baselines:
        return constraints
    is_owner = np.array([[x.baseline_of == name for name in own] for x in baselines])
    forbidden = np.broadcast_to(constraints.is_given, is_owner.shape)
    return constraints.with_given([x.name for x in baselines], forbidden, is_owner & ~forbidden)
