from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest

from dicd_cli import Edge, Graph, InputError
from dicd_cli.graph.adjustment import find_orientations


def graph_of(text):
    """From arrows such as `a>b`. An open one is `a?b`, and a bidirected one `a=b`."""
    kinds = {
        ">": {},
        "?": {"direction": "ambiguous"},
        "~": {"direction": "ambiguous", "evidence": "confounding"},
        "-": {"directed": False},
        "=": {"directed": False, "bidirected": True},
    }
    edges = tuple(Edge(a, b, **kinds[mark]) for a, mark, b in text.split())
    return Graph(
        tuple(sorted({"x", "y", *(x for e in edges for x in (e.source, e.target))})), edges
    )


def sets(text, unmeasured=""):
    found = find_orientations(graph_of(text), "x", "y", set(unmeasured)).distinct
    return ["0" if x.is_zero else "".join(x.variables) + "!" * bool(x.back_doors) for x in found]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("z>x z>y x>y", ["z"]),
        ("i>x x>y p>y", ["p"]),  # An instrument adds variance, and another cause removes some.
        ("x>m m>y w>m x>y", ["w"]),
        ("x>y x>c y>c", [""]),
        ("a>x a>c b>c b>y x>y", ["b"]),
        ("a>x a>b b>y x>y", ["b"]),
        ("z>x z>y", ["z"]),  # The search may have dropped x -> y.
        ("y>m m>x", ["0"]),
        ("x>y x=y", ["!"]),
        ("x>m m>y m=y", [""]),
        ("x>m m>y x=m", ["!"]),
        ("z>x x>y z=y w>z", ["wz"]),
        ("z?x z>y x>y", ["z", ""]),
        ("z-x z>y x>y", ["z", ""]),
        ("x?y", ["", "0"]),
        ("x~y", ["", "0"]),
        ("x>y x?n", [""]),  # That arrow is beside the point.
        ("x>y z>x z>y z?w", ["z"]),
        ("x>y p?y", [""]),  # The outcome may cause p.
        ("z>x z>y x>m m?d d>y z>d", ["z"]),
        ("z?x z>m m>x x>y", [""]),  # Its reverse would close a cycle.
    ],
)
def test_the_sets_of_small_graphs(text, expected):
    assert sets(text) == expected


def test_an_unmeasured_cause_is_blocked_where_that_is_possible():
    assert sets("u>x u>y x>y", "u") == ["!"]
    assert sets("u>x u>z z>y x>y", "u") == ["z"]


def test_only_the_arrows_that_matter_are_named():
    orientations = find_orientations(graph_of("z?x z>y x>y x?n"), "x", "y", ())
    assert [(edge.source, edge.target) for edge in orientations.deciding] == [("z", "x")]


def test_a_far_arrow_that_could_open_a_back_door_is_named():
    orientations = find_orientations(graph_of("u>x u>d x>m d?m d>y m>y"), "x", "y", {"u"})
    assert orientations.first.variables == ("d",) and not orientations.first.back_doors
    assert [(edge.source, edge.target) for edge in orientations.deciding] == [("d", "m")]


def test_a_cycle_is_refused_only_where_it_bears_on_the_effect():
    with pytest.raises(InputError, match="has a cycle"):
        sets("a>b b>c c>a a>x x>y")
    assert sets("x>y y>a a>b b>c c>a") == [""]


def test_many_open_arrows_are_tried_within_a_limit():
    names = "abcdefghijklmn"
    text = " ".join(f"{name}?x {name}>y" for name in names)
    orientations = find_orientations(graph_of(f"{text} x>y"), "x", "y", ())
    assert not orientations.are_all
    assert {(), tuple(names)} <= {each.variables for each in orientations.distinct}


def random_dag(rng, count=7):
    names = rng.permutation([*"abcde"[: count - 2], "x", "y"]).tolist()
    first, second = sorted(map(names.index, "xy"))
    names[first], names[second] = "xy"
    dag = nx.DiGraph(pair for pair in combinations(names, 2) if rng.random() < 0.4)
    dag.add_nodes_from(names)
    dag.add_edge("x", "y")
    return dag


def is_valid(dag, adjusted):
    """The adjustment criterion of Shpitser, VanderWeele and Robins, word for word."""
    on_paths = nx.descendants(dag, "x") & (nx.ancestors(dag, "y") | {"y"})
    forbidden = on_paths.union(*(nx.descendants(dag, each) for each in on_paths))
    cut = nx.restricted_view(dag, (), [("x", each) for each in on_paths])
    return forbidden.isdisjoint(adjusted) and nx.is_d_separator(cut, {"x"}, {"y"}, set(adjusted))


@pytest.mark.parametrize("seed", range(40))
def test_the_set_is_the_parents_of_the_causal_paths(seed):
    dag = random_dag(np.random.default_rng(seed))
    on_paths = nx.descendants(dag, "x") & (nx.ancestors(dag, "y") | {"y"})
    optimal = {parent for each in on_paths for parent in dag.predecessors(each)} - on_paths - {"x"}
    assert sets(" ".join(f"{a}>{b}" for a, b in dag.edges)) == ["".join(sorted(optimal))]


@pytest.mark.parametrize("seed", range(60))
def test_it_is_confounded_just_where_no_measured_set_is_valid(seed):
    dag = random_dag(np.random.default_rng(seed))
    (found,) = sets(" ".join(f"{a}>{b}" for a, b in dag.edges), "ab")
    any_valid = any(is_valid(dag, own) for n in range(4) for own in combinations("cde", n))
    assert is_valid(dag, found) if any_valid else found.endswith("!")


@pytest.mark.parametrize("seed", range(60))
def test_every_direction_of_the_open_arrows_has_a_valid_set(seed):
    dag = random_dag(rng := np.random.default_rng(seed))
    open_ = [edge for edge in dag.edges if rng.random() < 0.5][:5]
    found = sets(" ".join(f"{a}{'?' if (a, b) in open_ else '>'}{b}" for a, b in dag.edges))
    for turns in product((1, -1), repeat=len(open_)):
        other = dag.copy()
        other.remove_edges_from(open_)
        other.add_edges_from(edge[::turn] for edge, turn in zip(open_, turns, strict=True))
        if nx.is_directed_acyclic_graph(other):
            has_none = not nx.has_path(other, "x", "y")
            assert any(has_none if own == "0" else is_valid(other, own) for own in found)
