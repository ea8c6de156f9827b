"""Random changes to an order, which get the search out of a local optimum.

A kick takes its randomness from `draws`, numbers uniform on [0, 1), so it needs no generator.
"""

from dicd_cli.arrays import Floats
from dicd_cli.learners.linear.refined.compilation import kernel
from dicd_cli.learners.linear.refined.hints import IS_PARENT, Bytes
from dicd_cli.learners.linear.refined.moves import Integers

# A kick needs one draw for each variable, and these beside.
EXTRA_DRAWS = 2

# Most kicks turn one edge round, which is quick to repair. The rest swap an edge's two ends,
# which costs ten times as much and reaches optima that differ in many edges.
SWAP_SHARE = 0.15


@kernel
def kick(order: Integers, families: Bytes, draws: Floats, spare: Integers) -> None:
    """Draw another order that suits the graph, then go against one edge, chosen at random."""
    variables = len(order)
    edges = _shuffle(order, families, draws, spare[0], spare[1])
    remaining = int(draws[variables] * edges)
    for late in range(variables):
        family = families[order[late]]
        parents = 0
        for x in range(variables):
            parents += family[x] & IS_PARENT
        if remaining >= parents:
            remaining -= parents
            continue
        for early in range(late):
            remaining -= family[order[early]] & IS_PARENT
            if remaining < 0:
                if draws[variables + 1] < SWAP_SHARE:
                    order[early], order[late] = order[late], order[early]
                else:
                    _tuck(order, families, early, late, spare[0], spare[1])
                return


@kernel
def _shuffle(
    order: Integers, families: Bytes, draws: Floats, children: Integers, sinks: Integers
) -> int:
    """Fill the order from its end with random sinks. Returns the number of edges."""
    variables = len(order)
    for x in range(variables):
        children[x] = 0
    for family in families:
        for x in range(variables):
            children[x] += family[x] & IS_PARENT
    edges, ready = 0, 0
    for x in range(variables):
        edges += children[x]
        if children[x] == 0:
            sinks[ready] = x
            ready += 1
    for place in range(variables - 1, -1, -1):
        chosen = int(draws[place] * ready)
        ready -= 1
        order[place], sinks[chosen] = sinks[chosen], sinks[ready]
        family = families[order[place]]
        for x in range(variables):
            if family[x] & IS_PARENT:
                children[x] -= 1
                if children[x] == 0:
                    sinks[ready] = x
                    ready += 1
    return edges


@kernel
def _tuck(
    order: Integers, families: Bytes, early: int, late: int, ancestral: Integers, passed: Integers
) -> None:
    """Put the variable at `late` before that at `early`, with its ancestors between the two."""
    for x in range(len(order)):
        ancestral[x] = x == order[late]
    for place in range(late, early, -1):
        if ancestral[order[place]]:
            for x in range(len(order)):
                ancestral[x] |= families[order[place], x] & IS_PARENT
    ancestral[order[early]] = 0
    moved, left = early, 0
    for place in range(early, late + 1):
        if ancestral[order[place]]:
            order[moved] = order[place]
            moved += 1
        else:
            passed[left] = order[place]
            left += 1
    for i in range(left):
        order[moved + i] = passed[i]
