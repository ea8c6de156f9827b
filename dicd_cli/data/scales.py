"""The order of words that lie on a known English scale, or that name bands of a number."""

import re
from collections.abc import Collection

# From low to high. Words between slashes share a place, so a column may hold only one of them.
_SCALES = (
    "strongly disagree/completely disagree/totally disagree/disagree strongly, disagree,"
    " somewhat disagree/slightly disagree/tend to disagree/disagree a little,"
    " neutral/neither/undecided/neither agree nor disagree/neither disagree nor agree,"
    " somewhat agree/slightly agree/tend to agree/agree a little, agree,"
    " strongly agree/completely agree/totally agree/agree strongly",
    *(
        f"extremely {low}, very {low}, {low}, somewhat {low}/slightly {low}/fairly {low},"
        f" neutral/neither/neither {high} nor {low}/neither {low} nor {high},"
        f" somewhat {high}/slightly {high}/fairly {high}, {high}, very {high}, extremely {high}"
        for low, high in (
            ("dissatisfied", "satisfied"),
            ("unsatisfied", "satisfied"),
            ("unlikely", "likely"),
            ("unimportant", "important"),
            ("unhappy", "happy"),
            ("negative", "positive"),
            ("difficult", "easy"),
        )
    ),
    "never, almost never/very rarely, rarely/seldom, occasionally, sometimes, fairly often,"
    " often/frequently, very often/usually/most of the time, almost always, always",
    "never, yearly, monthly, weekly, daily",
    "not at all, several days, more than half the days, nearly every day",
    "not at all, slightly/a little/a little bit, somewhat, moderately, quite a bit,"
    " very/very much/a lot, extremely",
    "none/zero, very low, low, medium/med/mid/middle/moderate/normal/average/intermediate, high,"
    " very high",
    "none/absent/no/normal, minimal, mild/slight/light/minor, moderate, moderately severe,"
    " severe/heavy/major, very severe/extreme/critical",
    "very poor/very bad/terrible, poor/bad, fair, average/ok/neutral, good, very good, excellent",
    "much worse, worse, same/unchanged/no change/about the same, better, much better",
    "very small, small, medium, large/big, very large",
)
_PLACES = [
    {word: place for place, words in enumerate(scale.split(", ")) for word in words.split("/")}
    for scale in _SCALES
]

# Such as <5, 5-12, 12+ and (0, 10], or a plain number among those. A unit may follow.
_NUMBER = r"-?\d+(?:\.\d+)?"
_BAND = re.compile(
    rf"(?P<below>[<≤]=?|under|less than)? ?(?P<above>[>≥]=?|over|more than)? ?[(\[]?"
    rf"(?P<start>{_NUMBER})(?: ?(?:-|–|to|, ) ?(?P<end>{_NUMBER})[)\]]?|(?P<onward>\+| or more))?"
    r"(?P<unit>[ _][a-z]+)?"
)


def order_of(levels: Collection[str]) -> list[str] | None:
    """The levels from low to high, if their words tell."""
    words = {level: re.sub(r"[\s_-]+", " ", level.lower()) for level in levels}
    for places in _PLACES:
        if len({places[word] for word in words.values() if word in places}) == len(levels):
            return sorted(levels, key=lambda level: places[words[level]])
    return order_of_bands(levels)


def order_of_bands(levels: Collection[str]) -> list[str] | None:
    """None unless they are bands in one unit, and none overlaps the next."""
    spans, units = {}, set()
    for level in levels:
        if not (band := _BAND.fullmatch(level.lower())):
            return None
        start, end = float(band["start"]), float(band["end"] or band["start"])
        is_open = band["above"] or band["onward"]
        spans[level] = -float("inf") if band["below"] else start, float("inf") if is_open else end
        units.add(band["unit"])
    order = sorted(spans, key=spans.__getitem__)
    ends = [end for level in order for end in spans[level]]
    has_width = any(low < high for low, high in spans.values())
    return order if has_width and ends == sorted(ends) and len(units - {None}) < 2 else None
