"""One table's cells in the codes of another's variable. Levels are matched by name."""

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.dataset import number_text
from dicd_cli.data.schema import Variable
from dicd_cli.data.selection import caseless


def in_codes_of(own: Variable, cells: Floats, theirs: Variable) -> tuple[Floats, list[str]]:
    """The cells are in `theirs`. Also the values that `own` cannot have, which become gaps."""
    if not (own.is_discrete or theirs.levels):
        return cells, []
    found = np.unique(cells[~np.isnan(cells)])
    names = [theirs.levels[x] for x in theirs.level_of(found)] if theirs.levels else found.tolist()
    exact = dict(
        zip(own.levels + own.pooled, own.codes + own.codes[-1:] * len(own.pooled), strict=True)
    )
    alike = {_meaning(level): code for level, code in exact.items()}

    def code_of(name: str | float) -> float | None:
        meaning = _meaning(name)
        if own.levels:
            return exact.get(str(name), alike.get(meaning))
        if isinstance(meaning, str):
            return None
        return None if own.is_discrete and (meaning < 0 or meaning % 1) else meaning

    groups = [theirs.pooled if theirs.pooled and x == theirs.levels[-1] else (x,) for x in names]
    unknown = (name for group in groups for name in group if code_of(name) is None)
    texts = [each if isinstance(each, str) else number_text(each) for each in unknown]
    # Levels that the other table pooled, and the model tells apart, are as good as gaps.
    choices = (set(map(code_of, group)) for group in groups)
    codes = [each.pop() if len(each) == 1 else None for each in choices]
    return np.array([*codes, None], float)[found.searchsorted(cells)], texts


def _meaning(level: str | float) -> str | float:
    """Numbers and truth values stand for themselves, and a word's case does not matter."""
    word = caseless(str(level))
    try:
        return float({"false": "0", "true": "1"}.get(word, word))
    except ValueError:
        return word
