import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, simulate
from dicd_cli.graph.graph import named_latents


def draw(**choices):
    return simulate(model="latent", **({"rescale": False} | choices))


def pairs(drawn):
    return {(edge.source, edge.target) for edge in drawn.graph.edges}


def columns(drawn):
    return drawn.data.drop(columns="site")


@pytest.mark.parametrize(
    ("choices", "counts"),  # roots, latents, columns, nodes with two parents, isolated columns
    [
        ({}, (1, 4, 9, 0, 0)),
        ({"shape": 4}, (1, 1, 4, 0, 0)),
        ({"shape": (4, 3)}, (1, 5, 12, 0, 0)),
        ({"shape": "3, 3+2", "unrelated": 2}, (1, 4, 13, 2, 2)),
        ({"shape": "3,3+1,3"}, (1, 14, 30, 1, 0)),
        ({"shape": "3+1", "roots": 2}, (2, 2, 7, 1, 0)),
    ],
)
def test_the_shape_gives_the_counts(choices, counts):
    drawn = draw(rows=5, **choices)
    graph, latents = drawn.graph.to_networkx(), named_latents(drawn.graph)
    assert counts == (
        sum(graph.in_degree(latent) == 0 for latent in latents),
        len(latents),
        columns(drawn).shape[1],
        sum(degree == 2 for _, degree in graph.in_degree),
        nx.number_of_isolates(graph),
    )
    assert drawn.graph.nodes == (*columns(drawn), *latents)


@pytest.mark.parametrize("seed", range(3))
def test_condition_1_holds_with_unequal_fan_outs(seed):
    drawn = draw(shape="2-3+1,2+2,2-4+3", roots=2, unrelated=1, rows=5, seed=seed)
    graph, fan_outs = drawn.graph.to_networkx(), set()
    assert nx.is_directed_acyclic_graph(graph)
    for latent in named_latents(drawn.graph):
        fan_outs.add(sum(graph.in_degree(child) == 1 for child in graph[latent]))
        distances = nx.shortest_path_length(graph, latent)
        assert len({distances[name] for name in distances if name in drawn.data}) == 1
    assert fan_outs == {2, 3, 4}


def test_siblings_have_a_cross_covariance_of_rank_one_with_the_rest():
    drawn = draw(link="linear", shape="3,3+1", rows=20_000)
    graph, correlations = drawn.graph.to_networkx(), columns(drawn).corr()

    def second_singular_value(names):
        return np.linalg.svd(correlations.loc[names].drop(columns=names), compute_uv=False)[1]

    first, second = (
        [child for child in graph[latent] if graph.in_degree(child) == 1]
        for latent in ("latent:2", "latent:3")
    )
    assert second_singular_value(first) < 0.02
    assert second_singular_value([first[0], second[0]]) > 0.1


def test_linear_weights_are_coefficients_in_the_datas_units():
    drawn = draw(link="linear", shape="2,2", rows=20_000, rescale=True)
    weights = drawn.graph.to_adjacency()
    effects = pd.DataFrame(np.linalg.inv(np.eye(len(weights)) - weights), *weights.axes)
    left, right = (weights.loc[latent].abs().idxmax() for latent in ("latent:2", "latent:3"))
    expected = effects.loc["latent:1", left] * effects.loc["latent:1", right]
    assert drawn.data[left].cov(drawn.data[right]) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("link", "function"),
    [("linear", lambda x: x), ("leaky-relu", lambda x: max(x, x / 5)), ("tanh", np.tanh)],
)
@pytest.mark.parametrize("noise_at", ["before", "after"])
def test_a_column_spans_the_link_of_a_uniform_root_and_noise(link, function, noise_at):
    drawn = draw(shape=2, link=link, noise_at=noise_at, noise_size=0.5, rows=20_000)
    for edge in drawn.graph.edges:
        assert 1 <= abs(edge.weight) <= 2
        reach = abs(edge.weight) * 3**0.5
        ends = [
            function(sign * (reach + 0.5))
            if noise_at == "before"
            else function(sign * reach) + sign * 0.5
            for sign in (-1, 1)
        ]
        assert drawn.data[edge.target].agg(["min", "max"]).tolist() == pytest.approx(ends, abs=0.06)


@pytest.mark.parametrize("noise", ["uniform", "laplace"])
def test_the_noise_has_one_size_unless_it_is_uneven(noise):
    def sizes(**choices):
        drawn = draw(shape=8, link="linear", noise=noise, noise_size=30, rows=5000, **choices)
        return columns(drawn).std() * 3**0.5 / 30

    assert sizes().between(0.95, 1.05).all()
    uneven = sizes(uneven_noise=True)
    assert uneven.between(0.47, 2.1).all()
    assert uneven.max() > 1.5 * uneven.min()


def test_environments_differ_only_in_the_shifted_columns():
    plain = draw(shape="2,4")
    assert plain.data["site"].value_counts().tolist() == [1000, 1000]
    means = plain.data.groupby("site").mean()
    assert (means.diff().abs().max() < 0.15 * columns(plain).std()).all()

    offsets = columns(draw(shape="2,4", shift="mean")) - columns(plain)
    assert offsets.any().sum() == 4
    assert np.allclose(offsets.groupby(plain.data["site"]).std(), 0)

    changes = columns(draw(shape="2,4", shift="variance", shifted=0.25)) - columns(plain)
    assert (changes.groupby(plain.data["site"]).std() > 0).any().sum() == 2


def test_a_seeds_scm_does_not_depend_on_its_rows_or_functions():
    drawn = draw(shape="3,2-4+2", rows=1)
    assert draw(shape="3,2-4+2", rows=[7, 8, 9]).graph == drawn.graph
    other = draw(shape="3,2-4+2", link="tanh", noise="gumbel", uneven_noise=True, shift="mean")
    assert pairs(other) == pairs(drawn)


def test_names_do_not_tell_the_structure():
    assert pairs(draw(rows=1, seed=1)) != pairs(draw(rows=1, seed=2))


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"shape": "3,"}, "--shape takes"),
        ({"shape": []}, "--shape takes"),
        ({"shape": (3, 2.5)}, "--shape takes"),
        ({"shape": "3,1-4"}, "at least 2 pure children"),
        ({"shape": "5-2"}, "Write 2-5"),
        ({"shape": "3+1,3"}, "Use --roots 2"),
        ({"shape": "1000,1000,1000"}, "over 5,000 nodes"),
        ({"unrelated": 10**12}, "over 5,000 nodes"),
        ({"rows": 10**12}, "Lower --rows"),
        ({"environments": 10**12}, "Lower --rows or --environments"),
        ({"roots": 0}, "--roots must be"),
        ({"unrelated": -1}, "--unrelated must be"),
        ({"link": "relu"}, "--link cannot be"),
        ({"noise_at": "inside"}, "--noise-at cannot be"),
        ({"noise_size": 0}, "--noise-size must be"),
        ({"noise_size": 1e200}, "--noise-size is at most"),
        ({"shift": "hard"}, "--shift hard has no meaning"),
        ({"shifted": 0.5}, "--shifted needs --shift"),
        ({"shift": "mean", "environments": 1}, "in one environment"),
        ({"degree": 1, "graph": "sf", "mechanism": "sums"}, "--mechanism, --degree, --graph"),
        ({"preset": "toy"}, "implies --model linear"),
    ],
)
def test_bad_choices_name_their_flag(choices, message):
    with pytest.raises(InputError, match=message):
        draw(**choices)
