"""Reading a path or stdin, and writing files that appear whole or not at all."""

import os
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from dicd_cli.errors import InputError
from dicd_cli.wording import listed, quoted

PathLike = str | os.PathLike[str]
Format = TypeVar("Format", bound=str)

STANDARD_STREAM = "-"


def is_stdin(source: object) -> bool:
    return isinstance(source, str) and source == STANDARD_STREAM


def describe(source: PathLike) -> str:
    """How messages refer to a source."""
    return "stdin" if source == STANDARD_STREAM else quoted(source)


def read_bytes(source: PathLike) -> bytes:
    """The whole of a file, or of stdin for `-`."""
    try:
        return sys.stdin.buffer.read() if source == STANDARD_STREAM else Path(source).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {describe(source)}: {error.strerror}.") from error


def decode(data: bytes, label: str) -> str:
    """The text of a UTF-8 file. `label` is the file's name in messages, from `describe`."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"Cannot read {label}: it is not UTF-8 text (at byte {error.start}). "
            "Save it as UTF-8, with no compression."
        ) from error


def choose_format(format: Format | None, out: PathLike, suffixes: Mapping[str, Format]) -> Format:
    """The format of a file to write: the one given, or else the one that its suffix stands for."""
    by_suffix = suffixes.get(Path(out).suffix.lower())
    if format and by_suffix and format != by_suffix:
        raise InputError(
            f"--format {format} disagrees with the suffix of {quoted(out)}. Change one of them."
        )
    if chosen := format or by_suffix:
        return chosen
    raise InputError(
        f"Cannot tell the format of {quoted(out)}. End --out in one of {listed(suffixes)}, or give"
        " --format."
    )


def check_writable(path: PathLike) -> None:
    """Refuse a file's destination before the work starts. Touches nothing."""
    target = Path(path)
    with _explaining_write_errors(target):
        if target.is_dir():
            raise InputError(f"Cannot write {quoted(target)}: it is a folder. Name a file.")
        if _is_stream(target):
            return
        folder = next(parent for parent in target.resolve().parents if parent.exists())
        if not folder.is_dir():
            raise InputError(f"Cannot write {quoted(target)}: {quoted(folder)} is not a folder.")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write {quoted(target)}: {quoted(folder)} is read-only.")


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file beside its destination, then rename them into place in the order given.

    A full disk therefore fails before any earlier file is replaced. Missing folders are made.
    """
    drafts: dict[Path, Path] = {}
    try:
        for path, data in contents.items():
            with _explaining_write_errors(path):
                if _is_stream(path):
                    path.write_bytes(data)
                    continue
                folder = path.resolve().parent
                folder.mkdir(parents=True, exist_ok=True)
                drafts[path] = folder / f".dicd-{uuid.uuid4().hex}.tmp"
                with drafts[path].open("xb") as draft:
                    draft.write(data)
                    draft.flush()
                    os.fsync(draft.fileno())
        for path, finished in drafts.items():
            with _explaining_write_errors(path):
                finished.replace(path.resolve())
    finally:
        for leftover in drafts.values():
            leftover.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/null, which a rename would destroy."""
    return path.is_fifo() or path.is_char_device()


@contextmanager
def _explaining_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {quoted(path)}: {error.strerror}.") from error
