"""Hard masks: where the restarts begin, and how learned ones are made to obey Condition 1."""

import itertools
from collections.abc import Sequence

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.learners.latent.hierarchy import pure_children

_DRAWS_FOR_EACH_TREE = 8


def random_trees(sizes: Sequence[int], count: int, rng: np.random.Generator) -> list[list[Mask]]:
    """Each layer dealt out evenly to the one above. They differ, as far as the sizes allow."""
    drawn = (
        [rng.permutation(n) % p == np.arange(p)[:, None] for n, p in itertools.pairwise(sizes)]
        for _ in range(_DRAWS_FOR_EACH_TREE * count)
    )
    distinct = {fingerprint(tree): tree for tree in drawn}
    return list(itertools.islice(itertools.cycle(distinct.values()), count))


def repair(probabilities: Sequence[Floats]) -> list[Mask]:
    """From the columns up, since a latent with no children cannot count as a child."""
    masks: list[Mask] = []
    present = np.ones(probabilities[0].shape[1], bool)
    for layer in probabilities:
        masks.append(_repair_layer(layer * present))
        present = masks[-1].sum(1) > 0
    return masks


def _repair_layer(probabilities: Floats) -> Mask:
    """A latent keeps for itself the likeliest child that it shares, or else hands its child on."""
    mask: Mask = probabilities > 0.5
    while len(short := np.flatnonzero(mask.any(1) & (pure_children(mask).sum(1) < 2))):
        latent = short[pure_children(mask)[short].sum(1).argmax()]
        if mask[latent].sum() >= 2:
            shared = np.flatnonzero(mask[latent] & (mask.sum(0) > 1))
            mask[:, shared[probabilities[latent, shared].argmax()]] = np.arange(len(mask)) == latent
        else:
            orphans = np.flatnonzero(pure_children(mask)[latent])
            mask[latent] = False
            if len(left := np.flatnonzero(mask.any(1))):
                mask[left[probabilities[np.ix_(left, orphans)].argmax(0)], orphans] = True
    return mask


def compact(masks: Sequence[Mask]) -> tuple[tuple[Mask, ...], list[Places]]:
    """Only the latents that have children, in the order of their first pure child.

    The places say where those were, for the columns and then for each layer that is left.
    """
    kept, used = [], [np.arange(masks[0].shape[1])]
    for mask in filter(np.any, masks):
        mask = mask[:, used[-1]]
        latents = np.flatnonzero(mask.any(1))
        used.append(latents[pure_children(mask)[latents].argmax(1).argsort()])
        kept.append(mask[used[-1]])
    return tuple(kept), used


def fingerprint(masks: Sequence[Mask]) -> tuple[bytes, ...]:
    """The same for masks that differ only in the order of their latents."""
    return tuple(mask.tobytes() for mask in compact(masks)[0])
