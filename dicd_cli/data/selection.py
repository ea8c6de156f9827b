"""The columns that flags name, outright or by glob pattern. No numpy is imported."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from unicodedata import normalize

from dicd_cli.errors import InputError
from dicd_cli.wording import LATENT_PREFIX, listed, quoted, suggestion

Patterns = str | Sequence[str]
Groups = str | Sequence[str] | Mapping[str, Patterns]

_GROUP_FORM = "Write NAME=PATTERNS, as in --group 'digit=px_*'."
_NA_FORM = "Write a code, as in --na -200, or a column and its code, as in --na chol=0."


def as_texts(given: object) -> tuple[str, ...]:
    """The trimmed values of an option that takes none, one or several."""
    if given is None:
        return ()
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(str(each).strip() for each in values)


def composed(text: str) -> str:
    """With each accent joined to its letter. macOS, among others, may store the two apart."""
    return normalize("NFC", text)


def caseless(name: str) -> str:
    """What names share that differ only in letter case or in Unicode normalisation."""
    return composed(name.casefold())


def _fits(name: str, glob: str) -> bool:
    return fnmatchcase(composed(name), composed(glob))


def matching(
    names: Sequence[str], patterns: Patterns, flag: str, groups: Mapping[str, set[str]]
) -> set[str]:
    """The columns that the patterns match. A group's name stands for its columns."""
    known = [*names, *(group for group in groups if group not in names)]
    found: set[str] = set()
    for pattern in _split(known, patterns):
        if named := _named(known, pattern):
            found.update(groups.get(named[0], named))
        elif matches := [name for name in names if _fits(name, pattern)]:
            found.update(filter(None, matches))
        else:
            raise _no_such_column(known, pattern, flag)
    return found


def named_outright(names: Sequence[str], patterns: Patterns) -> set[str]:
    """The names that the patterns spell out, as against those that a glob matches."""
    return {name for pattern in _split(names, patterns) for name in _named(names, pattern)}


def matched(names: Sequence[str], patterns: Patterns) -> set[str]:
    """The names that any pattern matches. A pattern may match none."""
    globs = set(_split(names, patterns))
    matches = {name for name in names if any(_fits(name, glob) for glob in globs)}
    return matches | named_outright(names, patterns)


def unmatched(names: Sequence[str], patterns: Patterns) -> list[str]:
    """The patterns that match no name."""
    return [pattern for pattern in _split(names, patterns) if not matched(names, [pattern])]


def singled_out(names: Sequence[str], patterns: Patterns) -> set[str]:
    """The names that any pattern but a bare * matches."""
    return matched(names, [pattern for pattern in _split(names, patterns) if pattern != "*"])


def refuse_repeated_names(names: Sequence[str], label: str) -> None:
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated:
        is_data = all(name.replace(".", "", 1).isdigit() for name in repeated)
        remedy = "If the first line is data, add a line of names." if is_data else "Rename them."
        raise InputError(f"More than one column of {label} is named {listed(repeated)}. {remedy}")


def _split(names: Sequence[str], patterns: Patterns) -> Iterator[str]:
    """A text that is a column's name means that column, even if it has a comma or a bracket."""
    for text in as_texts(patterns):
        parts = [text] if _named(names, text) else text.split(",")
        yield from filter(None, map(str.strip, parts))


def _named(names: Sequence[str], wanted: str) -> list[str]:
    """The column of that name, or else the only one that differs from it in letter case."""
    wanted = wanted.strip()
    if wanted and wanted in names:
        return [wanted]
    folded = caseless(wanted)
    alike = [name for name in names if name and caseless(name) == folded]
    return alike if len(alike) == 1 else []


def _no_such_column(names: Sequence[str], wanted: str, flag: str) -> InputError:
    choices = [name for name in names if name]
    return InputError(f"{flag} {quoted(wanted)} matches no column. {suggestion(wanted, choices)}")


def find_env_columns(
    names: Sequence[str], env_col: str | None, flag: str = "--env-col"
) -> tuple[str, ...]:
    """The columns in `a,b`. The longest name wins, so a name may hold commas itself."""
    parts = [] if env_col is None else env_col.split(",")
    found = []
    while parts:
        ends = (end for end in range(len(parts), 0, -1) if _named(names, ",".join(parts[:end])))
        if not (end := next(ends, 0)):
            raise _no_such_column(names, parts[0], flag)
        found += _named(names, ",".join(parts[:end]))
        parts = parts[end:]
    return tuple(dict.fromkeys(found))


def parse_groups(group: Groups | None) -> dict[str, tuple[str, ...]]:
    """Each group's patterns, by its name. The result is itself a valid `group`.

    Commas stay in the texts: only the table can tell whether one is part of a column's name.
    """
    pairs = group.items() if isinstance(group, Mapping) else map(_split_group, as_texts(group))
    parsed: dict[str, tuple[str, ...]] = {}
    for given, patterns in pairs:
        name, texts = str(given).strip(), as_texts(patterns)
        if not name:
            raise InputError(f"The --group of {quoted(','.join(texts))} has no name. {_GROUP_FORM}")
        if not "".join(texts).replace(",", "").strip():
            raise InputError(f"--group {quoted(name)} names no columns. {_GROUP_FORM}")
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
        raise InputError(f"--group {quoted(text)} has no '='. {_GROUP_FORM}")
    return name, patterns


def choose_columns(
    names: Sequence[str],
    env_cols: Sequence[str],
    columns: Patterns | None,
    exclude: Patterns | None,
    groups: Mapping[str, Patterns],
) -> tuple[list[str], dict[str, str]]:
    """The columns to read, in table order, and the group of each that has one.

    A name that a group and a column share means the group in `columns`, and the column in
    `exclude`. So either flag can settle a clash between the two in the group's favour.
    """
    members = {name: _find_members(names, env_cols, name, groups[name]) for name in groups}
    unshared = {name: found for name, found in members.items() if name not in names}
    columns, exclude = as_texts(columns), as_texts(exclude)
    kept = matching(names, columns, "--columns", members) or set(names)
    excluded = matching(names, exclude, "--exclude", unshared)
    kept -= excluded
    excluded_by_name = named_outright([*names, *unshared], exclude) & set(unshared)

    group_of: dict[str, str] = {}
    for group, found in members.items():
        own = [name for name in names if name in found and name in kept]
        if not own and group not in excluded_by_name:
            flag = "--exclude" if found <= excluded else "--columns"
            remedy = "Exclude fewer" if found <= excluded else "Add its name"
            raise InputError(
                f"{flag} leaves no column in --group {quoted(group)}. {remedy}, or drop that"
                " --group."
            )
        if other := next((group_of[name] for name in own if name in group_of), None):
            shared = [name for name in own if group_of.get(name) == other]
            raise InputError(
                f"--group {quoted(other)} and --group {quoted(group)} both match {listed(shared)}."
                " A column can be in one group only: narrow the patterns."
            )
        group_of |= dict.fromkeys(own, group)
    return [name for name in names if name in kept], group_of


def _find_members(
    names: Sequence[str], env_cols: Sequence[str], group: str, patterns: Patterns
) -> set[str]:
    if group in env_cols:
        raise InputError(
            f"--group {quoted(group)} has the name of the environment column. Rename the group."
        )
    if taken := sorted(named_outright(names, patterns).intersection(env_cols)):
        raise InputError(
            f"Column {quoted(taken[0])} is the --env-col, so it cannot be part of a variable. Take"
            f" it out of --group {quoted(group)}."
        )
    others = [name for name in names if name and name not in env_cols]
    return matching(others, patterns, f"In --group {quoted(group)},", {})


def codes_by_column(
    na: Sequence[str], names: Sequence[str], measured: Sequence[str], env_cols: Sequence[str]
) -> dict[str, list[str]]:
    """The codes of `--na`. They apply to an environment's label only if its column is named."""
    codes_of: dict[str, list[str]] = {name: [] for name in [*measured, *env_cols]}
    for patterns, code in (item for text in na for item in na_items(text, names)):
        found = matching(names, patterns, "--na", {}) if patterns else set(names)
        found -= set(env_cols) - named_outright(names, patterns)
        for name in found.intersection(codes_of):
            codes_of[name].append(code)
    return {name: codes for name, codes in codes_of.items() if codes}


def na_items(text: str, names: Sequence[str]) -> Iterator[tuple[list[str], str]]:
    """Each code with its column patterns. In `-9,a,b=0,99` the last two are for a and b alone."""
    column, _, code = text.rpartition("=")
    if _named(names, column) and code.strip() and "," not in code:
        yield [column], code.strip()
        return
    parts = text.split(",")
    scope: list[str] = []
    waiting: list[str] = []
    for place, part in enumerate(parts):
        column, equals, code = (piece.strip() for piece in part.rpartition("="))
        if not code or (equals and not column):
            raise InputError(f"--na {quoted(text)} is incomplete. {_NA_FORM}")
        if equals:
            scope, waiting = [*waiting, column], []
        elif "=" in "".join(parts[place:]) and not scope and not numeric_codes([code]):
            waiting.append(code)
            continue
        yield scope, code


def numeric_codes(codes: Sequence[str]) -> list[float]:
    numbers = []
    for code in codes:
        with suppress(ValueError):
            numbers.append(float(code))
    return numbers
