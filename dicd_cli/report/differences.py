"""What differs between environments: each variable's shifts, and each edge's effect.

The two tell one story. An edge differs in an environment only where its effect's mechanism shifts,
and such a shift names the edges that it comes through.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from dicd_cli.arrays import Floats, Mask
from dicd_cli.io.sheet import EFFECTS, SHIFT_KINDS, SHIFTS
from dicd_cli.model.shifts import LEVEL
from dicd_cli.report.prose import names, sentence
from dicd_cli.report.subject import Subject

# Of the map: about as much as two printed pages hold.
MOST_VARIABLES = 100
MOST_ENVIRONMENTS = 30
# Of the lists, which it keeps to about 1 MB.
MOST_LISTED = 3_000
# Sizes at which a cell gets darker: noise standard deviations, or doublings of the noise.
SHADE_STEPS = (0.5, 1.5)

_CLEAR_ERRORS = NormalDist().inv_cdf(1 - LEVEL / 2)
# Of an edge's weight. Below it, the edge is said not to act in that way there.
_LEAST_SHARE = 0.1

Ends = tuple[str, str]


@dataclass(frozen=True)
class Effects:
    """An edge's coefficient in each environment, and a test that it is the same in all."""

    environments: Sequence[str]
    coefficients: Floats
    errors: Floats
    p: float
    odd: Sequence[str]  # the environments in which it stands out
    differs: bool

    def holds_everywhere(self, weight: float) -> bool:
        """Unless somewhere it is clearly far nearer to 0, or has the other sign."""
        is_apart = np.abs(self.coefficients - weight) > _CLEAR_ERRORS * self.errors
        return not (is_apart & (self.coefficients / weight < _LEAST_SHARE)).any()


@dataclass(frozen=True)
class Shift:
    """`shade` is 0 without a shift, and None where nothing could be estimated."""

    variable: str
    environment: str
    shade: int | None
    symbols: str = ""
    details: str = ""


@dataclass(frozen=True)
class Group:
    """The shifts of one variable or environment, the largest first. `count` has any unlisted."""

    name: str
    count: int
    shifts: Sequence[Shift]


@dataclass(frozen=True)
class Shifts:
    """The groups with the most shifts come first. `squares` are the map's, by its variables."""

    by_variable: Sequence[Group]
    by_environment: Sequence[Group]
    steady_variables: Sequence[str]
    steady_environments: Sequence[str]
    untested_environments: Sequence[str]
    environments: Sequence[str]
    squares: Mapping[str, Sequence[Shift]]
    symbols: str
    is_map_whole: bool


def differences(subject: Subject) -> tuple[dict[Ends, Effects], Shifts | None]:
    shifts, table = subject.sheet(SHIFTS), subject.sheet(EFFECTS)
    effects = {} if table is None else _effects(table, shifts, subject)
    return effects, None if shifts is None else _shifts(shifts, effects, subject)


def _effects(
    table: pd.DataFrame, shifts: pd.DataFrame | None, subject: Subject
) -> dict[Ends, Effects]:
    changed = defaultdict(set)
    if shifts is not None:
        for variable, environment in shifts.loc[
            shifts.mechanism, ["variable", "environment"]
        ].values:
            changed[variable].add(environment)
    arrows = {(edge.source, edge.target) for edge in subject.graph.edges}
    labels = table.environment.to_numpy(object)
    figures = table[["coefficient", "standard_error", "invariance_p"]].to_numpy()
    found = {}
    for ends, rows in table.groupby(["source", "target"], sort=False).indices.items():
        if ends in arrows:
            own, (values, errors, p) = labels[rows], figures[rows].T
            departs = np.array([name in changed[ends[1]] for name in own])
            odd = own[_stands_out(values, errors, departs)]
            differs = bool(len(odd) or (p[0] < LEVEL and departs.any()))
            found[ends] = Effects(own.tolist(), values, errors, float(p[0]), odd.tolist(), differs)
    return found


def _stands_out(values: Floats, errors: Floats, departs: Mask) -> Mask:
    """Against the environments that agree or, as in the tests of shifts, else all the others."""
    is_known = np.isfinite(values) & (errors > 0)
    compared = is_known & ~departs if (is_known & ~departs).any() else is_known
    if not (is_known & departs).any():
        return np.zeros_like(departs)
    unit = errors[is_known].min()  # so that no square overflows
    weights = np.where(compared, unit / np.where(is_known, errors, 1), 0) ** 2
    weighted = weights * np.nan_to_num(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        usual = (weighted.sum() - weighted) / (weights.sum() - weights)
    is_odd: Mask = departs & (np.abs(values - usual) > _CLEAR_ERRORS * errors)
    return is_odd


def _shifts(table: pd.DataFrame, effects: Mapping[Ends, Effects], subject: Subject) -> Shifts:
    through = defaultdict(list)
    for (source, target), own in effects.items():
        for environment in own.odd:
            through[target, environment].append(source)

    def described(row: Any) -> Shift:
        if not row.shifted:
            return Shift(row.variable, row.environment, 0 if row.is_tested else None)
        symbols, parts = zip(
            *_kinds(row, through[row.variable, row.environment], subject), strict=True
        )
        shade = 1 + bisect_right(SHADE_STEPS, row.extent)
        return Shift(
            row.variable, row.environment, shade, "".join(symbols), Markup("; ").join(parts)
        )

    table = table.assign(
        shifted=table[list(SHIFT_KINDS)].any(axis=1),
        is_tested=table[["mean_shift", "noise_ratio"]].notna().any(axis=1),
        extent=_extent(table),
    )
    shifted = table[table.shifted].sort_values("extent", ascending=False, kind="stable")
    listed = list(map(described, shifted.head(MOST_LISTED).itertuples()))
    variables, environments = (_groups(shifted, listed, key) for key in ("variable", "environment"))

    every = table.environment.unique().tolist()
    columns = every
    if len(every) > MOST_ENVIRONMENTS:
        odd = {name for own in effects.values() for name in own.odd}
        ranked = sorted((group.name for group in environments), key=lambda name: name not in odd)
        chosen = set(ranked[:MOST_ENVIRONMENTS])
        columns = [name for name in every if name in chosen]
    is_mapped = table.variable.isin([group.name for group in variables[:MOST_VARIABLES]])
    mapped = table[is_mapped & table.environment.isin(columns)]
    found = {(x.variable, x.environment): described(x) for x in mapped.itertuples()}
    squares = {
        variable: [found.get((variable, x)) or Shift(variable, x, None) for x in columns]
        for variable in mapped.variable.unique()
    }
    state = table.groupby("environment", sort=False)[["shifted", "is_tested"]].any()
    return Shifts(
        variables,
        environments,
        table.variable[~table.variable.isin(shifted.variable)].unique().tolist(),
        state.index[~state.shifted & state.is_tested].tolist(),
        state.index[~state.shifted & ~state.is_tested].tolist(),
        columns,
        squares,
        "".join(each.symbols for each in found.values()),
        len(variables) <= MOST_VARIABLES and len(environments) <= MOST_ENVIRONMENTS,
    )


def _extent(shifts: pd.DataFrame) -> pd.Series:
    """The size of the largest shift that was flagged. Noise that vanishes counts as infinite."""
    with np.errstate(divide="ignore"):
        sizes = [shifts.mean_shift, np.log2(shifts.noise_ratio), shifts.mechanism_shift]
    flagged = [
        size.abs().where(shifts[kind]) for kind, size in zip(SHIFT_KINDS, sizes, strict=True)
    ]
    return pd.concat(flagged, axis=1).max(axis=1).fillna(0)


def _groups(shifted: pd.DataFrame, listed: Sequence[Shift], key: str) -> list[Group]:
    members = defaultdict(list)
    for shift in listed:
        members[getattr(shift, key)].append(shift)
    counts = shifted.groupby(key, sort=False).size().sort_values(ascending=False, kind="stable")
    return [Group(name, count, members[name]) for name, count in counts.items()]


def _kinds(row: Any, through: Sequence[str], subject: Subject) -> Iterator[tuple[str, str]]:
    """The symbol and the words of each way in which a variable shifts."""

    def size(value: float) -> str:
        return "" if np.isnan(value) else f" by {_two_digits(abs(value))} SD"

    if row.mean and subject.kind_of(row.variable) == "nominal":
        yield "↕", "its levels have other shares"
    elif row.mean:
        symbol, word = ("↓", "lower") if row.mean_shift < 0 else ("↑", "higher")
        yield symbol, word + size(row.mean_shift)
    if row.noise and row.noise_ratio == 0:
        yield "σ", "held constant"
    elif row.noise:
        yield "σ", f"{_two_digits(row.noise_ratio)} times the usual noise"
    if row.mechanism:
        causes = names(through) or ("its latent" if subject.is_latent else "its causes")
        yield "β", sentence("follows {} differently{}", causes, size(row.mechanism_shift))


def _two_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:#.2g}"
