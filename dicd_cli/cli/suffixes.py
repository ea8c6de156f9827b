"""The format that a file's suffix asks for, with a warning if it asks for none."""

from collections.abc import Mapping
from pathlib import Path

from dicd_cli.cli.terminal import Terminal
from dicd_cli.files import STANDARD_STREAM, format_by_ending
from dicd_cli.wording import quoted

REPORT_SUFFIXES = {".json": "json", ".txt": "table", ".log": "table"}


def format_by_suffix(
    terminal: Terminal, flag: str, path: str | None, suffixes: Mapping[str, str], usual: str
) -> str:
    """A name with no suffix promises nothing, and gets the `usual` format in silence."""
    name = Path(path or STANDARD_STREAM)
    if format := format_by_ending(name, suffixes):
        return format
    if name.suffix:
        message = (
            f"{flag} {quoted(path)} is written in the format {quoted(usual)}, since the suffix"
            f" {quoted(name.suffix)} names none. These do: {' '.join(suffixes)}"
        )
        terminal.remark(warnings=[message])
    return usual
