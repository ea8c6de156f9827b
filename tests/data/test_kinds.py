import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, discover, read_table
from dicd_cli.data.scales import order_of

ROWS = 1000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.normal(size=(ROWS, 2)), columns=["a", "b"])


def last(table, **options):
    """The last variable, and its cells as their levels."""
    dataset = read_table(table, **options)
    variable = dataset.schema[-1]
    return variable, pd.Series(dataset.cells[:, -1]).map(
        dict(zip(variable.codes, variable.levels, strict=True))
    )


def kinds(table, **options):
    return {each.name: each.kind for each in read_table(table, **options).schema}


def record(table, code, **options):
    (found,) = (each for each in read_table(table, **options).note_records if each.code == code)
    return found


NUMBERS = {
    "rating": ("ordinal", lambda rng: rng.integers(1, 6, ROWS)),
    "skewed rating": ("ordinal", lambda rng: rng.choice(5, ROWS, p=[0.45, 0.3, 0.12, 0.09, 0.04])),
    "rare top mark": (
        "ordinal",
        lambda rng: 1 + rng.choice(5, ROWS, p=[0.4, 0.3, 0.2, 0.09, 0.01]),
    ),
    "middling rating": (
        "ordinal",
        lambda rng: rng.choice(5, ROWS, p=[0.05, 0.3, 0.45, 0.19, 0.01]),
    ),
    "doses": ("ordinal", lambda rng: rng.choice([0, 10, 20, 40], ROWS)),
    "uneven doses": ("continuous", lambda rng: rng.choice([0, 1, 10, 100], ROWS)),
    "rare events": ("count", lambda rng: rng.poisson(0.4, ROWS)),
    "Poisson": ("count", lambda rng: rng.poisson(1, ROWS)),
    "overdispersed": ("count", lambda rng: rng.negative_binomial(1, 0.15, ROWS)),
    "years": ("continuous", lambda rng: rng.integers(2007, 2010, ROWS)),
    "pressures": ("continuous", lambda rng: rng.normal(120, 15, ROWS).round()),
    "settings": ("continuous", lambda rng: rng.integers(256, size=ROWS)),
    "amounts": ("continuous", lambda rng: rng.geometric(0.01, ROWS) * (rng.random(ROWS) < 0.3)),
    "two values": ("binary", lambda rng: rng.choice([0.5, 7], ROWS)),
}


@pytest.mark.parametrize("case", NUMBERS)
def test_the_kind_of_numbers(frame, rng, case):
    kind, draw = NUMBERS[case]
    cells = np.where(rng.random(ROWS) < 0.1, np.nan, draw(rng))
    dataset = read_table(frame.assign(x=cells))
    assert dataset.schema[-1].kind == kind
    np.testing.assert_array_equal(dataset.cells[:, -1], cells)


def test_one_note_tells_the_kinds_unless_all_are_continuous(frame, rng):
    frame["age"] = rng.integers(11, 15, ROWS)
    assert not any("Kinds" in each for each in read_table(frame).notes)
    frame = frame.assign(n=rng.poisson(2, ROWS), pain=rng.choice(["mild", "none", "severe"], ROWS))
    assert record(frame, "kinds").message == (
        "Kinds: ordinal 'pain'; count 'n'; 3 others continuous. Words are ordered none < mild <"
        " severe. --type overrules that."
    )


def test_words_are_one_variable_however_they_are_spelled(frame, rng):
    words = pd.Series(["Red", *rng.choice([" red", "blue", "green", "NA", ""], ROWS - 1)])
    variable, cells = last(frame.assign(x=words))
    assert (variable.kind, variable.levels) == ("nominal", ("blue", "green", "Red"))
    assert cells.equals(words.replace({" red": "Red", "NA": np.nan, "": np.nan}))


def test_an_accent_is_one_letter_however_it_is_composed(frame):
    words = ["th\u00e9", "the\u0301", "eau", "vin"] * 250
    assert last(frame.assign(x=words))[0].levels == ("eau", "th\u00e9", "vin")


def test_files_that_disagree_on_an_order_give_none(frame, rng, tmp_path):
    for order in ("pqr", "rqp"):
        sizes = pd.Categorical(rng.choice([*order], ROWS), [*order], ordered=True)
        frame.assign(x=sizes).to_parquet(tmp_path / f"{order}.parquet")
    assert kinds(tmp_path)["x"] == "nominal"


@pytest.mark.parametrize(
    "levels",
    [
        ["Strongly_Disagree", "Disagree", "Neither agree nor disagree", "Agree"],
        ["never", "sometimes", "often", "always"],
        ["Poor", "Fair", "Very good", "Excellent"],
        ["<5", "5-12", "12+"],
        ["0", "1", "2", "3+"],
        ["0-3 days", "4-10 days", "11-30 days"],
    ],
)
def test_words_on_a_scale_are_ordinal(frame, rng, levels):
    words = rng.choice(levels, ROWS)
    variable, cells = last(frame.assign(x=words))
    assert (variable.kind, list(variable.levels)) == ("ordinal", levels)
    assert cells.tolist() == words.tolist()


@pytest.mark.parametrize(
    "levels", [["low", "high", "other"], ["low", "mid", "medium"], ["1-5", "2-3", "9"], ["1", "2"]]
)
def test_other_words_have_no_order(levels):
    assert order_of(levels) is None


@pytest.mark.parametrize("stray", ["refused", "<1"])
def test_stray_words_make_no_category(frame, rng, stray):
    cells = rng.integers(1, 6, ROWS).astype(str).astype(object)
    cells[[7, 70]] = stray
    with pytest.raises(InputError, match=f"'x' holds numbers, but data row 8 has '{stray}'"):
        read_table(frame.assign(x=cells))


def test_numbers_among_many_words_are_no_category(frame, rng):
    cells = np.where(rng.random(ROWS) < 0.6, "not asked", rng.integers(20, size=ROWS).astype(str))
    assert "numbers among words" in read_table(frame.assign(x=cells)).left_out["x"]


@pytest.mark.parametrize("is_saved", [False, True])
def test_declared_categories_are_honoured(frame, rng, tmp_path, is_saved):
    places, sizes = rng.integers(3, size=ROWS), ["S", "M", "L", "XL"]
    frame = frame.assign(
        ward=pd.Categorical(rng.integers(4, size=ROWS)),
        many=pd.Categorical(rng.integers(200, 400, ROWS)),
        band=pd.cut(rng.random(ROWS) * 15, [0, 5, 10, 15]).rename_categories(str)
        if is_saved
        else pd.cut(rng.random(ROWS) * 15, [0, 5, 10, 15]),
        size=pd.Categorical.from_codes(places, sizes, ordered=True),
    )
    if is_saved:
        frame.to_parquet(frame := tmp_path / "t.parquet", row_group_size=300)
    assert list(kinds(frame).values())[2:] == ["nominal", "continuous", "ordinal", "ordinal"]
    variable, cells = last(frame)
    assert variable.levels == ("S", "M", "L") and cells.tolist() == [sizes[n] for n in places]


@pytest.mark.parametrize(
    ("name", "means", "kind"),
    [
        ("ward", [0, 1.5, 0, 1], "nominal"),
        ("ward", [0, 0.2, 1.5, 1.6], "ordinal"),
        ("ward", [0, 0.2, 0, 0.2], "ordinal"),
        ("dose", [0, 1.5, 1.5, 0], "ordinal"),
    ],
)
def test_codes_are_nominal_where_means_zigzag(frame, rng, name, means, kind):
    codes = rng.integers(4, size=ROWS)
    frame = frame.assign(a=frame["a"] + np.take(means, codes), **{name: codes + 1})
    assert kinds(frame)[name] == kind


def test_an_effect_of_unordered_codes_stays_ordinal(frame, rng):
    codes = rng.integers(3, size=ROWS)
    rating = (np.take([2, 0, 4], codes) + rng.normal(size=ROWS)).round().clip(0, 4)
    frame = frame.assign(a=frame["a"] + np.take([4, 0, 1], codes), ward=codes, rating=rating)
    assert list(kinds(frame).values())[2:] == ["nominal", "ordinal"]


def test_rare_levels_are_pooled(frame, rng):
    words = rng.choice(["u", "v", "Other"], ROWS).astype(object)
    words[:5] = "p", "q", "q", "r", None
    variable, cells = last(frame.assign(x=words))
    assert (variable.levels, variable.pooled) == (("Other", "u", "v", "rare other"), (*"pqr",))
    assert cells[:4].tolist() == ["rare other"] * 4 and cells[5:].tolist() == words[5:].tolist()
    assert record(frame.assign(x=words), "pooled-levels").columns == ("x",)


@pytest.mark.parametrize("flags", [{"transform": "rank"}, {"site_scale": "free"}])
def test_a_changed_column_is_continuous_and_categories_are_left_alone(frame, rng, flags):
    frame = frame.assign(
        n=rng.poisson(2, ROWS),
        rating=rng.integers(5, size=ROWS),
        typed=rng.integers(5, size=ROWS),
        pain=rng.choice(["low", "mid", "high"], ROWS),
        hue=rng.choice(["red", "green", "blue"], ROWS),
    ).mask(rng.random((ROWS, 7)) < 0.1)
    before, after = (read_table(frame, type="typed=ordinal", **own) for own in ({}, flags))
    assert [each.kind for each in after.schema[2:]] == [
        *["continuous"] * 2,
        *["ordinal"] * 2,
        "nominal",
    ]
    np.testing.assert_array_equal(after.cells[:, 4:], before.cells[:, 4:])
    np.testing.assert_array_equal(np.isnan(after.cells), frame.isna())
    np.testing.assert_allclose(np.nanmean(after.cells[:, :4], axis=0), 0, atol=0.05)


def test_type_overrules_what_is_found(frame, rng):
    frame = frame.assign(**{f"q{n}": rng.integers(5, size=ROWS) for n in range(3)}, id=range(ROWS))
    types = ["q1=nominal", "q*=count", "q2,id=continuous"]
    found = kinds(frame, type=types)
    assert list(found.values())[2:] == ["count", "nominal", "continuous", "continuous"]
    assert kinds(frame, type=dict(each.split("=") for each in types)) == found
    assert "id" not in kinds(frame, type="*=continuous")


@pytest.mark.parametrize("levels", [["Cold", "<=warm", "a, b"], [3, 1, 2]])
def test_type_gives_the_order(frame, rng, levels):
    words = rng.choice(levels, ROWS)
    order = ",".join(f'"{level}"'.lower() for level in [*levels, 99])
    variable, cells = last(frame.assign(x=words), type=f"x=ordinal:{order}")
    assert variable.levels == tuple(map(str, levels)) and variable.codes == (0, 1, 2)
    assert cells.tolist() == words.astype(str).tolist()


@pytest.mark.parametrize(
    ("type", "message"),
    [
        ("nominal", "takes NAMES=KIND"),
        ("n=nominl", "Did you mean 'nominal'"),
        ("m=count", "'m' matches no column"),
        ("n=nominal:1,2", "levels of an ordinal column"),
        ("hue=ordinal:red,red", "each once"),
        (["n=count", "n=ordinal"], "gives 'n' two types"),
        ("site=nominal", "it tells the environments"),
        ("n=count", "'n' a count, but data row 4 has '-1'"),
        ("n=binary", "data row 3 has '2', which is a third value"),
        ("a=nominal", "1,000 values, and the limit is 100 levels"),
        ("name=nominal", "over 100 different words"),
        ("hue=continuous", "data row 1 has 'red', which is no number"),
        ("hue=ordinal", "order of 'blue', 'green', 'red' is not known"),
        ("hue=ordinal:red,green", "data row 3 has 'blue', which is not among"),
    ],
)
def test_a_type_that_the_cells_cannot_have_is_refused(frame, type, message):
    frame = frame.assign(
        n=[0, 1, 2, -1, 0, 1, 0, 1, 2, 0] * 100,
        hue=["red", "green", "blue", "red"] * 250,
        name=[f"n{row}" for row in range(ROWS)],
        site="p",
    )
    with pytest.raises(InputError, match=message):
        read_table(frame, "site", type=type)


def indicators(rng, names, shares):
    """The rest of the rows have none."""
    codes = rng.choice(len(names) + 1, ROWS, p=[*shares, max(1 - sum(shares), 0)])
    return {name: (codes == place).astype(int) for place, name in enumerate(names)}, codes


@pytest.mark.parametrize(
    ("names", "shares", "name", "levels"),
    [
        (["arm_y", "arm_x"], [0.3, 0.3], "arm", ["y", "x", "none"]),
        (["arm_x", "arm_y", "arm_z"], [0.25, 0.25, 0.5], "arm", ["x", "y", "z"]),
        (["armX", "armY", "armZ"], [0.2] * 3, "arm", ["X", "Y", "Z", "none"]),
        (["a_none", "a_y"], [0.3, 0.3], "a_none+a_y", ["none", "y", "none of them"]),
        (["cat", "dog", "eel"], [0.2] * 3, "cat+dog+eel", ["cat", "dog", "eel", "none"]),
        (["male", "female"], [0.5, 0.5], "male+female", ["male", "female"]),
    ],
)
def test_exclusive_indicators_are_one_variable(frame, rng, names, shares, name, levels):
    columns, codes = indicators(rng, names, shares)
    variable, cells = last(frame := frame.assign(**columns))
    assert (variable.name, variable.indicators) == (name, tuple(names))
    assert cells.tolist() == [levels[code] for code in codes]
    _, apart = record(frame, "indicators").flag
    assert list(kinds(frame, type=apart)) == list(frame)


@pytest.mark.parametrize("is_read", [False, True])
@pytest.mark.parametrize(
    ("knowledge", "is_merged"),
    [
        ({"root": "reg_n"}, False),
        ({"tiers": "reg_* < b"}, False),
        ({"knowledge": {"forbidden_edges": [["a", "REG_S"]]}}, False),
        ({"root": "reg"}, True),
        ({"tiers": "a < *"}, True),
    ],
)
def test_indicators_that_knowledge_names_stay_apart(frame, rng, knowledge, is_merged, is_read):
    frame = frame.assign(**indicators(rng, ["reg_n", "reg_s", "reg_w"], [0.25] * 3)[0])
    graph = discover(read_table(frame) if is_read else frame, **knowledge).graph
    assert list(graph.nodes) == (["a", "b", "reg"] if is_merged else list(frame))


def test_knowledge_cannot_part_indicators_that_cover_every_row(frame, rng):
    frame = frame.assign(**indicators(rng, ["reg_n", "reg_s", "reg_w"], [0.25, 0.25, 0.5])[0])
    with pytest.raises(InputError, match="'reg_n', which is left out: a level of 'reg'"):
        discover(frame, root="reg_n")


def test_a_merged_variable_has_a_gap_only_where_its_level_is_unknown(frame, rng):
    columns, _ = indicators(rng, ["arm_x", "arm_y"], [0.3, 0.3])
    frame = frame.assign(**columns).astype(float)
    frame.loc[:2, ["arm_x", "arm_y"]] = [[1, np.nan], [0, np.nan], [0, 0]]
    assert last(frame)[1][:3].fillna("gap").tolist() == ["x", "gap", "none"]


@pytest.mark.parametrize(
    ("names", "shares"),
    [
        (["male", "pregnant"], [0.5, 0.2]),
        (["is_male", "is_pregnant"], [0.5, 0.2]),
        (["dx_a", "dx_b", "dx_c"], [0.01] * 3),
        (["flu", "gout", "mumps"], [0.04] * 3),
    ],
)
def test_indicators_that_are_exclusive_by_logic_or_rarity_stay_apart(frame, rng, names, shares):
    frame = frame.assign(**indicators(rng, names, shares)[0])
    assert list(kinds(frame)) == list(frame)


def test_a_recoded_category_is_named_and_a_coarser_one_is_not(frame, rng):
    codes = rng.integers(4, size=ROWS)
    frame = frame.assign(town=np.take([*"pqrs"], codes), region=np.take([*"uuvw"], codes))
    assert not any("recoding" in each.message for each in read_table(frame).note_records)
    frame = frame.assign(tax=np.take([0.5, 9.25, 3.5, 0.5], codes), label=np.take([*"zyxw"], codes))
    assert record(frame, "computed-column").flag == ("--exclude", "tax")
    assert record(frame, "recoded").flag == ("--exclude", "label")


def test_public_discrete_networks_keep_their_columns_and_raise_no_warning(public_data):
    for path in sorted(public_data.glob("bnlearn/*/data.parquet")):
        dataset, table = read_table(path), pd.read_parquet(path)
        assert dataset.variables == tuple(table.columns[table.nunique() > 1])
        assert not dataset.warnings
