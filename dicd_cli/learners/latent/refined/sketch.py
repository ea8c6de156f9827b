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

from dicd_cli.arrays import Floats
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import even_sample
from dicd_cli.learners.contract import Fit
from dicd_cli.learners.latent.dependence import least_correlation
from dicd_cli.learners.latent.hierarchy import FEWEST_TESTABLE, LEAST_STRENGTH, Hierarchy, outline
from dicd_cli.learners.latent.ranks import quantiles, standardised

# Nodes are siblings if their parents would correlate so much. Tuned: curves keep it under 1.
_ONE_PARENT = 0.77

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
    tree = linkage(squareform(1 - nearness.clip(max=1), checks=False), "average")
    cut = 1 if len(places) < FEWEST_TESTABLE else max(1 - _ONE_PARENT, tree[0, 2])
    labels = fcluster(tree, cut, "distance")
    # A node that is left alone joins its nearest among those that are not.
    is_alone = np.bincount(labels)[labels] == 1
    labels[is_alone] = labels[np.where(is_alone, -1, nearness[is_alone]).argmax(axis=1)]

    found = np.zeros((len(np.unique(labels)), len(correlations)))
    for row, label in zip(found, dict.fromkeys(labels.tolist()), strict=True):
        members, loadings = places[labels == label], own[labels == label]
        signs = np.where(correlations[members[loadings.argmax()], members] < 0, -1, 1)
        row[members] = loadings * signs * (np.sign(signs.sum()) or 1)
    return found


def _loadings(sizes: Floats) -> Floats:
    """Spearman's λ_i² = r_ij r_ik / r_jk, where j is a node's nearest and k are the next."""
    largest, count = sizes.max(axis=1), min(_NEAREST, len(sizes) - 1)
    if count < 2:
        return np.asarray(np.sqrt(largest).clip(max=_MOST_LOADING))
    nearest, others = sizes.argmax(axis=1)[:, None], np.argpartition(sizes, -count)[:, -count:]
    own = (np.take_along_axis(sizes, others, axis=1) * (others != nearest)).sum(axis=1)
    squares = largest * own / sizes[nearest, others].sum(axis=1).clip(LEAST_STRENGTH)
    return np.asarray(np.sqrt(squares.clip(largest**2)).clip(max=_MOST_LOADING))
