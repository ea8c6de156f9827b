"""The variables that an environment's name speaks of, as KD_g7 does of `g7`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

_WORD = re.compile(r"[^\W_]+")

# Words for an intervention, and those that are joined to a gene's name, as in sgTP53 and p53KO.
_ACTION = re.compile(
    "do|k[do]|oe|s[ghi](rna)?|grna|guide|crispr[ai]?|knock(down|out)?|overexpress(ed|ion)"
    "|perturb(ed|ation)?|interven(e|tion)|inhibit(ed|ion|or)?"
)
_JOINED_ACTION = re.compile(r"\Asg(?=\w)|\As[hi](?=[A-Z])|(?<=\w)(K[DO]|OE)\Z")

# Of a name's words in lower case, with a space between them.
_CONTROL = re.compile(
    r"\b(sg|sh|si)?(controls?|ctrl|non ?target(ing)?|ntc?|scrambled?|wild ?type|wt|un(treated"
    r"|perturbed)|obs(ervational)?|reference|baseline|vehicle|dmso|mock|none)\d*\b"
)


class Mention(NamedTuple):
    variables: list[int]  # their places
    has_action: bool  # whether it has a word such as KD
    is_bare: bool  # whether its other words are all numbers, such as a guide's
    is_control: bool


def mentions(environments: Iterable[str], variables: Sequence[str]) -> list[Mention]:
    """One for each environment."""
    exact = [(" ".join(_WORD.findall(name)), place) for place, name in enumerate(variables)]
    index = unambiguous((key.casefold(), place) for key, place in exact) | unambiguous(exact)
    return [_mention(name, index) for name in environments]


def unambiguous(pairs: Iterable[tuple[str, int]]) -> dict[str, int]:
    """The keys that have just one place."""
    places: dict[str, set[int]] = {}
    for key, place in pairs:
        places.setdefault(key, set()).add(place)
    return {key: own.pop() for key, own in places.items() if len(own) == 1}


def names_control(name: str) -> bool:
    return bool(_CONTROL.search(" ".join(_WORD.findall(name.casefold()))))


def _mention(name: str, index: Mapping[str, int]) -> Mention:
    """Whole words must match, and the longest run wins: KD_ir_1 names `ir_1`, and not `ir`."""
    variables: list[int] = []
    others: list[str] = []
    words, has_action = _WORD.findall(name), False
    while words:
        for length in range(len(words), 0, -1):
            phrase = " ".join(words[:length])
            # A number names a column only straight after an action. Others count guides or sites.
            if phrase.isdigit() and (variables or not (others and _ACTION.fullmatch(others[-1]))):
                continue
            spellings = (phrase, _JOINED_ACTION.sub("", phrase, count=1))
            if keys := [key for own in spellings for key in (own, own.casefold()) if key in index]:
                variables.append(index[keys[0]])
                has_action |= keys[0].casefold() != phrase.casefold()
                break
        else:
            others.append(words[0].casefold())
        words = words[length:]
    has_action |= any(map(_ACTION.fullmatch, others))
    is_control = not variables and names_control(name)
    return Mention(variables, has_action, all(map(str.isdigit, others)), is_control)
