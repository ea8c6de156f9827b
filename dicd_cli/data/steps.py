"""`--transform`: normal scores or logarithms in place of a column's values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.moments import Moments
from dicd_cli.data.options import split_transform
from dicd_cli.data.remarks import Remarks
from dicd_cli.data.selection import matching, named_outright
from dicd_cli.data.usable import Columns, is_two_valued
from dicd_cli.errors import InputError
from dicd_cli.wording import listed, quoted

_UNITS = {"rank": "normal scores", "log": "logarithms"}


def choose_transforms(
    texts: Sequence[str], names: Sequence[str], numbers: Columns, group_of: Mapping[str, str]
) -> dict[str, str]:
    """The transform of each column that has one. `NAMES=log` overrides a bare `rank`."""
    groups = {
        group: {name for name in group_of if group_of[name] == group}
        for group in set(group_of.values())
    }
    named: dict[str, str] = {}
    default = None
    for patterns, kind in map(split_transform, texts):
        if not patterns:
            default = kind
            continue
        for name in sorted(matching(names, patterns, "--transform", groups) & numbers.keys()):
            if named.setdefault(name, kind) != kind:
                raise InputError(f"--transform gives {quoted(name)} both rank and log. Choose one.")
        if kind == "log":
            _refuse_negative(sorted(named_outright(names, patterns) & numbers.keys()), numbers)
    return {name: own for name in numbers if (own := named.get(name, default))}


def apply_transforms(numbers: Columns, kind_of: Mapping[str, str], remarks: Remarks) -> Columns:
    """Two-valued columns stay: any monotone function of them only changes their unit."""
    kinds = {name: kind for name, kind in kind_of.items() if not is_two_valued(numbers[name])}
    negative = [name for name in kinds if kinds[name] == "log" and numbers[name].min() < 0]
    changed: Columns = {}
    for kind, function in (("rank", normal_scores), ("log", logarithms)):
        if own := [name for name in kinds if kinds[name] == kind and name not in negative]:
            changed |= {name: function(numbers[name]) for name in own}
            remarks.notes.append(
                f"Took {_UNITS[kind]} of {listed(own)}. Weights are in those units."
            )
    if zeros := [name for name in changed if kinds[name] == "log" and numbers[name].min() == 0]:
        remarks.notes.append(
            f"0 has no logarithm, so the least positive value was first added to {listed(zeros)}."
        )
    if negative:
        remarks.notes.append(
            f"--transform log left {listed(negative)} unchanged, for negative values. --transform"
            " rank takes any value."
        )
    if kind_of and not kinds:
        remarks.notes.append("--transform changed nothing: it leaves two-valued columns alone.")
    return numbers | changed


def normal_scores(values: Floats) -> Floats:
    """The normal quantile at each value's rank among all rows. Ties share their middle rank."""
    from scipy.special import ndtri

    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    scores: Floats = ndtri((counts.cumsum() - counts / 2) / len(values))
    return scores[level]


def logarithms(values: Floats) -> Floats:
    """Of values from 0 up. The offset for zeros scales with the unit, and is 1 for counts."""
    offset = values[values > 0].min() if values.min() == 0 else 0.0
    logs: Floats = np.log(values + offset)
    return logs


def _refuse_negative(names: Sequence[str], numbers: Columns) -> None:
    if negative := [name for name in names if numbers[name].min() < 0]:
        raise InputError(
            f"--transform log cannot take the negative values of {listed(negative)}. Use rank, or"
            " --na if they are codes for missing values."
        )


def resample(dataset: Dataset, rng: np.random.Generator, *, repeats: bool) -> Dataset:
    """Each environment draws as many rows as it has, with replacement.

    Without `repeats` a row counts once however often it is drawn, which leaves about 63%. Columns
    that no longer vary are left out.
    """
    environment_of_row = dataset.environment_of_row
    counts = np.bincount(environment_of_row)
    starts = (counts.cumsum() - counts)[environment_of_row]
    draws = starts + rng.integers(counts[environment_of_row])
    rows = np.argsort(environment_of_row, kind="stable")[draws if repeats else np.unique(draws)]
    values, environment_of_row = dataset.values[rows], environment_of_row[rows]
    moments = Moments.from_rows(values, environment_of_row)
    varying = np.flatnonzero(moments.variances.any(axis=0))
    kept, variable_of_column = np.unique(dataset.variable_of_column[varying], return_inverse=True)
    return replace(
        dataset,
        columns=tuple(dataset.columns[place] for place in varying),
        values=values[:, varying],
        environment_of_row=environment_of_row,
        moments=moments.reordered(varying),
        variables=tuple(dataset.variables[place] for place in kept),
        variable_of_column=variable_of_column,
    )
