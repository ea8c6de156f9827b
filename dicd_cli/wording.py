"""Names, counts, flags and tables as they appear in text for people."""

import difflib
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence

from rich.cells import cell_len

# Latent variables are named `latent:1`, `latent:2` and so on, so no column may be.
LATENT_PREFIX = "latent:"

# Hidden common causes are named likewise, with the numbers that no column has taken.
HIDDEN_PREFIX = "hidden:"

MOST_NAMES_LISTED = 10
# Of each hidden cause's variables, since one sentence tells of all the causes.
MOST_NAMES_PER_CAUSE = 5


def lagged_name(name: str, lag: int) -> str:
    """Of a variable's value so many steps earlier, as in `x[t-1]`."""
    return f"{name}[t-{lag}]" if lag else name


def split_lag(name: str) -> tuple[str, int]:
    """The inverse of `lagged_name`."""
    match = re.fullmatch(r"(?s)(.+)\[t-([1-9][0-9]{0,5})\]", name)
    return (match[1], int(match[2])) if match else (name, 0)


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(name: object) -> str:
    return f"'{printable(str(name))}'"


def abridged(items: Sequence[str], joint: str = ", ", most: int = MOST_NAMES_LISTED) -> str:
    """Join the first few, and count the rest."""
    rest = len(items) - most
    return joint.join(items[:most]) + f" and {rest} more" * (rest > 0)


def listed(names: Iterable[object]) -> str:
    return abridged([quoted(name) for name in names])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def hidden_summary(children: Mapping[str, Sequence[str]]) -> str:
    """A sentence, from the variables of each hidden cause."""
    causes = (
        f"{name} of {abridged(list(map(quoted, own)), most=MOST_NAMES_PER_CAUSE)}"
        for name, own in children.items()
    )
    return f"{counted(len(children), 'hidden cause')}: {'; '.join(causes)}."


def suggestion(name: str, choices: Sequence[str]) -> str:
    """A sentence that offers the choice nearest to a mistyped name, or else all of them."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {quoted(by_folded[nearest[0]])}?"
    return f"The choices are {listed(choices)}."


def aligned(rows: Sequence[Sequence[str]], numeric: Collection[str]) -> list[str]:
    """The first row has the names. The columns named in `numeric` are flush right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(text: str, name: str, width: int) -> str:
        gap = " " * (width - cell_len(text))
        return gap + text if name in numeric else text + gap

    return ["  ".join(map(padded, row, rows[0], widths)).rstrip() for row in rows]


def pasteable(arguments: Sequence[str]) -> str:
    return printable(shlex.join(arguments))


def naming(flag: str, names: Sequence[str], suffix: str = "") -> tuple[str, ...]:
    """`--flag a,b`, or the flag for each name if a list of them could be misread."""
    if any("," in name or "=" in name or not name[0].isalpha() for name in names):
        return tuple(word for name in names for word in (flag, name + suffix))
    return flag, ",".join(name + suffix for name in names)


def stating(names: Sequence[str], kind: str) -> tuple[str, ...]:
    """`--type a,b=kind`."""
    return _assigning("--type", names, kind)


def transforming(kinds: Mapping[str, str]) -> tuple[str, ...]:
    """`--transform a,b=log` and the like, from each column's transform."""
    words: list[str] = []
    for kind in sorted(set(kinds.values())):
        words += _assigning("--transform", [name for name in kinds if kinds[name] == kind], kind)
    return tuple(words)


def _assigning(flag: str, names: Sequence[str], value: str) -> tuple[str, ...]:
    return tuple(word for own in naming(flag, names)[1::2] for word in (flag, f"{own}={value}"))
