import itertools

import networkx as nx
import numpy as np

from dicd_cli.graph.algorithms import ARROW, LINE, cpdag, descendants, find_cycle


def v_structures(arrows, adjacent):
    triples = itertools.permutations(range(len(arrows)), 3)
    return {
        (a, b, c) for a, b, c in triples if arrows[a, b] and arrows[c, b] and not adjacent[a, c]
    }


def slow_cpdag(marks):
    """By the definition: direct the skeleton by every order, and keep the same v-structures."""
    arrows, adjacent = marks == ARROW, (marks + marks.T) > 0
    dags = (adjacent & np.less.outer(r, r) for r in itertools.permutations(range(len(marks))))
    wanted = v_structures(arrows, adjacent)
    members = [dag for dag in dags if v_structures(dag, adjacent) == wanted]
    if not any((dag >= arrows).all() for dag in members):
        return None
    seen = np.any(members, axis=0)
    return np.where(seen & seen.T, LINE, seen * ARROW)


def test_the_class_of_a_dag_matches_its_definition():
    rng = np.random.default_rng(0)
    for _ in range(60):
        rank = rng.permutation(5)
        dag = (np.less.outer(rank, rank) & (rng.random((5, 5)) < rng.random())).astype(np.int8)
        completed = cpdag(dag)
        assert np.array_equal(completed, slow_cpdag(dag))
        assert np.array_equal(cpdag(completed), completed)


def test_the_class_of_any_mixed_graph_matches_its_definition():
    rng = np.random.default_rng(1)
    has_class = []
    for _ in range(80):
        kind = np.triu(rng.choice(4, (5, 5), p=[0.4, 0.15, 0.15, 0.3]), 1)
        marks = (kind == 1) * ARROW + (kind.T == 2) * ARROW + (kind + kind.T == 3) * LINE
        expected = slow_cpdag(marks)
        assert np.array_equal(cpdag(marks.astype(np.int8)), expected)
        has_class.append(expected is not None)
    assert 10 < sum(has_class) < 70


def test_a_cycle_is_given_along_its_arrows():
    ring = np.roll(np.eye(4, dtype=np.int8), 1, axis=1)
    assert find_cycle(ring) == [0, 1, 2, 3, 0]
    assert find_cycle(np.triu(ring)) == []


def test_descendants_agree_with_networkx():
    rng = np.random.default_rng(2)
    for density in (0, 0.05, 0.2, 1):
        rank = rng.permutation(30)
        dag = np.less.outer(rank, rank) & (rng.random((30, 30)) < density)
        closure = nx.transitive_closure_dag(nx.DiGraph(dag))
        assert np.array_equal(descendants(dag), nx.to_numpy_array(closure, range(30), weight=None))
