"""The search's inner loops, the kernels, as Python sees them: how they are marked and called.

A kernel takes numbers, C-contiguous arrays and records, and cannot allocate. An entry is compiled
with all the kernels below it, once for each set of argument types. Its machine code needs nothing
of numba's, so a run that finds it in the `cache` does not import that.
"""

import ctypes
import math
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.learners.linear.refined import cache as disk

Function = TypeVar("Function", bound=Callable[..., object])

# "int" or "float"; an array's dtype and dimensions; or a record's name and its fields' layouts.
Layout = str | tuple[str, int] | tuple[str, tuple[tuple[str, Any], ...]]

LANES = 8

KERNELS: list[Callable[..., object]] = []

_loading = threading.Lock()
_engines: list[llvm.ExecutionEngine] = []  # They own the machine code.


def kernel(function: Function) -> Function:
    """Other kernels may call it. Called from Python, it is interpreted."""
    KERNELS.append(function)
    return function


class Record:
    """The base of a frozen dataclass that kernels take by its address, whatever its size."""

    @cached_property
    def layout(self) -> Layout:
        return type(self).__name__, tuple((name, _layout(x)) for name, x in self._items())

    @cached_property
    def memory(self) -> ctypes.Array[ctypes.c_int64]:
        words = [word for _, value in self._items() for word in _words(value)]
        # Two threads may get here at once, and the address that either gives out must stay valid.
        return vars(self).setdefault("memory", (ctypes.c_int64 * len(words))(*words))  # type: ignore[no-any-return]

    def _items(self) -> list[tuple[str, Any]]:
        return [(each.name, getattr(self, each.name)) for each in fields(self)]  # type: ignore[arg-type]

    def __getstate__(self) -> dict[str, Any]:
        """A copy has other addresses."""
        return dict(self._items())


@dataclass(frozen=True, eq=False)
class Bound:
    """An entry with its first argument, which a kernel can hold in a record and `call`.

    The kernel then has the same code whatever that entry and its argument are.
    """

    address: int
    first: Record


def call(bound: Bound, *arguments: object) -> float:
    """The other arguments must have the layouts that the entry was bound for."""
    raise NotImplementedError("Only kernels can do this.")


def load(vector: Floats, start: int) -> Floats:
    """LANES numbers, which a kernel can add, subtract and multiply at once, also by a float.

    LLVM vectorises a loop by itself only with checks and remainders, which outweigh a short one.
    """
    return vector[start : start + LANES].copy()


def store(vector: Floats, start: int, lanes: Floats) -> None:
    vector[start : start + LANES] = lanes


def repeat(value: float) -> Floats:
    return np.full(LANES, value)


def lane_sum(lanes: Floats) -> float:
    return float(lanes.sum())


def padded(*shape: int) -> Floats:
    """Zeros, in rows of whole lanes that start on a cache line."""
    shape = (*shape[:-1], -(-shape[-1] // LANES) * LANES)
    memory = np.zeros(math.prod(shape) + LANES)
    first = -memory.ctypes.data // memory.itemsize % LANES
    return memory[first : first + math.prod(shape)].reshape(shape)


class Entry:
    """A kernel that Python may call, without the GIL. It returns a float, and takes no floats."""

    def __init__(self, function: Callable[..., float]) -> None:
        self.function = function
        self._addresses: dict[tuple[Layout, ...], int] = {}

    def __call__(self, *arguments: object) -> float:
        words, (result, error) = [x for each in arguments for x in _words(each)], _outputs()
        if _prototype(len(words))(self._address(arguments))(result, error, *words):
            raise IndexError(f"An index in {self.function.__name__} is out of bounds.")
        return result.value

    def bind(self, first: Record, *others: object) -> Bound:
        """For later arguments like `others`."""
        return Bound(self._address((first, *others)), first)

    def _address(self, arguments: tuple[object, ...]) -> int:
        layouts = tuple(map(_layout, arguments))
        if (address := self._addresses.get(layouts)) is None:
            with _loading:
                if layouts not in self._addresses:
                    assert "float" not in layouts, "It would be passed in the wrong register."
                    self._addresses[layouts] = _load(disk.machine_code(self.function, layouts))
            address = self._addresses[layouts]
        return address


def _load(code: bytes) -> int:
    """LLVM finds the few C functions that it calls, such as `log`, in this process."""
    llvm.check_jit_execution()  # An OSError, and no crash, where the system forbids it.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), disk.target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return int(engine.get_function_address(disk.SYMBOL))


def _outputs() -> tuple[ctypes.c_double, ctypes.c_void_p]:
    return ctypes.c_double(), ctypes.c_void_p()


@cache
def _prototype(words: int) -> Any:
    """numba's calling convention: a status, with the result and any exception by reference."""
    outputs = ctypes.POINTER(ctypes.c_double), ctypes.POINTER(ctypes.c_void_p)
    return ctypes.CFUNCTYPE(ctypes.c_int32, *outputs, *[ctypes.c_int64] * words)


def _layout(value: Any) -> Layout:
    if isinstance(value, Record):
        return value.layout
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.ndim
    return "bound" if isinstance(value, Bound) else "float" if isinstance(value, float) else "int"


def _words(value: Any) -> tuple[int, ...]:
    """The value in 64-bit words."""
    if isinstance(value, Record):
        return (ctypes.addressof(value.memory),)
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        return value.ctypes.data, *value.shape
    if isinstance(value, Bound):
        return value.address, *_words(value.first)
    if isinstance(value, float):
        return struct.unpack("q", struct.pack("d", value))
    return (value.__index__(),)
