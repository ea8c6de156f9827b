"""Whether a count acts on its effects through log(1 + x), as is usual, or through its value."""

from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import check_sample_size
from dicd_cli.data.zigzag import centred_within

# The value must fit better by this multiple of log N in deviance, twice the penalty of an edge.
_CLEAR_GAIN = 4.0


def find_linear_counts(dataset: Dataset) -> Dataset:
    """Those that some continuous column follows clearly better in a line than in the logarithm.

    A count's causes nearly always follow its logarithm, so they are no evidence against that.
    """
    counts = [each.name for each in dataset.schema if each.kind == "count"]
    others = [each.name for each in dataset.schema if not (each.is_discrete or each.is_group)]
    if not (counts and others):
        return dataset
    total, columns = len(dataset.cells), dataset.by_column()
    size = min(total, check_sample_size(len(others)))
    rows = np.random.default_rng(0).choice(total, size, replace=False)
    environments = dataset.environment_of_row[rows].astype(float)
    values, effects = (np.array([columns[x][rows] for x in own]) for own in (counts, others))
    with np.errstate(all="ignore"):  # Columns that are never seen together give NaN, and no gain.
        effects = centred_within(effects, environments)
        straight, logged = (
            _unexplained(centred_within(each, environments), effects)
            for each in (values, np.log1p(values))
        )
        gains = (1.0 * np.isfinite(values) @ np.isfinite(effects).T) * np.log(logged / straight)
    linear = {
        x for x, own in zip(counts, gains, strict=True) if any(own > _CLEAR_GAIN * np.log(size))
    }
    schema = (replace(each, is_linear=each.name in linear) for each in dataset.schema)
    return replace(dataset, schema=tuple(schema))


def _unexplained(causes: Floats, effects: Floats) -> Floats:
    """1 − r² of each pair of lines, over the rows that have both."""
    x, y = np.nan_to_num(causes), np.nan_to_num(effects)
    squares = (x * x @ np.isfinite(effects).T) * (np.isfinite(causes) @ (y * y).T)
    return np.asarray(1 - np.square(x @ y.T) / squares)
