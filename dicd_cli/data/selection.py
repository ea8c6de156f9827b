"""Choosing columns by name or glob pattern."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from dicd_cli.errors import InputError
from dicd_cli.wording import LATENT_PREFIX, listed, quoted, suggestion

Patterns = str | Sequence[str]


def find_column(names: Sequence[str], wanted: str, flag: str) -> str:
    found = _named(names, wanted.strip())
    if not found:
        raise _no_such_column(names, wanted, flag)
    return found[0]


def is_name(names: Sequence[str], text: str) -> bool:
    return bool(_named(names, text.strip()))


def as_texts(patterns: Patterns) -> Sequence[str]:
    return [patterns] if isinstance(patterns, str) else patterns


def matching(
    names: Sequence[str], patterns: Patterns, flag: str, groups: Mapping[str, set[str]]
) -> set[str]:
    """The columns that the patterns match. A group's name stands for its columns."""
    known = [*names, *(group for group in groups if group not in names)]
    found: set[str] = set()
    for pattern in _split(known, patterns):
        if named := _named(known, pattern):
            found.update(groups.get(named[0], named))
        elif matches := _glob(names, pattern):
            found.update(filter(None, matches))
        else:
            raise _no_such_column(known, pattern, flag)
    return found


def named_outright(names: Sequence[str], patterns: Patterns) -> set[str]:
    """The names that the patterns spell out, as against those that a glob matches."""
    return {name for pattern in _split(names, patterns) for name in _named(names, pattern)}


def refuse_repeated_names(names: Sequence[str], label: str) -> None:
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        raise InputError(
            f"More than one column of {label} is named {listed(repeated)}. Rename them."
        )


def _split(names: Sequence[str], patterns: Patterns) -> Iterator[str]:
    """A text that is a column's name means that column, even if it has a comma or a bracket."""
    for text in as_texts(patterns):
        parts = [text] if _named(names, text.strip()) else text.split(",")
        yield from filter(None, map(str.strip, parts))


def _named(names: Sequence[str], wanted: str) -> list[str]:
    """The column of that name, or else the only one that differs from it in letter case."""
    alike = [name for name in names if name and name.casefold() == wanted.casefold()]
    return [wanted] if wanted in alike else alike if len(alike) == 1 else []


def _glob(names: Sequence[str], pattern: str) -> list[str]:
    return [name for name in names if fnmatchcase(name, pattern)]


def _no_such_column(names: Sequence[str], wanted: str, flag: str) -> InputError:
    choices = [name for name in names if name]
    return InputError(f"{flag} {quoted(wanted)} matches no column. {suggestion(wanted, choices)}")


# MERGED The syntax of `--group NAME=PATTERNS`, which can be checked before any data is read.

Groups = str | Sequence[str] | Mapping[str, Patterns]

_FORM = "Write NAME=PATTERNS, as in --group 'digit=px_*'."


def parse_groups(group: Groups | None) -> dict[str, tuple[str, ...]]:
    """Each group's patterns, by its name. The result is itself a valid `group`.

    Commas stay in the texts: only the table can tell whether one is part of a column's name.
    """
    if group is None:
        return {}
    pairs = group.items() if isinstance(group, Mapping) else map(_split_group, as_texts(group))
    parsed: dict[str, tuple[str, ...]] = {}
    for given, patterns in pairs:
        name, texts = str(given).strip(), tuple(text.strip() for text in as_texts(patterns))
        if not name:
            raise InputError(f"The --group of {quoted(','.join(texts))} has no name. {_FORM}")
        if not "".join(texts).replace(",", "").strip():
            raise InputError(f"--group {quoted(name)} names no columns. {_FORM}")
        if name.startswith(LATENT_PREFIX):
            raise InputError(
                f"The prefix {quoted(LATENT_PREFIX)} marks latent variables. Give --group"
                f" {quoted(name)} another name."
            )
        if name in parsed:
            raise InputError(
                f"--group {quoted(name)} is given twice. Give it once, with commas between its"
                " patterns."
            )
        parsed[name] = texts
    return parsed


def _split_group(text: str) -> tuple[str, Patterns]:
    name, equals, patterns = text.partition("=")
    if not equals:
        raise InputError(f"--group {quoted(text)} has no '='. {_FORM}")
    return name, patterns
