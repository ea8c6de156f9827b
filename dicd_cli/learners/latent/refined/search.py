"""The rank search: one layer after another, from the columns up."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.learners.latent.columns import quantiles, standardised
from dicd_cli.learners.latent.dependence import are_correlated, find_dependent
from dicd_cli.learners.latent.hierarchy import Hierarchy
from dicd_cli.learners.latent.refined.doubts import find_doubts
from dicd_cli.learners.latent.refined.jacobian import Nodes
from dicd_cli.learners.latent.refined.layer import Layer, find_layer
from dicd_cli.learners.latent.refined.pairs import Tick
from dicd_cli.learners.latent.refined.scores import score_clusters
from dicd_cli.wording import listed

# Past this many rows the curve's error sets the cuts, and more rows would add only time.
MOST_ROWS = 10_000

# The chance that a node with no parent is placed on its second test, against the scores.
_FALSE_PLACINGS = 0.005


class Structure(NamedTuple):
    hierarchy: Hierarchy
    layers: list[Layer]
    doubts: list[str]


def search(
    columns: tuple[str, ...], ranks: Floats, free_rows: int, sizes: Sequence[int], tick: Tick
) -> Structure:
    """`ranks` is (columns, rows), the rows in random order. `sizes` fixes the lowest layers."""
    hierarchy, doubts = Hierarchy(columns), []
    layers: list[Layer] = []
    one_group = np.zeros(ranks.shape[1], np.intp)
    while len(ranks) > 1:
        values = standardised(ranks)
        names = hierarchy.names(len(layers))
        size = sizes[len(layers)] if len(layers) < len(sizes) else None
        below = layers[-1] if layers else None
        places = dependent = np.flatnonzero(find_dependent(values, free_rows))
        if size is not None and 2 * size > len(dependent):
            unrelated = [name for place, name in enumerate(names) if place not in dependent]
            doubts.append(f"Only --latents gives a parent to {listed(unrelated)}.")
            places = np.arange(len(values))
        if not len(places):
            break
        nodes = Nodes.of(values[places], free_rows)
        layer = find_layer(nodes, size, below, tick)
        if len(places) > len(dependent):
            unforced = _count_latents(Nodes.of(values[dependent], free_rows), below, tick)
            layer = replace(layer, unforced=unforced)
        scores = score_clusters(nodes, layer.clusters)
        mask = _mask(layer, places, len(values))
        _place_weak_nodes(mask, values, scores, free_rows)

        hierarchy = replace(hierarchy, masks=(*hierarchy.masks, mask))
        layers.append(layer)
        latents = hierarchy.names(len(layers))
        doubts += find_doubts(nodes, layer, [names[place] for place in places], latents)
        ranks = quantiles(scores, one_group)
    return Structure(hierarchy, layers, doubts)


def _count_latents(nodes: Nodes, below: Layer | None, tick: Tick) -> int:
    return len(find_layer(nodes, None, below, tick).clusters) if len(nodes.values) else 0


def _mask(layer: Layer, places: Places, nodes: int) -> Mask:
    mask = np.zeros((len(layer.clusters), nodes), bool)
    for row, cluster in zip(mask, layer.clusters, strict=True):
        row[places[list(cluster)]] = True
    for node, parentage in layer.shared.items():
        mask[parentage.parents, places[node]] = True
    return mask


def _place_weak_nodes(mask: Mask, values: Floats, scores: Floats, free_rows: int) -> None:
    """A node may correlate clearly with no single other, and yet with a latent's score."""
    weak = np.flatnonzero(~mask.any(0))
    if len(weak):
        found = weak[are_correlated(values[weak], scores, free_rows, _FALSE_PLACINGS).any(1)]
        mask[np.abs(scores @ values[found].T).argmax(0), found] = True
