import decimal
import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest

from dicd_cli import InputError, read_table, simulate


@pytest.fixture
def frame():
    values = np.random.default_rng(0).normal(size=(40, 3)).round(4)
    return pd.DataFrame(values, columns=["a", "b", "c"]).assign(site=["north", "south"] * 20)


@pytest.fixture
def read_text(tmp_path):
    def read(text, env_col="site", **arguments):
        path = tmp_path / "data.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, env_col, **arguments)

    return read


def assert_holds(dataset, frame):
    assert dataset.columns == ("a", "b", "c")
    np.testing.assert_array_equal(dataset.values, frame[["a", "b", "c"]])
    names = [environment.name for environment in dataset.environments]
    assert [names[place] for place in dataset.environment_of_row] == list(frame["site"])


SAVED_FORMS = {
    "plain": lambda f: f.to_csv(index=False),
    "with pandas' index": lambda f: f.to_csv(),
    "with a row counter": lambda f: f.rename_axis("id").to_csv(),
    "tabs": lambda f: f.to_csv(index=False, sep="\t"),
    "pipes": lambda f: f.to_csv(index=False, sep="|"),
    "decimal commas": lambda f: f.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": lambda f: f.to_csv(index=False, decimal=","),
    "byte-order mark and CRLF": lambda f: "\ufeff" + f.to_csv(index=False, lineterminator="\r\n"),
    "CR": lambda f: f.to_csv(index=False, lineterminator="\r"),
    "padded": lambda f: f.to_csv(index=False).replace(",", " , "),
    "all quoted": lambda f: f.to_csv(index=False, quoting=1),
    "empty rows": lambda f: "\n" + f.to_csv(index=False).replace("\n", "\n\n,,,\n", 3),
    "gzip": lambda f: gzip.compress(f.to_csv(index=False).encode()),
    "a title": lambda f: "Results, March 2024\n\n" + f.to_csv(index=False),
    "a padded title": lambda f: "Results,,,\nExported:,2024,,\n,,,\n" + f.to_csv(index=False),
    "a title over decimal commas": lambda f: "Wave 1, 2, 3, all\n" + f.to_csv(sep=";", decimal=","),
    "comments": lambda f: "# 1, 2, 3, 4\n# w, x, y, z\n" + f.to_csv(index=False) + "# end\n",
    "numpy's header": lambda f: "# made today\n# " + f.to_csv(index=False),
    "Excel's hint": lambda f: "sep=;\n" + f.to_csv(index=False, sep=";"),
    "R's row names": lambda f: f.to_csv(sep="\t").removeprefix("\t"),
    "padded quotes": lambda f: f.to_csv(index=False, quoting=1).replace(",", ", "),
    "doubled line ends": lambda f: f.to_csv(index=False, lineterminator="\r\r\n"),
    "a separator after each row": lambda f: (
        f.to_csv(index=False).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "a separator after the header": lambda f: f.to_csv(index=False).replace("\n", ",\n", 1),
    "typographic minus": lambda f: f.to_csv(index=False).replace("-", "−"),
    "trailing separators": lambda f: f.to_csv(index=False).replace("\n", ",\n"),
}


@pytest.mark.parametrize("save", SAVED_FORMS.values(), ids=SAVED_FORMS)
def test_csv_as_people_save_it(frame, read_text, save):
    dataset = read_text(save(frame))
    assert_holds(dataset, frame)
    assert dataset.rows_dropped == 0


def test_parquet_with_a_stored_index(frame, tmp_path):
    shuffled = frame.sample(frac=1, random_state=0)
    shuffled.to_parquet(tmp_path / "data.bin")
    assert_holds(read_table(tmp_path / "data.bin", "site"), shuffled)


def test_parquet_numbers_of_any_type(tmp_path):
    draws = np.random.default_rng(0).integers(0, 100, (5, 30))
    columns = {
        "small": pa.array(draws[0], pa.uint8()),
        "single": pa.array(draws[1], pa.float32()),
        "money": pa.array([decimal.Decimal(int(n)) for n in draws[2]], pa.decimal128(5, 2)),
        "coded": pa.array(draws[3].astype(str)).dictionary_encode(),
        "flag": pa.array(draws[4] > 50),
    }
    parquet.write_table(pa.table(columns), tmp_path / "data.parquet")
    values = read_table(tmp_path / "data.parquet").values
    np.testing.assert_allclose(values.T, [*draws[:4], draws[4] > 50])


def test_a_dataframe_is_read_and_left_as_it_was(frame):
    given = frame.astype({"a": object, "b": "Float64", "site": "category"}).set_index("site")
    before = given.copy()
    assert_holds(read_table(given, "site"), frame)
    pd.testing.assert_frame_equal(given, before)


def test_environment_labels_are_text(frame, read_text):
    frame["site"] = ["NA", "01", "1", "1.10", "1.1"] * 8
    dataset = read_text(frame.to_csv(index=False))
    assert [each.name for each in dataset.environments] == ["01", "1", "1.1", "1.10", "NA"]


@pytest.mark.parametrize("gap", ["", "NA", "NaN", "?", ".", "null"])
def test_incomplete_rows_are_dropped_and_counted(frame, read_text, gap):
    holed = frame.copy()
    holed.loc[[0, 2, 3], "a"] = np.nan
    holed.loc[4, "site"] = ""
    dataset = read_text(holed.to_csv(index=False, na_rep=gap), missing="drop")
    assert_holds(dataset, frame.drop([0, 2, 3, 4]))
    assert [(e.rows_used, e.rows_dropped) for e in dataset.environments] == [(17, 2), (19, 1)]
    assert dataset.rows_dropped == 4
    assert dataset.notes == (
        "Dropped 4 of 40 rows for missing values in 'a', 'site'. 'a' has the most, 3. That is 2 of"
        " 19 in 'north', 1 of 20 in 'south'.",
    )


def test_a_nan_label_in_parquet_is_a_missing_one(frame, tmp_path):
    columns = {"a": frame["a"], "b": frame["b"], "site": [1.0, 2.0, 2.0, float("nan")] * 10}
    parquet.write_table(pa.table(columns), tmp_path / "data.parquet")
    dataset = read_table(tmp_path / "data.parquet", "site")
    assert ([each.name for each in dataset.environments], dataset.rows_dropped) == (["1", "2"], 10)


def test_an_environment_is_lost_only_by_force(frame):
    frame.loc[frame["site"] == "north", "a"] = np.nan
    with pytest.raises(InputError, match=r"none of 'north'.* To keep 40 rows, add --exclude a"):
        read_table(frame, "site", missing="drop")
    dataset = read_table(frame, "site", missing="force")
    assert [each.name for each in dataset.environments] == ["south"]
    assert [(each.name, each.rows_dropped) for each in dataset.lost_environments] == [("north", 20)]
    assert "every row of 'north'" in dataset.warnings[0]


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([f"P{7 * row}x{row}" for row in range(40)], "identifiers"),
        ([f"seen again on day {row}" for row in range(40)], "free text"),
        ([1.5, 2.5, 4.0] + [None] * 37, "under 10 values"),
        (pd.date_range("2020-01-01", periods=40), "dates or times"),
        (["24.12.2020", "25.12.2020"] * 20, "dates or times"),
        (None, "empty"),
        (3.5, "constant."),
        ([1, 5] * 20, "constant within each environment"),
        (range(40), "row numbers"),
    ],
)
def test_columns_that_cannot_be_variables_are_left_out(frame, read_text, values, reason):
    wider = frame.assign(other=values)
    for dataset in (read_table(wider, "site"), read_text(wider.to_csv(index=False))):
        assert_holds(dataset, frame)
        assert dataset.notes[0].startswith(f"Left out 'other': {reason}")


def test_two_words_are_0_and_1_in_alphabetical_order(frame, read_text):
    sex = np.where(frame["a"] > 0, ["Male", " male"] * 20, "female")
    dataset = read_text(frame.assign(sex=sex).to_csv(index=False))
    np.testing.assert_array_equal(dataset.values[:, 3], frame["a"] > 0)
    assert dataset.notes[-1] == "'sex' is 0 for 'female' and 1 for 'male'."


@pytest.mark.parametrize(
    ("cells", "others", "decimal", "values"),
    [
        (["1,234.5", "12"], ".", None, [1234.5, 12]),
        (["1.234,5", "12"], ",", None, [1234.5, 12]),
        (["1 234,5", "12"], ",", None, [1234.5, 12]),
        (["1,234", "12"], ",", None, [1.234, 12]),
        (["1,234", "12"], ".", ".", [1234, 12]),
        (["1.234", "12"], ",", ",", [1234, 12]),
        (["1.234", "12"], ",", None, None),
    ],
)
def test_a_mark_before_three_digits(frame, read_text, cells, others, decimal, values):
    text = frame.assign(b=np.repeat(cells, 20)).to_csv(index=False, sep=";", decimal=others)
    if values is None:
        with pytest.raises(InputError, match=r"decimals or thousands.*--decimal"):
            read_text(text)
    else:
        assert read_text(text, decimal=decimal).values[[0, -1], 1].tolist() == values


def test_the_flags_override_what_is_detected(frame, read_text):
    head, *rows = frame.to_csv(index=False, sep=":").splitlines()
    text = "\n".join(["größe:x:y:z", head, "kg:m:s:", *rows, "The end"]).encode("utf-16")
    flags = {"delimiter": ":", "skip_rows": 1, "skip_lines": "3,44", "encoding": "utf-16"}
    assert_holds(read_text(text, **flags), frame)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delimiter": ";;"}, "one character"),
        ({"decimal": ";"}, "--decimal must be"),
        ({"skip_rows": 99}, "leaves none of its 41 lines"),
        ({"skip_lines": "9-3"}, "such as 2,7-9"),
        ({"encoding": "hex"}, "--encoding 'hex' is unknown"),
        ({"missing": "error"}, r"'b' has no value in data row 7 \(line 8\)"),
    ],
)
def test_bad_flags_are_refused(frame, read_text, options, message):
    with pytest.raises(InputError, match=message):
        read_text(_with_cell(frame, None).to_csv(index=False), **options)


def test_a_named_index_of_numbers_is_no_variable(frame, tmp_path):
    indexed = frame.set_index(pd.Index(np.random.default_rng(0).permutation(40) * 7, name="id"))
    indexed.to_parquet(tmp_path / "data.parquet")
    for source in (indexed, tmp_path / "data.parquet"):
        assert_holds(read_table(source, "site"), frame)


def test_true_and_false_are_numbers(frame, read_text):
    dataset = read_text(frame.assign(sick=frame["a"] > 0).to_csv(index=False))
    np.testing.assert_array_equal(dataset.values[:, 3], frame["a"] > 0)


@pytest.mark.parametrize(
    ("choice", "kept"),
    [
        ({"columns": "a,c"}, ("a", "c")),
        ({"columns": ["[ab]", "x, [y]"]}, ("a", "b", "x, [y]")),
        ({"exclude": ["x*", " b"]}, ("a", "c")),
        ({"columns": "*", "exclude": "a"}, ("b", "c", "x, [y]")),
    ],
)
def test_columns_are_chosen_by_name_or_pattern(frame, choice, kept):
    frame["x, [y]"] = frame["a"] ** 2
    assert read_table(frame, "site", **choice).columns == kept


def test_gaps_in_an_excluded_column_cost_no_rows(frame):
    frame.loc[:30, "c"] = np.nan
    assert len(read_table(frame, "site", exclude="c").values) == 40


def _with_cell(frame, value):
    frame = frame.astype({"b": object})
    frame.loc[6, "b"] = value
    return frame


BAD_TABLES = {
    "no rows": (lambda f: f[:0], "no rows"),
    "few rows": (lambda f: f[:6], "has 6 rows"),
    "a word": (lambda f: _with_cell(f, "n.d."), "'b' holds numbers, but data row 7 has 'n.d.'"),
    "infinity": (lambda f: _with_cell(f, np.inf), "'b' is infinite in data row 7"),
    "ambiguous comma": (lambda f: f.assign(b=["1,234", "12"] * 20), "decimals or thousands"),
    "percentages": (lambda f: f.assign(b=["12%", "20.5%"] * 20), "'12%'"),
    "one column": (lambda f: f.assign(b="x", c=1), "only 'a'"),
    "repeated name": (lambda f: f.rename(columns={"b": "a"}), "is named 'a'"),
    "reserved name": (lambda f: f.rename(columns={"b": "latent:1"}), "Rename 'latent:1'"),
    "missing-value code": (
        lambda f: f.assign(a=[-999999999, *f["a"][1:]], c=[-999999999, *f["c"][1:]]),
        "'c' has the value -999999999",
    ),
    "a site of huge values": (
        lambda f: f.assign(b=f["b"].where(f["site"] == "north", 1e200)),
        "'b' has the value 1e.200",
    ),
    "identifier": (lambda f: f.assign(site=range(40)), "looks like an identifier"),
}


@pytest.mark.parametrize(("spoil", "message"), BAD_TABLES.values(), ids=BAD_TABLES)
def test_bad_tables_are_refused_with_the_cause(frame, read_text, spoil, message):
    with pytest.raises(InputError, match=message):
        read_table(spoil(frame), "site")
    with pytest.raises(InputError, match=message):
        read_text(spoil(frame).to_csv(index=False))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b",,\n,,\n", "is empty"),
        (b"a,b,site\n1,2,x\n\n3,4\n", "line 4 has 2 cells"),
        (b"\n\na,b,site\n1,2,x\n3,4\n", "line 5 has 2 cells"),
        (b"PK\x03\x04", "workbook"),
        (b"\x1f\x8b\x08\x00", "gzip file is damaged"),
        (bytes(range(256)), "not UTF-8 text. If it is text, name its --encoding"),
        ("a,b,site\n".encode("utf-16-le"), "--encoding"),
        (b'a,b,site\n1,2,x\n"3' + b",4,x\n" * 40_000, "quote on line 3 is never closed"),
        ("größe,b,site\n".encode("latin-1"), "not UTF-8 .* --encoding"),
        (b"PAR1\x15\x00\x15", "damaged or cut short"),
    ],
)
def test_bad_files_are_refused_with_the_cause(read_text, content, message):
    with pytest.raises(InputError, match=message):
        read_text(content)


@pytest.mark.parametrize("argument", ["env_col", "columns", "exclude"])
def test_an_unknown_column_gets_the_nearest(frame, argument):
    with pytest.raises(InputError, match=r"'Stie' matches no column. Did you mean 'site'\?"):
        read_table(frame, **{argument: "Stie"})


def test_a_rounded_copy_or_total_is_a_warning(frame):
    for computed in (frame["a"] * 1.8 + 32, frame["a"] + frame["b"]):
        assert (
            "determine 'd' to within"
            in read_table(frame.assign(d=computed.round(2)), "site").warnings[0]
        )


def test_a_dense_graph_is_no_warning():
    for seed in range(5):
        assert not read_table(
            simulate(preset="paper-linear", variables=100, seed=seed).data, "site"
        ).warnings


def test_tiny_environments_are_a_warning():
    assert "under 10 rows" in read_table(simulate(environments=50, rows=3).data, "site").warnings[0]


def test_a_missing_header_is_a_warning(frame, read_text):
    assert "no header" in read_text(frame.to_csv(index=False, header=False), None).warnings[0]


@pytest.mark.parametrize("missing", ["keep", "drop"])
def test_a_site_of_one_row_is_a_warning_and_costs_no_column(frame, missing):
    frame.loc[40] = [frame["a"].sum(), np.nan, 1.0, "All sites"]
    dataset = read_table(frame, "site", missing=missing)
    assert "'All sites'" in dataset.warnings[0] and "--exclude" not in dataset.warnings[0]


def test_a_name_may_be_typed_in_another_case_unless_that_is_ambiguous(frame):
    dataset = read_table(frame, "SITE", exclude="C")
    assert (dataset.env_col, dataset.columns) == ("site", ("a", "b"))
    with pytest.raises(InputError, match="'SITE' matches no column"):
        read_table(frame.assign(Site="x"), "SITE")


def test_more_columns_than_rows_is_a_warning():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 20))).add_prefix("x")
    assert "too few for 20 columns" in read_table(frame).warnings[0]
    dataset = read_table(frame.assign(twin=-frame["x3"]))
    assert dataset.left_out["twin"] == "a linear function of 'x3'"


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("marks", [{30: '"big'}, {10: '"', 11: '"'}, {5: '"big', 25: '5"'}])
def test_an_unclosed_quote_takes_in_no_rows(frame, read_text, marks, first):
    text = frame.assign(note=[f"<{row}>" for row in frame.index])
    text = text[["a", "note", "b", "c", "site"] if first else text.columns].to_csv(index=False)
    for row, mark in marks.items():
        text = text.replace(f"<{row}>", mark)
    with pytest.raises(InputError, match=f"a quote on line {min(marks) + 2} "):
        read_text(text)


def test_a_remark_of_several_lines_is_one_cell(frame, read_text):
    notes = [f"seen {row}, twice\nthen, at 5, again" for row in frame.index]
    assert_holds(read_text(frame.assign(note=notes).to_csv(index=False)), frame)


def test_a_remark_past_trailing_separators_shifts_no_names(frame, read_text):
    header, *rows = frame.rename_axis("id").to_csv().splitlines()
    rows = [row + "," + "checked" * (place == 3) for place, row in enumerate(rows)]
    with pytest.raises(InputError, match="line 5 has 6 cells"):
        read_text("\n".join([header, *rows]))


def test_a_short_row_of_a_site_named_with_a_hash_is_no_comment(frame, read_text):
    text = frame.assign(site=["#1", "#2"] * 20).set_index("site").to_csv()
    with pytest.raises(InputError, match="line 42 has 2 cells"):
        read_text(text + "#1,0.5\n# the end\n")


def test_thousands_are_never_taken_for_decimals_without_evidence(frame, read_text):
    counts = pd.Series([f"{count:,}" for count in range(4800, 800, -100)])
    notes = ["1,2", *(f"note {row}" for row in range(39))]
    with pytest.raises(InputError, match="--decimal"):
        read_text(frame.assign(k=counts, note=notes).to_csv(index=False))
    german = frame[["site"]].assign(k=counts.str.replace(",", "."), m=(frame.a * 99).astype(int))
    with pytest.raises(InputError, match="--decimal"):
        read_text(german.to_csv(index=False, sep=";"))


def test_a_code_for_missing_is_read_with_the_decimal_mark(frame, read_text):
    cells = ["1", "1,000", "9,999", *(f"{row * 7},500" for row in range(1, 38))]
    dataset = read_text(frame.assign(k=cells).to_csv(index=False), decimal=".", na="k=1,9999")
    np.testing.assert_array_equal(dataset.cells[:3, 3], [np.nan, 1000, np.nan])


def test_a_misjudged_header_names_the_flag(frame, read_text):
    text = "Exported by lab, version two, Smith, John\n" + frame.to_csv(index=False)
    with pytest.raises(InputError, match="line 1 is no header, give --skip-rows"):
        read_text(text)
    with pytest.raises(InputError, match="If line 2 is the header, add --skip-rows 1"):
        read_text(text, None)
    with pytest.raises(InputError, match=r"--delimiter space$"):
        read_text(frame.to_csv(index=False, sep=" "))


@pytest.mark.parametrize(("names", "warned"), [([12, -53, 7], True), ([450, 500, 1000], False)])
def test_whole_numbers_as_names_are_a_warning_unless_they_rise(frame, names, warned):
    warnings = read_table(frame.set_axis([*names, "site"], axis=1), "site").warnings
    assert any("has no header" in warning for warning in warnings) == warned


def test_an_index_that_pandas_read_back_is_no_variable(frame):
    table = frame.assign(**{"Unnamed: 0": np.random.default_rng(0).permutation(40)})
    assert_holds(read_table(table, "site"), frame)
