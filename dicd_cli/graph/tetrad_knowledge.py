"""Tetrad's knowledge file, put in the terms of our JSON.

    /knowledge
    addtemporal
    1 age sex
    2* dose level

    forbiddirect
    sex dose

After a tier's number, * forbids edges within it, and - lets it cause only the next tier.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from dicd_cli.errors import InputError
from dicd_cli.wording import quoted

# Each heading, and its key in JSON. Tetrad spells one of them with a single d.
_SECTIONS = {
    "addtemporal": "tiers",
    "forbiddirect": "forbidden_edges",
    "requiredirect": "required_edges",
    "requireddirect": "required_edges",
    "forbiddengroup": "forbidden_groups",
    "requiredgroup": "required_groups",
}
START = re.compile(rf"(\s|//.*)*+(/knowledge|{'|'.join(_SECTIONS)})\b", re.IGNORECASE)

_TIER = re.compile(r"([0-9]{1,9})([*-]{0,2})")
_SIGNS = {"forbid_within_tiers": "*", "can_only_cause_next_tier": "-"}

_Line = tuple[int, list[str]]  # its number, and its words


def parse(text: str, label: str) -> dict[str, Any]:
    sections: dict[str, list[_Line]] = {key: [] for key in _SECTIONS.values()}
    own = None
    for number, line in enumerate(text.splitlines(), 1):
        words = [a or b for a, b in re.findall(r'"([^"]+)"|(\S+)', line.partition("//")[0])]
        if (heading := " ".join(words).lower()) in _SECTIONS:
            own = sections[_SECTIONS[heading]]
        elif words and heading != "/knowledge":
            if own is None:
                raise _bad_line(label, (number, words), "a heading such as addtemporal above it")
            own.append((number, words))
    document = _tiers(sections.pop("tiers"), label)
    for key, lines in sections.items():
        document[key] = list((_edges if key.endswith("edges") else _groups)(lines, label))
    return document


def _tiers(lines: list[_Line], label: str) -> dict[str, Any]:
    """The numbers give the order. One that is skipped is an empty tier."""
    members: dict[int, list[str]] = {}
    signs: dict[int, str] = {}
    for line in lines:
        first, *names = line[1]
        if not (match := _TIER.fullmatch(first)):
            raise _bad_line(label, line, "a tier's number and then its names, as in `1 age sex`")
        members.setdefault(number := int(match[1]), []).extend(names)
        signs[number] = signs.get(number, "") + match[2]
    order = sorted({*members, *(number + 1 for number, _ in pairwise(sorted(members)))})
    settings = {
        key: [place for place, number in enumerate(order, 1) if sign in signs.get(number, "")]
        for key, sign in _SIGNS.items()
    }
    return {"tiers": [members.get(number, []) for number in order], "tier_settings": settings}


def _edges(lines: list[_Line], label: str) -> Iterator[list[str]]:
    for line in lines:
        if len(line[1]) != 2:
            raise _bad_line(label, line, "two names, the cause and then the effect")
        yield line[1]


def _groups(lines: list[_Line], label: str) -> Iterator[dict[str, list[str]]]:
    if len(lines) % 2:
        raise _bad_line(label, lines[-1], "a line of effects below its causes")
    for (_, causes), (_, effects) in zip(lines[::2], lines[1::2], strict=True):
        yield {"cause": causes, "effect": effects}


def _bad_line(label: str, line: _Line, wanted: str) -> InputError:
    return InputError(f"In {label}, line {line[0]}, {quoted(' '.join(line[1]))}, needs {wanted}.")
