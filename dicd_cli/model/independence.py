"""The dependences that a graph fails to explain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dicd_cli.arrays import Mask, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.moments import Moments
from dicd_cli.data.rescaling import normal_scores
from dicd_cli.data.sampling import even_sample
from dicd_cli.graph.algorithms import descendants
from dicd_cli.model.estimation import SAMPLE_ROWS
from dicd_cli.model.gaps import with_draws
from dicd_cli.model.latent import fit_latent_model
from dicd_cli.model.partial_correlations import (
    LEAST_IF_APPROXIMATE,
    IndependenceTest,
    correlation_p,
)
from dicd_cli.wording import HIDDEN_PREFIX

# The chance that a right graph gets any dependence listed, by Bonferroni's correction.
_LEVEL = 0.01


@dataclass(frozen=True)
class Dependence:
    """The correlation that is left between two columns, where the graph allows none."""

    first: str
    second: str
    given: tuple[str, ...]
    correlation: float
    p: float


def unexplained_among_columns(
    dataset: Dataset, adjacency: Mask, tests: Sequence[IndependenceTest]
) -> Iterator[Dependence]:
    """Given its parents, a column should be independent of all that it does not cause.

    One missing edge breaks many of these tests. So the strongest pair is reported and joined, and
    only the failures that survive that are left to report.
    """
    names, parents = dataset.columns, [np.flatnonzero(column) for column in adjacency.T]
    leads_to = descendants(adjacency) | np.eye(len(names), dtype=bool)
    testable = ~leads_to & ~adjacency.T  # row is child
    is_shown = [not each.baseline_of for each in dataset.schema]
    # A hidden cause may persist, and so follow any earlier value.
    exempt = {*dataset.given, *(x for x in names if dataset.lags and x.startswith(HIDDEN_PREFIX))}
    testable &= np.outer([name not in exempt for name in names], is_shown)
    level = _LEVEL / max(testable.sum(), 1)

    def failures(child: int, given: Places, among: Mask) -> dict[tuple[int, int], Dependence]:
        if not len(others := np.flatnonzero(among)):
            return {}
        own, test = tuple(names[x] for x in given.tolist() if is_shown[x]), tests[child]
        return {
            (child, other): Dependence(names[other], names[child], own, float(value), float(p))
            for other, value, p in zip(others.tolist(), *test.run(given, others), strict=True)
            if p < level and abs(value) >= test.least
        }

    first: dict[tuple[int, int], Dependence] = {}
    for child, own in enumerate(parents):
        first |= failures(child, own, testable[child])
    sizes, given, found = np.zeros(adjacency.shape), list(parents), first
    while True:
        for pair, dependence in found.items():
            sizes[pair] = abs(dependence.correlation)
        sizes[leads_to] = 0
        if not sizes.any():
            return
        child, other = map(int, np.unravel_index(sizes.argmax(), sizes.shape))
        yield first[child, other]
        given[child], sizes[child, other] = np.append(given[child], other), 0
        found, sizes[child] = failures(child, given[child], sizes[child] > 0), 0
        leads_to[leads_to[:, other]] |= leads_to[child]


def unexplained_by_latents(dataset: Dataset, adjacency: Mask) -> Iterator[Dependence]:
    """The correlations that a linear model with these latents cannot reproduce.

    They are those of normal scores, which straighten most of a link's bend.
    """
    rows = even_sample(dataset.environment_of_row, SAMPLE_ROWS)
    scores = normal_scores(dataset.values[rows].T).T
    moments = Moments.from_rows(scores, dataset.environment_of_row[rows])
    names, observed = dataset.columns, moments.pooled()
    implied = fit_latent_model(observed, adjacency).implied_covariances()[0]
    residuals = np.triu(observed - implied, 1).clip(-1, 1)
    shares = with_draws(dataset.seen_together / len(dataset.cells), 1) if dataset.has_gaps else 1
    p = correlation_p(residuals, moments.free_rows * shares - 1)
    level = _LEVEL / (len(names) * (len(names) - 1) / 2)
    pairs = np.argwhere((p < level) & (np.abs(residuals) >= LEAST_IF_APPROXIMATE)).tolist()
    for a, b in sorted(pairs, key=lambda pair: -abs(residuals[*pair])):
        yield Dependence(names[a], names[b], (), float(residuals[a, b]), float(p[a, b]))
