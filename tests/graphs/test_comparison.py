import pytest

from dicd_cli.errors import InputError
from dicd_cli.graph.comparison import Comparison, compare
from dicd_cli.graph.graph import Edge, Graph


def test_every_joined_pair_is_in_one_group():
    right, both_undirected = Edge("a", "b", 0.5), Edge("f", "e", directed=False)
    line, arrow = Edge("c", "d", directed=False), Edge("d", "e")
    backwards, extra, missing = Edge("c", "b"), Edge("a", "f"), Edge("a", "c", 2.0)
    estimate = Graph(tuple("abcdef"), (right, both_undirected, line, arrow, backwards, extra))
    true_arrows = (Edge("a", "b"), Edge("b", "c"), Edge("c", "d"), missing)
    both_ways = (Edge("d", "e"), Edge("e", "d"), Edge("e", "f"), Edge("f", "e"))
    assert compare(estimate, Graph(tuple("fedcba"), true_arrows + both_ways)) == Comparison(
        nodes=tuple("abcdef"),
        right=(right, both_undirected),
        reversed=(backwards,),
        undirected=(line, arrow),
        extra=(extra,),
        missing=(missing,),
    )


def test_a_node_that_an_edge_list_lacks_is_isolated():
    whole = Graph(("a", "b", "c"), ())
    edge_list = Graph(("b", "a"), (Edge("b", "a"),), lists_all_nodes=False)
    assert compare(whole, edge_list).nodes == ("a", "b", "c")
    assert compare(edge_list, whole).nodes == ("b", "a", "c")


@pytest.mark.parametrize("lists_all_nodes", [True, False])
def test_any_other_mismatch_lists_the_names_on_both_sides(lists_all_nodes):
    whole, other = Graph(("a", "B"), ()), Graph(("a", "b"), (), lists_all_nodes)
    with pytest.raises(InputError, match="only the estimate has 'B'; only the truth has 'b'"):
        compare(whole, other)
    with pytest.raises(InputError, match="only the estimate has 'b'; only the truth has 'B'"):
        compare(other, whole)
