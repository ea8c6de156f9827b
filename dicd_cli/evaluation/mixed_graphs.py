"""The independences of a graph with bidirected edges, which hold whatever the hidden causes are.

A district is a set of nodes that bidirected edges join. In a set of nodes that holds its own
ancestors, one with no children is independent of the others given its Markov blanket: its district
there, and the district's parents (Richardson, 2003). Matrices have the cause in their row.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from dicd_cli.arrays import Mask
from dicd_cli.data.dataset import Dataset
from dicd_cli.graph.algorithms import descendants, order_allowing
from dicd_cli.model.independence import Dependence
from dicd_cli.model.partial_correlations import IndependenceTest


def blanket(node: int, among: Mask, arrows: Mask, bidirected: Mask) -> Mask:
    district = reached = np.arange(len(among)) == node
    while reached.any():
        reached = bidirected[reached].any(axis=0) & among & ~district
        district = district | reached
    found: Mask = district | arrows[:, district].any(axis=1)
    found[node] = False
    return found


def covering_dag(arrows: Mask, bidirected: Mask) -> Mask:
    """Each node's parents are its blanket among the earlier ones, so all its independences hold."""
    dag, earlier = arrows.copy(), np.zeros(len(arrows), bool)
    # With the confounded nodes late, fewer others get their parents.
    for node in order_allowing(arrows, np.argsort(bidirected.any(axis=0), kind="stable").tolist()):
        dag[:, node] = blanket(node, earlier, arrows, bidirected)
        earlier[node] = True
    return dag


def unexplained_beyond(
    dataset: Dataset,
    dag: Mask,
    arrows: Mask,
    bidirected: Mask,
    tests: Sequence[IndependenceTest],
    level: float,
) -> Iterator[Dependence]:
    """Of the pairs that only the covering `dag` joins, each given a blanket among its ancestors.

    If that holds the other end, no set separates the two.
    """
    if not bidirected.any():
        return
    names, is_shown = dataset.columns, [not each.baseline_of for each in dataset.schema]
    leads_to = descendants(arrows) | np.eye(len(names), dtype=bool)
    others: dict[tuple[int, tuple[int, ...]], list[int]] = defaultdict(list)
    for other, child in np.argwhere(dag & ~arrows & ~bidirected).tolist():
        given = blanket(child, leads_to[:, child] | leads_to[:, other], arrows, bidirected)
        if is_shown[other] and not given[other]:
            others[child, tuple(np.flatnonzero(given).tolist())].append(other)
    level /= max(math.comb(len(names), 2), 1)  # Bonferroni's correction, over all pairs
    for (child, places), among in others.items():
        test, shown = tests[child], tuple(names[x] for x in places if is_shown[x])
        found = test.run(np.array(places, np.intp), np.array(among))
        for other, value, p in zip(among, *found, strict=True):
            if p < level and abs(value) >= test.least:
                yield Dependence(names[other], names[child], shown, float(value), float(p))
