"""A graph's families on a dataset: straight from the moments, or through a fitted curve."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.moments import Moments
from dicd_cli.data.sampling import even_sample
from dicd_cli.model.family import Family
from dicd_cli.model.shifts import GAUSSIAN_KURTOSIS, Shifts, find_shifts

# Curves are fitted, and the noise's tails are measured, on so many rows.
SAMPLE_ROWS = 20_000


class Regression(NamedTuple):
    family: Family
    shifts: Shifts


def linear_regressions(dataset: Dataset, parents: Sequence[Places]) -> Iterator[Regression]:
    """By variable. Each must be a single column.

    A two-valued one cannot follow a line, so its shifts are those of a curve.
    """
    rows = even_sample(dataset.environment_of_row, SAMPLE_ROWS)
    environment_of_row = dataset.environment_of_row[rows]
    values = dataset.values[rows] / dataset.moments.scales
    for child, own in enumerate(parents):
        family = Family.of(dataset.moments, own, child)
        if family.two_valued and len(own):
            inputs, target = values[:, own], values[:, [child]]
            yield Regression(family, _on_curve(inputs, target, environment_of_row).shifts)
        else:
            yield _with_shifts(family, values[:, own], values[:, child], environment_of_row)


def curved_regressions(dataset: Dataset, parents: Sequence[Places]) -> Iterator[Regression]:
    """By variable, whose one input is the curve's prediction. A group is its first component."""
    from dicd_cli.model.curves import components

    rows = even_sample(dataset.environment_of_row, SAMPLE_ROWS)
    environment_of_row = dataset.environment_of_row[rows]
    values = dataset.values[rows] / dataset.moments.scales
    channels = [components(values[:, dataset.columns_of(n)]) for n in dataset.variables]
    for child, own in enumerate(parents):
        inputs = np.hstack([values[:, :0], *(channels[parent] for parent in own)])
        yield _on_curve(inputs, channels[child][:, :1], environment_of_row)


def _on_curve(inputs: Floats, table: Floats, environment_of_row: Places) -> Regression:
    """`table` holds the child alone."""
    from dicd_cli.model.curves import Curves, standardised

    if inputs.size:
        predicted = Curves(standardised(inputs), environment_of_row).predict(table[:, 0])
        table = np.column_stack([predicted, table])
    moments, last = Moments.from_rows(table, environment_of_row), table.shape[1] - 1
    table = table / moments.scales
    family = Family.of(moments, np.arange(last), last)
    return _with_shifts(family, table[:, :last], table[:, last], environment_of_row)


def _with_shifts(
    family: Family, inputs: Floats, child: Floats, environment_of_row: Places
) -> Regression:
    coefficients = (family.pooled_slopes + family.own_changes) @ family.whitening.T
    residuals = child - (inputs * coefficients[environment_of_row]).sum(axis=1)
    counts = np.bincount(environment_of_row)
    residuals -= (np.bincount(environment_of_row, residuals) / counts)[environment_of_row]
    has_noise = (family.is_testable & (family.totals > 0))[environment_of_row]
    squares = (np.square(residuals) / family.noise[environment_of_row])[has_noise]
    kurtosis = (
        np.square(squares).mean() / squares.mean() ** 2 if squares.any() else GAUSSIAN_KURTOSIS
    )
    return Regression(family, find_shifts(family, float(kurtosis)))
