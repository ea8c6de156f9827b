"""Reading a path or stdin, and writing files that appear whole or not at all."""

import gzip
import io
import os
import re
import sys
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO, TextIO, TypeVar

from dicd_cli.errors import InputError
from dicd_cli.wording import listed, quoted

PathLike = str | os.PathLike[str]
Format = TypeVar("Format", bound=str)

STANDARD_STREAM = "-"
DEFAULT_ENCODING = "UTF-8"
BYTE_ORDER_MARK = "\ufeff"

_GZIP_START = b"\x1f\x8b"


class Binary(StrEnum):
    """The formats that are not text, as messages call them."""

    PARQUET = "a Parquet file"
    FEATHER = "a Feather file"
    ZIP = "a zip file or a workbook"
    WORKBOOK = "a workbook"
    STATA = "a Stata file"
    SPSS = "an SPSS file"
    OLD_ARROW = "an Arrow stream or a Feather file of version 1"
    PACKED = "packed with bzip2, xz or zstd"


# How each starts. A CSV header may start with the same letters, but text holds no zero byte.
_STARTS = {
    Binary.PARQUET: rb"PAR1(.*\0|\Z)",
    Binary.FEATHER: rb"ARROW1\0",
    Binary.ZIP: rb"PK(\x03\x04|\x05\x06)",
    Binary.WORKBOOK: rb"\xd0\xcf\x11\xe0",
    Binary.STATA: rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0",
    Binary.SPSS: rb"\$FL[23].*\0",
    Binary.OLD_ARROW: rb"FEA1.*\0|\xff{4}",
    Binary.PACKED: rb"BZh[1-9]1AY|\xfd7zXZ|\(\xb5/\xfd",
}


def is_stdin(source: object) -> bool:
    return isinstance(source, str) and source == STANDARD_STREAM


def describe(source: PathLike) -> str:
    """How messages refer to a source."""
    return "stdin" if is_stdin(source) else quoted(source)


def read_bytes(source: PathLike) -> bytes:
    """The whole of a file, or of stdin for `-`."""
    with reading(describe(source)):
        return sys.stdin.buffer.read() if is_stdin(source) else Path(source).read_bytes()


def check_encoding(encoding: str | None) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or DEFAULT_ENCODING)
    except (LookupError, ValueError) as error:
        raise InputError(
            f"--encoding {quoted(encoding)} is unknown. Common ones are cp1252 and utf-16."
        ) from error
    return encoding or DEFAULT_ENCODING


def binary_format(start: bytes) -> Binary | None:
    """By a file's first kilobyte."""
    return next((own for own, sign in _STARTS.items() if re.match(sign, start, re.DOTALL)), None)


def is_parquet(start: bytes) -> bool:
    return binary_format(start) == Binary.PARQUET


def open_text(file: BinaryIO, label: str, encoding: str) -> TextIO:
    """With its line ends as they are, and unzipped if it is gzip. Read it within `reading`."""
    is_gzip = file.read(len(_GZIP_START)) == _GZIP_START
    file.seek(0)
    stream = gzip.GzipFile(fileobj=file) if is_gzip else file
    format = binary_format(stream.read(1 << 10))
    stream.seek(0)
    if format and is_gzip:
        raise InputError(f"Cannot read {label}: it is {format}, gzipped. Unpack it.")
    if format:
        remedy = "Unpack it, or save" if format in (Binary.ZIP, Binary.PACKED) else "Save"
        raise InputError(f"Cannot read {label}: it is {format}. {remedy} it as CSV.")
    return io.TextIOWrapper(stream, encoding, newline="")


def decode(data: bytes, label: str, encoding: str | None = None) -> str:
    """Give no `encoding` for a file that no flag can give one for. It is UTF-8 then."""
    with reading(label, encoding):
        text = open_text(io.BytesIO(data), label, encoding or DEFAULT_ENCODING).read()
    return text.removeprefix(BYTE_ORDER_MARK)


@contextmanager
def reading(label: str, encoding: str | None = None) -> Iterator[None]:
    """Explain a failure to read. `label` is the file's name in messages, from `describe`."""
    try:
        yield
    except UnicodeError as error:
        remedy = "If it is text, name its --encoding, such as cp1252 or utf-16."
        raise InputError(
            f"Cannot read {label}: it is not {encoding or DEFAULT_ENCODING} text."
            f" {remedy if encoding else 'Save it so.'}"
        ) from error
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"Cannot read {label}: the gzip file is damaged or cut short.") from error
    except OSError as error:
        raise InputError(f"Cannot read {label}: {error.strerror}.") from error


def choose_format(format: Format | None, out: PathLike, suffixes: Mapping[str, Format]) -> Format:
    """The format of a file to write: the one given, or else the one that its suffix stands for."""
    by_suffix = format_by_ending(out, suffixes)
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


def format_by_ending(path: PathLike, endings: Mapping[str, Format]) -> Format | None:
    """That of the first ending that the file's name has. One may span several suffixes."""
    name = Path(path).name.lower()
    return next((format for ending, format in endings.items() if name.endswith(ending)), None)


def check_writable(path: PathLike) -> None:
    """Refuse a file's destination before the work starts. Touches nothing."""
    target = Path(path)
    with writing(target):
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
            with writing(path):
                if _is_stream(path):
                    path.write_bytes(data)
                    continue
                folder = path.resolve().parent
                folder.mkdir(parents=True, exist_ok=True)
                drafts[path] = folder / f".dicd-{uuid.uuid4().hex}.tmp"
                write_durably(drafts[path], data)
        for path, finished in drafts.items():
            with writing(path):
                finished.replace(path.resolve())
    finally:
        for leftover in drafts.values():
            leftover.unlink(missing_ok=True)


def write_durably(path: Path, data: bytes) -> None:
    """A new file, which is on the disk when this returns."""
    with path.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/null, which a rename would destroy."""
    return path.is_fifo() or path.is_char_device()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explain a failure to write."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {quoted(path)}: {error.strerror}.") from error
