"""The last word on each edge, from rows that its network was not trained on."""

from collections.abc import Iterator

from dicd_cli.learners.mlp.loop import Loop
from dicd_cli.learners.mlp.refined.families import Family, Trial, Verdict, judge
from dicd_cli.learners.mlp.refined.moves import Parents
from dicd_cli.learners.mlp.refined.sample import Sample

ROUNDS = 2

# Held-out rows understate a weak parent, since its weights' errors count against it. So one that
# has already paid the search's price need only pay this share of the held-out price.
PROVEN_SHARE = 0.1


def prune(
    sample: Sample, proven: Parents, suggested: Parents, trial: Trial, loop: Loop
) -> Iterator[tuple[Parents, list[Verdict]]]:
    """Fit, drop the parents that matter too little, and fit again. Yields after each round."""
    known: dict[Family, Verdict] = {}
    parents = [first | second for first, second in zip(proven, suggested, strict=True)]
    for number in range(1, ROUNDS + 1):
        families = [Family.of(*each) for each in enumerate(parents)]
        new = [family for family in families if family not in known]
        known |= judge(sample, new, trial, loop, f"Pruning, round {number}")
        verdicts = [known[family] for family in families]
        parents = [
            verdict.parents_above(trial.edge_price)
            | verdict.parents_above(PROVEN_SHARE * trial.edge_price) & own
            for verdict, own in zip(verdicts, proven, strict=True)
        ]
        yield parents, verdicts
