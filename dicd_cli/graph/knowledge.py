"""Prior knowledge as the user states it: flags and a file, with names or glob patterns."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, cast

from dicd_cli.data.selection import as_texts
from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, decode, describe, read_bytes
from dicd_cli.graph import tetrad_knowledge
from dicd_cli.notes import Note, warning
from dicd_cli.wording import abridged, listed, quoted, suggestion

ARROW = "->"

# One or several of: 'a->b', or the pair ('a', 'b').
Arrows = str | Sequence[str | Sequence[str]]
# 'a,b < c', several such texts, or one order as a list of its tiers.
Tiers = str | Sequence[str | Sequence[str]]
KnowledgeSource = PathLike | Mapping[str, Any]
# 'auto', 'none', a table's path, or each environment's targets.
TargetSource = PathLike | Mapping[Any, str | Sequence[str] | None]

# All but `targets` are Benchpress's. It gives the context variables to one algorithm alone.
_CONTEXT_KEYS = ("context_all", "context_tier")
_KEYS = (
    *("forbidden_edges", "required_edges", "tiers", "targets"),
    *("forbidden_groups", "required_groups", "tier_settings", *_CONTEXT_KEYS),
)
_TIER_SETTINGS = ("forbid_within_tiers", "can_only_cause_next_tier")


class Rule(NamedTuple):
    """Edges from every match of `causes` to every match of `effects`."""

    causes: tuple[str, ...]
    effects: tuple[str, ...]
    place: str  # the flag, or the file and key

    def __str__(self) -> str:
        return f"{self.place} {quoted(ARROW.join(abridged(ends, ',') for ends in self[:2]))}"


class Names(NamedTuple):
    patterns: tuple[str, ...]
    place: str


class Tier(NamedTuple):
    patterns: tuple[str, ...]
    place: str
    forbids_within: bool = False
    causes_only_next: bool = False  # and so none of the tiers after that


@dataclass(frozen=True)
class Knowledge:
    forbidden: tuple[Rule, ...] = ()
    required: tuple[Rule, ...] = ()
    orders: tuple[tuple[Tier, ...], ...] = ()  # each one's tiers; none causes an earlier one
    targets: tuple[tuple[str, Names], ...] = ()  # environments, and what is intervened on there
    notes: tuple[Note, ...] = ()  # of what a file states and no learner takes

    @property
    def names(self) -> list[Names]:
        """Of variables, in all its statements."""
        ends = (Names(x.causes + x.effects, x.place) for x in (*self.forbidden, *self.required))
        tiers = (Names(tier.patterns, tier.place) for tier in chain(*self.orders))
        return [*ends, *tiers, *(names for _, names in self.targets)]


def parse_arrows(arrows: Arrows, place: str) -> list[tuple[str, str]]:
    """The two ends of each. `place` starts the message of an error."""
    if isinstance(arrows, str):
        arrows = [arrows]
    elif not isinstance(arrows, Iterable) or isinstance(arrows, Mapping):
        raise InputError(f"{place} must be a list of edges, not {quoted(arrows)}.")
    return [ends for arrow in arrows for ends in _ends(arrow, place)]


def _ends(arrow: object, place: str) -> Iterator[tuple[str, str]]:
    pairs: list[Any] = [arrow]
    if isinstance(arrow, str):
        # One arrow may have lists at its ends. Between several, a comma parts one from the next.
        texts = arrow.split(",") if arrow.count(ARROW) > 1 else [arrow]
        pairs = [text.split(ARROW) for text in texts]
    for pair in pairs:
        ends = _texts(pair) if isinstance(pair, Sequence) else None
        if ends is None or len(ends) != 2 or (isinstance(arrow, str) and "<->" in arrow):
            raise InputError(
                f"{place} {quoted(arrow)} is not an edge. Write 'cause{ARROW}effect', once for each"
                " direction. At a prompt, the quotes keep the shell from taking the >."
            )
        yield ends[0], ends[1]


def parse_tiers(tiers: Tiers) -> list[tuple[Tier, ...]]:
    """The orders that `--tiers` states. Where a name holds a <, the others have spaces round."""
    given = [tiers] if isinstance(tiers, str) or not isinstance(tiers, Sequence) else list(tiers)
    orders: list[Sequence[object]] = [given] if given else []
    if texts := [each for each in given if isinstance(each, str) and "<" in each]:
        orders = [re.split(r"(?<=\s)<(?=\s)" if " < " in str(x) else "<", str(x)) for x in given]
    for order, text in zip(orders, given if texts else [tiers], strict=False):
        if len(order) < 2 or any(isinstance(tier, str) and not tier.strip(" ,") for tier in order):
            shown = text[0] if isinstance(text, list) and len(text) == 1 else text
            raise InputError(
                f"--tiers {quoted(shown)} is no order. Write two tiers or more, the earliest first,"
                " as in 'age,sex < dose < *_week4'. At a prompt, the quotes keep the shell from"
                " taking the <."
            )
    return [_tiers(order, "--tiers") for order in orders]


def _tiers(order: Sequence[object], source: str, settings: object = None) -> tuple[Tier, ...]:
    """A setting is true for all tiers, or lists the numbers of those that have it."""
    numbers, place = range(1, len(order) + 1), f"In {source}, tier_settings"
    chosen = []
    for key, value in _entries(settings or {}, _TIER_SETTINGS, place).items():
        own = numbers if value is True else value or ()
        is_listed = isinstance(own, list | tuple | range)
        if not is_listed or any(each not in numbers or each is True for each in own):
            raise InputError(f"{place} takes true, false or a list of tiers' numbers for {key}.")
        chosen.append(own)
    return tuple(
        Tier(*_names(tier, f"In {source}, tier {number}"), *(number in own for own in chosen))
        for number, tier in zip(numbers, order, strict=True)
    )


def _entries(document: object, keys: Sequence[str], place: str) -> dict[str, Any]:
    """The value of each key, or None."""
    if not isinstance(document, Mapping):
        raise InputError(f"{place} must be a JSON object, with any of {', '.join(keys)}.")
    for key in document:
        if key not in keys:
            raise InputError(
                f"{place} has the unknown key {quoted(key)}. {suggestion(str(key), keys)}"
            )
    return {key: document.get(key) for key in keys}


def _texts(names: Iterable[object]) -> tuple[str, ...] | None:
    """None unless all are names. JSON may give a column's name as a number."""
    texts = tuple(
        str(each).strip() if isinstance(each, str | int | float) else "" for each in names
    )
    return texts if all(texts) else None


def parse_targets(targets: TargetSource) -> TargetSource:
    """As plain text, which a report can hold. A `Path` is a file even if it is named auto."""
    if isinstance(targets, Mapping):
        return {str(name).strip(): as_texts(own) for name, own in targets.items()}
    if not isinstance(targets, str | os.PathLike):
        raise InputError("`targets` takes 'auto', 'none', a path, or a mapping from environments.")
    is_word = not isinstance(targets, str) and os.fspath(targets) in ("auto", "none")
    return f".{os.sep}" * is_word + os.fspath(targets)


def gather_knowledge(
    forbid: Arrows,
    require: Arrows,
    root: Sequence[str],
    outcome: Sequence[str],
    tiers: Tiers,
    source: KnowledgeSource | None,
) -> Knowledge:
    filed = Knowledge() if source is None else _read(source)
    return Knowledge(
        forbidden=(
            *_rules(forbid, "--forbid"),
            *(Rule(("*",), (names,), "--root") for names in root),
            *(Rule((names,), ("*",), "--outcome") for names in outcome),
            *filed.forbidden,
        ),
        required=(*_rules(require, "--require"), *filed.required),
        orders=(*parse_tiers(tiers), *filed.orders),
        targets=filed.targets,
        notes=filed.notes,
    )


def _rules(arrows: Arrows, place: str) -> tuple[Rule, ...]:
    return tuple(Rule((cause,), (effect,), place) for cause, effect in parse_arrows(arrows, place))


def _filed_rules(document: Mapping[str, Any], kind: str, label: str) -> tuple[Rule, ...]:
    """`kind` is forbidden or required."""
    place, groups = f"In {label}, {kind}_groups", document[f"{kind}_groups"] or ()
    rules = []
    for group in groups if isinstance(groups, list | tuple) else [groups]:
        causes, effects = (
            _names(names, f"{place}: {key}").patterns
            for key, names in _entries(group, ("cause", "effect"), f"{place}: a group").items()
        )
        rules += [Rule(causes, effects, place)] * bool(causes and effects)
    return *_rules(document[f"{kind}_edges"] or (), f"In {label}, {kind}_edges"), *rules


def _load(path: PathLike, label: str) -> object:
    text = decode(read_bytes(path), label)
    if tetrad_knowledge.START.match(text):
        return tetrad_knowledge.parse(text, label)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"Cannot read {label}: it is not valid JSON ({error}), nor Tetrad's text, which starts"
            " with /knowledge."
        ) from error


def _read(source: KnowledgeSource) -> Knowledge:
    label = describe(source) if isinstance(source, str | os.PathLike) else "--knowledge"
    loaded = _load(source, label) if isinstance(source, str | os.PathLike) else source
    document = _entries(loaded, _KEYS, label)
    tiers, targets = document["tiers"] or (), document["targets"] or ()
    context = [
        x for key in _CONTEXT_KEYS for x in _names(document[key] or (), f"In {label}, {key}")[0]
    ]
    unused = (
        f"The context variables of {label}, {listed(context)}, are treated like any other. To give"
        " one no causes, use --root, and to fix its effects, --require."
    )
    if not isinstance(tiers, list | tuple):
        raise InputError(f"In {label}, tiers must be a list of lists of names, the earliest first.")
    if targets and not isinstance(targets, Mapping):
        raise InputError(
            f"In {label}, targets must give each environment's variables, as in"
            ' {"treated": ["dose"]}.'
        )
    return Knowledge(
        _filed_rules(document, "forbidden", label),
        _filed_rules(document, "required", label),
        (_tiers(tiers, label, document["tier_settings"]),),
        tuple(
            (str(environment), _names(names, f"In {label}, the target"))
            for environment, names in dict(targets).items()
        ),
        (warning("context-unused", unused, context),) * bool(context),
    )


def _names(names: object, place: str) -> Names:
    is_list = isinstance(names, Iterable) and not isinstance(names, str | Mapping)
    patterns = _texts(cast(Iterable[object], names) if is_list else [names])
    if patterns is None:
        raise InputError(f"{place} must be a list of names, not {quoted(names)}.")
    return Names(patterns, place)
