"""The labels that Stata and SPSS give to a column's codes, and whether to read words or codes.

A file cannot tell that alone: sites want their labels, and `--type` may ask for either.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.data.dataset import number_text
from dicd_cli.data.options import Scope, Stated
from dicd_cli.data.scales import order_of
from dicd_cli.data.selection import numeric_codes
from dicd_cli.io.tables.cells import plain

Code = float | str

# A label may start with its code, and join several such phrases.
_NO_ANSWER = re.compile(
    r"[-\d\s.:=)(\[\]]*(do(n.?t| not) know|dk|refus(ed|al)( to answer)?|no (answer|response)"
    r"|not (applicable|asked|answered|stated|ascertained|available|in universe)|inapplicable|iap"
    r"|niu|n/?a|missing( data| value)?|unknown|skipped|prefer not to (say|answer)"
    r"|can.?t (say|choose)|wei(ß|ss) nicht|keine angabe|verweigert|ne sait pas|no sabe|no contesta)"
    r"\s*([/,;(\].].*|or .*)?",
    re.IGNORECASE,
)

_BATTERY = 3  # So many columns with the same labels are items on one scale.


@dataclass(frozen=True, eq=False)
class ValueLabels:
    """Of one column of one file."""

    labels: Mapping[Code, str]  # each different from the others, in the order of the codes
    values: Collection[Code]  # that occur
    non_answers: Collection[Code]  # those of the values that stand for "don't know" and the like
    is_ordinal: bool  # by the file's word

    @classmethod
    def of(
        cls, labels: Mapping[Code, str], values: Collection[Code], is_ordinal: bool
    ) -> "ValueLabels":
        given = {x if isinstance(x, str) else float(x): own.strip() for x, own in labels.items()}
        given = {x: given[x] for x in sorted(given) if given[x] not in ("", _text(x))}
        uses = Counter(given.values())
        distinct = {x: f"{own} ({_text(x)})" if uses[own] > 1 else own for x, own in given.items()}
        absent = {code for code, own in given.items() if _NO_ANSWER.fullmatch(own)}
        # These are also Denmark and North America, whose codes follow on from the others'.
        rest = {code for code in given.keys() - absent if not isinstance(code, str)}
        following = {code + step for code in rest for step in (-1, 1)}
        absent -= {code for code in absent & following if given[code].lower() in ("dk", "na")}
        answers, values = given.keys() - absent, set(values) - {""}
        # Between two answers, "don't know" is the middle of a scale. Beside only one, "refused"
        # is an outcome.
        absent = {x for x in absent & values if isinstance(x, str) or not {x - 1, x + 1} <= answers}
        return cls(distinct, values, absent if len(values - absent) > 1 else (), is_ordinal)

    def word(self, code: Code) -> str:
        return self.labels.get(code) or _text(code)

    def named(self, na: Sequence[str]) -> set[Code]:
        """The codes that `--na` names, by number or by label."""
        words = {each.casefold() for each in na}
        labelled = (code for code, own in self.labels.items() if own.casefold() in words)
        return {*labelled, *na, *numeric_codes(na)}.intersection(self.values)

    def as_codes(self, cells: pa.Array, blanked: Collection[Code]) -> pa.Array:
        cells = plain(cells)
        return pc.if_else(pc.is_in(cells, pa.array(list(blanked)).cast(cells.type)), None, cells)

    def as_words(self, cells: pa.Array, blanked: Collection[Code]) -> pa.Array:
        """A dictionary, in the order of its codes unless that is at odds with a known scale."""
        words = {self.word(x): x for x in sorted({*self.values, *self.labels} - {*blanked})}
        used = [word for word, code in words.items() if code in self.values]
        # Stata's `encode` numbers words in alphabetical order.
        if len(used) > 2 and (scale := order_of(used)) and scale not in (used, used[::-1]):
            words = {word: words[word] for word in scale}
        cells = plain(cells)
        cells = cells if pa.types.is_large_string(cells.type) else cells.cast(pa.float64())
        places = pc.index_in(cells, pa.array(list(words.values()), cells.type))
        return pa.DictionaryArray.from_arrays(places, pa.array(list(words), pa.string()))


def _text(code: Code) -> str:
    return code if isinstance(code, str) else number_text(float(code))


class Reading(NamedTuple):
    """How a labelled column is read."""

    as_words: bool
    is_ordered: bool = False
    keeps_non_answers: bool = False


def choose_readings(
    columns: Mapping[str, Sequence[ValueLabels]],
    na: Mapping[str, Sequence[str]],
    typed: Mapping[str, Stated],
    scope: Scope,
) -> dict[str, Reading]:
    """From each column's labels in each file. With a code that has no label, it is numbers."""
    scales = Counter(tuple(own[0].labels.items()) for own in columns.values())
    readings = {}
    for name, files in columns.items():
        answers = [
            (own, code)
            for own in files
            for code in {*own.values} - {*own.non_answers} - own.named(na.get(name, ()))
        ]
        is_worded = all(code in own.labels or isinstance(code, str) for own, code in answers)
        words = {own.word(code) for own, code in answers} if is_worded else set()
        is_ordered = (
            len(words) <= 2
            or any(own.is_ordinal for own in files)
            or scales[tuple(files[0].labels.items())] >= _BATTERY
            or order_of(words) is not None
        )
        if stated := typed.get(name):
            by_number = stated.order and len(numeric_codes(stated.order)) == len(stated.order)
            is_worded = stated.kind not in ("continuous", "count") and not by_number
            listed = any(map(_NO_ANSWER.fullmatch, stated.order))
            readings[name] = Reading(is_worded, True, listed or stated.kind == "nominal")
        elif "ordinal" not in scope.kinds:
            readings[name] = Reading(is_worded and (len(words) <= 2 or not is_ordered))
        else:
            readings[name] = Reading(is_worded, is_ordered or "nominal" not in scope.kinds)
    return readings
