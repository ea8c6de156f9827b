"""The last word on each edge, from rows that its network was not trained on.

A parent must pass two tests. The fit must worsen when its input is blanked. And a weak parent is
challenged by a new fit without it, since a network also leans on a mere relative of a true parent.
"""

from collections.abc import Iterator, Mapping

from dicd_cli.learners.loop import Loop
from dicd_cli.learners.mlp.refined.families import Family, Trial, Verdict, judge
from dicd_cli.learners.mlp.refined.moves import Parents
from dicd_cli.learners.mlp.refined.sample import Sample

MOST_ROUNDS = 5

# Held-out rows understate a weak parent, since its weights' errors count against it. So one that
# has already paid the search's price need only pay this share of the held-out price.
PROVEN_SHARE = 0.1

# In a round, this many of a family's weakest parents are challenged.
CHALLENGED = 3

# A parent stays if the fit without it is worse by this share of its importance, or by the price.
CONFIRMED_SHARE = 0.2

# A hub's parents share out its variance, so each matters little, and less than two fits differ by.
# With this many from the search, they pay a share of the price and face no challenge.
HUB_PARENTS = 16
HUB_SHARE = 0.25


def price_for(proven: set[int], trial: Trial) -> float:
    return trial.edge_price * (HUB_SHARE if len(proven) >= HUB_PARENTS else 1)


def prune(
    sample: Sample, proven: Parents, suggested: Parents, trial: Trial, loop: Loop
) -> Iterator[tuple[Parents, list[Verdict]]]:
    """Fit, drop the parents that fail, and fit again. Yields the parents after each round."""
    known: dict[Family, Verdict] = {}
    parents = list(map(set.union, proven, suggested))
    verdicts: list[Verdict] = []
    for number in range(1, MOST_ROUNDS + 1):
        families = [Family.of(*each) for each in enumerate(parents)]
        rivals = [
            family.without(parent)
            for family, earlier in zip(families, verdicts, strict=False)  # none in the first round
            if len(proven[family.child]) < HUB_PARENTS
            for parent in _weakest(family, earlier)
        ]
        new = [family for family in families + rivals if family not in known]
        known |= judge(sample, new, trial, loop, f"Pruning, round {number}")
        verdicts = [known[family] for family in families]
        parents = [
            _survivors(family, own, known, price_for(own, trial))
            for family, own in zip(families, proven, strict=True)
        ]
        yield parents, verdicts


def _survivors(
    family: Family, proven: set[int], known: Mapping[Family, Verdict], price: float
) -> set[int]:
    verdict = known[family]
    kept = verdict.parents_above(price) | verdict.parents_above(PROVEN_SHARE * price) & proven
    if len(kept) < len(family.parents):
        return kept

    def margin(parent: int) -> float:
        importance = verdict.importances[parent]
        worsening = known[family.without(parent)].score - verdict.score + min(importance, price)
        return worsening - min(CONFIRMED_SHARE * importance, price)

    # Of two parents that can stand in for each other, only one may go.
    free = (parent for parent in family.parents if parent not in verdict.required)
    challenged = [parent for parent in free if family.without(parent) in known]
    loser = min(challenged, key=margin, default=None)
    return kept if loser is None or margin(loser) > 0 else kept - {loser}


def _weakest(family: Family, verdict: Verdict) -> list[int]:
    """Never the strongest, which has no other to stand in for it."""
    others = sorted(family.parents, key=verdict.importances.__getitem__)[:-1]
    return [parent for parent in others if parent not in verdict.required][:CHALLENGED]
