"""Between the dataclasses of a model and plain JSON values."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np

# The saved lists that are no arrays.
_TUPLES = (
    *("parents", "configurations", "nodes", "columns", "environments"),
    *("levels", "codes", "pooled", "indicators"),
)


def plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, tuple):
        return list(map(plain, value))
    value = vars(value) if is_dataclass(value) else value
    return {k: plain(v) for k, v in value.items()} if isinstance(value, Mapping) else value


def restored(saved: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a dataclass that `plain` wrote, but for any dataclasses within."""

    def restore(name: str, value: Any) -> Any:
        if name in _TUPLES:
            return tuple(value)
        return np.array(value, float) if isinstance(value, list) else value

    return {name: restore(name, value) for name, value in saved.items()}
