"""Blocks of lines, and users' text inside Markdown."""

import re

from dicd_cli.wording import printable

_SPECIAL = re.compile(r"[\\`*_\[\]<>&~$#@:|!]|(?<=www)\.")


def code(text: str) -> str:
    """A code span, where nothing is markup or a link. Its fence outruns any backticks inside."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def escaped(sentence: str) -> str:
    """One that quotes users' names. A backslash makes any ASCII punctuation literal."""
    return _SPECIAL.sub(r"\\\g<0>", sentence)


def join_blocks(blocks: list[list[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in blocks if lines) + "\n"
