"""Reading a table whose columns are the pixels of an image.

Pixels are taken as they are. They may be constant, two-valued, skewed or functions of one another,
so none of the kinds and checks of `preparation.py` applies.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dicd_cli.data import steps
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.pixels import Cell, find_image, row_by_row
from dicd_cli.data.sampling import random_rows
from dicd_cli.errors import InputError
from dicd_cli.io.tables.preparation import Scanned
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import counted, listed

# The check of the width looks at so many images, and speaks if another gives this much more.
_CHECKED_ROWS = 500
_CLEAR_CORRELATION = 0.1


def choose_pixels(columns: Sequence[str], shape: Cell, notes: list[Note]) -> list[str]:
    """In table order. It needs only the header, so a wrong shape costs no pass over the rows."""
    grid = find_image(columns, shape)
    notes += [grid.caveat] if grid.caveat else []
    if others := [name for name in columns if name not in grid.cells]:
        notes.append(note("left-out", f"Left out {listed(others)}: not a pixel.", others))
    return [name for name in columns if name in grid.cells]


def as_images(scanned: Scanned, started: float) -> Dataset:
    """`started` is when the reading began, by `time.perf_counter`."""
    plan = scanned.tally.plan
    if empty := plan.holding("empty"):
        raise InputError(
            f"There is no value in {listed(empty)}. Fill such a pixel with any number."
        )
    if worded := [name for name, own in plan.types.items() if own.content != "numbers"]:
        raise InputError(
            f"--image-shape takes {listed(worded)} for pixels, but finds no numbers there. Choose"
            " the pixels with --columns or --exclude."
        )
    dataset = steps.thin(scanned.usable(scanned.rows, plan), scanned.used)
    assert plan.scope.image_shape
    dataset = dataset.with_notes(*_check_width(dataset, plan.scope.image_shape))
    return replace(
        dataset.with_notes(*_describe(dataset)), seconds_to_read=time.perf_counter() - started
    )


def _check_width(dataset: Dataset, shape: Cell) -> Iterator[Note]:
    """A running number fits any shape. But pixels a true width apart are neighbours, and alike."""
    rows = random_rows(len(dataset.cells), _CHECKED_ROWS)
    images = np.ma.masked_invalid(dataset.cells[rows][:, row_by_row(dataset.columns, shape)])
    images, pixels = (images - images.mean(0)).filled(0), len(dataset.columns)
    if not (total := np.square(images).sum()):
        return

    def correlation(lag: int) -> float:
        return float((images[:, lag:] * images[:, :-lag]).sum() / total)

    widths = (x for x in range(2, pixels // 2 + 1) if pixels % x == 0)
    peaks = (x for x in widths if correlation(x) > correlation(x - 1) + _CLEAR_CORRELATION / 2)
    width = max(peaks, key=correlation, default=shape[1])
    if correlation(width) > correlation(shape[1]) + _CLEAR_CORRELATION:
        flag = ("--image-shape", f"{pixels // width}x{width}")
        message = f"Pixels {width} apart are more alike than those {shape[1]} apart, so the images"
        yield warning("other-width", f"{message} may be {flag[1]}. Check --image-shape.", flag=flag)


def _describe(dataset: Dataset) -> Iterator[Note]:
    if dataset.has_gaps:
        is_gap = np.isnan(dataset.cells)
        yield note(
            "gaps",
            f"Kept {counted(int(is_gap.any(1).sum()), 'image')} with"
            f" {counted(int(is_gap.sum()), 'gap')}. Only the pixels that were seen are fitted.",
        )
    if dataset.is_sampled:
        yield note(
            "sampled",
            f"Kept a seeded sample of {len(dataset.cells):,} of the {dataset.rows_used:,} images."
            " --sample N keeps more.",
        )
