"""Telling the user which of their knowledge the data speak against."""

from collections.abc import Iterator, Sequence
from typing import Any

from dicd_cli.graphs.constraints import Constraints
from dicd_cli.graphs.knowledge import ARROW
from dicd_cli.learners.result import Resisted
from dicd_cli.wording import listed


def resistance_warnings(resisted: Sequence[Resisted]) -> Iterator[str]:
    for required, what in ((True, "requiring"), (False, "forbidding")):
        edges = [each for each in _dearest_first(resisted) if each.required == required]
        if edges:
            arrows = listed(f"{each.source}{ARROW}{each.target}" for each in edges)
            yield (
                f"The data resist {what} {arrows}: a graph without that rule fits clearly better."
                " This graph obeys it all the same."
            )


def describe_knowledge(constraints: Constraints, resisted: Sequence[Resisted]) -> dict[str, Any]:
    return {
        "forbidden": int(constraints.forbidden.sum()),
        "required": int(constraints.required.sum()),
        "targets": int(constraints.targeted.sum()),
        "resisted": [
            {**each._asdict(), "cost": round(each.cost, 2)} for each in _dearest_first(resisted)
        ],
    }


def _dearest_first(resisted: Sequence[Resisted]) -> list[Resisted]:
    return sorted(resisted, key=lambda each: (-round(each.cost, 2), each))
