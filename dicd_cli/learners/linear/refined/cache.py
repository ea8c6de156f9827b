"""Machine code on disk. Whatever is wrong there costs a compilation, and nothing more.

numba's own cache runs machine code without checking it, and numbers its files in an index that two
processes can write at once. Here a file is named after all that its code depends on, begins with a
checksum, and is put in place whole.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from dicd_cli.errors import InputError
from dicd_cli.files import write_files
from dicd_cli.notes import Note, note
from dicd_cli.wording import quoted

SYMBOL = "entry"

on_compiling: ContextVar[Callable[[], None]] = ContextVar("on_compiling", default=lambda: None)

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
_TRIPLE, _PROCESSOR, _FEATURES = llvm.get_process_triple(), "generic", ""
# numba's own way out, for a virtual machine that misreports its processor.
if os.environ.get("NUMBA_CPU_NAME") != "generic":
    _PROCESSOR = llvm.get_host_cpu_name()
    with suppress(RuntimeError):  # Where LLVM cannot list them, the name implies them.
        _FEATURES = llvm.get_host_cpu_features().flatten()

# An entry's code holds that of its callees, which may be in any file of this folder.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_BUILD = hashlib.sha256(_SOURCES).hexdigest(), llvmlite.__version__, _TRIPLE, _PROCESSOR, _FEATURES

_CHECKSUM_BYTES = hashlib.sha256().digest_size

_failures: list[Note] = []  # of this process, to save


def unsaved_notes() -> list[Note]:
    return _failures[:1]


def target_machine() -> llvm.TargetMachine:
    """This processor, set up as numba does it."""
    target = llvm.Target.from_triple(_TRIPLE)
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(_PROCESSOR, _FEATURES, reloc=relocation, jit=True)


def machine_code(function: Callable[..., object], layouts: tuple[Any, ...]) -> bytes:
    """An object file in which SYMBOL is this function, for arguments of these layouts."""
    key = repr((_BUILD, layouts, os.environ.get("NUMBA_BOUNDSCHECK")))
    stem = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
    name = f"{stem}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.dicd"
    for folder in _folders():
        with suppress(OSError):
            data = (folder / name).read_bytes()
            checksum, code = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
            if checksum == _checksum(name, code):
                return code
    on_compiling.get()()
    from dicd_cli.learners.linear.refined.compilation import compile_entry

    _save(name, code := compile_entry(function, layouts))
    return code


def _save(name: str, code: bytes) -> None:
    causes = []
    for folder in _folders():
        try:
            write_files({folder / name: _checksum(name, code) + code})
            return
        except (InputError, OSError) as error:
            cause = getattr(error.__cause__ or error, "strerror", error)
            causes.append(f"{quoted(folder)} ({cause})")
    message = (
        f"The compiled search could not be saved in {' or '.join(causes)}, so the next run"
        " compiles it again. Set NUMBA_CACHE_DIR to a folder that can take 1 MB."
    )
    _failures.append(note("cache-unsaved", message))


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _folders() -> Iterator[Path]:
    """In the order of their use. One that is read-only, as in a container's image, is read."""
    if stated := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(stated)
        with suppress(OSError):
            Path(stated).mkdir(parents=True, exist_ok=True)
            if os.access(stated, os.W_OK):
                return
    yield Path(__file__).with_name("__pycache__")
    from numba.misc.appdirs import user_cache_dir

    yield Path(user_cache_dir("dicd", appauthor=False))
