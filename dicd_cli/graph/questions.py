"""The questions whose answers would direct the most arrows.

Each asks where one variable stands among its neighbours, which people can often say from when or
how it was measured.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from dicd_cli.graph.graph import Graph, edge_ends

_MOST_QUESTIONS = 3

# A bound on the work: only so many of the variables with the most open arrows are considered.
_MOST_CANDIDATES = 50

Pair = frozenset[str]
Neighbours = Mapping[str, set[str]]


class Question(NamedTuple):
    """Which of `neighbours` come before `variable`? Any answer directs so many more `arrows`."""

    variable: str
    neighbours: tuple[str, ...]
    arrows: int


def best_questions(graph: Graph, trusted: Collection[str]) -> tuple[Question, ...]:
    """By greedy choice. Among the `trusted` variables the score works, and spreads an answer."""
    undecided = {edge_ends(edge) for edge in graph.edges if edge.direction != "identified"}
    tied = {edge_ends(edge) for edge in graph.edges if edge.margin == 0}
    tied = {pair for pair in tied if all(name in trusted for name in pair)}
    places = {name: place for place, name in enumerate(graph.nodes)}
    questions: list[Question] = []
    while undecided and len(questions) < _MOST_QUESTIONS:
        joined, ties = neighbours_in(undecided), neighbours_in(undecided & tied)
        busiest = sorted(joined, key=lambda name: (-len(joined[name]), name))[:_MOST_CANDIDATES]
        gains = {
            name: {frozenset((name, other)) for other in joined[name]} | _implied(name, ties)
            for name in busiest
        }
        best = max(gains, key=lambda name: len(gains[name]))
        neighbours = tuple(sorted(joined[best], key=places.__getitem__))
        questions.append(Question(best, neighbours, len(gains[best])))
        undecided -= gains[best]
    return tuple(questions)


def _implied(variable: str, ties: Neighbours) -> set[Pair]:
    """The tied arrows that follow once the variable's own are known, in the worst case.

    Equivalent graphs add no v-structure. So the variable's parents lie in one of the branches that
    hang from it, and in the others every arrow between two depths points away from it.
    """
    depths, branches = {variable: 0}, []
    for start in sorted(ties[variable]):
        if start not in depths:
            branch = _reached(start, variable, ties)
            level, depth = branch & ties[variable], 1
            while level:
                depths |= dict.fromkeys(level, depth)
                level, depth = {b for a in level for b in ties[a] if b not in depths}, depth + 1
            branches.append(
                {frozenset((a, b)) for a in branch for b in ties[a] if depths[b] > depths[a]}
            )
    return set().union(*sorted(branches, key=len)[:-1])


def _reached(start: str, avoided: str, neighbours: Neighbours) -> set[str]:
    seen, level = {avoided}, {start}
    while level:
        seen |= level
        level = {other for name in level for other in neighbours[name]} - seen
    return seen - {avoided}


def neighbours_in(pairs: Collection[Pair]) -> Neighbours:
    found: dict[str, set[str]] = defaultdict(set)
    for first, second in pairs:
        found[first].add(second)
        found[second].add(first)
    return found
