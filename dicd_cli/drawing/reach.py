"""How strongly each latent governs each column below it."""

from collections import defaultdict
from collections.abc import Sequence

from dicd_cli.drawing.hierarchy import Hierarchy
from dicd_cli.drawing.scene import Mark
from dicd_cli.drawing.styles import NEGATIVE


def reach(hierarchy: Hierarchy, marks: Sequence[Mark]) -> dict[str, dict[str, float]]:
    """The product of the signed strengths on the strongest path down to each column.

    Unlike a sum over paths it stays within -1 and 1. An edge with no strength counts as 1.
    """
    steps = defaultdict(list)
    for mark in marks:
        size = 1.0 if mark.edge.strength is None else min(abs(mark.edge.strength), 1.0)
        value = -size if mark.style is NEGATIVE else size
        steps[mark.edge.source].append((mark.edge.target, value))
        if not mark.edge.directed:
            steps[mark.edge.target].append((mark.edge.source, value))

    below = {name: {name: 1.0} for name in hierarchy.columns}
    reached: dict[str, dict[str, float]] = {latent: {} for latent in hierarchy.latents}
    below |= reached
    # One round serves when edges only go down. Another tool's may also stay within a layer.
    for _ in hierarchy.latents:
        changed = False
        for latent in reversed(hierarchy.latents):
            for child, step in steps[latent]:
                for column, value in below[child].items():
                    best = reached[latent].get(column)
                    if best is None or abs(step * value) > abs(best):
                        reached[latent][column], changed = step * value, True
        if not changed:
            break
    return reached
