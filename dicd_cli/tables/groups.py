"""The syntax of `--group NAME=PATTERNS`, which can be checked before any data is read."""

from collections.abc import Mapping, Sequence

from dicd_cli.errors import InputError
from dicd_cli.tables.selection import Patterns, as_texts
from dicd_cli.wording import LATENT_PREFIX, quoted

Groups = str | Sequence[str] | Mapping[str, Patterns]

_FORM = "Write NAME=PATTERNS, as in --group 'digit=px_*'."


def parse_groups(group: Groups | None) -> dict[str, tuple[str, ...]]:
    """Each group's patterns, by its name. The result is itself a valid `group`.

    Commas stay in the texts: only the table can tell whether one is part of a column's name.
    """
    if group is None:
        return {}
    pairs = group.items() if isinstance(group, Mapping) else map(_split, as_texts(group))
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


def _split(text: str) -> tuple[str, Patterns]:
    name, equals, patterns = text.partition("=")
    if not equals:
        raise InputError(f"--group {quoted(text)} has no '='. {_FORM}")
    return name, patterns
