"""The options that say how a table is read. No numpy is imported."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TypedDict

from dicd_cli.choices import Mark, Missing, SiteScale, Transform, check_choice, check_count, flag
from dicd_cli.data.selection import Groups, Patterns, as_texts
from dicd_cli.errors import InputError
from dicd_cli.files import DEFAULT_ENCODING, check_encoding
from dicd_cli.wording import quoted

EnvCol = str | Sequence[str] | None
Lines = str | int | Sequence[int]

FEWEST_ROWS = 10  # for a fit, and for an environment to count
# For an arrow. With fewer, chance alone gives wide margins, and a wrong model passes its tests.
FEWEST_FREE_ROWS = 50
MOST_LABELS = 50  # Text with more different values holds dates or identifiers.
MOST_COLUMNS = 10_000  # One covariance matrix then takes 800 MB.
_LEAST_SAMPLE = 1000

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class TableOptions(TypedDict, total=False):
    """The keyword arguments that say how a table is read. None is absent."""

    columns: Patterns | None
    exclude: Patterns | None
    group: Groups | None
    na: str | float | Sequence[str | float] | None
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


@dataclass(frozen=True)
class TableSettings:
    """The options that changed a dataset's values or rows, as its report records them."""

    na: tuple[str, ...] = ()
    transform: tuple[str, ...] = ()
    thin: int = 1
    site_scale: SiteScale = "shared"
    missing: Missing = "drop"
    sample: int | None = None
    skip_lines: str | None = None

    @property
    def needs_rows(self) -> bool:
        """Whether a value depends on the other rows, so that moments cannot be streamed."""
        return bool(self.transform) or self.site_scale == "free"


@dataclass(frozen=True)
class Dialect:
    """What the user says of a text file. None leaves it to the content."""

    delimiter: str | None = None
    decimal: Mark | None = None
    skip_rows: int | None = None
    skip_lines: tuple[range, ...] = ()
    encoding: str = DEFAULT_ENCODING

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
        return cls(delimiter, decimal, skip_rows, lines, check_encoding(options.get("encoding")))

    def skips(self, line: int, count: int = 1) -> bool:
        """Whether it skips any of so many lines, from this one on."""
        return any(each.start < line + count and line < each.stop for each in self.skip_lines)

    def check_applies(self, texts: int) -> None:
        """To a table with so many text files. A column of any table may hold decimal commas."""
        usual = asdict(Dialect(decimal=self.decimal))
        for name, value in asdict(self).items():
            if value != usual[name] and not texts:
                raise InputError(f"{flag(name)} is for text files, and this is none. Leave it out.")
        if self.skip_lines and texts > 1:
            raise InputError("--skip-lines counts the lines of one file, and there are several.")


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
    missing, sample = options.get("missing") or "drop", options.get("sample")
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
    return TableSettings(
        na, transforms, int(thin), site_scale, missing, sample and int(sample), lines
    )


def split_transform(text: str) -> tuple[str, str]:
    """The column patterns of `[NAMES=]KIND`, which may be empty, and the kind."""
    patterns, equals, kind = (part.strip() for part in text.rpartition("="))
    check_choice("transform", kind, Transform)
    if equals and not patterns:
        raise InputError(f"--transform {quoted(text)} names no column before its '='.")
    return patterns, kind
