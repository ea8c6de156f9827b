"""A latent's stand-in for the search of the layer above: the weighted sum of its pure children.

It is a noisy child of that latent and of no other, so the lemmas apply to it as to a column.
"""

from collections.abc import Sequence

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.learners.latent.refined.jacobian import Nodes
from dicd_cli.learners.latent.refined.merging import Cluster
from dicd_cli.learners.latent.refined.pairs import measure_signals


def score_clusters(nodes: Nodes, clusters: Sequence[Cluster]) -> Floats:
    """(clusters, rows), standardised."""
    signals = measure_signals(nodes)
    weights = np.zeros((len(clusters), len(signals)))
    for row, cluster in zip(weights, map(list, clusters), strict=True):
        signs = np.sign(np.linalg.eigh(nodes.correlations[np.ix_(cluster, cluster)])[1][:, -1])
        # Bartlett's weights: a loading over its unique variance.
        row[cluster] = signs * np.sqrt(signals[cluster] * (1 + signals[cluster]))
    scores: Floats = weights @ nodes.values
    scores /= scores.std(1, keepdims=True)
    return scores
