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
from dicd_cli.io.tables.arrow import as_places
from dicd_cli.io.tables.cells import as_text, spelled

_HASH_BYTES = 6  # A float holds them exactly.
_MOST_SPELLINGS = 4 * MOST_LEVELS  # A level may be written in several ways.


class Vocabulary:
    def __init__(self) -> None:
        self._spellings: dict[str, str] = {}  # of each normalised word, as the table first has it
        self._orders: dict[tuple[str, ...], None] = {}  # the ordered dictionaries that were met

    def levels(self, keeps_case: bool) -> list[str]:
        return [self._spellings[words[0]] for words in self._alike(keeps_case)]

    def merged(self, keeps_case: bool) -> list[list[str]]:
        """The spellings of each level that has several."""
        return [words for words in self._alike(keeps_case) if words[1:]]

    def _alike(self, keeps_case: bool) -> list[list[str]]:
        """Each level's words. Letter case counts if nothing else tells any apart."""
        alike: dict[str, list[str]] = {}
        for word in self._spellings:
            alike.setdefault(word.lower(), []).append(word)
        levels = [alike[word] for word in sorted(alike)]
        if keeps_case or len(levels) == 1 or self._is_full:
            return [[word] for words in levels for word in sorted(words)]
        return levels

    @property
    def _is_full(self) -> bool:
        return len(self._spellings) > _MOST_SPELLINGS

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
        """Of these cells' words, which it learns. Past its limit all cells are gaps."""
        if not self._is_full:
            coded = as_text(cells).dictionary_encode()
            words = spelled(pc.utf8_normalize(coded.dictionary, "NFKC"))
            known = words.drop_null().unique()[: _MOST_SPELLINGS + 1]
            firsts = pc.utf8_trim_whitespace(coded.dictionary.take(pc.index_in(known, words)))
            for word, spelling in zip(known.to_pylist(), firsts.to_pylist(), strict=True):
                self._spellings.setdefault(word, spelling)
        if self._is_full:
            return np.full(len(cells), np.nan)
        hashes = np.array([*map(word_hash, words.to_pylist()), np.nan])
        return hashes[as_places(coded.indices)]

    def note_order(self, cells: pa.Array) -> None:
        if pa.types.is_dictionary(cells.type) and len(cells.dictionary) <= MOST_LEVELS:
            words = pc.utf8_trim_whitespace(as_text(cells.dictionary)).drop_null().unique()
            self._orders[tuple(words.to_pylist())] = None

    def add(self, later: "Vocabulary") -> None:
        if not self._is_full:
            self._spellings |= later._spellings | self._spellings
        self._orders |= later._orders

    def codes(self, hashes: Floats, keeps_case: bool) -> Floats:
        """Each cell's place among the `levels`."""
        levels = enumerate(self._alike(keeps_case))
        known = dict(sorted((word_hash(word), place) for place, words in levels for word in words))
        return recoded(hashes, list(known), list(known.values()))


def word_hash(word: str | None) -> float:
    if word is None:
        return np.nan
    return float(int.from_bytes(blake2b(word.encode(), digest_size=_HASH_BYTES).digest()))
