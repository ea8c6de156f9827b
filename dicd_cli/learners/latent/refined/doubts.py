"""The choices in a layer that the data came close to making otherwise, or could not test."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.learners.latent.refined.cuts import noise_cut
from dicd_cli.learners.latent.refined.jacobian import Nodes
from dicd_cli.learners.latent.refined.layer import Layer
from dicd_cli.learners.latent.refined.merging import plan_merges, weigh_merge
from dicd_cli.learners.latent.refined.pairs import Pairs
from dicd_cli.learners.latent.refined.sharing import Sharing
from dicd_cli.wording import counted, listed, quoted

# A cost within this factor of its cut, on either side, is a close call.
_CLOSE = 1.5

# Another close call is a node whose cosine with a second factor is this share of its own.
_NEARLY_AS_NEAR = 0.85

Names = Sequence[str]


def find_doubts(nodes: Nodes, layer: Layer, names: Names, latents: Names) -> Iterator[str]:
    if layer.unforced is not None:
        found = counted(layer.unforced, "latent")
        yield f"Left to choose, the search puts {found} where --latents puts {len(latents)}."
    # Raised cuts say nothing of parts finer than the search's own: any two would seem close.
    finer = not layer.exact and (layer.unforced or len(latents)) < len(latents)
    if layer.cosines is not None:
        yield from _between_factors(layer, layer.cosines, names, latents)
    elif layer.pairs is not None and not finer:
        yield from _close_merges(layer, layer.pairs, names, latents)
        # These would blame single nodes for what --latents did.
        if layer.unforced is None:
            yield from _impure_children(layer, layer.pairs, names, latents)
            yield from _mixtures(nodes, layer, layer.pairs, latents)


def _between_factors(layer: Layer, cosines: Floats, names: Names, latents: Names) -> Iterator[str]:
    for own, cluster in enumerate(layer.clusters):
        for node in cluster:
            rival = int(np.where(np.arange(len(latents)) == own, -1, cosines[node]).argmax())
            if rival != own and cosines[node, rival] > _NEARLY_AS_NEAR * cosines[node, own]:
                yield (
                    f"{quoted(names[node])} is placed under {quoted(latents[own])}, and is about"
                    f" as near to {quoted(latents[rival])}."
                )


def _close_merges(layer: Layer, pairs: Pairs, names: Names, latents: Names) -> Iterator[str]:
    for (a, first), (b, second) in itertools.combinations(enumerate(layer.clusters), 2):
        merge = weigh_merge(pairs, first, second)
        if merge.cost < _CLOSE * layer.scale * merge.cut:
            yield f"{quoted(latents[a])} and {quoted(latents[b])} may be one latent."
    for latent, cluster in zip(latents, layer.clusters, strict=True):
        split = plan_merges(pairs.only(cluster))[-1]
        smaller = min(split.first, split.second, key=len)
        # The best of a large cluster's many splits comes within the factor by noise alone.
        least = max(split.cut / _CLOSE, noise_cut(pairs.freedom, len(cluster)))
        if len(smaller) > 1 and split.cost > layer.scale * least:
            apart = listed(names[cluster[place]] for place in smaller)
            yield f"{quoted(latent)} may be two latents, with {apart} under the second."


def _impure_children(layer: Layer, pairs: Pairs, names: Names, latents: Names) -> Iterator[str]:
    for latent, cluster in zip(latents, layer.clusters, strict=True):
        for node in cluster if len(cluster) > 2 else ():
            merge = weigh_merge(pairs, (node,), tuple(set(cluster) - {node}))
            if merge.cost > layer.scale * merge.cut:
                yield f"{quoted(names[node])} may have another cause beside {quoted(latent)}."
    for node, found in layer.shared.items():
        name, parents = quoted(names[node]), listed(latents[each] for each in found.parents)
        if not found.freedom:
            yield f"Too few other variables are left to test that {parents} explain {name}."
        elif found.statistic > layer.scale * found.cut:
            yield f"{name} is placed under {parents}, but more than that ties it to the others."


def _mixtures(nodes: Nodes, layer: Layer, pairs: Pairs, latents: Names) -> Iterator[str]:
    """Only pairs are tested: more children than that seldom mix two parents alike."""
    sharing = Sharing(nodes, pairs, layer.clusters)
    for place, cluster in enumerate(layer.clusters):
        others = [other for other in range(len(latents)) if other != place and len(cluster) == 2]
        if parents := sharing.as_mixture(place, others):
            yield (
                f"{quoted(latents[place])} may be no latent of its own: its children fit as well"
                f" under both of {listed(latents[each] for each in parents)}."
            )
