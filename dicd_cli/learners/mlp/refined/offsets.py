"""Whether the environments' differences in level are real, or offsets in the measurement.

A real shift of a cause passes through its effects' mechanisms. A batch offset does not, and
would slide each environment along a curve that they should share.
"""

from dataclasses import replace

from dicd_cli.learners.loop import Loop
from dicd_cli.learners.mlp.refined.families import Family, Trial, judge
from dicd_cli.learners.mlp.refined.sample import Sample
from dicd_cli.learners.mlp.refined.screening import most_inputs

# Below this share of every channel's variance, levels matter too little to be worth a trial.
NOTABLE_SHARE = 0.05

# Real levels help to direct arrows, so they stay unless centring wins clearly: by this share of
# what is explained, and by an edge's price for each variable.
CLEAR_WIN = 0.03


def are_offsets(sample: Sample, trial: Trial, loop: Loop) -> bool:
    """Do the variables predict one another better once each environment is centred?"""
    by_chance = len(sample.membership) / sample.rows
    between = (sample.values - sample.centred)[1:].square().mean(1).max()
    if float(between) < NOTABLE_SHARE + 2 * by_chance:
        return False
    trial = replace(trial, change_price=0.0)  # It would always favour centring.
    real, centred = (_explained(each, trial, loop) for each in (sample, sample.levelled()))
    return centred > (1 + CLEAR_WIN) * real + trial.edge_price * len(sample.channels)


def _explained(sample: Sample, trial: Trial, loop: Loop) -> float:
    firsts = [channels[0] for channels in sample.channels]
    closeness = (sample.centred[firsts] @ sample.centred[firsts].T).abs().cpu().numpy()
    full = [
        Family.of(
            child, [each for each in (-row).argsort() if each != child][: most_inputs(sample)]
        )
        for child, row in enumerate(closeness)
    ]
    empty = [Family.of(family.child, ()) for family in full]
    verdicts = judge(sample, empty + full, trial, loop, "Checking for batch offsets")
    return sum(verdicts[a].score - verdicts[b].score for a, b in zip(empty, full, strict=True))
