"""The options that say how a table is read. No numpy is imported."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypedDict, cast, get_args

from dicd_cli.choices import (
    Kind,
    Mark,
    Missing,
    SiteScale,
    Transform,
    check_choice,
    check_count,
    flag,
)
from dicd_cli.data.selection import Groups, Patterns, as_texts, matching, named_outright
from dicd_cli.errors import InputError
from dicd_cli.files import DEFAULT_ENCODING, check_encoding
from dicd_cli.wording import quoted

EnvCol = str | Sequence[str] | None
Lines = str | int | Sequence[int]

FEWEST_ROWS = 10  # for a fit, and for an environment to count
# For an arrow. With fewer, chance alone gives wide margins, and a wrong model passes its tests.
FEWEST_FREE_ROWS = 50
MOST_LABELS = 50  # Text with more different values holds dates or identifiers.
MOST_LEVELS = 100  # with `--type`. Each level has its own coefficients on every edge.
MOST_COLUMNS = 10_000  # One covariance matrix then takes 800 MB.
MOST_LAGS = 1000
_LEAST_SAMPLE = 1000

COPIES = "*"  # as `--cluster`: the rows that agree in every variable

# These say where a file's table is, and only text files or workbooks have them.
TEXT_OPTIONS = ("delimiter", "skip_rows", "encoding", "sheet")

# These choose among rows and columns, and every row is scored on the model's columns.
NOT_FOR_SCORES = (
    "columns",
    "exclude",
    "group",
    "thin",
    "missing",
    "sample",
    "time",
    "lags",
    "cluster",
)

# Pixels are numbers on one scale, and each image stands alone.
_NOT_FOR_PIXELS = ("transform", "site_scale", "type", "time", "lags", "cluster")

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class TableOptions(TypedDict, total=False):
    """The keyword arguments that say how a table is read. None is absent."""

    columns: Patterns | None
    exclude: Patterns | None
    group: Groups | None
    na: str | float | Sequence[str | float] | None
    type: str | Sequence[str] | Mapping[str, str] | None
    transform: str | Sequence[str] | None
    thin: int | None
    site_scale: SiteScale | None
    missing: Missing | None
    sample: int | None
    delimiter: str | None
    decimal: Mark | None
    skip_rows: int | None
    skip_lines: Lines | None
    encoding: str | None
    sheet: str | int | Sequence[str | int] | None
    time: EnvCol
    lags: int | str | None
    cluster: EnvCol


@dataclass(frozen=True)
class TableSettings:
    """The options that a dataset was read with, as its report records them."""

    na: tuple[str, ...] = ()
    transform: tuple[str, ...] = ()
    thin: int = 1
    site_scale: SiteScale = "shared"
    missing: Missing = "keep"
    sample: int | None = None
    skip_lines: str | None = None
    type: tuple[str, ...] = ()
    time: str | None = None
    lags: int | Literal["auto"] | None = None
    cluster: str | None = None
    delimiter: str | None = None
    decimal: Mark | None = None
    skip_rows: int | None = None
    encoding: str | None = None
    sheet: tuple[str, ...] = ()

    @property
    def dependence(self) -> list[str]:
        """The flags that say how rows depend on one another, of those that were given."""
        return [flag(name) for name in ("time", "lags", "cluster") if getattr(self, name)]

    @property
    def needs_rows(self) -> list[str]:
        """The flags by which a value depends on other rows, so that moments cannot be streamed."""
        rescaling = ["--transform"] * bool(self.transform)
        return rescaling + ["--site-scale"] * (self.site_scale == "free") + self.dependence


class Stated(NamedTuple):
    """A column's kind, as `--type` or else its file gives it."""

    kind: Kind
    order: tuple[str, ...] = ()  # of its levels, from low to high
    is_flag: bool = True

    @property
    def keeps_case(self) -> bool:
        """Whether words that differ only in letter case are different levels."""
        return self.is_flag and (self.kind == "nominal" or differ_by_case(self.order))


def differ_by_case(words: Sequence[str]) -> bool:
    """Whether any two do so alone."""
    return len(set(map(str.lower, words))) < len(set(words))


@dataclass(frozen=True)
class Scope:
    """What a table is read for: the kinds of variable that are taken, and whether gaps are."""

    kinds: tuple[Kind, ...] = get_args(Kind)
    takes_gaps: bool = True
    name: str = ""  # of the taker, in messages
    wider: tuple[str, ...] = ()  # the flag of one that takes more
    known: tuple[str, ...] = ()  # the names and globs of which prior knowledge speaks
    takes_dependence: bool = True  # `--time`, `--lags` and `--cluster`
    takes_computed: bool = False  # columns that are exact functions of others
    image_shape: tuple[int, int] | None = None  # if given, only the pixels are read, as they are

    @property
    def takes_only_numbers(self) -> bool:
        """And two words as 0 and 1. It then needs no more than the moments."""
        return not self.takes_gaps and set(self.kinds) <= {"continuous", "binary"}

    @property
    def for_gaps(self) -> str:
        """The flag with which incomplete rows would be used."""
        return "--missing keep" if self.takes_gaps else " ".join(self.wider)

    def check(self, options: TableOptions) -> None:
        """Refuse options that ask for more."""
        remedy = f"or use {' '.join(self.wider)}."
        if options.get("missing") == "keep" and not self.takes_gaps:
            raise InputError(f"{self.name} takes no gaps. Drop --missing keep, {remedy}")
        settings = check_settings(options)
        for name in _NOT_FOR_PIXELS if self.image_shape else ():
            if getattr(settings, name) != getattr(TableSettings, name):
                raise InputError(f"{flag(name)} has no meaning with --image-shape. Drop it.")
        flags = set(settings.dependence) - ({"--cluster"} if settings.cluster == COPIES else set())
        if flags and not self.takes_dependence:
            raise InputError(
                f"{min(flags)} has no meaning for {self.name}, which needs independent rows."
                " Drop it, or use --model linear or mlp with --method refined."
            )
        for text in settings.type:
            if (kind := split_type(text)[1].kind) not in self.kinds:
                raise InputError(
                    f"{self.name} takes no {kind} variable. Drop --type {quoted(text)}, {remedy}"
                )

    def applied_to(self, settings: TableSettings) -> TableSettings:
        is_taken = self.takes_gaps or settings.missing != "keep"
        return settings if is_taken else replace(settings, missing="drop")


EVERYTHING = Scope()


@dataclass(frozen=True)
class Dialect:
    """What the user says of a text file or a workbook. None leaves it to the content."""

    delimiter: str | None = None
    decimal: Mark | None = None
    skip_rows: int | None = None
    skip_lines: tuple[range, ...] = ()
    encoding: str = DEFAULT_ENCODING
    sheet: tuple[str, ...] = ()
    is_sheet_optional: bool = False  # as a run's is, for another workbook

    @classmethod
    def of(cls, options: TableOptions) -> "Dialect":
        delimiter, decimal = options.get("delimiter"), options.get("decimal")
        delimiter = _DELIMITER_NAMES.get(str(delimiter).lower(), delimiter)
        if delimiter is not None and not re.fullmatch(r"[\t !#-~]", delimiter):
            raise InputError(f"--delimiter must be one character, or tab, not {quoted(delimiter)}.")
        if decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be . or , and not {quoted(decimal)}.")
        if (skip_rows := options.get("skip_rows")) is not None:
            check_count("skip_rows", skip_rows, 0)
        lines = tuple(_ranges(options.get("skip_lines")))
        encoding = check_encoding(options.get("encoding"))
        return cls(delimiter, decimal, skip_rows, lines, encoding, _sheets(options))

    def skips(self, line: int, count: int = 1) -> bool:
        """Whether it skips any of so many lines, from this one on."""
        return any(each.start < line + count and line < each.stop for each in self.skip_lines)

    def check_applies(self, takers: Counter[str]) -> None:
        """To a table where so many parts take each option. Any column may hold decimal commas."""
        for name in (*TEXT_OPTIONS, "skip_lines"):
            if getattr(self, name) != getattr(Dialect, name) and not takers[name]:
                what = "workbooks" if name == "sheet" else "text files"
                raise InputError(f"{flag(name)} is for {what}, and this is none. Leave it out.")
        if self.skip_lines and takers["skip_lines"] > 1:
            raise InputError("--skip-lines counts the lines of one file, and there are several.")


def _sheets(options: TableOptions) -> tuple[str, ...]:
    return tuple(filter(None, as_texts(options.get("sheet"))))


def _ranges(lines: Lines | None) -> Iterator[range]:
    for part in filter(None, ",".join(as_texts(lines)).replace(" ", "").split(",")):
        match = re.fullmatch(r"([0-9]+)(?:-([0-9]+))?", part)
        if not match or not 0 < int(match[1]) <= int(match[2] or match[1]):
            raise InputError(f"--skip-lines takes numbers such as 2,7-9, and not {quoted(part)}.")
        yield range(int(match[1]), int(match[2] or match[1]) + 1)


def check_settings(options: TableOptions) -> TableSettings:
    """Refuse what is wrong whatever the table holds."""
    for name in options.keys() - TableOptions.__annotations__:  # `**options` lets a typo through.
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    thin, site_scale = options.get("thin"), options.get("site_scale")
    thin = 1 if thin is None else thin
    site_scale = "shared" if site_scale is None else site_scale
    check_count("thin", thin, 1)
    check_choice("site_scale", site_scale, SiteScale)
    missing, sample = options.get("missing") or "keep", options.get("sample")
    check_choice("missing", missing, Missing)
    if sample is not None:
        check_count("sample", sample, _LEAST_SAMPLE)
    if any(isinstance(options.get(name), Mapping) for name in ("na", "transform", "skip_lines")):
        raise InputError("Give a column's own option as text, such as 'chol=0', not as a mapping.")
    na, transforms = as_texts(options.get("na")), as_texts(options.get("transform"))
    if len({kind for names, kind in map(split_transform, transforms) if not names}) > 1:
        raise InputError(
            "--transform cannot be both rank and log. Name the columns of one, as in"
            " --transform rank --transform dose=log."
        )
    lines = ",".join(as_texts(options.get("skip_lines"))) or None
    given = options.get("type")
    types = as_texts(
        map("{0[0]}={0[1]}".format, given.items()) if isinstance(given, Mapping) else given
    )
    for text in types:
        split_type(text)
    time, cluster = (",".join(as_texts(options.get(x))) or None for x in ("time", "cluster"))
    if (lags := _parse_lags(options.get("lags"))) and thin > 1:
        raise InputError(
            "--thin would leave gaps in time, which no lag crosses. Drop it or --lags."
        )
    chosen = na, transforms, int(thin), site_scale, missing, sample and int(sample), lines, types
    dialect = options.get("delimiter"), options.get("decimal"), options.get("skip_rows")
    encoding, sheets = options.get("encoding"), _sheets(options)
    return TableSettings(*chosen, time, lags, cluster, *dialect, encoding, sheets)


def _parse_lags(lags: object) -> int | Literal["auto"] | None:
    if lags is None or (text := str(lags).strip().lower()) == "0":
        return None
    if text == "auto":
        return "auto"
    if not re.fullmatch("[0-9]{1,9}", text) or int(text) > MOST_LAGS:
        raise InputError(
            f"--lags takes auto, or a whole number from 0 to {MOST_LAGS:,}, not {quoted(lags)}."
        )
    return int(text)


def split_type(text: str) -> tuple[str, Stated]:
    """The column patterns of `NAMES=KIND` or `NAMES=ordinal:LEVELS`, and what it states."""
    # A name or a level may hold an equals sign too.
    match = re.fullmatch(r"(.*?)=(\s*ordinal\s*):(.*)", text)
    match = match or re.fullmatch(r"(.*)=([^:]*)(?::(.*))?", text)
    patterns, kind, levels = match.groups() if match else ("", "", None)
    if not patterns.strip():
        raise InputError(f"--type takes NAMES=KIND, as in ward=nominal, and not {quoted(text)}.")
    check_choice("type", kind := kind.strip(), Kind)
    order = () if levels is None else as_texts(next(csv.reader([levels], skipinitialspace=True)))
    if levels is not None and (
        kind != "ordinal" or "" in order or len(set(order)) < max(len(order), 2)
    ):
        raise InputError(
            f"--type {quoted(text)} must list the levels of an ordinal column, each once, as in"
            " pain=ordinal:low,mid,high."
        )
    return patterns, Stated(cast(Kind, kind), order)


def types_by_column(
    types: Sequence[str], header: Sequence[str], barred: Mapping[str, str]
) -> dict[str, Stated]:
    """A name overrides a glob, and a glob an earlier one. `barred` says why some can have none."""
    by_glob: dict[str, Stated] = {}
    by_name: dict[str, Stated] = {}
    for patterns, stated in map(split_type, types):
        by_glob |= dict.fromkeys(matching(header, patterns, "--type", {}) - barred.keys(), stated)
        for name in sorted(named_outright(header, patterns)):
            if name in barred:
                raise InputError(f"--type cannot name {quoted(name)}: {barred[name]}.")
            if by_name.setdefault(name, stated) != stated:
                raise InputError(f"--type gives {quoted(name)} two types. Choose one.")
    return by_glob | by_name


def split_transform(text: str) -> tuple[str, str]:
    """The column patterns of `[NAMES=]KIND`, which may be empty, and the kind."""
    patterns, equals, kind = (part.strip() for part in text.rpartition("="))
    check_choice("transform", kind, Transform)
    if equals and not patterns:
        raise InputError(f"--transform {quoted(text)} names no column before its '='.")
    return patterns, kind
