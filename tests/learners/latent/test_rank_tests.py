import itertools

import numpy as np
import pytest
from scipy import stats

from dicd_cli.learners.latent.dependence import find_dependent
from dicd_cli.learners.latent.ranks import quantiles, standardised
from dicd_cli.learners.latent.refined import rank_tests
from dicd_cli.learners.latent.refined.clustering import Dendrogram, weigh_merge
from dicd_cli.learners.latent.refined.rank_tests import Nodes, Pairs, critical_value


def ranked(*columns):
    return Nodes.of(standardised(quantiles(np.array(columns))), len(columns[0]) - 1)


def leaky(values):
    return np.maximum(values, 0.2 * values)


def test_ranks_are_scipys_within_each_environment():
    rng = np.random.default_rng(0)
    values, site = rng.integers(5, size=(3, 40)).astype(float), rng.integers(3, size=40)
    for own in (site == each for each in range(3)):
        expected = (stats.rankdata(values[:, own], axis=1) - 0.5) / own.sum()
        np.testing.assert_allclose(quantiles(values, site)[:, own], expected)


def test_the_linear_statistic_is_bartletts_of_the_last_canonical_correlation():
    nodes = ranked(*np.random.default_rng(0).normal(size=(6, 200)).cumsum(0))
    first, second = (np.linalg.qr(nodes.values[part].T)[0] for part in (slice(2), slice(2, 6)))
    least = np.linalg.svd(first.T @ second)[1][-1]
    found = rank_tests.linear_statistics(nodes, np.array([[0, 1]]), np.array([[2, 3, 4, 5]]))
    assert found[0] == pytest.approx(-(199 - 2) * np.log(1 - least**2), rel=1e-4)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_the_normal_is_at_right_angles_to_every_tangent(rank):
    slopes = np.random.default_rng(0).normal(size=(2, rank + 1, rank, 5))
    normal = rank_tests._normal(slopes)
    np.testing.assert_allclose(np.einsum("ptn,ptrn->prn", normal, slopes), 0, atol=1e-12)
    volumes = np.linalg.det(np.einsum("ptrn,ptsn->pnrs", slopes, slopes))
    np.testing.assert_allclose((normal**2).sum(1), volumes)


def test_siblings_get_a_chi_square_even_where_a_linear_test_rejects_them():
    found = []
    for rng in map(np.random.default_rng, range(60)):
        latent = rng.uniform(-1.7, 1.7, 1000)
        nodes = ranked(*(leaky(w * latent) + rng.uniform(-1, 1, 1000) for w in (2, -2) * 3))
        test = nodes, np.array([[0, 1]]), np.array([[2, 3, 4, 5]])
        found.append(
            (rank_tests.nonlinear_statistics(*test)[0], rank_tests.linear_statistics(*test)[0])
        )
    nonlinear, linear = np.array(found).T
    assert 2 < nonlinear.mean() < 4.5 and nonlinear.max() < critical_value(3, 2000)
    assert linear.min() > critical_value(3, 2000)


def test_a_shared_child_has_rank_two_and_not_one():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=2000) + 0.6 * rng.normal(size=(2, 2000))
    nodes = ranked(*(np.tanh(z) + 0.3 * rng.normal(size=2000) for z in (a + b, a, b, a, b, a, b)))
    one, two = (
        rank_tests.nonlinear_statistics(nodes, np.array([targets]), np.array([[3, 4, 5, 6]]))[0]
        for targets in ([0, 1], [0, 1, 2])
    )
    assert one > 3 * critical_value(3, 2000) and two < critical_value(2, 2000)


def test_each_planned_merge_is_the_cheapest_by_the_direct_formula():
    rng = np.random.default_rng(0)
    upper = np.triu(rng.uniform(1, 50, (7, 7)), 1)
    pairs, clusters = Pairs(upper + upper.T, 4, 500, rng.uniform(0.2, 3, 7)), set(zip(range(7)))
    for merge in Dendrogram(pairs).merges:
        costs = [weigh_merge(pairs, *two).cost for two in itertools.combinations(clusters, 2)]
        assert merge.cost == pytest.approx(min(costs))
        clusters ^= {merge.first, merge.second, tuple(sorted(merge.first + merge.second))}


def test_siblings_in_a_wide_table_still_get_a_chi_square():
    rng = np.random.default_rng(0)
    latents = rng.normal(size=400) + rng.normal(size=(12, 400))
    nodes = ranked(*(latents.repeat(10, axis=0) + rng.normal(size=(120, 400))))
    targets = np.arange(120).reshape(-1, 2)
    others = nodes.neighbours(targets)
    assert rank_tests.linear_statistics(nodes, targets, others).mean() < 1.2 * (others.shape[1] - 1)


@pytest.mark.parametrize(("rows", "columns", "sites"), [(50, 12, 1), (60, 100, 1), (80, 30, 10)])
def test_few_rows_of_noise_are_independent_whatever_their_tails(rows, columns, sites):
    rng, site, alarms = np.random.default_rng(0), np.arange(rows) % sites, 0
    for _ in range(10):
        normal = rng.normal(size=(columns, rows))
        shared_size = normal * np.exp(rng.normal(size=rows))
        for noise in (normal, rng.standard_t(1, normal.shape), shared_size, normal > 1):
            values = standardised(quantiles(noise + site, site), site)
            alarms += find_dependent(values, rows - sites).any()
    assert alarms == 0


def test_a_u_shape_is_dependence_but_a_shared_scale_or_a_rare_coincidence_is_not():
    rng = np.random.default_rng(0)
    a, b, c, d = rng.normal(size=(4, 3000))
    scale, rare = rng.choice([1, 5], 3000), np.arange(3000) < 2
    nodes = ranked(a, a**2 + b, scale * c, scale * d, rare, np.roll(rare, 1))
    assert find_dependent(nodes.values, 2999).tolist() == [True] * 2 + [False] * 4


@pytest.mark.parametrize("dispersion", [1, 6])
def test_overdispersed_merges_are_accepted_up_to_the_first_gap(dispersion):
    siblings = np.kron(np.eye(2), np.ones((4, 4))) > 0
    statistics = np.where(siblings, 5.0, 200.0) * dispersion * (1 - np.eye(8))
    tree = Dendrogram(Pairs(statistics, 5, 500, np.ones(8)))
    inflation = tree.inflation_at_first_gap(1)
    assert tree.is_overdispersed() == (inflation > 1) == (dispersion > 1)
    assert tree.reassigned(tree.accepted(inflation), inflation) == [(0, 1, 2, 3), (4, 5, 6, 7)]
