"""Arrow's arrays from and to those of Python and numpy, without pandas.

`pa.array`, `pa.scalar` and `to_numpy` all import pandas, as does any compute function that is given
a plain value. That takes longer than a small table's whole fit. For null, `pa.NA` does without it.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Places


def text_array(words: Iterable[str]) -> pa.Array:
    """Of the type `large_string`."""
    encoded = [word.encode() for word in words]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = map(pa.py_buffer, (offsets, b"".join(encoded)))
    return pa.LargeStringArray.from_buffers(len(encoded), *buffers)


def from_numpy(numbers: NDArray[np.number[Any]]) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def as_floats(cells: pa.Array) -> Floats:
    """With NaN for null."""
    cells = cells if cells.type == pa.float64() else cells.cast(pa.float64(), safe=False)
    return np.asarray(_filled(cells, np.nan), float)


def as_places(cells: pa.Array, null: int = -1) -> Places:
    return np.asarray(_filled(cells.cast(pa.int64()), null), np.intp)


def _filled(cells: pa.Array, null: float) -> NDArray[Any]:
    if cells.null_count:
        cells = cells.fill_null(from_numpy(np.array([null]))[0])
    return np.from_dlpack(cells)
