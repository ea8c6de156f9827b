"""The fitted model of a run with `--image-shape`, as plain arrays. Only its use imports torch."""

import io
import zipfile
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.errors import InputError


@dataclass(frozen=True, eq=False)
class ImageModel:
    columns: tuple[str, ...]  # the pixels, row by row
    latents: tuple[str, ...]

    def scores(self, cells: Floats) -> Floats:
        """(rows, latents), from (rows, columns) in the table's units with NaN in the gaps."""
        raise NotImplementedError

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {x.name: np.asarray(getattr(self, x.name)) for x in fields(self)}
        np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, label: str) -> "ImageModel":
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as file:
                return cls(*(tuple(file[each.name].tolist()) for each in fields(cls)))
        except (ValueError, KeyError, OSError, zipfile.BadZipFile) as error:
            raise InputError(f"Cannot read {label}: it is no image model of this dicd.") from error
