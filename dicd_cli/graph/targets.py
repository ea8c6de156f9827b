"""The variables that each environment intervenes on, by its name or by the user's list.

A name is weak evidence, since a site may share a word with a column. So the variable must also move
there, in its mean or its spread.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.mentions import mentions, names_control, unambiguous
from dicd_cli.data.moments import Moments
from dicd_cli.errors import InputError
from dicd_cli.graph.constraints import Constraints, check_targets
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import abridged, counted, listed, quoted, suggestion

# Between the targets in one cell of a list.
_SEPARATOR = re.compile(r"[,;+|]")

# A move is at least Cohen's small effect, in standard deviations, and lies this many standard
# errors out: few where the name speaks of an intervention, and more where it only shares a word.
_LEAST_MOVE = 0.2
_ERRORS_IF_EXPLICIT, _ERRORS_OTHERWISE = 2.5, 4.0

# An effect seldom moves further than its cause, so a target's move is about the largest.
_SHARE_OF_LARGEST = 0.75

_MAD_TO_DEVIATION = 1.4826

_PAIRS_LISTED = 3


class TargetList(NamedTuple):
    targets: Mapping[str, Sequence[str]]  # by environment
    label: str  # what messages call it


Targets = TargetList | Literal["auto", "none"]


def with_targets(
    constraints: Constraints, dataset: Dataset, targets: Targets
) -> tuple[Constraints, list[Note]]:
    """Adds them to those of the prior knowledge. The notes say which they are."""
    if isinstance(targets, TargetList):
        return _with_listed(constraints, dataset, targets)
    return _with_recognised(constraints, dataset) if targets == "auto" else (constraints, [])


def _with_recognised(constraints: Constraints, dataset: Dataset) -> tuple[Constraints, list[Note]]:
    environments = [each.name for each in dataset.environments]
    said = mentions(environments, dataset.variables)
    named = np.zeros_like(constraints.targeted)
    for environment, mention in enumerate(said):
        named[mention.variables, environment] = True
    # Such as dose_1 and dose_2, where no environment shows the usual mechanism.
    named[(named | constraints.targeted).all(axis=1)] = False
    if not named.any():
        return constraints, []

    is_control = np.array([each.is_control for each in said])
    has_controls = bool(is_control.any())
    is_explicit = np.array([x.has_action or (x.is_bare and has_controls) for x in said])
    reference = next(x for x in np.array([is_control, ~named.any(axis=0), ~is_control]) if x.any())
    found = named & _moves(dataset, named, reference, is_explicit)

    sentences = []
    if found.any():
        sentences.append(f"By their names, {_summary(found, dataset)}.")
    if unmoved := list(compress(environments, (named & ~found).any(axis=0) & is_explicit)):
        sentences.append(
            f"A variable that is named hardly moves in {listed(unmoved)}, so it is no target there."
        )
    message = " ".join([*sentences, "--targets none turns that off, and a file overrules it."])
    columns = compress(dataset.variables, found.any(axis=1).ravel())
    notes = [note("targets", message, columns, ("--targets", "none"))] * bool(sentences)
    return replace(constraints, targeted=constraints.targeted | found), notes


def _with_listed(
    constraints: Constraints, dataset: Dataset, given: TargetList
) -> tuple[Constraints, list[Note]]:
    """A screen often targets genes that it does not measure, so those are no error."""
    place_of = {each.name: place for place, each in enumerate(dataset.environments)}
    known = {*place_of, *(each.name for each in dataset.lost_environments)}
    if unknown := [name for name in given.targets if name not in known]:
        remedy = suggestion(unknown[0], list(place_of)) if len(known) > 1 else "Give --env-col."
        raise InputError(
            f"--targets: the table has no environment {listed(unknown)}, which {given.label}"
            f" lists. {remedy}"
        )
    index = unambiguous((name.casefold(), place) for place, name in enumerate(dataset.variables))
    index |= {name: place for place, name in enumerate(dataset.variables)}
    found, unmeasured = np.zeros_like(constraints.targeted), []
    for environment in (name for name in given.targets if name in place_of):
        for target in _split(given.targets[environment], index):
            if (variable := index.get(target, index.get(target.casefold()))) is not None:
                found[variable, place_of[environment]] = True
            elif not names_control(target):
                unmeasured.append(target)
    targeted = constraints.targeted | found
    check_targets(targeted, dataset.variables, "--targets has")

    message = f"By {given.label}, {_summary(found, dataset)}."
    if unmeasured:
        message += f" Not among the variables: {listed(dict.fromkeys(unmeasured))}."
    columns = compress(dataset.variables, found.any(axis=1).ravel())
    told = (note if found.any() else warning)("targets", message, columns)
    return replace(constraints, targeted=targeted), [told]


def targets_by_environment(targeted: Mask, dataset: Dataset) -> dict[str, list[str]]:
    """Of the environments that have any."""
    return {
        environment.name: list(compress(dataset.variables, own))
        for environment, own in zip(dataset.environments, targeted.T, strict=True)
        if own.any()
    }


def _summary(targeted: Mask, dataset: Dataset) -> str:
    targets = targets_by_environment(targeted, dataset)
    total = counted(len(dataset.environments), "environment")
    if not targets:
        return f"none of {total} intervenes on a variable"
    pairs = [f"{quoted(name)} on {listed(own)}" for name, own in targets.items()]
    verb = "intervene" if pairs[1:] else "intervenes"
    return f"{len(pairs):,} of {total} {verb}: {abridged(pairs, '; ', _PAIRS_LISTED)}"


def _split(cells: Iterable[str], index: Mapping[str, int]) -> Iterator[str]:
    """A cell that is a variable's name means that variable, even if it has a separator."""
    for cell in cells:
        is_name = cell in index or cell.casefold() in index
        yield from filter(None, map(str.strip, [cell] if is_name else _SEPARATOR.split(cell)))


def _moves(dataset: Dataset, named: Mask, reference: Mask, is_explicit: Mask) -> Mask:
    """(variables, environments): where a variable differs from the reference environments.

    Sites may differ in everything. So unless the name is explicit, the move must also stand out
    from the differences among the reference, and from the moves of the variables not named.
    """
    moments = dataset.moments
    sizes, spreads = _differences(moments, reference)
    chance = (1 / moments.counts + 1 / moments.counts[reference].sum())[:, None]
    is_clear = sizes >= _ERRORS_IF_EXPLICIT * np.sqrt(chance)
    largest = (sizes * ~named.T[:, dataset.variable_of_column]).max(axis=(0, 2))[:, None]
    stands_out = sizes >= _ERRORS_OTHERWISE * np.sqrt(chance + spreads**2)
    stands_out &= sizes >= _SHARE_OF_LARGEST * largest
    moved = (sizes >= _LEAST_MOVE) & np.where(is_explicit[:, None], is_clear, stands_out)
    found = np.zeros_like(named)
    np.logical_or.at(found, dataset.variable_of_column, moved.any(axis=0).T)
    return found


def _differences(moments: Moments, reference: Mask) -> tuple[Floats, Floats]:
    """The sizes of the changes in mean and in deviation, and their spread among the reference.

    They are (2, environments, columns) and (2, 1, columns). A change in deviation is a share of the
    larger one, so that a few rows which are equal by chance prove nothing.
    """
    variances = np.average(moments.variances[reference], axis=0, weights=moments.counts[reference])
    usual = np.sqrt(np.where(variances > 0, variances, 1))  # The pooled variance is 1.
    deviations = np.sqrt(moments.variances)
    widening = (deviations - usual) / np.maximum(deviations, usual)
    changes = np.array([moments.means / usual, widening])
    sizes = np.abs(changes - np.median(changes[:, reference], axis=1, keepdims=True))
    return sizes, _MAD_TO_DEVIATION * np.median(sizes[:, reference], axis=1, keepdims=True)
