"""Colored MNIST (section 5.1.5 and Table 3 of the paper), from a table of grey digits."""

import numpy as np
import pandas as pd

from dicd_cli.arrays import Floats
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.simulation.digits import Digits
from dicd_cli.wording import counted

# Table 3: the share of class 0 that is green, and the deviation of the noise on values of 0 to 1.
GREEN_RATIOS = (0.16, 0.32, 0.48, 0.64, 0.80)
NOISE_SCALES = (10 / 255, 20 / 255, 30 / 255, 40 / 255, 50 / 255)
ENVIRONMENTS = len(GREEN_RATIOS)

PAPER_ROWS = 2000
FIRST_OF_CLASS_1 = 5

# Our reading: the paper counts four variables, and does not spell out their graph.
TRUTH = Graph(
    ("class", "colour", "digit", "image"),
    (
        Edge("class", "colour"),
        Edge("class", "digit"),
        Edge("colour", "image"),
        Edge("digit", "image"),
    ),
)

GROUPS_NOTE = (
    "Two of the variables span many columns. Give `dicd discover --model mlp` the flags"
    " --group 'digit=px_*' --group 'image=image_*'"
)


def default_rows(digits: Digits) -> int:
    if len(digits.labels) < ENVIRONMENTS:
        raise InputError(
            f"--digits needs a row for each of {ENVIRONMENTS} environments, and {digits.source}"
            f" has {counted(len(digits.labels), 'row')}."
        )
    return min(len(digits.labels) // ENVIRONMENTS, PAPER_ROWS)


def draw_images(digits: Digits, sizes: list[int], rng: np.random.Generator) -> pd.DataFrame:
    """The environments' rows, one after the other. No digit is used twice."""
    if sum(sizes) > len(digits.labels):
        raise InputError(
            f"--rows asks for {sum(sizes):,} digits in all, but {digits.source} has"
            f" {counted(len(digits.labels), 'row')}, and none is used twice. Lower --rows."
        )
    chosen = rng.permutation(len(digits.labels))[: sum(sizes)]
    ink, in_class_1 = digits.ink[chosen], digits.labels[chosen] >= FIRST_OF_CLASS_1
    ratios = np.repeat(GREEN_RATIOS, sizes)
    green = rng.random(len(chosen)) < np.where(in_class_1, 1 - ratios, ratios)
    scales = np.repeat(NOISE_SCALES, sizes)[:, None]

    parts = [pd.DataFrame({"class": in_class_1, "colour": green}, dtype=int), _columns("px", ink)]
    for channel, lit in (("red", ~green), ("green", green)):
        clean = (1 - ink) * lit[:, None]
        parts.append(_columns(f"image_{channel}", rng.normal(clean, scales)))
    return pd.concat(parts, axis=1)


def _columns(prefix: str, pixels: Floats) -> pd.DataFrame:
    names = [f"{prefix}_{number}" for number in range(1, pixels.shape[1] + 1)]
    return pd.DataFrame(pixels, columns=names)
