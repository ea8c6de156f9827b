"""The dependences that an acyclic graph rules out, and that the data has all the same."""

from collections.abc import Iterator, Sequence

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.moments import Moments
from dicd_cli.data.sampling import even_sample
from dicd_cli.data.steps import normal_scores
from dicd_cli.evaluation.on_data.result import Dependence
from dicd_cli.graph.algorithms import order_allowing
from dicd_cli.model.conditioning import Conditioner, Correlations, correlation_p
from dicd_cli.model.latent import fit_latent_model
from dicd_cli.model.regressions import SAMPLE_ROWS

# The chance that a right graph gets any dependence listed.
LEVEL = 0.01

# With enough rows everything is dependent. A curve, and a linear model of latents, only come near
# the true links, so their floor is higher. It is the usual one of factor analysis.
LEAST_CORRELATION = 0.05
LEAST_IF_APPROXIMATE = 0.1


def among_columns(
    names: Sequence[str], adjacency: Mask, conditioners: Sequence[Conditioner], least: float
) -> Iterator[Dependence]:
    """Given its parents, a column should be independent of all that it does not cause.

    One missing edge breaks many of these tests. So the strongest pair is reported and joined, and
    only the failures that survive that are left to report.
    """
    parents = [np.flatnonzero(column) for column in adjacency.T]
    leads_to = np.eye(len(names), dtype=bool)
    for node in reversed(order_allowing(adjacency, range(len(names)))):
        leads_to[node] |= leads_to[adjacency[node]].any(axis=0)
    testable = ~leads_to & ~adjacency.T  # row is child
    level = LEVEL / max(testable.sum(), 1)

    def failures(found: Correlations) -> Floats:
        sizes = np.abs(found.values)
        return np.where((found.p < level) & (sizes >= least), sizes, 0)

    first = [each.given(own) for each, own in zip(conditioners, parents, strict=True)]
    sizes = np.array([failures(found) for found in first]) * testable
    given = list(parents)
    while sizes.any():
        child, other = map(int, np.unravel_index(sizes.argmax(), sizes.shape))
        values, p = first[child]
        own = tuple(names[place] for place in parents[child].tolist())
        yield Dependence(names[other], names[child], own, float(values[other]), float(p[other]))
        given[child] = np.append(given[child], other)
        sizes[child] = failures(conditioners[child].given(given[child])) * (sizes[child] > 0)
        leads_to[leads_to[:, other]] |= leads_to[child]
        sizes[leads_to] = 0


def under_latents(dataset: Dataset, adjacency: Mask) -> Iterator[Dependence]:
    """The correlations that a linear model with these latents cannot reproduce.

    They are those of normal scores, which straighten most of a link's bend.
    """
    rows = even_sample(dataset.environment_of_row, SAMPLE_ROWS)
    scores = np.apply_along_axis(normal_scores, 0, dataset.values[rows])
    moments = Moments.from_rows(scores, dataset.environment_of_row[rows])
    names, observed = dataset.columns, moments.pooled()
    implied = fit_latent_model(observed, adjacency).implied_covariance()
    residuals = np.triu(observed - implied, 1).clip(-1, 1)
    p = correlation_p(residuals, moments.free_rows - 1)
    level = LEVEL / (len(names) * (len(names) - 1) / 2)
    pairs = np.argwhere((p < level) & (np.abs(residuals) >= LEAST_IF_APPROXIMATE)).tolist()
    for a, b in sorted(pairs, key=lambda pair: -abs(residuals[*pair])):
        yield Dependence(names[a], names[b], (), float(residuals[a, b]), float(p[a, b]))
