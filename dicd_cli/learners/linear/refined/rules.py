"""Forbidden and required edges, as part of the score.

A family pays for each rule that it breaks, far more than any fit could gain. So a search that
starts within the rules stays within them, and one that does not is led back by the hints.
"""

from dicd_cli.learners.linear.refined.compilation import kernel
from dicd_cli.learners.linear.refined.hints import IS_PARENT, TOP_HINT, Bytes
from dicd_cli.learners.linear.refined.problem import FORBIDDEN, FREE, REQUIRED


@kernel
def hint_by_rules(rules: Bytes, family: Bytes, has_room: bool) -> int:
    """Hint at the changes that mend a rule, and at none that break one. Counts the broken."""
    broken = 0
    for x in range(len(family)):
        if rules[x] != FREE:
            family[x] &= IS_PARENT
            if rules[x] == (FORBIDDEN if family[x] else REQUIRED):
                broken += 1
                if family[x] or has_room:
                    family[x] |= TOP_HINT
    return broken
