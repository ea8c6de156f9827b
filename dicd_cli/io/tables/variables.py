"""Which variable each column belongs to: a group, or else one of its own."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dicd_cli.data.selection import Patterns, matching, named_outright
from dicd_cli.errors import InputError
from dicd_cli.wording import listed, quoted


@dataclass(frozen=True, eq=False)
class Variables:
    names: tuple[str, ...]
    of_column: NDArray[np.intp]  # (columns,), places in `names`
    groups: dict[str, tuple[str, ...]]


def choose_columns(
    names: Sequence[str],
    env_cols: Sequence[str],
    columns: Patterns,
    exclude: Patterns,
    groups: Mapping[str, Patterns],
) -> tuple[list[str], dict[str, str]]:
    """The columns to read, in table order, and the group of each that has one.

    A name that a group and a column share means the group in `columns`, and the column in
    `exclude`. So either flag can settle a clash between the two in the group's favour.
    """
    members = {name: _find_members(names, env_cols, name, groups[name]) for name in groups}
    unshared = {name: found for name, found in members.items() if name not in names}
    kept = matching(names, columns, "--columns", members) or set(names)
    kept -= matching(names, exclude, "--exclude", unshared)
    excluded_by_name = named_outright([*names, *unshared], exclude) & set(unshared)

    group_of: dict[str, str] = {}
    for group, found in members.items():
        own = [name for name in names if name in found and name in kept]
        if not own and group not in excluded_by_name:
            raise _emptied(group, by_exclude=found <= matching(names, exclude, "", unshared))
        _refuse_shared_columns(group, own, group_of)
        group_of |= dict.fromkeys(own, group)
    return [name for name in names if name in kept], group_of


def arrange_variables(columns: Collection[str], group_of: Mapping[str, str]) -> Variables:
    """The variables that these columns form, each at the place of its first column."""
    owners = [group_of.get(name, name) for name in columns]
    places = {name: place for place, name in enumerate(dict.fromkeys(owners))}
    groups = {
        group: tuple(name for name in columns if group_of.get(name) == group)
        for group in dict.fromkeys(group_of[name] for name in columns if name in group_of)
    }
    for name in groups:
        if name in columns and name not in group_of:
            raise InputError(
                f"--group {quoted(name)} has the name of a column outside it. Rename the group,"
                " add the column to it, or leave the column out with --exclude."
            )
    return Variables(tuple(places), np.array([places[name] for name in owners], np.intp), groups)


def _find_members(
    names: Sequence[str], env_cols: Sequence[str], group: str, patterns: Patterns
) -> set[str]:
    if group in env_cols:
        raise InputError(
            f"--group {quoted(group)} has the name of the environment column. Rename the group."
        )
    if taken := sorted(named_outright(names, patterns).intersection(env_cols)):
        raise InputError(
            f"Column {quoted(taken[0])} is the --env-col, so it cannot be part of a variable. Take"
            f" it out of --group {quoted(group)}."
        )
    others = [name for name in names if name and name not in env_cols]
    return matching(others, patterns, f"In --group {quoted(group)},", {})


def _emptied(group: str, *, by_exclude: bool) -> InputError:
    flag, mend = ("--exclude", "Exclude fewer") if by_exclude else ("--columns", "Add its name")
    return InputError(
        f"{flag} leaves no column in --group {quoted(group)}. {mend}, or drop that --group."
    )


def _refuse_shared_columns(group: str, own: Iterable[str], group_of: Mapping[str, str]) -> None:
    if taken := [name for name in own if name in group_of]:
        other = group_of[taken[0]]
        shared = [name for name in taken if group_of[name] == other]
        raise InputError(
            f"--group {quoted(other)} and --group {quoted(group)} both match {listed(shared)}. A"
            " column can be in one group only: narrow the patterns."
        )
