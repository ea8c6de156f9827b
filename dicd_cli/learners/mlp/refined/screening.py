"""Candidate parents for each variable, among all that come before it in an order."""

from collections.abc import Sequence

from dicd_cli.arrays import Floats
from dicd_cli.learners.loop import Loop
from dicd_cli.learners.mlp.refined.families import Family, Trial, Verdict, judge_in_order
from dicd_cli.learners.mlp.refined.sample import Sample

# With fewer rows for each input a network can only memorise, so the likeliest are taken.
ROWS_AN_INPUT = 8
MOST_INPUTS = 100


def most_inputs(sample: Sample) -> int:
    return min(MOST_INPUTS, max(1, sample.rows // ROWS_AN_INPUT))


def screen(
    sample: Sample, order: Sequence[int], likeliness: Floats, trial: Trial, loop: Loop
) -> list[Verdict]:
    """By child. `likeliness` ranks the pairs of variables."""
    forbidden, required = sample.constraints.forbidden, sample.constraints.required

    def family(child: int, earlier: Sequence[int]) -> Family:
        allowed = (parent for parent in earlier if not forbidden[parent, child])
        likeliest = sorted(allowed, key=(-likeliness[child]).__getitem__)[: most_inputs(sample)]
        return Family.of(child, {*likeliest, *(each for each in earlier if required[each, child])})

    families = sorted(family(child, order[:place]) for place, child in enumerate(order))
    return judge_in_order(sample, families, trial, loop, "Screening")
