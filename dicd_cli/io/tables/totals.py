"""The rows of totals at the foot of a table, which are no observations."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.arrays import Places
from dicd_cli.io.tables.cells import are_numbers, folded, is_text, plain
from dicd_cli.io.tables.delimited import Batch

_SUM = (
    r"(grand |column )?totals?|total g[eé]n[eé]ral|totale|totaal|sum|summe|somme|suma"
    r"|gesamt(summe|ergebnis)?|итого|合計|合计|总计"
)
_MEAN = r"(overall |grand )?(mean|average)|avg|mittelwert"
_TOTAL = f"{_SUM}|{_MEAN}"
# These are rows of summaries only beside one of the above.
_OTHER_SUMMARY = r"median|sd|std\.? ?(dev)?|stdev|se|variance|min(imum)?|max(imum)?|count|n"
_SUBTOTAL = r"^(sub-?total|.+ total|total .+)$"

_LAST_ROWS = 12  # that may hold summaries and remarks


def without_totals(batch: Batch) -> Batch:
    """A file's last batch without them, and without any subtotals that go with them."""
    if not _mentions_total(batch.ending):
        return batch
    columns = [plain(cells) for cells in batch.ending]
    summaries = list(_summaries(columns))
    named = {place for _, place, word in summaries if re.fullmatch(_TOTAL, word)}
    if not named:
        return batch
    words = {row: columns[place][row].as_py() for row, place, _ in summaries}
    anywhere = pa.array(["subtotal", *(word.strip().lower() for word in words.values())])
    for cells in (columns[place] for place in named):
        subtotals = cells.filter(pc.match_substring_regex(folded(cells), _SUBTOTAL))
        # A label that repeats may be that of a site.
        once = [x["values"] for x in subtotals.value_counts().to_pylist() if x["counts"] == 1]
        is_subtotal = pc.is_in(cells, pa.array(once, cells.type))
        is_subtotal = pc.or_kleene(is_subtotal, pc.is_in(folded(cells), anywhere))
        words |= {row: cells[row].as_py() for row in pc.indices_nonzero(is_subtotal).to_pylist()}
    kept = np.delete(np.arange(len(batch.places)), list(words))
    return batch._replace(
        columns={name: cells.take(kept) for name, cells in batch.columns.items()},
        places=batch.places[kept],
        lines=None if batch.lines is None else batch.lines[kept],
        totals=[words[row] for row in sorted(words)],
    )


def _mentions_total(columns: Sequence[pa.Array]) -> bool:
    """In the last rows. One search of all columns settles nearly every file."""
    texts = list(filter(is_text, (plain(cells[-_LAST_ROWS:]) for cells in columns)))
    pattern = f"^({_TOTAL})[: ]*$"
    return bool(
        texts and pc.match_substring_regex(folded(pa.concat_arrays(texts)), pattern).true_count
    )


def _summaries(columns: Sequence[pa.Array]) -> Iterator[tuple[int, int, str]]:
    """From the last row up to the first that is data: the row, and its word's column and text.

    The word is the row's first cell or, if it is no rating such as "average", its only word.
    """
    rows = len(columns[0])
    first = max(rows - _LAST_ROWS, 0)
    cells = [_last_cells(column[first:]) for column in columns]
    for row in reversed(range(first, rows)):
        filled = {
            n: own[row - first] for n, own in enumerate(cells) if own[row - first] is not None
        }
        words = {place: cell for place, cell in filled.items() if cell}
        if len(filled) <= 1 and len(words) == len(filled):  # A remark, such as the source.
            continue
        if not words or len(words) == len(filled) or (len(words) > 1 and min(filled) not in words):
            return
        word = words[place := min(words)]
        has_gap, is_first = len(filled) < len(columns), place == min(filled)
        # A full row that has a site of the table's is data, whatever it is called.
        has_label = any(_rows_of(x, columns[n]).size > 1 for n, x in words.items() if n != place)
        kinds = f"{_TOTAL}|{_OTHER_SUMMARY}" if is_first or has_gap else _SUM
        if not re.fullmatch(kinds, word.rstrip(": ")) or (has_label and not has_gap):
            return
        if not _only_closes(word, columns[place]):
            return
        yield row, place, word.rstrip(": ")


def _rows_of(word: str, cells: pa.Array) -> Places:
    return np.asarray(pc.indices_nonzero(pc.equal(folded(cells), word)), np.intp)


def _only_closes(word: str, cells: pa.Array) -> bool:
    """Whether it stands once in its column, or else below each run of another label."""
    ends = _rows_of(word, cells).tolist()
    runs = (cells[start + 1 : end] for start, end in pairwise([-1, *ends]))
    return len(ends) == 1 or all(len(x) > 1 and pc.count_distinct(x).as_py() == 1 for x in runs)


def _last_cells(cells: pa.Array) -> list[str | None]:
    """A word in lower case, empty text for any other value, and None for a gap."""
    if not is_text(cells):
        return [None if gap else "" for gap in cells.is_null(nan_is_null=True).to_pylist()]
    text = folded(cells)
    is_number = pc.or_(are_numbers(text, "."), are_numbers(text, ","))
    return list(pc.if_else(is_number, pa.scalar("", text.type), text).to_pylist())
