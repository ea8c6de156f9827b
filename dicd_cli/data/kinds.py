"""Finding each variable's kind from its cells, unless `--type` or the file states it.

When in doubt a column of numbers stays continuous.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import get_args
from unicodedata import normalize

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.choices import Kind
from dicd_cli.data.cells import cell_at
from dicd_cli.data.dataset import Dataset, number_text
from dicd_cli.data.identifiers import is_quantity, words_of
from dicd_cli.data.options import MOST_LABELS, MOST_LEVELS, Scope, Stated, differ_by_case
from dicd_cli.data.scales import order_of
from dicd_cli.data.schema import Variable
from dicd_cli.data.steps import with_variables
from dicd_cli.data.zigzag import unordered_codes
from dicd_cli.errors import InputError
from dicd_cli.notes import Note, note
from dicd_cli.wording import abridged, counted, listed, pasteable, printable, quoted

# An ordinal column has at most so many values, and so many rows for each. No step between them is
# over twice another. Larger numbers are years or measurements.
_MOST_RATINGS, _ROWS_PER_RATING, _LARGEST_RATING = 10, 5, 100

# Those that are whole only because they were rounded down.
_TIME_SPAN = re.compile("(age|year|yr)s?")

# Counts that are typically larger are nearly Gaussian, and may as well be readings.
_LARGEST_MEDIAN = 15

# Ratings run from 0 to 2, or from 1 to as much as 7, however rare their top is.
_FEWEST_COUNTS = {0: 4, 1: 8}  # values, by the least

# A count's variance is at least its mean, but for chance. A rating's is mostly lower.
_LEAST_DISPERSION = 0.7

# The tail of a count thins out. Its top value has at most this share of the rows, and the last step
# predicts at most so many rows beyond it. There would be none once in e⁴ = 55 times.
_TOP_SHARE, _ROWS_BEYOND = 0.02, 4

# In a matrix of counts, so many columns and this share of all numbers have a count's shape. The top
# value of the others may then be commoner, as that of a sparse count is by chance.
_MATRIX_COLUMNS, _MATRIX_SHARE, _TOP_SHARE_IN_MATRIX = 5, 0.75, 0.05

# Pixels and scores share a ceiling: the top value of most is within this share of the largest.
_NEAR_CEILING = 0.75

# A level with under this share of the rows, kept within these numbers, tells little and costs as
# much as any other.
_RARE_SHARE, _RARE_ROWS = 0.02, (3, 10)

# These rows show most columns to be continuous, which saves a pass over the rest.
_FIRST_ROWS = 100

Typed = tuple[Variable, Floats]  # with its cells


def find_kinds(dataset: Dataset, stated: Mapping[str, Stated], scope: Scope) -> Dataset:
    """Until now numbers are continuous, and words nominal. Levels that no row has are dropped."""
    columns, found = dataset.by_column(), []
    for variable in (each for each in dataset.schema if not each.is_group):
        cells, own = columns[variable.name], stated.get(variable.name)
        if own and own.is_flag:
            found.append(_as_typed(variable, cells, own, dataset))
        elif own or variable.levels or _may_be_discrete(cells[:_FIRST_ROWS]):
            found.append(_as_found(variable, cells, own, scope))
    dataset = with_variables(dataset, found)
    if "count" in scope.kinds:
        dataset = with_variables(dataset, _count_matrix(dataset, stated))
    if "nominal" not in scope.kinds:
        return dataset
    numbered = (each for each in dataset.schema if each.kind == "ordinal" and not each.is_worded)
    names = [each.name for each in numbered if not (each.name in stated or is_quantity(each.name))]
    codes = unordered_codes(dataset, names)
    schema = (replace(v, kind="nominal") if v.name in codes else v for v in dataset.schema)
    return replace(dataset, schema=tuple(schema))


def _may_be_discrete(cells: Floats) -> bool:
    seen = cells[~np.isnan(cells)]
    return bool((seen == seen.round()).all() or len(np.unique(seen)) <= 2)


def _tally(variable: Variable, cells: Floats) -> tuple[Floats, Places, list[str]]:
    """Its values, their rows, and their levels unless they are too many for any."""
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    if variable.levels:
        return values, counts, [variable.levels[place] for place in variable.level_of(values)]
    return values, counts, list(map(number_text, values[: MOST_LEVELS + 1].tolist()))


def _as_found(variable: Variable, cells: Floats, declared: Stated | None, scope: Scope) -> Typed:
    values, counts, levels = _tally(variable, cells)
    is_worded, order = bool(variable.levels), None
    is_category = is_worded or len(values) <= min(MOST_LABELS, counts.sum() / 2)
    if declared and (declared.kind not in scope.kinds or not is_category):
        declared = None
    if declared and None not in (places := _places(levels, declared.order, is_worded)):
        order = [level for _, level in sorted(zip(places, levels, strict=True))]
    # Files may disagree on the order of words.
    if declared and (order or not is_worded or declared.kind == "nominal"):
        kind = declared.kind
    elif len(values) <= 2:
        kind = "binary"
    elif is_worded:
        kind = "ordinal" if (order := order_of(levels)) else "nominal"
    elif (kind := _kind_of_numbers(variable.name, values, counts)) not in scope.kinds:
        kind = "continuous"
    return _with_kind(variable, cells, "binary" if len(values) == 2 else kind, order)


def _kind_of_numbers(name: str, values: Floats, counts: Places) -> Kind:
    if (values != values.round()).any() or _is_time_span(name):
        return "continuous"
    if _is_count(values, counts):
        return "count"
    is_few = len(values) <= min(_MOST_RATINGS, counts.sum() / _ROWS_PER_RATING)
    if is_few and np.abs(values).max() <= _LARGEST_RATING:
        steps = np.diff(values)
        return "ordinal" if steps.max() <= 2 * steps.min() else "continuous"
    return "continuous"


def _is_time_span(name: str) -> bool:
    return any(map(_TIME_SPAN.fullmatch, words_of(name)))


def _is_count(values: Floats, counts: Places) -> bool:
    if len(values) < _FEWEST_COUNTS.get(values[0], np.inf) or values[2] > values[0] + 2:
        return False
    # Amounts may be 0 in most rows, so the median is of the others.
    passed = counts[1:].cumsum()
    median = values[1 + passed.searchsorted(passed[-1] / 2)]
    return median <= _LARGEST_MEDIAN and _is_dispersed(values, counts) and _thins_out(counts)


def _is_dispersed(values: Floats, counts: Places) -> bool:
    """Whether it is as wide as a count, and leans to the right."""
    excess = values - values[0]
    with np.errstate(over="ignore", invalid="ignore"):  # A huge cell is refused later.
        mean = np.average(excess, weights=counts)
        variance = np.average((excess - mean) ** 2, weights=counts)
    return bool(mean < excess[-1] / 2 and variance >= _LEAST_DISPERSION * mean)


def _thins_out(counts: Places) -> bool:
    return bool(
        counts[-1] <= max(_TOP_SHARE * counts.sum(), 1)
        and counts[-1] ** 2 <= _ROWS_BEYOND * max(counts[-2], _ROWS_BEYOND)
    )


def _count_matrix(dataset: Dataset, stated: Collection[str]) -> list[Typed]:
    """Where nearly all columns are shaped like counts, so are the large and the rare ones.

    Alone, such a column might be a reading or a rating. Genes are then of one kind, however much
    they are expressed.
    """
    numbers = [
        each
        for each in dataset.schema
        if each.kind in ("continuous", "ordinal", "count")
        and not (each.is_group or each.is_worded or each.name in stated)
    ]
    if not any(each.kind == "count" for each in numbers):
        return []
    columns, alike, tops = dataset.by_column(), [], []
    for variable in (each for each in numbers if _may_be_discrete(columns[each.name])):
        values, counts, _ = _tally(variable, cells := columns[variable.name])
        if values[0] >= 0 and _is_dispersed(values, counts) and not _is_time_span(variable.name):
            tops += [values[-1]] * _thins_out(counts)
            if counts[-1] <= max(_TOP_SHARE_IN_MATRIX * counts.sum(), _ROWS_BEYOND):
                alike.append(_with_kind(variable, cells, "count"))
    is_matrix = len(tops) >= max(_MATRIX_COLUMNS, _MATRIX_SHARE * len(numbers))
    return alike if is_matrix and np.median(tops) < _NEAR_CEILING * max(tops) else []


def _as_typed(variable: Variable, cells: Floats, stated: Stated, dataset: Dataset) -> Typed:
    """Raises `InputError` if the cells cannot be of that kind."""
    (values, counts, levels), kind = _tally(variable, cells), stated.kind

    def refusal(place: int, why: str) -> InputError:
        row = cell_at(dataset, variable.name, cells, int((cells == values[place]).argmax())).row
        text = levels[place] if variable.levels else number_text(float(values[place]))
        return InputError(f"{makes}, but {row} has {quoted(text)}, {why}")

    makes = f"--type makes {quoted(variable.name)} {'a count' if kind == 'count' else kind}"
    if kind == "count" and (is_odd := (values < 0) | (values != values.round())).any():
        raise refusal(
            int(is_odd.argmax()),
            "which is no whole number from 0 up. Make it continuous, or name a code in --na.",
        )
    if kind == "binary" and len(values) > 2:
        raise refusal(
            int(np.argsort(-counts, kind="stable")[2]),
            "which is a third value. Make it ordinal or nominal, or name a code in --na.",
        )
    if kind in ("ordinal", "nominal") and len(values) > MOST_LEVELS:
        raise InputError(
            f"{makes}, but it has {len(values):,} values, and the limit is {MOST_LEVELS} levels."
            " Merge some, or make it continuous."
        )
    order = None
    if stated.order:
        if None in (places := _places(levels, stated.order, bool(variable.levels))):
            raise refusal(
                places.index(None),
                f"which is not among {listed(stated.order)}. Add it there, or name it in --na.",
            )
        order = [level for _, level in sorted(zip(places, levels, strict=True))]
    elif kind == "ordinal" and variable.levels and not (order := order_of(levels)) and levels[2:]:
        raise InputError(
            f"{makes}, but the order of {listed(levels)} is not known. List them from low to"
            f" high, as in --type {quoted(f'{variable.name}=ordinal:low,mid,high')}."
        )
    return _with_kind(variable, cells, kind, order)


def _places(levels: Sequence[str], order: Sequence[str], are_words: bool) -> list[int | None]:
    """Of each level in `order`, in whichever way that spells it."""
    fold = str if differ_by_case(levels) or differ_by_case(order) else str.lower

    def key(text: str) -> str | float:
        try:
            return fold(normalize("NFKC", text)) if are_words else float(text)
        except ValueError:
            return text

    places = {key(text): place for place, text in enumerate(order)}
    return [places.get(key(level)) for level in levels]


def _with_kind(
    variable: Variable, cells: Floats, kind: Kind, order: Sequence[str] | None = None
) -> Typed:
    """`order` has its levels, if they are not to stay as they are sorted."""
    if kind in ("continuous", "count"):
        return replace(variable, kind=kind, levels=(), codes=()), cells
    values, _, levels = _tally(variable, cells)
    order = list(order or levels)
    if order == levels and not variable.levels:
        return replace(variable, kind=kind, levels=tuple(levels), codes=(*values.tolist(),)), cells
    variable = replace(variable, kind=kind).with_words(order)
    return variable, recoded(cells, values, [order.index(level) for level in levels])


def recoded(cells: Floats, values: Sequence[float] | Floats, codes: Sequence[int]) -> Floats:
    """With its code in place of each of the rising `values`, which are all but the gaps."""
    return np.array([*codes, np.nan])[np.searchsorted(values, cells)]


def _are_rare(counts: Places) -> Mask:
    return np.asarray(counts < np.clip(_RARE_SHARE * counts.sum(), *_RARE_ROWS))


def odd_levels(dataset: Dataset, typed: Collection[str]) -> Iterator[Note]:
    """Rare words, such as typing errors, without which a variable would be binary or ordinal."""
    columns = dataset.by_column()
    for each in (each for each in dataset.schema if each.kind == "nominal" and each.is_worded):
        _, counts, levels = _tally(each, columns[each.name])
        rare = list(compress(levels, is_rare := _are_rare(counts)))
        kept = list(compress(levels, ~is_rare))
        if each.name in typed or differ_by_case(levels) or not rare or len(kept) < 2:
            continue
        if len(kept) == 2 or order_of(kept):
            message = (
                f"{quoted(each.name)} would be {'ordinal' if kept[2:] else 'binary'}, but"
                f" {listed(rare)} in {counted(int(counts[is_rare].sum()), 'row')} makes it nominal."
            )
            flag = [word for level in rare for word in ("--na", f"{each.name}={level}")]
            flag *= not set("".join(rare)) & set(",=")  # --na would split such a word.
            message += f" If that is an error or means missing, add {pasteable(flag)}" * bool(flag)
            yield note("odd-level", message, [each.name], flag)


def pool_rare_levels(dataset: Dataset) -> Dataset:
    """Two or more rare levels of a nominal variable become its last."""
    columns, pooled = dataset.by_column(), []
    for variable in (each for each in dataset.schema if each.kind == "nominal"):
        values, counts, levels = _tally(variable, cells := columns[variable.name])
        is_rare = _are_rare(counts)
        if not 1 < is_rare.sum() < len(levels):
            continue
        rare = tuple(level for level, own in zip(levels, is_rare, strict=True) if own)
        kept, other = [level for level in levels if level not in rare], "other"
        while other in map(str.lower, kept):
            other = f"rare {other}"
        codes = np.where(is_rare, len(kept), np.cumsum(~is_rare) - 1).tolist()
        kind: Kind = "nominal" if len(kept) > 1 else "binary"
        variable = replace(variable, kind=kind, pooled=rare).with_words([*kept, other])
        pooled.append((variable, recoded(cells, values, codes)))
    if not pooled:
        return dataset
    facts = [
        f"{listed(each.pooled)} of {quoted(each.name)} as {quoted(each.levels[-1])}"
        for each, _ in pooled
    ]
    message = f"Pooled rare levels: {abridged(facts, '; ')}."
    names = (each.name for each, _ in pooled)
    return with_variables(dataset, pooled).with_notes(note("pooled-levels", message, names))


def describe_kinds(dataset: Dataset) -> Iterator[Note]:
    """What was decided, unless all variables are continuous."""
    if not (discrete := [each for each in dataset.schema if each.is_discrete]):
        return
    names = {kind: [each.name for each in discrete if each.kind == kind] for kind in get_args(Kind)}
    facts = [f"{kind} {listed(own)}" for kind, own in names.items() if own]
    if rest := len(dataset.schema) - len(discrete):
        facts.append(f"{counted(rest, 'other')} continuous")
    orders = dict.fromkeys(
        printable(" < ".join(each.levels))
        for each in discrete
        if each.kind == "ordinal" and each.is_worded
    )
    ordered = f" Words are ordered {abridged(list(orders), '; ')}." * bool(orders)
    message = f"Kinds: {'; '.join(facts)}.{ordered} --type overrules that."
    yield note("kinds", message, (each.name for each in discrete))

    words = [each for each in discrete if each.kind == "binary" and each.is_worded]
    if words := [each for each in words if each.levels[1].lower() != "true"]:
        codings = []
        for each in words:
            first, last = (
                each.levels if differ_by_case(each.levels) else map(str.lower, each.levels)
            )
            codings.append(f"{quoted(each.name)} is 0 for {quoted(first)} and 1 for {quoted(last)}")
        yield note("coded-words", f"{abridged(codings, '; ')}.", (each.name for each in words))
