"""What the user is told of any hierarchy: its unplaced columns, and what data cannot test."""

from typing import Any, NamedTuple

from dicd_cli.learners.latent.hierarchy import Hierarchy
from dicd_cli.wording import counted, listed, quoted

_MOST_DOUBTS_SHOWN = 5


class Summary(NamedTuple):
    notes: tuple[str, ...]
    details: dict[str, Any]


def summarise(hierarchy: Hierarchy, doubts: list[str]) -> Summary:
    conventions = [
        _convention(root, children) for root, children in hierarchy.roots() if len(children) < 4
    ]
    notes = [_overview(hierarchy), *_first_few(conventions, "convention")]
    notes += _first_few([f"In doubt: {doubt}" for doubt in doubts], "doubt")
    details = {
        "layers": [list(hierarchy.names(layer + 1)) for layer in range(len(hierarchy.masks))],
        "unplaced": hierarchy.unplaced,
        "conventions": conventions,
        "doubts": doubts,
    }
    return Summary(tuple(notes), details)


def _overview(hierarchy: Hierarchy) -> str:
    if not hierarchy.masks:
        return "No latent was found: no columns are shown to depend on each other."
    found = f"Found {counted(sum(hierarchy.sizes), 'latent')}"
    if len(hierarchy.sizes) > 1:
        found += f", in layers of {', '.join(map(str, hierarchy.sizes))} from the columns up"
    unplaced = f" Unplaced, with no latent above: {listed(hierarchy.unplaced)}."
    return f"{found}.{unplaced * bool(hierarchy.unplaced)}"


def _convention(root: str, children: list[str]) -> str:
    rival = "an edge between the two" if len(children) == 2 else "edges among the three"
    return (
        f"{quoted(root)} above just {listed(children)} is a convention: the data cannot tell it"
        f" from {rival}."
    )


def _first_few(remarks: list[str], noun: str) -> list[str]:
    rest = len(remarks) - _MOST_DOUBTS_SHOWN
    more = f"With --out, report.json lists these and {counted(rest, f'more {noun}')}."
    return remarks[:_MOST_DOUBTS_SHOWN] + [more] * (rest > 0)
