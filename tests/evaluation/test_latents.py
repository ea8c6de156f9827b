import json

import pytest

from dicd_cli import evaluate
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph


def graph(text, columns=None):
    """Families such as `1>ab`, where a digit is a named latent. With no columns, an edge list."""

    def name(letter):
        return f"latent:{letter}" if letter.isdigit() else letter

    edges = [Edge(name(family[0]), name(child)) for family in text.split() for child in family[2:]]
    ends = (end for edge in edges for end in (edge.source, edge.target))
    return Graph(tuple(dict.fromkeys([*(columns or ""), *ends])), tuple(edges), bool(columns))


def test_every_metric_uses_the_matched_names():
    found = evaluate(graph("1>cd 2>ab 3>12", "abcde"), graph("G>VW V>ab W>cd"))
    assert (found.shd, found.cpdag_shd, found.sid, found.ancestor_aid) == (0, 0, 0, 0)
    assert (found.f1, found.placed_right, found.counts.nodes, found.warnings) == (1, 1, 8, ())
    assert found.matches == {"latent:1": "W", "latent:2": "V", "latent:3": "G"}
    assert found.to_dict() == json.loads(json.dumps(found.to_dict()))


def test_a_root_that_the_truth_lacks_costs_only_its_edges():
    found = evaluate(graph("1>234 2>ab 3>cd 4>ef", "abcdef"), graph("U>ab V>cd W>ef"))
    assert (found.shd, found.placed_right, found.extra_latents) == (3, 1, ("latent:1",))
    assert (found.counts.estimated_latents, found.counts.true_latents) == (4, 3)
    assert (found.cpdag_shd, found.sid, found.ancestor_aid) == (3, None, None)
    assert found.unavailable["sid"] == "only one of the graphs has 1 of the latents"


def test_a_tie_in_shd_goes_to_the_columns():
    # Taking latent:1 for V would also get one edge right: the one from the root.
    found = evaluate(graph("3>1 2>a 3>bc", "abc"), graph("G>V V>a G>bc"))
    assert (found.shd, found.placed_right) == (2, 1)


def test_unmatched_latents_of_one_name_stay_apart():
    found = evaluate(graph("1>ab 3>cd", "abcdef"), graph("2>ab 3>ef"))
    assert found.matches == {"latent:1": "latent:2"}
    assert found.missing_latents == {"latent:4": "latent:3"}
    assert found.missing == (("latent:4", "e"), ("latent:4", "f"))
    assert found.extra == (("latent:3", "c"), ("latent:3", "d"))


@pytest.mark.parametrize(
    ("estimate", "right"),
    [("1>abe 2>cde", 6), ("1>abe 2>cd", 5), ("1>abef 2>cde", 5), ("1>abcde", 3), ("", 1)],
)
def test_a_column_is_placed_right_by_its_whole_set_of_parents(estimate, right):
    assert evaluate(graph(estimate, "abcdef"), graph("V>abe W>cde")).placed_right == right / 6


@pytest.mark.parametrize(
    ("columns", "truth"), [("abc", "1>2 2>abc"), (None, "1>2 2>abc"), ("abc", "G>V V>abc")]
)
def test_an_estimate_that_found_no_latent_misses_every_edge(columns, truth):
    found = evaluate(graph("", columns), graph(truth))
    assert (found.shd, len(found.missing), found.placed_right, found.warnings) == (4, 4, 0, ())


def test_a_leaf_that_an_estimated_edge_list_lacks_is_an_unplaced_column():
    found = evaluate(graph("1>abc"), graph("V>abcd"))
    assert (found.missing, found.placed_right, found.warnings) == ((("latent:1", "d"),), 0.75, ())


@pytest.mark.parametrize(
    ("estimate", "truth", "names"),
    [
        (graph("1>aB", "aB"), graph("V>ab"), "estimate has 'B'; only the truth has 'b'"),
        (graph("1>aB"), graph("2>ab", "ab"), "estimate has 'B'; only the truth has 'b'"),
        (graph("", "aB"), graph("V>ab"), "estimate has 'B'; only the truth has 'b'"),
        (graph("", "Abc"), graph("a>b b>c"), "estimate has 'A'; only the truth has 'a'"),
        (graph("a>b", "ab"), graph("V>ab"), "truth has 'V'"),
    ],
)
def test_any_other_mismatch_is_still_an_error(estimate, truth, names):
    with pytest.raises(InputError, match=rf"nodes: only the {names}\."):
        evaluate(estimate, truth)


@pytest.mark.parametrize(
    ("estimate", "warning"),
    [
        ("1>aB", "Only the estimate has 'B', and only the truth has 'b'"),
        ("1>AB", "share no name"),
        ("a>b", "--model latent"),
    ],
)
def test_a_likely_mistake_gets_a_warning(estimate, warning):
    (found,) = evaluate(graph(estimate), graph("1>ab")).warnings
    assert warning in found
