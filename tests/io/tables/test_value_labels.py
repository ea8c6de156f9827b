"""Stata's and SPSS's labels and missing codes."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from dicd_cli import discover, read_table, root_cause, score

ROWS = 240
AGREEMENT = dict(enumerate(["Strongly agree", "Agree", "Neutral", "Disagree"], 1))
SCHOOL = {1: "Primary", 2: "Secondary", 3: "College"}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    columns = {"site": np.resize([1, 2], ROWS), "a": rng.normal(size=ROWS)}
    return pd.DataFrame(columns).assign(b=rng.normal(size=ROWS))


def draws(codes):
    return np.random.default_rng(1).choice(list(codes), ROWS)


@pytest.fixture(params=["dta", "sav"])
def save(request, tmp_path):
    def write(frame, name="data", **labels):
        path = tmp_path / f"{name}.{request.param}"
        if request.param == "dta":
            frame.to_stata(path, write_index=False, value_labels=labels, version=118)
        else:
            pyreadstat.write_sav(frame, path, variable_value_labels=labels)
        return path

    return write


def last(dataset):
    return dataset.schema[-1].kind, dataset.schema[-1].levels


def test_each_code_is_a_site_of_its_own_under_its_label(table, save):
    table["site"] = np.resize([1, 2, 3, 4, 9], ROWS)
    labels = {1: "Zürich", 2: "Other", 3: "Other", 7: "Unused", 9: "Unknown"}
    dataset = read_table(path := save(table, site=labels), "site")
    names = ["4", "Other (2)", "Other (3)", "Unknown", "Zürich"]
    assert [each.name for each in dataset.environments] == names
    assert len(read_table(path, "site", na="site=9").environments) == 4


def test_a_scale_has_the_order_of_its_codes(table, save):
    dataset = read_table(save(table.assign(q=draws(AGREEMENT)), q=AGREEMENT), "site")
    assert last(dataset) == ("ordinal", tuple(AGREEMENT.values()))
    np.testing.assert_array_equal(dataset.cells[:, -1], draws(AGREEMENT) - 1)


def test_codes_in_alphabetical_order_do_not_order_a_known_scale(table, save):
    labels = {1: "high", 2: "low", 3: "medium"}
    dataset = read_table(save(table.assign(q=draws(labels)), q=labels), "site")
    assert last(dataset) == ("ordinal", ("low", "medium", "high"))


def test_two_labels_keep_the_sign_of_their_codes(table, save):
    dataset = read_table(save(table.assign(q=draws([0, 1])), q={0: "male", 1: "female"}), "site")
    assert last(dataset) == ("binary", ("male", "female"))
    np.testing.assert_array_equal(dataset.cells[:, -1], draws([0, 1]))


def test_other_labels_have_no_order_unless_they_are_given_one(table, save):
    dataset = read_table(path := save(table.assign(q=draws(SCHOOL)), q=SCHOOL), "site")
    assert last(dataset)[0] == "nominal" and "--type q=ordinal" in dataset.notes[0]
    assert last(read_table(path, "site", type="q=ordinal")) == ("ordinal", (*SCHOOL.values(),))
    assert last(read_table(path, "site", type="q=ordinal:2,1,3"))[1] == ("2", "1", "3")
    numbers = read_table(path, "site", type="q=continuous").cells[:, -1]
    np.testing.assert_array_equal(numbers, draws(SCHOOL))


def test_items_with_the_same_labels_are_ordinal(table, save):
    labels = {1: "nie", 2: "selten", 3: "oft"}
    items = {name: np.roll(draws(labels), shift) for shift, name in enumerate("pqr")}
    dataset = read_table(save(table.assign(**items), **dict.fromkeys(items, labels)), "site")
    assert last(dataset) == ("ordinal", ("nie", "selten", "oft"))


def test_a_partly_labelled_scale_is_its_numbers(table, save, assert_same):
    table = table.assign(q=draws(range(1, 8)), age=draws(range(18, 90)))
    path = save(table, q={1: "Not at all", 7: "Completely"}, age={89: "89 or older"})
    assert_same(read_table(path, "site"), table)


@pytest.mark.parametrize("labels", [AGREEMENT, {1: "Least", 4: "Most"}])
def test_labels_of_no_answer_are_gaps(table, save, labels):
    absent = {8: "Don't know", -9: "-9. Refused"}
    codes = draws([1, 2, 3, 4, *absent])
    dataset = read_table(path := save(table.assign(q=codes), q=labels | absent), "site")
    assert last(dataset)[0] == "ordinal" and "'Don't know' in 'q'" in dataset.notes[0]
    np.testing.assert_array_equal(np.isnan(dataset.cells[:, -1]), np.isin(codes, [*absent]))
    assert "Don't know" in last(read_table(path, "site", type="q=nominal"))[1]


@pytest.mark.parametrize(
    "labels",
    [
        {1: "Approved", 2: "Refused"},
        {1: "Against", 2: "Don't know", 3: "For"},
        {1: "Sound", 2: "Filled", 3: "Missing teeth"},
    ],
)
def test_answers_that_only_look_like_none_are_kept(table, save, labels):
    assert not read_table(save(table.assign(q=draws(labels)), q=labels), "site").has_gaps


@pytest.mark.parametrize("na", ["q=7", "q=no idea"])
@pytest.mark.parametrize("labels", [AGREEMENT, {1: "Least"}])
def test_na_takes_a_code_or_its_label(table, save, labels, na):
    codes = draws([1, 2, 3, 4, 7])
    dataset = read_table(save(table.assign(q=codes), q=labels | {7: "No idea"}), "site", na=na)
    assert last(dataset)[0] == "ordinal"
    np.testing.assert_array_equal(np.isnan(dataset.cells[:, -1]), codes == 7)


def test_statas_extended_missing_values_are_gaps(table, tmp_path):
    codes = draws([*AGREEMENT, 0]).astype(object)
    codes[codes == 0], table["a"] = "a", ["z", *table["a"][1:]]
    pyreadstat.write_dta(
        table.assign(q=codes),
        tmp_path / "data.dta",
        variable_value_labels={"q": AGREEMENT | {"a": "Too young"}},
        missing_user_values={"q": ["a"], "a": ["z"]},
    )
    dataset = read_table(tmp_path / "data.dta", "site")
    assert last(dataset) == ("ordinal", tuple(AGREEMENT.values()))
    assert dataset.gaps == {"a": 1, "q": (codes == "a").sum()}


def test_spss_declares_missing_values_and_orders(table, tmp_path):
    codes, table.loc[:2, "a"] = draws([*SCHOOL, 6]), [-99, -98, -97]
    pyreadstat.write_sav(
        table.assign(site=np.resize(["N", "S"], ROWS), q=codes),
        tmp_path / "data.sav",
        variable_value_labels={"q": SCHOOL | {6: "Too young"}, "site": {"N": "North"}},
        missing_ranges={"q": [6], "a": [{"lo": -99, "hi": -97}]},
        variable_measure={"q": "ordinal"},
    )
    dataset = read_table(tmp_path / "data.sav", "site")
    assert last(dataset) == ("ordinal", tuple(SCHOOL.values()))
    assert dataset.gaps == {"a": 3, "q": (codes == 6).sum()}
    assert [each.name for each in dataset.environments] == ["North", "S"]


def test_files_are_stacked_by_label_or_else_by_code(table, save, tmp_path):
    table["q"] = draws(SCHOOL)
    first = save(table[:120], q=SCHOOL)
    turned = {4 - code: label for code, label in SCHOOL.items()}
    second = save(table[120:].assign(q=4 - table["q"]), "second", q=turned)
    dataset = read_table([first, second], "site")
    words = np.array(last(dataset)[1])[dataset.cells[:, -1].astype(int)]
    assert words.tolist() == table["q"].map(SCHOOL).tolist()
    table[120:].to_csv(bare := tmp_path / "bare.csv", index=False)
    np.testing.assert_array_equal(read_table([first, bare], "site").cells[:, -1], table["q"])


def test_a_new_table_is_read_as_the_runs_was(table, save):
    table = table.assign(q=draws(SCHOOL), r=np.roll(draws([1, 2, 3, 4, 5]), 1))
    path = save(table, q=SCHOOL, r={1: "Least", 5: "Most"}, site={1: "north", 2: "south"})
    found = root_cause(discover(path, "site"), path)
    assert not found.warnings and not any("never" in each for each in found.notes)


def test_labelled_items_are_scored_as_their_codes(save):
    rng = np.random.default_rng(0)
    items = rng.normal(size=(ROWS, 1)) + 0.6 * rng.normal(size=(ROWS, 4))
    frame = pd.DataFrame(np.digitize(items, [-0.5, 0.5]) + 1).add_prefix("q")
    labels = {name: {x: f"{own} {name}" for x, own in SCHOOL.items()} for name in frame}
    path = save(frame, **labels)
    labelled, plain = (score(discover(x, model="latent"), x).table for x in (path, frame))
    pd.testing.assert_frame_equal(labelled, plain)
