"""Which pixel of an image each column is.

The numbers in the names decide: one running number as in `px_17`, or a row and a column as in
`p2_1`, counted from 0 or from 1. Failing that, the columns fill the image in the table's order.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dicd_cli.errors import InputError
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import counted, listed, quoted

# Rows and then columns: the size of an image, or a place in it counted from 0 at the top left.
Cell = tuple[int, int]
ImageShape = str | tuple[int, int]

# Past this a pixel of a panel is finer than a printed dot.
LONGEST_SIDE = 400
# The share of the columns that must be named alike to be taken for the image. Two channels of one
# size fall short of it.
PIXEL_SHARE = 2 / 3

_SHAPE = re.compile(r"\s*([0-9]{1,9})\s*[xX×]\s*([0-9]{1,9})\s*")
_NUMBER = re.compile(r"([0-9]{1,9})")
_ACROSS = re.compile(r"(x|c|col|column)[\W_]*$", re.IGNORECASE)
_DOWN = re.compile(r"(y|r|row)[\W_]*$", re.IGNORECASE)

_Numbers = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class PixelGrid:
    """`caveat` says what the names left open, and how it was settled."""

    shape: Cell
    cells: dict[str, Cell]
    caveat: Note | None = None


def parse_shape(shape: ImageShape) -> Cell:
    text = "x".join(map(str, shape)) if isinstance(shape, tuple | list) else str(shape)
    match = _SHAPE.fullmatch(text)
    if not match or not all(1 <= int(side) <= LONGEST_SIDE for side in match.groups()):
        raise InputError(
            f"--image-shape cannot be {quoted(text)}. Give the height and the width in pixels,"
            f" each from 1 to {LONGEST_SIDE}, as in 8x8."
        )
    return int(match[1]), int(match[2])


def place_pixels(columns: Sequence[str], shape: Cell, *, in_table_order: bool) -> PixelGrid:
    """By the numbers in the names, or else by order. Columns named unlike the rest get no cell."""
    families = _families(columns)
    numbers = max(families, key=len, default={})
    orderly = in_table_order and len(columns) == shape[0] * shape[1]
    if len(numbers) > PIXEL_SHARE * len(columns):
        numbers = _without_fixed_numbers(numbers, shape)
        count = len(next(iter(numbers.values())))
        if count == 2:
            return _by_number(numbers, shape)
        if count == 1:
            # A crop of a larger image keeps that image's numbers.
            crop = len(numbers) == len(columns) and max(numbers.values())[0] > len(columns)
            return _by_order(columns, shape) if orderly and crop else _by_number(numbers, shape)
    if orderly:
        return _by_order(columns, shape)
    raise _unplaceable(columns, families, shape, in_table_order)


def find_image(columns: Sequence[str], shape: Cell) -> PixelGrid:
    """Of a table that is to be fitted. It must have every pixel, and may have other columns."""
    pixels, flag = shape[0] * shape[1], f"--image-shape {shape[0]}x{shape[1]}"
    families = sorted(_families(columns), key=len, reverse=True)
    whole = [list(family) for family in families if len(family) == pixels]
    if len(whole) > 1:
        raise InputError(
            f"{flag} takes one channel, but the columns form {len(whole)} images, which start with"
            f" {listed([names[0] for names in whole])}. Choose one with --columns."
        )
    if whole:
        grid = place_pixels(whole[0], shape, in_table_order=True)
        # A full image leaves no doubt about where its numbers start.
        is_by_order = grid.caveat and grid.caveat.code == "pixels-by-order"
        return grid if is_by_order else PixelGrid(shape, grid.cells)
    if families and len(series := list(families[0])) > PIXEL_SHARE * len(columns):
        raise InputError(
            f"{flag} has {counted(pixels, 'pixel')}, but the table has {len(series):,}, from"
            f" {quoted(series[0])} to {quoted(series[-1])}. Give the image's own height and width,"
            " leave no pixel out, and name any other column in --exclude."
        )
    if len(columns) != pixels:
        raise InputError(
            f"{flag} has {counted(pixels, 'pixel')}, but the table has"
            f" {counted(len(columns), 'column')}, whose names do not say which are pixels. Correct"
            " the shape, or choose the pixels with --columns or --exclude."
        )
    return _by_order(columns, shape)


def row_by_row(pixels: Sequence[str], shape: Cell) -> list[int]:
    """The places of these columns, which are a whole image, in the order of its rows."""
    cells = find_image(pixels, shape).cells
    return sorted(range(len(pixels)), key=lambda place: cells[pixels[place]])


def _families(columns: Sequence[str]) -> list[_Numbers]:
    """The names that differ only in their numbers, with a row's number before a column's."""
    families: dict[tuple[str, ...], _Numbers] = defaultdict(dict)
    for name in columns:
        parts = _NUMBER.split(name)
        words, numbers = tuple(parts[::2]), tuple(map(int, parts[1::2]))
        if len(numbers) > 1 and _ACROSS.search(words[-3]) and _DOWN.search(words[-2]):
            numbers = (*numbers[:-2], numbers[-1], numbers[-2])
        if numbers:
            families[words][name] = numbers
    return list(families.values())


def _without_fixed_numbers(numbers: _Numbers, shape: Cell) -> _Numbers:
    """Drop the 2 of `cam2_px17`, but not the 3 of `p3_0` to `p3_7`, which are one row."""
    varying = [values for values in zip(*numbers.values(), strict=True) if len(set(values)) > 1]
    if len(varying) == 2 or (len(varying) == 1 and max(varying[0]) > max(shape)):
        return dict(zip(numbers, zip(*varying, strict=True), strict=True))
    return numbers


def _by_number(numbers: _Numbers, shape: Cell) -> PixelGrid:
    height, width = shape
    running = len(next(iter(numbers.values()))) == 1
    limits = (height * width,) if running else shape

    def outside(base: int) -> list[str]:
        return [
            name
            for name, values in numbers.items()
            if not all(0 <= v - base < limit for v, limit in zip(values, limits, strict=True))
        ]

    bases = [base for base in (0, 1) if not outside(base)]
    if not bases:
        misfits = min(outside(0), outside(1), key=len)
        first, last = (end(numbers, key=numbers.__getitem__) for end in (min, max))
        raise InputError(
            f"The pixels run from {quoted(first)} to {quoted(last)}, and --image-shape"
            f" {height}x{width} has no place for {listed(misfits)}."
            " Give the image's own height and width."
        )
    cells: dict[Cell, str] = {}
    for name, values in numbers.items():
        first_number, last_number = values[0] - bases[0], values[-1] - bases[0]
        cell = divmod(first_number, width) if running else (first_number, last_number)
        if cells.setdefault(cell, name) != name:
            raise InputError(
                f"{quoted(cells[cell])} and {quoted(name)} name the same pixel, so --image-shape"
                " cannot place them. Rename one, or give it to `dicd discover --exclude`."
            )
    caveat = None
    if bases == [0, 1]:
        shift = "one place earlier" if running else "one row higher and one column further left"
        caveat = warning(
            "pixels-from-0",
            "Counted the pixels from 0, though their numbers would also fit from 1. In that case"
            f" each belongs {shift}.",
        )
    elif bases == [1]:
        # A larger image that counts from 0 fits this way too, once its first pixels are left out.
        caveat = note(
            "pixels-from-1",
            f"Counted the pixels from 1, since only then do they fit {height}x{width}. If their"
            " names count from 0, the image is larger: correct --image-shape.",
        )
    return PixelGrid(shape, {name: cell for cell, name in cells.items()}, caveat)


def _by_order(columns: Sequence[str], shape: Cell) -> PixelGrid:
    cells = {name: divmod(place, shape[1]) for place, name in enumerate(columns)}
    message = (
        "The names give no places in the image, so the columns fill it row by row, from"
        f" {quoted(columns[0])} to {quoted(columns[-1])}. That is right only if all are pixels."
    )
    return PixelGrid(shape, cells, warning("pixels-by-order", message))


def _unplaceable(
    columns: Sequence[str], families: Sequence[_Numbers], shape: Cell, in_table_order: bool
) -> InputError:
    flag = f"--image-shape {shape[0]}x{shape[1]}"
    if len(series := [next(iter(family)) for family in families if len(family) > 1]) > 1:
        return InputError(
            f"{flag} shows one image, but the columns form {len(series)} numbered series, which"
            f" start with {listed(series)}. Fit one of them, with `dicd discover --columns`."
        )
    obstacle = (
        f"the graph has {counted(len(columns), 'column')} for"
        f" {counted(shape[0] * shape[1], 'pixel')}"
        if in_table_order
        else "an edge list does not keep the table's order"
    )
    return InputError(
        f"{flag} cannot place the columns: their names do not number the pixels, and {obstacle}."
        " Name the pixels like px_0, px_1 or like p0_0, p0_1."
    )
