"""How the search's inner loops are compiled, and kept on disk between runs."""

import contextlib
import gc
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., object])

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Sums may be reordered, so that they vectorise. Infinities keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    # Kernels never allocate. Without numba's runtime, passing a tuple of arrays does not count
    # references to each of them, which would cost more than the arithmetic.
    "_nrt": False,
}
_INNER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]


def entry(function: Function) -> Function:
    """A kernel that Python may call. Its machine code, with that of its callees, is cached."""
    # numba names the cache after the function, and notices edits to the function's own file only.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(function, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile on every run.
        compiled.enable_caching()
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """A kernel that only other kernels may call, which makes it quicker to compile."""
    return cast(Function, numba.njit(function, **_INNER_OPTIONS))


def inlined(function: Function) -> Function:
    """A kernel that is pasted into its one caller, which saves a level of calls.

    A callee is copied into its caller and optimised again with it, at every level.
    """
    return cast(Function, numba.njit(function, inline="always", **_INNER_OPTIONS))


def by_pointer(function: Function, *arguments: object) -> Function:
    """An entry, compiled for arguments like these, as a value that kernels can hold and call.

    It is optimised once, however many levels of calls lie above it.
    """
    dispatcher = cast(numba.core.dispatcher.Dispatcher, function)
    types = tuple(map(numba.typeof, arguments))
    dispatcher.compile(types)
    return cast(Function, numba.types.CompileResultWAP(dispatcher.overloads[types]))


@contextlib.contextmanager
def compiling(announce: Callable[[], None]) -> Iterator[None]:
    """Inside, entries are loaded or compiled. `announce` is called once, if one is not on disk."""
    was_collecting = gc.isenabled()
    gc.disable()  # Python's garbage collector would take a seventh of the time.
    try:
        with event.install_listener("numba:compile", _FirstCompile(announce)):
            yield
    finally:
        if was_collecting:
            gc.enable()


class _FirstCompile(event.Listener):  # type: ignore[misc]
    def __init__(self, announce: Callable[[], None]) -> None:
        self._pending = [announce]

    def on_start(self, _: object) -> None:
        while self._pending:
            self._pending.pop()()

    def on_end(self, _: object) -> None:
        pass
