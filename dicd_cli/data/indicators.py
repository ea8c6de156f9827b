"""Indicator columns that exclude each other, and so are the levels of one variable.

Separate variables may exclude each other too, by logic or because they are rare. So the names must
share a stem, or else the columns must be adjacent and the odds overwhelming.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import MOST_LABELS
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.data.schema import Variable
from dicd_cli.data.selection import singled_out
from dicd_cli.data.steps import keep_columns, with_variables
from dicd_cli.notes import note
from dicd_cli.wording import listed, pasteable, quoted, stating

_SEPARATORS, _JOINT = "_.:=- ", "+"
_NO_STEM = re.compile(r"(is|has|had|was|any|flag|ind|dummy)?[\W_]*", re.IGNORECASE)
_SHORTEST_STEM = 3  # letters, of one that no separator ends

# Independent columns would have overlapped in so many rows: all those of a stem together, or each
# adjacent one with the rest. They do in none once in e⁵ = 150 and e²⁰ = 5e8 times.
_OVERLAPS_OF_STEM, _OVERLAPS_OF_NEIGHBOUR = 5, 20

# Two adjacent columns may be `male` and `pregnant`, unless each row has one of them.
_FEWEST_NEIGHBOURS = 3


def merge_indicators(
    dataset: Dataset, apart: Collection[str], known: Sequence[str], header: Sequence[str]
) -> Dataset:
    """Each set becomes one column, in the place of its first. Those named in `apart` stay.

    So does a set of which the `known` patterns match one, unless each row has a 1 in it: any of
    its columns is then a function of the rest.
    """
    names = [each.name for each in dataset.schema if _is_indicator(each) and each.name not in apart]
    if len(names) < 2:
        return dataset
    wanted, columns = singled_out(header, known), dataset.by_column()
    for members in list(_Overlaps(dataset, names).exclusive_sets()):
        if wanted.isdisjoint(members) or np.all(sum(columns[name] for name in members)):
            dataset = _merged(dataset, members, {*header, *dataset.variables})
    return dataset


def indicators_of(variable: str, header: Sequence[str]) -> list[str]:
    """The columns that may have been merged into a variable of this name."""
    joined = f"{_JOINT}{variable}{_JOINT}"
    return [n for n in header if n.startswith(variable) or f"{_JOINT}{n}{_JOINT}" in joined]


def from_indicators(variable: Variable, columns: Mapping[str, Floats]) -> tuple[Variable, Floats]:
    """Another table's columns, merged as this variable's were. Two 1s in a row are a level too."""
    block = np.column_stack([columns[name] for name in variable.indicators])
    words = _named(variable.indicators, ())[1]
    totals, odd = block.sum(axis=1), ((block != 0) & (block != 1)).any(axis=1)
    cells = np.where(totals == 0, len(words), block.argmax(axis=1))
    cells = np.where(np.isnan(totals), np.nan, np.where(odd | (totals > 1), len(words) + 1, cells))
    return replace(variable, pooled=()).with_words([*words, _none_of(words), "several"]), cells


def _none_of(levels: Sequence[str]) -> str:
    return "none of them" if "none" in map(str.lower, levels) else "none"


def _is_indicator(variable: Variable) -> bool:
    levels = tuple(map(str.lower, variable.levels))
    return variable.kind == "binary" and levels in (("0", "1"), ("false", "true"))


class _Overlaps:
    """The rows in which two indicators are both 1: as seen, and as chance would have it."""

    def __init__(self, dataset: Dataset, names: Sequence[str]) -> None:
        places = {name: place for place, name in enumerate(dataset.columns)}
        self._names, self._places = names, [places[name] for name in names]
        self._cells = dataset.cells[:, self._places]
        self._seen, self._expected = np.zeros((2, len(names), len(names)))
        for rows in rows_by_environment(dataset.environment_of_row):
            ones, known = (self._cells[rows] == 1) * 1.0, np.isfinite(self._cells[rows]) * 1.0
            self._seen += ones.T @ ones
            margins = ones.T @ known
            self._expected += margins * margins.T / np.maximum(known.T @ known, 1)
        np.fill_diagonal(self._seen, 0)
        np.fill_diagonal(self._expected, 0)

    def exclusive_sets(self) -> Iterator[list[str]]:
        stems: dict[str, list[int]] = {}
        for index, name in enumerate(self._names):
            for stem in (name[: end + 1] for end, char in enumerate(name) if char in _SEPARATORS):
                if not _NO_STEM.fullmatch(stem):
                    stems.setdefault(stem, []).append(index)
        taken: set[int] = set()
        for own in (stems[stem] for stem in sorted(stems, key=len)):
            is_clear = self._chance(own).sum() / 2 >= _OVERLAPS_OF_STEM
            if is_clear and taken.isdisjoint(own) and self._are_exclusive(own):
                taken.update(own)
                yield [self._names[index] for index in own]
        runs: list[list[int]] = []
        for index in (index for index in range(len(self._names)) if index not in taken):
            is_next = runs and self._places[runs[-1][-1]] + 1 == self._places[index]
            if is_next and self._are_exclusive([*runs[-1], index]):
                runs[-1].append(index)
            else:
                runs.append([index])
        for own in map(self._clear_part, runs):
            if own:
                yield [self._names[index] for index in own]

    def _clear_part(self, run: list[int]) -> list[int]:
        """Without the ends that may exclude the rest by chance. Empty if too little is left."""
        is_whole = not (self._cells[:, run] == 0).all(axis=1).any()
        if is_whole and self._chance(run).sum() / 2 >= _OVERLAPS_OF_NEIGHBOUR:
            return run
        clear = np.flatnonzero(self._chance(run) >= _OVERLAPS_OF_NEIGHBOUR)
        return run[clear[0] : clear[-1] + 1] if len(clear) >= _FEWEST_NEIGHBOURS else []

    def _are_exclusive(self, own: list[int]) -> bool:
        return len(own) <= MOST_LABELS and not self._seen[np.ix_(own, own)].any()

    def _chance(self, own: list[int]) -> Floats:
        """Of each with the others."""
        return np.asarray(self._expected[np.ix_(own, own)].sum(axis=1))


def _merged(dataset: Dataset, members: Sequence[str], used: Collection[str]) -> Dataset:
    name, words = _named(members, used)
    columns = dataset.by_column()
    levels, names = map(list, zip(*sorted(zip(words, members, strict=True)), strict=True))
    block = np.column_stack([columns[member] for member in names])
    if (is_none := (block == 0).all(axis=1)).any():
        levels.insert(0, _none_of(levels))
        block = np.column_stack([is_none, block])
    cells = np.where((block == 1).any(axis=1), (block == 1).argmax(axis=1), np.nan)
    variable = Variable(name, "nominal" if len(levels) > 2 else "binary", (), (name,))
    variable = replace(variable, indicators=tuple(members)).with_words(levels)

    dataset = keep_columns(dataset, np.array([own not in members[1:] for own in dataset.columns]))
    flag, gaps = stating(members, "binary"), int(np.isnan(cells).sum())
    reason = f"a level of {quoted(name)}, unless you add {pasteable(flag)}"
    dataset = replace(
        dataset,
        columns=tuple(name if own == members[0] else own for own in dataset.columns),
        schema=tuple(variable if each.name == members[0] else each for each in dataset.schema),
        gaps={**dataset.gaps, name: gaps} if gaps else dataset.gaps,
        left_out={**dataset.left_out, **dict.fromkeys(members, reason)},
    )
    message = (
        f"{listed(members)} exclude each other, so they are one variable, {quoted(name)}. Table"
        " flags such as --exclude and --type still take the columns' own names. To keep them"
        f" apart, add {pasteable(flag)}"
    )
    merged = note("indicators", message, members, flag)
    return with_variables(dataset, [(variable, cells)]).with_notes(merged)


def _named(members: Sequence[str], used: Collection[str]) -> tuple[str, list[str]]:
    """A name for the variable that is not yet used, and each member's level."""
    alike = takewhile(lambda chars: len(set(chars)) == 1, zip(*members, strict=False))
    shared = "".join(chars[0] for chars in alike)
    stem = shared[: max(map(shared.rfind, _SEPARATORS)) + 1]
    stem = stem or shared * (len(shared) >= _SHORTEST_STEM)
    name, levels = stem.rstrip(_SEPARATORS), [member.removeprefix(stem) for member in members]
    if _NO_STEM.fullmatch(stem) or not all(levels):
        name, levels = "", list(members)
    name = name if name and name not in used else _JOINT.join(members)
    while name in used:
        name += _JOINT
    return name, levels
