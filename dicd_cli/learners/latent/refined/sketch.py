"""A hierarchy from the correlations alone, for when the time limit leaves no room for rank tests.

With linear links, two siblings correlate at the product of their loadings. Divided by those, the
correlation is 1, and for any other pair it is that of their parents. So the nodes are clustered on
that, a layer at a time. Nothing is tested, and no node gets a second parent.
"""

from collections.abc import Mapping, Set

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.special import ndtri

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import even_sample
from dicd_cli.learners.contract import Fit
from dicd_cli.learners.latent.dependence import least_correlation
from dicd_cli.learners.latent.hierarchy import FEWEST_TESTABLE, LEAST_STRENGTH, Hierarchy, outline
from dicd_cli.learners.latent.ranks import quantiles, standardised

# The distances that are tried as the most between siblings. With straight links it is near 0, and
# curves raise it.
_CUTS = (0.03, 0.06, 0.1, 0.15, 0.23)

# Added to a silhouette's denominator. Tuned: without it, siblings split by their curves' shapes.
_SOFTENING = 0.15

_CELLS, _FEWEST_ROWS = 2_000_000, 1000  # of the sample, which bound the time
_NEAREST = 6  # nodes, from which a loading is estimated
_MOST_LOADING = 0.99


def sketch(dataset: Dataset, known: Mapping[str, Set[str]]) -> Fit:
    """Its weights are rough loadings. `known` are the user's names for latents."""
    rows = even_sample(
        dataset.environment_of_row, max(_CELLS // len(dataset.columns), _FEWEST_ROWS)
    )
    environments = dataset.environment_of_row[rows]
    # Normal scores straighten most curved links.
    scores = np.nan_to_num(ndtri(quantiles(dataset.cells[rows].T, environments)))
    scores = standardised(scores, environments)
    correlations, layers = scores @ scores.T / len(rows), []
    while len(loadings := _layer(correlations, len(rows) - len(dataset.environments))):
        layers.append(loadings)
        weights = loadings / (1 - loadings**2)  # Bartlett's
        among = weights @ correlations @ weights.T
        correlations = among / np.sqrt(np.outer(among.diagonal(), among.diagonal()))
    hierarchy = Hierarchy(dataset.columns, tuple(each != 0 for each in layers), known)
    graph = hierarchy.graph(layers)
    return Fit(graph, details={**outline(hierarchy, graph), "exact": False})


def _layer(correlations: Floats, rows: int) -> Floats:
    """(latents, nodes). Each latent rises with most of its children."""
    sizes = np.abs(correlations)
    np.fill_diagonal(sizes, 0)
    places = np.flatnonzero(sizes.max(axis=0) > least_correlation(len(sizes), rows))
    if not len(places):
        return np.empty((0, len(sizes)))
    sizes = sizes[np.ix_(places, places)]
    own = _loadings(sizes)
    nearness = sizes / np.outer(own, own)
    labels = _clusters(1 - nearness.clip(max=1))
    # A node that is left alone joins its nearest among those that are not.
    is_alone = np.bincount(labels)[labels] == 1
    labels[is_alone] = labels[np.where(is_alone, -1, nearness[is_alone]).argmax(axis=1)]

    found = np.zeros((len(np.unique(labels)), len(correlations)))
    for row, label in zip(found, dict.fromkeys(labels.tolist()), strict=True):
        members, loadings = places[labels == label], own[labels == label]
        signs = np.where(correlations[members[loadings.argmax()], members] < 0, -1, 1)
        row[members] = loadings * signs * (np.sign(signs.sum()) or 1)
    return found


def _clusters(distances: Floats) -> Places:
    """Each node's label, by average linkage. The cut is the one with the best mean silhouette."""
    np.fill_diagonal(distances, 0)
    if len(distances) < FEWEST_TESTABLE:
        return np.zeros(len(distances), np.intp)
    tree = linkage(squareform(distances, checks=False), "average")
    choices = (fcluster(tree, max(cut, tree[0, 2]), "distance") - 1 for cut in _CUTS)
    best: Places = max(choices, key=lambda labels: _silhouette(distances, labels))
    return best


def _silhouette(distances: Floats, labels: Places) -> float:
    """Rousseeuw's (1987), in which a node that is alone counts 0."""
    nodes, counts = np.arange(len(labels)), np.bincount(labels)
    means = np.add.reduceat(distances[labels.argsort()], counts.cumsum() - counts) / counts[:, None]
    own = means[labels, nodes] * counts[labels] / (counts[labels] - 1).clip(1)
    means[labels, nodes] = _CUTS[-1] if len(counts) == 1 else np.inf
    nearest = means.min(axis=0)
    widths = (nearest - own) / (np.maximum(nearest, own) + _SOFTENING)
    return float(np.mean(widths * (counts[labels] > 1)))


def _loadings(sizes: Floats) -> Floats:
    """Spearman's λ_i² = r_ij r_ik / r_jk, where j is a node's nearest and k are the next."""
    largest, count = sizes.max(axis=1), min(_NEAREST, len(sizes) - 1)
    if count < 2:
        return np.asarray(np.sqrt(largest).clip(max=_MOST_LOADING))
    nearest, others = sizes.argmax(axis=1)[:, None], np.argpartition(sizes, -count)[:, -count:]
    own = (np.take_along_axis(sizes, others, axis=1) * (others != nearest)).sum(axis=1)
    squares = largest * own / sizes[nearest, others].sum(axis=1).clip(LEAST_STRENGTH)
    return np.asarray(np.sqrt(squares.clip(largest**2)).clip(max=_MOST_LOADING))
