"""The fitted model of a run with `--image-shape`, as plain arrays. Only its use imports torch."""

import io
import math
import zipfile
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.errors import InputError
from dicd_cli.model.torch_setup import require_torch

if TYPE_CHECKING:
    from dicd_cli.model.image_networks import Networks

_ROWS_AT_ONCE = 2000  # This bounds the copies that scoring makes of a long table.

_TUPLES = ("columns", "latents", "shape", "sizes")


@dataclass(frozen=True, eq=False)
class ImageModel:
    """The networks have L latents. `latents` names those that are in use, which the graph has."""

    columns: tuple[str, ...]  # the pixels, row by row
    latents: tuple[str, ...]
    shape: tuple[int, int]
    sizes: tuple[int, ...]  # of the networks' layers, from the pixels up

    limits: Floats  # (2,): the pixel values that the networks see as 0 and 1
    mean_image: Floats  # (columns,), from 0 to 1
    parameters: Floats  # the flat vector of `ImageVae`
    adjacency: Mask  # (L, L); row is parent

    places: Places  # (latents,), among the L
    centres: Floats  # (latents,)
    scales: Floats  # (latents,); one below 0 turns its latent round

    examples: Floats  # (examples, L): the noise of a few typical images
    percentiles: Floats  # (steps,)
    levels: Floats  # (latents, steps): the scores at those percentiles

    @property
    def layers(self) -> list[int]:
        """Each latent's, counted from 1 next to the pixels."""
        return [1 + int(x) for x in np.cumsum(self.sizes).searchsorted(self.places, "right")]

    def scores(self, cells: Floats) -> Floats:
        """(rows, latents), from (rows, columns) in the table's units with NaN in the gaps.

        A row with no value at all gets NaN.
        """
        scores, networks = np.empty((len(cells), len(self.latents))), self._networks
        for start in range(0, len(cells), _ROWS_AT_ONCE):
            images = to_unit_range(cells[(own := slice(start, start + _ROWS_AT_ONCE))], self.limits)
            values = networks.latents(networks.noise(images))[:, self.places]
            values[np.isnan(images).all(1)] = np.nan
            scores[own] = (values - self.centres) / self.scales
        return scores

    def traversals(self) -> Floats:
        """(latents, examples, steps, height, width), from 0 to 1.

        One latent is set to each of its `levels`, while every noise term keeps an example's value.
        """
        networks, counts = self._networks, (len(self.examples), len(self.percentiles))
        noise = self.examples.repeat(counts[1], axis=0)
        values = np.tile(self.centres[:, None] + self.scales[:, None] * self.levels, counts[0])
        images = [
            networks.images(networks.intervened(noise, place, own))
            for place, own in zip(self.places.tolist(), values, strict=True)
        ]
        return np.reshape(images, (len(self.latents), *counts, *self.shape))

    @cached_property
    def _networks(self) -> "Networks":
        require_torch("Scoring or drawing the images of a run with --image-shape")
        from dicd_cli.model.image_networks import ImageVae, Networks

        if (vae := ImageVae(self.shape, self.sizes)).size != len(self.parameters):
            raise InputError("The run's networks are not those of this dicd. Fit the table again.")
        masks = [self.adjacency[above, below] for below, above in pairwise(spans(self.sizes))]
        return Networks(vae, self.parameters, masks, self.mean_image)

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {x.name: np.asarray(getattr(self, x.name)) for x in fields(self)}
        np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, label: str) -> "ImageModel":
        """`label` is how a message refers to the file."""
        try:
            with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as file:
                arrays: dict[str, Any] = {each.name: file[each.name] for each in fields(cls)}
            arrays |= {name: tuple(arrays[name].tolist()) for name in _TUPLES}
            model = cls(**arrays)
            if len(model.columns) != math.prod(model.shape):
                raise ValueError("The pixels do not fill the shape.")
        except (KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"Cannot read {label}: it is no image model of this dicd.") from error
        return model


def to_unit_range(cells: Floats, limits: Floats) -> Floats:
    """Values beyond the limits count as at them. A gap stays NaN."""
    images: Floats = cells - limits[0]
    images /= limits[1] - limits[0]
    return images.clip(0, 1, out=images)


def spans(sizes: tuple[int, ...]) -> list[slice]:
    """Where each layer lies among all latents."""
    return [slice(start, end) for start, end in pairwise(accumulate(sizes, initial=0))]
