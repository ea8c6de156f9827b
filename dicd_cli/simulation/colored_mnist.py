"""Colored MNIST (section 5.1.5 and Table 3 of the paper), from a table of grey digits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.options import Dialect
from dicd_cli.data.selection import refuse_repeated_names
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.tables.cells import to_numbers
from dicd_cli.io.tables.sources import TableSource, open_table
from dicd_cli.wording import counted, quoted

# Table 3: the share of class 0 that is green, and the deviation of the noise on values of 0 to 1.
GREEN_RATIOS = (0.16, 0.32, 0.48, 0.64, 0.80)
NOISE_SCALES = (10 / 255, 20 / 255, 30 / 255, 40 / 255, 50 / 255)
ENVIRONMENTS = len(GREEN_RATIOS)

PAPER_ROWS = 2000  # in each environment
FIRST_OF_CLASS_1 = 5  # the digits 0 to 4 are class 0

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

LABEL = "label"
FULL_INK = 255

_LAYOUT = f"--digits takes a column {quoted(LABEL)}, 0 to 9, and grey pixels, 0 to {FULL_INK}."


@dataclass(frozen=True, eq=False)
class Digits:
    labels: Floats  # (rows,)
    ink: Floats  # (rows, pixels); 0 is background, 1 is full ink
    source: str  # what messages call the table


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


def read_digits(source: TableSource) -> Digits:
    """Every named column but the label is a pixel. One without a name is a saved index."""
    table, described = _load(source)
    if LABEL not in table.column_names:
        raise InputError(f"There is no column {quoted(LABEL)} in {described}. {_LAYOUT}")
    pixels = [name for name in table.column_names if name != LABEL]
    if not pixels:
        raise InputError(f"There are no pixels in {described}. {_LAYOUT}")

    labels = _read_column(table, LABEL, described)
    _refuse_cells(~np.isin(labels, range(10)), labels, LABEL, described)
    ink = np.empty((len(labels), len(pixels)))
    for place, name in enumerate(pixels):
        grey = _read_column(table, name, described)
        _refuse_cells((grey < 0) | (grey > FULL_INK), grey, name, described)
        ink[:, place] = grey / FULL_INK
    return Digits(labels, ink, described)


def _load(source: TableSource) -> tuple[pa.Table, str]:
    with open_table(source, Dialect()) as opened:
        for part in opened.parts:
            refuse_repeated_names(part.names, part.label)
        names = [name for name in opened.header if name]
        batches = [pa.table(each.columns) for part in opened.parts for each in part.batches(names)]
    if not batches:
        raise InputError(f"There are no digits in {opened.label}: it has 0 rows. {_LAYOUT}")
    return pa.concat_tables(batches, promote_options="permissive"), opened.label


def _read_column(table: pa.Table, name: str, described: str) -> Floats:
    values = to_numbers(table[name].combine_chunks())
    if values is None:
        raise InputError(
            f"Column {quoted(name)} of {described} has cells that are not plain numbers. {_LAYOUT}"
        )
    if np.isnan(values).any():
        raise InputError(
            f"Column {quoted(name)} of {described} has no value in data row"
            f" {np.isnan(values).argmax() + 1}. --digits needs every cell: fill it, or remove the"
            " row."
        )
    return values


def _refuse_cells(wrong: Mask, values: Floats, name: str, described: str) -> None:
    if wrong.any():
        row = wrong.argmax()
        raise InputError(
            f"Column {quoted(name)} of {described} has {values[row]:g} in data row {row + 1}."
            f" {_LAYOUT}"
        )
