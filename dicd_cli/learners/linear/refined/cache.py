"""Compiled kernels on disk. Whatever is wrong there costs a compilation, and nothing more.

numba's own cache runs machine code without checking it, and numbers its files in an index that two
processes can write at once. Here a file is named after all that its code depends on, begins with a
checksum, and is put in place whole.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.misc.appdirs import user_cache_dir

from dicd_cli.errors import InputError
from dicd_cli.files import write_files
from dicd_cli.notes import Note, note
from dicd_cli.wording import quoted

# An entry's code holds that of its callees, which may be in any file of this folder.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_BUILD = (
    hashlib.sha256(_SOURCES).hexdigest(),
    sys.implementation.cache_tag,
    *(each.__version__ for each in (numba, np)),
)

_CHECKSUM_BYTES = hashlib.sha256().digest_size

_failures: list[Note] = []  # of this process, to save


def unsaved_notes() -> list[Note]:
    return _failures[:1]


class CheckedCache(caching.NullCache):  # type: ignore[misc]
    """Of one function, with a file for each signature. numba's dispatcher calls the methods."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"

    def load_overload(self, signature: Sequence[object], context: Any) -> Any:
        name = self._file_name(signature, context)
        for folder in _folders():
            with suppress(OSError):
                data = (folder / name).read_bytes()
                checksum, code = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
                if checksum == _checksum(name, code):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Sequence[object], result: Any) -> None:
        assert not result.library.has_dynamic_globals, "Its addresses hold only in this process."
        name = self._file_name(signature, result.target_context)
        code, causes = serialize.dumps(result._reduce()), []
        for folder in _folders():
            try:
                write_files({folder / name: _checksum(name, code) + code})
                return
            except (InputError, OSError) as error:
                cause = getattr(error.__cause__ or error, "strerror", error)
                causes.append(f"{quoted(folder)} ({cause})")
        message = (
            f"The compiled search could not be saved in {' or '.join(causes)}, so the next run"
            " compiles it again. Set NUMBA_CACHE_DIR to a folder that can take a few MB."
        )
        _failures.append(note("cache-unsaved", message))

    def _file_name(self, signature: Sequence[object], context: Any) -> str:
        processor, types = context.codegen().magic_tuple(), list(map(str, signature))
        key = repr((_BUILD, processor, types, numba.config.BOUNDSCHECK))
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.dicd"


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _folders() -> list[Path]:
    """In the order of their use. One that is read-only, as in a container's image, is read."""
    usual = [Path(__file__).with_name("__pycache__"), Path(user_cache_dir("dicd", appauthor=False))]
    if not numba.config.CACHE_DIR:
        return usual
    stated = Path(numba.config.CACHE_DIR)
    with suppress(OSError):
        stated.mkdir(parents=True, exist_ok=True)
        if os.access(stated, os.W_OK):
            return [stated]
    return [stated, *usual]
