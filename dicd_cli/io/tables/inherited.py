"""Reading a table as a run read its own: with the run's flags, unless they are given again."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, NamedTuple, cast

from dicd_cli.choices import flag
from dicd_cli.data import selection
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import (
    COPIES,
    TEXT_OPTIONS,
    Dialect,
    EnvCol,
    TableOptions,
    TableSettings,
    check_settings,
    split_transform,
    split_type,
)
from dicd_cli.errors import InputError
from dicd_cli.io.run_folder import SavedRun
from dicd_cli.io.tables.sources import OpenTable, TableSource, open_table
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import listed, pasteable

_KEYS = ("env_col", "time", "cluster")  # the flags that name columns of labels


class Inherited(NamedTuple):
    table: OpenTable | Dataset
    env_col: EnvCol
    options: TableOptions
    notes: list[Note]


@contextmanager
def opened_like(
    run: SavedRun | None,
    data: "TableSource | Dataset",
    env_col: EnvCol,
    given: TableOptions,
    but: Collection[str] = (),
) -> Iterator[Inherited]:
    """An empty text clears a flag of the run. Those in `but` are not taken from it.

    What the run says of columns that this table lacks is dropped.
    """
    stated = {k: v for k, v in {"env_col": env_col, **given}.items() if v is not None}
    options: dict[str, Any] = {k: v for k, v in stated.items() if any(selection.as_texts(v))}
    options |= {k: v for k, v in stated.items() if k == "delimiter" and v}  # It may be a space.
    env_col = options.pop("env_col", None)
    check_settings(own := cast(TableOptions, options))
    if isinstance(data, Dataset):
        yield Inherited(data, env_col, own, [])
        return
    fitted, usual = run.section("settings") if run else {}, asdict(TableSettings())
    taken = {
        key: fitted[key]
        for key in ("env_col", *usual)
        if key not in (*stated, *but) and fitted.get(key) not in (None, [], usual.get(key))
    }
    dialect = Dialect.of(cast(TableOptions, taken | options))
    with open_table(data, dialect, Dialect.of(own)) as table:
        idle = {*TEXT_OPTIONS, "skip_lines"} - table.takes.keys()
        taken = {key: value for key, value in taken.items() if key not in idle}
        taken, notes = _suited(taken, table.header)
        words = [x for k, v in taken.items() for y in _texts(v) for x in (flag(k), y)]
        told = (
            [note("run-flags", f"Took from the run: {pasteable(words)}", flag=words)]
            if taken
            else []
        )
        env_col = taken.pop("env_col", env_col)
        try:
            yield Inherited(table, env_col, cast(TableOptions, taken | options), told + notes)
        except InputError as error:
            if {*taken}.isdisjoint(("skip_lines", "thin", *TEXT_OPTIONS)):  # They suit one file.
                raise
            raise InputError(f"{error} ({told[0].message})") from error


def _texts(value: object) -> list[str]:
    return list(map(str, value if isinstance(value, list) else [value]))


def _suited(taken: Mapping[str, Any], header: Sequence[str]) -> tuple[dict[str, Any], list[Note]]:
    suited, notes = dict(taken), []
    for key in (key for key in _KEYS if taken.get(key, COPIES) != COPIES):
        if absent := selection.unmatched(header, taken[key]):
            del suited[key]
            message = f"The table lacks {listed(absent)}, which was the run's {flag(key)}."
            message += f" If it has another name here, give that to {flag(key)}."
            notes.append(warning("absent-key", message, absent))

    def present(patterns: str | Sequence[str], value: str) -> list[str]:
        if not patterns or not selection.unmatched(header, patterns):
            return [f"{','.join(selection.as_texts(patterns))}={value}" if patterns else value]
        matched = selection.matched(header, patterns)
        return [f"{name}={value}" for name in header if name in matched]

    rules: dict[str, Sequence[tuple[str | Sequence[str], str]]] = {
        "na": [x for text in taken.get("na", ()) for x in selection.na_items(text, header)],
        "transform": list(map(split_transform, taken.get("transform", ()))),
        "type": [(x := split_type(text)[0], text[len(x) + 1 :]) for text in taken.get("type", ())],
    }
    for key, own in rules.items():
        suited[key] = [text for rule in own for text in present(*rule)]
    return {key: value for key, value in suited.items() if value != []}, notes
