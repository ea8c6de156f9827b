"""Reading the cells of `--time` as numbers, or as dates in seconds since 1970."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.arrays import Floats
from dicd_cli.data.series import YEAR, is_one_step, usual_step
from dicd_cli.errors import InputError
from dicd_cli.io.tables.arrow import as_floats, as_places
from dicd_cli.io.tables.cells import Cells, is_text, plain, spelled
from dicd_cli.wording import quoted

_NUMBERED = r"^(?P<word>\pL[\pL_ ]*)(?P<number>\d+)$"  # such as week 4
_DAY_AND_MONTH = r"^(?P<first>\d\d?)[./ -](?P<second>\d\d?)[./ -](?P<third>\d\d\d?\d?)"
_MONTH_AND_NUMBER = r"^[A-Za-z]{3}[ /-]\d\d$"  # as Excel shows a month, or a day
_YEARS_FOR_DAYS = 9 * YEAR
_DATE_AND_HOUR = r"^(\S+[./-]\S+|\d{4} \d+ \d+) (\d\d?)$"
_QUARTER = r"^(\d{4})[ -]?Q([1-4])$"
_DOTTED_CLOCK = r" (\d\d?)\.(\d\d)\.(\d\d)$"
_COMPACT_DATES = (19000101, 21001231)


class TimeFormat(NamedTuple):
    """`pattern` is a format of pandas, or empty where the cells are no dates in text."""

    is_date: bool = False
    pattern: str = ""
    day_first: bool = False
    year_first: bool = False
    word: str = ""  # that stands before each number

    def read(self, columns: Sequence[Cells]) -> Floats:
        """NaN in the gaps. Several columns, such as a date and an hour, are read as one text."""
        times, first = self._parsed(columns), columns[0]
        if not np.isfinite(times).all():
            text = _text(columns)
            is_bad = ~np.isfinite(times) & text.is_valid().to_numpy(zero_copy_only=False)
            if is_bad.any():
                row = int(is_bad.argmax())
                raise InputError(
                    f"--time {quoted(first.name)} has {quoted(text[row].as_py())} in"
                    f" {first.describe(row)}, which is no number or date like the others. Write"
                    " numbers, or dates as in 2021-03-01 14:30."
                )
        return times

    def _parsed(self, columns: Sequence[Cells]) -> Floats:
        """NaN too where a cell is of another form."""
        values = plain(columns[0].values)
        if len(columns) == 1 and pa.types.is_temporal(values.type):
            return _seconds(values)
        if not (self.pattern or self.word) and (numbers := columns[0].numbers()) is not None:
            return numbers
        import pandas as pd

        coded = _text(columns).dictionary_encode()
        texts = coded.dictionary.to_pandas()
        if self.pattern == "mixed":
            texts = texts.str.replace(_QUARTER, lambda x: f"{x[1]}-{3 * int(x[2]) - 2}", regex=True)
        if self.pattern:
            dates = pd.to_datetime(
                texts,
                errors="coerce",
                dayfirst=self.day_first,
                yearfirst=self.year_first,
                utc=True,
                format=self.pattern,
            )
            found = _seconds(pa.array(dates))
        else:
            numbers = pd.to_numeric(texts.str.removeprefix(self.word), errors="coerce")
            found = np.asarray(numbers, float)
        return np.asarray(np.append(found, np.nan)[as_places(coded.indices)])


def find_format(runs: Sequence[Sequence[Cells]]) -> TimeFormat:
    """From some runs of rows, each with the cells of every column of `--time`."""
    first, is_one = runs[0][0], len(runs[0]) == 1
    if is_one and pa.types.is_temporal(plain(first.values).type):
        return TimeFormat(is_date=True)
    if is_one and first.numbers() is not None:
        numbers = np.concatenate([TimeFormat()._parsed(own) for own in runs])
        low, high = _COMPACT_DATES
        compact = TimeFormat(True, "%Y%m%d")
        may_be_dates = low <= np.fmin.reduce(numbers) and np.fmax.reduce(numbers) <= high
        return compact if may_be_dates and _reads_all(compact, runs) else TimeFormat()
    text = pa.concat_arrays([_text(own) for own in runs]).drop_null()
    words = pc.struct_field(pc.extract_regex(text, _NUMBERED), "word").unique().to_pylist()
    if len(words) == 1 and words[0]:
        return TimeFormat(word=words[0])
    if not len(text) or pc.match_substring_regex(text[:1], r"^-?\d+([.,]\d+)?$").true_count:
        return TimeFormat()  # Reading names the cell that is no number.
    if pc.match_substring_regex(text[:1], _MONTH_AND_NUMBER).true_count:
        months = TimeFormat(True, f"%b{text[0].as_py()[3]}%y")
        return _most_even([months, _guessed(text, False)], runs)
    if not (fields := pc.extract_regex(text, _DAY_AND_MONTH).drop_null()):
        iso = TimeFormat(True, "ISO8601")
        return iso if _reads_all(iso, runs) else _guessed(text, False)
    *leading, last = (pc.max(each.cast(pa.int64())).as_py() for each in fields.flatten())
    forms = [_guessed(text, day_first) for day_first in (False, True) if leading[day_first] <= 12]
    if leading[1] <= 12 and last <= 31:
        forms.append(TimeFormat(True, "mixed", year_first=True))
    return _most_even(forms or [_guessed(text, False)], runs)


def _guessed(text: pa.Array, day_first: bool) -> TimeFormat:
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore"):
        pattern = guess_datetime_format(text[0].as_py(), dayfirst=day_first)
    return TimeFormat(True, pattern or "mixed", day_first)


def _reads_all(form: TimeFormat, runs: Sequence[Sequence[Cells]]) -> bool:
    return all(np.isnan(form._parsed(own)).sum() == _text(own).null_count for own in runs)


def _most_even(forms: Sequence[TimeFormat], runs: Sequence[Sequence[Cells]]) -> TimeFormat:
    """Of the readings of some dates. Where none clearly is, the one that is clearly shortest."""
    forms = [form for form in forms if len(forms) > 1 and _reads_all(form, runs)] or forms[:1]
    if len(forms) == 1:
        return forms[0]
    times = (np.concatenate([form.read(own) for own in runs]) for form in forms)
    steps = [np.diff(np.unique(own[~np.isnan(own)])) for own in times]
    uneven = np.array([np.count_nonzero(~is_one_step(own / usual_step(own))) for own in steps])
    places = np.flatnonzero(uneven <= 2 * uneven.min())
    # Days that are taken for years lie far apart. Of days and months, either may be the shorter.
    spans = np.array([steps[place].sum() for place in places])
    places = places[(spans < _YEARS_FOR_DAYS) | (spans <= 2 * spans.min())]
    if all(np.array_equal(steps[place], steps[places[0]]) for place in places):
        return forms[int(places[0])]
    raise InputError(
        f"--time {quoted(runs[0][0].name)} has dates such as"
        f" {quoted(_text(runs[0]).drop_null()[0].as_py())}, where the day or the month could come"
        " first. Write the whole year first, as in 2021-03-01."
    )


def _text(columns: Sequence[Cells]) -> pa.Array:
    parts = []
    for cells in columns:
        values = plain(cells.values)
        if not (is_text(values) or pa.types.is_primitive(values.type)):
            raise InputError(
                f"--time cannot take the {values.type} values of {quoted(cells.name)}."
            )
        parts.append(spelled(values.cast(pa.large_string())))
    joined = pc.binary_join_element_wise(*parts, pa.scalar(" ", pa.large_string()))
    if len(columns) > 1:
        joined = pc.replace_substring_regex(joined, _DATE_AND_HOUR, r"\1 \2:00")
    return pc.replace_substring_regex(joined, _DOTTED_CLOCK, r" \1:\2:\3")


def _seconds(values: pa.Array) -> Floats:
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[values.type.unit]
    counts = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64())
    return np.asarray(as_floats(counts) / per_second)
