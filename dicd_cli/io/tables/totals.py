"""The rows of totals at the foot of a table, which are no observations."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.io.tables.cells import are_numbers, folded, is_text, plain
from dicd_cli.io.tables.delimited import Batch

_TOTAL = (
    r"(grand |column )?totals?|total g[eé]n[eé]ral|totale|totaal|sum|summe|somme|suma"
    r"|gesamt(summe|ergebnis)?|итого|合計|合计|总计|(overall |grand )?(mean|average)|avg|mittelwert"
)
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
    for cells in (columns[place] for place in named):
        subtotals = cells.filter(pc.match_substring_regex(folded(cells), _SUBTOTAL))
        # A label that repeats may be that of a site.
        once = [x["values"] for x in subtotals.value_counts().to_pylist() if x["counts"] == 1]
        is_subtotal = pc.is_in(cells, pa.array(once, cells.type))
        is_subtotal = pc.or_kleene(is_subtotal, pc.equal(folded(cells), "subtotal"))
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

    The word is the row's first cell or its only word, and is nowhere else in its column.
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
        is_alone = pc.equal(folded(columns[place]), word).true_count == 1
        if not (is_alone and re.fullmatch(f"{_TOTAL}|{_OTHER_SUMMARY}", word.rstrip(": "))):
            return
        yield row, place, word.rstrip(": ")


def _last_cells(cells: pa.Array) -> list[str | None]:
    """A word in lower case, empty text for any other value, and None for a gap."""
    if not is_text(cells):
        return [None if gap else "" for gap in cells.is_null(nan_is_null=True).to_pylist()]
    text = folded(cells)
    is_number = pc.or_(are_numbers(text, "."), are_numbers(text, ","))
    return list(pc.if_else(is_number, pa.scalar("", text.type), text).to_pylist())
