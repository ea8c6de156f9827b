import datetime
import json

import numpy as np
import openpyxl
import pytest

from dicd_cli import InputError, read_table

NOTES = [
    ["Field trial"],
    ["Collected in", 2024],
    *([f"Remark {n}", "see the lab"] for n in range(20)),
]


def rows_of(frame):
    return [list(frame), *frame.to_numpy().tolist()]


@pytest.fixture
def workbook(tmp_path):
    def save(sheets, change=lambda book: None, name="book.xlsx"):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        change(book)
        book.save(tmp_path / name)
        return tmp_path / name

    return save


SAVED_FORMS = {
    "titles": lambda r: [["Results, 2024"], ["Exported", datetime.date(2024, 3, 1)], [], *r],
    "a margin": lambda r: [[], [], *([None, None, *row] for row in r)],
    "a title left of the table": lambda r: [["Results"], *([None, *row] for row in r)],
    "empty rows": lambda r: [r[0], [], *r[1:9], [], [None, " "], *r[9:]],
    "an empty column": lambda r: [[*row[:2], None, *row[2:]] for row in r],
    "a remark beside it": lambda r: [*r[:5], [*r[5], None, "check\nthis"], *r[6:]],
    "numbers as text": lambda r: [[f"{x} " for x in y] if n % 3 else y for n, y in enumerate(r)],
    "dates": lambda r: [[*r[0], "day"], *([*x, datetime.date(2024, 3, 1)] for x in r[1:])],
    "a header in two rows": lambda r: [[None, "Before", None, "After"], *r],
    "totals": lambda r: [*r, [], ["Total", 4.2, None, 1.5], ["Mean", 0.1, 0.2, 0.3]],
}


@pytest.mark.parametrize("change", SAVED_FORMS.values(), ids=SAVED_FORMS)
def test_a_sheet_as_people_save_it(clean, assert_same, workbook, change):
    assert_same(dataset := read_table(workbook({"Data": change(rows_of(clean))}), "site"), clean)
    assert not dataset.warnings


def test_the_only_sheet_with_data_is_read(clean, assert_same, workbook):
    def hide(book):
        book["Old"].sheet_state = "hidden"

    sheets = {"Notes": NOTES, "Old": rows_of(clean[::2]), "Data": rows_of(clean), "Sheet3": []}
    assert_same(dataset := read_table(path := workbook(sheets, hide), "site"), clean)
    assert "read 'Data', and not 'Notes', 'Old', 'Sheet3'" in dataset.notes[0]
    assert_same(read_table(path, "site", sheet="old"), clean[::2])
    assert_same(read_table(path, "site", sheet=2), clean)
    with pytest.raises(InputError, match=r"'Dta' matches no sheet .* Did you mean 'Data'"):
        read_table(path, sheet="Dta")
    with pytest.raises(InputError, match="count from 1"):
        read_table(path, sheet=0)


def test_several_sheets_are_environments_once_they_are_named(clean, assert_same, workbook):
    sheets = {site: rows_of(rows.drop(columns="site")) for site, rows in clean.groupby("site")}
    with pytest.raises(InputError, match=r"'north' \(31 rows\), 'south' .* --sheet '\*'$"):
        read_table(path := workbook({**sheets, "Sheet3": []}))
    for sheet in ("*", "north,south", ["south", 1]):
        assert_same(read_table(path, sheet=sheet), clean)


def test_a_summary_is_not_taken_for_a_table_of_words(clean, workbook):
    answers = [["p", "q"], *[["yes", "no"], ["no", "no"], ["no", "yes"]] * 30]
    with pytest.raises(InputError, match="with --sheet"):
        read_table(workbook({"Answers": answers, "Summary": rows_of(clean[:5])}))


def test_error_cells_are_gaps(clean, assert_same, workbook):
    rows = rows_of(clean)
    rows[4][1], rows[9][0] = "#DIV/0!", "#N/A"
    clean.loc[3, "a"], clean.loc[8, "site"] = np.nan, None
    assert_same(dataset := read_table(workbook({"Data": rows}), "site"), clean)
    assert "2 error cells" in dataset.notes[0] and "'#DIV/0!' in row 5" in dataset.notes[0]


def test_a_site_in_merged_cells_is_that_of_each_row(clean, assert_same, workbook):
    def merge(book):
        book["Data"].merge_cells("B2:B31")
        book["Data"].merge_cells("B32:B61")

    rows = [[None, *row] for row in rows_of(clean)]
    assert_same(read_table(workbook({"Data": rows}, merge), "site"), clean)


def test_a_number_and_its_text_are_one_site_but_01_is_another(clean, assert_same, workbook):
    path = workbook({"Data": rows_of(clean.assign(site=[1, "1", "01"] * 20))})
    assert_same(read_table(path, "site"), clean.assign(site=["1", "1", "01"] * 20))


def test_a_line_is_a_row_of_the_sheet(clean, assert_same, workbook):
    rows = [[], ["Results\nof 2024"], *rows_of(clean)]
    rows.insert(3, [None, "kg", "cm", "s"])
    with pytest.raises(InputError, match=r"--skip-lines 4$"):
        read_table(path := workbook({"Data": rows}), "site")
    assert_same(read_table(path, "site", skip_rows=2, skip_lines=4), clean)


def test_the_decimal_mark_is_that_of_text_alone(clean, assert_same, workbook):
    rows = rows_of(clean)
    rows[5][1:] = [f"{value:.4f}".replace(".", ",") for value in rows[5][1:]]
    with pytest.raises(InputError, match="not a plain number"):
        read_table(path := workbook({"Data": rows}), "site")
    assert_same(read_table(path, "site", decimal=","), clean)


def test_dates_order_the_rows(clean, workbook):
    start = datetime.datetime(2024, 3, 1)
    times = [start + datetime.timedelta(hours=12 * step) for step in range(60)]
    table = clean.assign(when=np.array(times, object))[::-1]
    dataset = read_table(workbook({"Data": rows_of(table)}), "site", time="when")
    np.testing.assert_array_equal(np.diff(np.sort(dataset.times)), 12 * 3600)


def test_a_stray_cell_far_away_is_refused(clean, workbook):
    path = workbook({"Data": rows_of(clean)}, lambda book: book["Data"].cell(10**6, 16_000, "x"))
    with pytest.raises(InputError, match="stray cell"):
        read_table(path)


def test_a_question_takes_the_sheet_of_its_run_where_there_is_one(clean, workbook, dicd):
    clean["b"] += 2 * clean["a"]
    path = workbook({"Pilot": rows_of(clean[::2]), "Main": rows_of(clean)})
    assert dicd("discover", path, "--sheet", "Main", "--out", "run", "--root", "a").exit_code == 0
    clean.to_csv("data.csv", index=False)
    other = workbook({"Notes": NOTES, "Later": rows_of(clean)}, name="other.xlsx")
    question = ("effect", "run", "--cause", "a", "--on", "b", "--format", "json", "--data")
    answers = [dicd(*question, data) for data in (path, other, "data.csv")]
    assert ["--sheet Main" in each.stderr for each in answers] == [True, False, False]
    assert len({json.loads(each.stdout)["effects"][0]["estimate"] for each in answers}) == 1
