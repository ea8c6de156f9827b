"""More latents than the search found, by dividing the clusters that it did find."""

from collections.abc import Sequence

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.learners.latent.refined.factors import simple_structure
from dicd_cli.learners.latent.refined.merging import Cluster


def split_clusters(correlations: Floats, clusters: Sequence[Cluster], size: int) -> list[Cluster]:
    """`size` clusters of two nodes or more, or none if dividing cannot give so many.

    Each further part goes to the cluster that has the largest eigenvalue left.
    """
    if size <= len(clusters):
        return []
    blocks = [correlations[np.ix_(cluster, cluster)] for cluster in clusters]
    claims = [
        (eigenvalue, place)
        for place, block in enumerate(blocks)
        for eigenvalue in np.linalg.eigvalsh(block)[::-1][1 : len(block) // 2]
    ]
    granted = [place for _, place in sorted(claims, reverse=True)[: size - len(clusters)]]
    if len(clusters) + len(granted) < size:
        return []
    return sorted(
        tuple(cluster[member] for member in part)
        for place, (cluster, block) in enumerate(zip(clusters, blocks, strict=True))
        for part in simple_structure(block, 1 + granted.count(place))[0]
    )


def cohesion(correlations: Floats, clusters: Sequence[Cluster]) -> float:
    """The variance that the clusters' first principal components hold together."""
    return float(sum(np.linalg.eigvalsh(correlations[np.ix_(each, each)])[-1] for each in clusters))
