"""The notation of --shape: how many children the latents of each layer have."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dicd_cli.errors import InputError
from dicd_cli.wording import quoted

Shape = str | int | Sequence[int | str]

FEWEST_PURE_CHILDREN = 2  # Condition 1 of the slides

_NUMBER = r"\s*([0-9]{1,18})\s*"
_ENTRY = re.compile(rf"{_NUMBER}(?:-{_NUMBER})?(?:\+{_NUMBER})?")


@dataclass(frozen=True)
class Layer:
    """Each latent above has `fewest` to `most` pure children here. `shared` have two parents."""

    fewest: int
    most: int
    shared: int = 0


def parse_shape(shape: Shape) -> tuple[Layer, ...]:
    """The layers below the roots, from the top down. The last holds the columns."""
    entries = shape if isinstance(shape, Iterable) and not isinstance(shape, str) else [shape]
    text = ",".join(map(str, entries))
    return tuple(_parse_entry(entry, text) for entry in text.split(","))


def _parse_entry(entry: str, text: str) -> Layer:
    match = _ENTRY.fullmatch(entry)
    if match is None:
        raise InputError(
            "--shape takes the pure children of each latent from the top down, such as 4,3 or"
            f" 3,2-5 or 3,3+2, not {quoted(text)}."
        )
    layer = Layer(int(match[1]), int(match[2] or match[1]), int(match[3] or 0))
    if layer.fewest > layer.most:
        raise InputError(
            f"--shape has a range that runs backwards. Write {layer.most}-{layer.fewest}, not"
            f" {layer.fewest}-{layer.most}."
        )
    if layer.fewest < FEWEST_PURE_CHILDREN:
        raise InputError(
            f"--shape has the entry {quoted(entry.strip())}, but a latent needs at least"
            f" {FEWEST_PURE_CHILDREN} pure children to be identified."
        )
    return layer
