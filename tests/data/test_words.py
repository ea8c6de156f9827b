"""Columns of words that are untidy: letter case, stray cells, and too many levels."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, read_table

ROWS = 600


def table(words, odd=()):
    """With the `odd` cells from data row 8 on."""
    rng = np.random.default_rng(0)
    cells = np.resize(np.array(words, object), ROWS)
    cells[7 : 7 + len(odd)] = odd
    return pd.DataFrame(rng.normal(size=(ROWS, 2)), columns=["a", "b"]).assign(q=cells)


def read(frame, **options):
    """The variable `q`, the level in each of its rows, and the notes by code."""
    dataset = read_table(frame, **options)
    variable, notes = dataset.schema[-1], {each.code: each for each in dataset.note_records}
    levels = dict(zip(variable.codes, variable.levels, strict=True))
    return variable, [levels.get(cell) for cell in dataset.cells[:, -1]], notes


@pytest.mark.parametrize("words", [range(1, 6), range(30)])
def test_a_stray_word_in_a_dictionary_of_numbers_is_refused(words):
    frame = table(list(map(str, words)), ["refused"]).astype({"q": "category"})
    with pytest.raises(InputError, match="'q' holds numbers, but data row 8 has 'refused'"):
        read_table(frame)
    assert "refused" in read(frame, type="q=nominal")[0].levels
    assert read(frame, na="refused")[1][7] is None


@pytest.mark.parametrize(
    ("words", "type", "levels"),
    [
        (["AA", "Aa", "aa"], None, ("AA", "Aa", "aa")),
        (["M", "m"], None, ("M", "m")),
        (["AA", "Aa", "aa"], "q=ordinal:aa,Aa,AA", ("aa", "Aa", "AA")),
        (["MM", "Mm", "mM", "X"], "q=nominal", ("MM", "Mm", "mM", "X")),
        (["MM", "Mm", "X"], "q=ordinal:X,Mm,MM", ("X", "Mm", "MM")),
    ],
)
def test_letter_case_can_tell_levels_apart(words, type, levels):
    variable, cells, notes = read(frame := table(words), type=type)
    assert variable.levels == levels and cells == frame["q"].tolist()
    assert "merged-spellings" not in notes


@pytest.mark.parametrize(
    ("others", "type"),
    [
        (["no"], None),
        (["no"], "q=binary"),
        (["no", "eh"], None),
        (["no", "eh"], "q=ordinal:no,eh,yes"),
    ],
)
def test_merged_spellings_are_told(others, type):
    frame = table(["Yes", "yes", "YES", *others])
    _, cells, notes = read(frame, type=type)
    assert cells == frame["q"].replace(["yes", "YES"], "Yes").tolist()
    assert "'Yes', 'yes', 'YES' in 'q'" in notes["merged-spellings"].message
    assert notes["merged-spellings"].flag == ("--type", "q=nominal")


@pytest.mark.parametrize(
    ("levels", "odd"),
    [
        (["1", "2", "3a", "3b", "4"], []),
        (["1 - Poor", "2", "3", "4", "5 - Good, or better"], []),
        (["0", "1", "2"], ["3+"]),
        (["<1", "1", "2", "10", "lots"], []),
    ],
)
def test_numbers_among_labels_are_offered_an_order_that_works(levels, odd):
    frame = table(levels[::-1], odd)
    with pytest.raises(InputError) as error:
        read_table(frame)
    _, type = shlex.split(re.search("add (--type .*) with the lowest", str(error.value))[1])
    variable, cells, _ = read(frame, type=type)
    assert (variable.kind, variable.levels) == ("ordinal", (*levels, *odd))
    assert cells == frame["q"].tolist()


@pytest.mark.parametrize(
    ("words", "odd", "kind"),
    [
        (["yes", "no"], "ys", "binary"),
        (["True", "False"], "unknown", "binary"),
        (["low", "medium", "high"], "unknown", "ordinal"),
    ],
)
def test_an_odd_word_that_changes_the_kind_is_named(words, odd, kind):
    frame = table(words, [odd])
    found = read(frame)[2]["odd-level"]
    assert f"would be {kind}, but '{odd}' in 1 row" in found.message
    assert found.flag == ("--na", f"q={odd}") and read(frame, na=found.flag[1])[0].kind == kind
    assert "odd-level" not in read(frame, type="q=nominal")[2]


def test_a_rare_word_that_changes_no_kind_is_not_named():
    assert "odd-level" not in read(table(["red", "green", "blue"], ["pink"]))[2]


def test_a_column_with_too_many_words_names_the_flag_that_keeps_it():
    states = table([f"state {chr(97 + n // 10)}{chr(97 + n % 10)}" for n in range(51)])
    assert read(states)[2]["left-out"].flag == ("--type", "q=nominal")
    assert len(read(states, type="q=nominal")[0].levels) == 51
    assert not read(table([f"town {n}" for n in range(101)]))[2]["left-out"].flag
    doses = table(["not measured"], [f"{n / 7:.3f}" for n in range(270)])
    assert "--na" in read_table(doses).left_out["q"]
    assert read(doses, na="not measured")[0].name == "q"
