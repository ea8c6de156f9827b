import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, read_table


@pytest.fixture
def frame():
    values = np.random.default_rng(0).normal(size=(200, 4)).round(4)
    frame = pd.DataFrame(values, columns=list("abcd"))
    frame.insert(0, "site", ["north"] * 100 + ["south"] * 100)
    return frame


@pytest.fixture
def read_text(tmp_path):
    def read(text, **options):
        (tmp_path / "data.csv").write_text(text)
        return read_table(tmp_path / "data.csv", "site", **options)

    return read


def as_excel(text, delimiter=","):
    return "".join(line.rstrip(delimiter) + "\n" for line in text.splitlines())


GAPS = {
    "a block": {"d": range(16, 32)},
    "one line": {"d": [50]},
    "the first lines": {"d": range(60)},
    "the last lines": {"d": range(192, 200)},
    "two that add up": {"d": [7, 8, 40], "c": [7, 8, 40]},
    "all but the site": {"d": [3, 9], "c": [9], "b": [9], "a": [9]},
    "most lines": {"d": range(20, 190)},
}


@pytest.mark.parametrize("dialect", [{"sep": ","}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize("gaps", GAPS.values(), ids=GAPS)
def test_short_lines_have_gaps_in_their_last_columns(frame, read_text, gaps, dialect):
    for name, rows in gaps.items():
        frame.loc[list(rows), name] = np.nan
    text = frame.to_csv(index=False, **dialect)
    whole, short = (read_text(t, missing="force") for t in (text, as_excel(text, dialect["sep"])))
    np.testing.assert_array_equal(short.values, whole.values)
    assert short.environments == whole.environments and short.notes[1:] == whole.notes
    assert f"of {len(gaps['d'])} line" in short.notes[0]
    assert short.notes[0].endswith(f"line {gaps['d'][0] + 2}.")


def test_a_last_site_may_lack_the_last_column(frame, read_text, monkeypatch):
    monkeypatch.setattr("dicd_cli.io.tables.delimited._BLOCK_CHARACTERS", 1000)
    frame.loc[100:, "d"] = np.nan
    assert read_text(as_excel(frame.to_csv(index=False)), exclude="d").rows_used == 200


def break_line(text, number, place):
    lines = text.splitlines(keepends=True)
    lines[number - 1] = f"{lines[number - 1][:place]}\n{lines[number - 1][place:]}"
    return "".join(lines)


DAMAGE = {
    "cut off": (lambda t: t[:-9], "line 201 has 4 cells.* cut off"),
    "broken": (lambda t: break_line(t, 90, 16), "line 90 has 3 cells.* broken.* 90,91$"),
    "a footer": (lambda t: t + "Source: the lab\n", "line 202 has 1 cell.* footer"),
    "totals": (lambda t: t + "Total,1.5,2\nMean,0.1,0.2\n", "footer.* --skip-lines 202,203$"),
    "a title": (lambda t: t.replace("\nsouth", "\nPart 2\nsouth", 1), "line 102 .* a title"),
    "a surplus cell": (lambda t: t + "south,1,2,3,4,5\n", "line 202 has 6 cells"),
}


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize(("spoil", "message"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_refused_with_the_cause(frame, read_text, spoil, message, has_gaps):
    frame.loc[: 15 if has_gaps else -1, "d"] = np.nan
    with pytest.raises(InputError, match=message):
        read_text(spoil(as_excel(frame.to_csv(index=False))))


def test_a_header_that_is_wider_than_every_line_is_refused(frame, read_text):
    with pytest.raises(InputError, match=r"the header on line 1 has 6.* a name too many"):
        read_text(frame.to_csv(index=False).replace(",a,", ",a, kg,", 1))
