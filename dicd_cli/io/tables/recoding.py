"""Giving a column's cells one spelling in all parts of a table, before any is read.

Codes become their value labels, and a site is the same whether a file stores it as text or not.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from dicd_cli.data.selection import numeric_codes
from dicd_cli.io.tables.cells import BOOLEANS, is_text, label_rows, plain, to_numbers
from dicd_cli.io.tables.parts import Part
from dicd_cli.io.tables.sources import OpenTable
from dicd_cli.io.tables.value_labels import Reading, ValueLabels
from dicd_cli.notes import Note, note
from dicd_cli.wording import abridged, listed, pasteable, quoted, stating

_WHOLE = re.compile(r"-?\d+([.,]0+)?")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(?:\.0+)?")


def labelled_columns(table: OpenTable, names: Collection[str]) -> dict[str, list[ValueLabels]]:
    """The value labels of these columns in each file. Bare numbers in a file have no labels."""
    wanted, found = set(names), dict[str, list[ValueLabels]]()
    for part in table.parts:
        for name in filter(wanted.__contains__, part.value_labels):
            found.setdefault(name, []).append(part.value_labels[name])
    for name, files in found.items():
        cells = (part.first_cell(name) for part in table.parts if name not in part.value_labels)
        if any(own.null_count < len(own) and to_numbers(own) is not None for own in cells):
            files.append(ValueLabels.of({}, [float("inf")], False))
    return found


def recoded(
    table: OpenTable, keys: Collection[str], readings: Mapping[str, Reading] | None = None
) -> OpenTable:
    """`keys` are the columns of sites and clusters, and `readings` those of labelled variables."""
    readings = {**(readings or {}), **dict.fromkeys(keys, Reading(True, keeps_non_answers=True))}
    respelled = [name for name in keys if len(table.parts) > 1 and _differ(table.parts, name)]
    parts = []
    for part in table.parts:
        recoders = {name: partial(_respelled, name=name) for name in respelled}
        categories = dict(part.categories)
        for name in readings.keys() & part.value_labels.keys():
            labels, (as_words, is_ordered, keeps_all) = part.value_labels[name], readings[name]
            read = labels.as_words if as_words else labels.as_codes
            recoders[name] = partial(read, blanked=() if keeps_all else labels.non_answers)
            categories |= {name: is_ordered} if as_words and name not in keys else {}
        parts.append(replace(part, recoders=recoders, categories=categories))
    return replace(table, parts=parts)


def na_with_labels(table: OpenTable, na: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """The codes of `--na` by column, with the label of each number and the number of each label."""
    codes = {name: list(own) for name, own in na.items()}
    for part in table.parts:
        for name in na.keys() & part.value_labels.keys():
            labels = part.value_labels[name]
            codes[name] += [
                x for own in labels.named(na[name]) for x in (labels.word(own), str(own))
            ]
    return codes


def describe_readings(
    columns: Mapping[str, Sequence[ValueLabels]], readings: Mapping[str, Reading], can_keep: bool
) -> Iterator[Note]:
    """`can_keep` says whether `--type` may make a variable nominal."""
    blanked: dict[str, dict[str, None]] = {}
    for name in (name for name, own in readings.items() if not own.keeps_non_answers):
        for labels in columns[name]:
            for code in sorted(labels.non_answers):
                blanked.setdefault(labels.word(code), {})[name] = None
    if blanked:
        names = list(dict.fromkeys(name for own in blanked.values() for name in own))
        facts = [f"{quoted(word)} in {listed(own)}" for word, own in blanked.items()]
        message = f"Read as missing, by their labels: {abridged(facts, '; ')}."
        message += " --type NAME=nominal keeps them as levels." * can_keep
        yield note("labelled-missing", message, names)
    if can_keep and (names := [x for x, y in readings.items() if y.as_words and not y.is_ordered]):
        flag = stating(names, "ordinal")
        message = (
            f"The file does not say that the labels of {listed(names)} have an order. If their"
            f" codes give one, add {pasteable(flag)}"
        )
        yield note("unordered-labels", message, names, flag)


def equal_as_numbers(labels: Collection[str | None]) -> list[str]:
    """Those that differ from another only in their zeros, as 01 does from 1."""
    alike: dict[float, list[str]] = {}
    for label in filter(None, labels):
        for number in numeric_codes([label]):
            alike.setdefault(number, []).append(label)
    return [label for own in alike.values() if own[1:] for label in own]


def _differ(parts: Sequence[Part], name: str) -> bool:
    """Whether they store it in different types, or as 1 in some text and as 1.0 in other."""
    types, has_point = set(), set()
    for cell in (plain(part.first_cell(name)) for part in parts):
        types |= {cell.type} - {pa.null()}
        if is_text(cell) and (whole := _WHOLE.fullmatch("".join(cell.drop_null().to_pylist()))):
            has_point.add(whole[1])
    return len(types) > 1 or len(has_point) > 1


def _respelled(cells: pa.Array, name: str) -> pa.Array:
    labels, places = label_rows({name: cells}, None, 0)
    return pa.array([label and _shortest(label) for label in labels], pa.string()).take(places)


def _shortest(label: str) -> str:
    """Without what a type adds to it: the .0 of a whole number, or the midnight of a day."""
    if whole := _WHOLE.fullmatch(label):
        return label.removesuffix(whole[1] or "")
    if time := _TIME.fullmatch(label):
        return f"{time[1]} {time[2]}".removesuffix(" 00:00:00")
    if label.lower() in BOOLEANS:
        return label.lower()
    return re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", label)
