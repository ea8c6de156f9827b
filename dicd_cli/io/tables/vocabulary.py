"""The words of a column of labels, gathered while it is read.

Until the table ends a cell holds a hash of its word. So a word that comes late needs no second
pass, and tasks need not agree on a numbering.
"""

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from hashlib import blake2b
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.arrays import Floats
from dicd_cli.data.kinds import recoded
from dicd_cli.data.options import MOST_LEVELS
from dicd_cli.io.tables.cells import as_text, folded

_HASH_BYTES = 6  # A float holds them exactly.


class Vocabulary:
    def __init__(self) -> None:
        self.spellings: dict[str, str] = {}  # of each folded word, as the table first has it
        self._orders: dict[tuple[str, ...], None] = {}  # the ordered dictionaries that were met

    @property
    def levels(self) -> list[str]:
        return [self.spellings[word] for word in sorted(self.spellings)]

    @property
    def order(self) -> tuple[str, ...]:
        """One that agrees with all the dictionaries. Empty if there is none."""
        sorter = TopologicalSorter[str]()
        for earlier, later in (pair for own in self._orders for pair in pairwise(own)):
            sorter.add(later, earlier)
        with suppress(CycleError):
            return tuple(sorter.static_order())
        return ()

    def hashes(self, cells: pa.Array) -> Floats:
        """Of these cells' words, which it learns. Past the limit on levels all cells are gaps."""
        if len(self.spellings) <= MOST_LEVELS:
            coded = as_text(cells).dictionary_encode()
            words = folded(pc.utf8_normalize(coded.dictionary, "NFKC"))
            known = words.drop_null().unique()[: MOST_LEVELS + 1]
            firsts = pc.utf8_trim_whitespace(coded.dictionary.take(pc.index_in(known, words)))
            for word, spelling in zip(known.to_pylist(), firsts.to_pylist(), strict=True):
                self.spellings.setdefault(word, spelling)
        if len(self.spellings) > MOST_LEVELS:
            return np.full(len(cells), np.nan)
        hashes = np.array([*map(_hash, words.to_pylist()), np.nan])
        return hashes[np.from_dlpack(coded.indices.fill_null(len(words))).astype(np.intp)]

    def note_order(self, cells: pa.Array) -> None:
        if pa.types.is_dictionary(cells.type) and len(cells.dictionary) <= MOST_LEVELS:
            words = pc.utf8_trim_whitespace(as_text(cells.dictionary)).drop_null().unique()
            self._orders[tuple(words.to_pylist())] = None

    def add(self, later: "Vocabulary") -> None:
        if len(self.spellings) <= MOST_LEVELS:
            self.spellings = later.spellings | self.spellings
        self._orders |= later._orders

    def codes(self, hashes: Floats) -> Floats:
        """Each cell's place among the `levels`."""
        known = np.array([_hash(word) for word in sorted(self.spellings)])
        return recoded(hashes, np.sort(known), known.argsort().tolist())


def _hash(word: str | None) -> float:
    if word is None:
        return np.nan
    return float(int.from_bytes(blake2b(word.encode(), digest_size=_HASH_BYTES).digest()))
