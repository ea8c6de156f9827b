"""Flags as a warning suggests them: ready to paste into a shell."""

import shlex
from collections.abc import Sequence

from dicd_cli.wording import printable


def pasteable(arguments: Sequence[str]) -> str:
    return printable(shlex.join(arguments))


def naming(flag: str, names: Sequence[str], suffix: str = "") -> tuple[str, ...]:
    """`--flag a,b`, or the flag for each name if a list of them could be misread."""
    if any("," in name or "=" in name or not name[0].isalpha() for name in names):
        return tuple(word for name in names for word in (flag, name + suffix))
    return flag, ",".join(name + suffix for name in names)
