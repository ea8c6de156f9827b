import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, read_table
from dicd_cli.data.selection import parse_groups

PIXELS = ("px_0", "px_1", "px_2")


def noise(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def with_pixels(pixels):
    rows = len(pixels)
    frame = pd.DataFrame(pixels).add_prefix("px_")
    age, dose = noise(rows, 2, seed=1).T
    return frame.assign(age=age, sick=dose > 0, site=np.arange(rows) % 2)


@pytest.fixture
def frame():
    names = ["age", "px_0", "dose", "px_1", "px_2"]
    return pd.DataFrame(noise(60, 5), columns=names).assign(site=["north", "south"] * 30)


def read(frame, group="digit=px_*", **choice):
    return read_table(frame, "site", group=group, **choice)


@pytest.mark.parametrize(
    "group",
    [
        "digit=px_*",
        [" digit = px_2, PX_0,px_1 "],
        {"digit": "px_?"},
        {"digit": ["px_[01]", "px_1,px_2"]},
    ],
)
def test_a_group_is_one_variable_at_the_place_of_its_first_column(frame, group):
    for dataset in (read(frame, group), read(frame, parse_groups(group))):
        assert dataset.variables == ("age", "digit", "dose")
        assert dataset.variable_of_column.tolist() == [0, 1, 2, 1, 1]
        assert dataset.groups == {"digit": PIXELS}
        np.testing.assert_array_equal(dataset.values, frame.drop(columns="site"))


def test_without_groups_each_column_is_a_variable(frame):
    dataset = read_table(frame, "site")
    assert (dataset.variables, dataset.groups) == (dataset.columns, {})
    assert dataset.variable_of_column.tolist() == [0, 1, 2, 3, 4]


def test_parsing_loads_no_heavy_library():
    code = "import sys, dicd_cli.data.options; assert not {'numpy', 'pyarrow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("choice", "groups", "variables"),
    [
        ({"columns": "age,Digit"}, {"digit": PIXELS}, ("age", "digit")),
        ({"columns": "dose,px_[12]"}, {"digit": PIXELS[1:]}, ("dose", "digit")),
        ({"columns": "age,digit", "exclude": "px_0"}, {"digit": PIXELS[1:]}, ("age", "digit")),
        ({"exclude": "digit"}, {}, ("age", "dose")),
        ({"group": "px_1=px_*", "columns": "px_1,age"}, {"px_1": PIXELS}, ("age", "px_1")),
        ({"group": "age=px_*", "exclude": "age"}, {"age": PIXELS}, ("age", "dose")),
        ({"group": "age=px_*", "columns": "age,dose"}, {"age": PIXELS}, ("age", "dose")),
        ({"group": ["a=*e", "b=p*"]}, {"a": ("age", "dose"), "b": PIXELS}, ("a", "b")),
    ],
)
def test_choosing_columns_and_groups(frame, choice, groups, variables):
    dataset = read(frame, **choice)
    assert (dataset.groups, dataset.variables) == (groups, variables)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"group": "px_*"}, "has no '='"),
        ({"group": " =px_*"}, "has no name"),
        ({"group": "digit= ,"}, "'digit' names no columns"),
        ({"group": {"digit": []}}, "'digit' names no columns"),
        ({"group": "latent:1=px_*"}, "marks latent variables"),
        ({"group": ["a=px_0", "a=px_1"]}, "'a' is given twice"),
        ({"group": "a=px_*,dsoe"}, "--group 'a', 'dsoe' matches no column. Did you mean 'dose'"),
        ({"group": "a=si*"}, "matches no column"),
        ({"group": ["a=px_*", "b=age,px_1"]}, "'a' and --group 'b' both match 'px_1'"),
        ({"group": "age=px_*"}, "'age' has the name of a column outside it"),
        ({"group": "site=px_*"}, "name of the environment column"),
        ({"group": "a=px_*,Site"}, "'site' is the --env-col"),
        ({"group": "all=*"}, "two variables.* only 'all'"),
        ({"columns": "age,dose"}, "--columns leaves no column in --group 'digit'"),
        ({"exclude": "px_*"}, "--exclude leaves no column in --group 'digit'"),
        ({"columns": "age,digt"}, "Did you mean 'digit'"),
    ],
)
def test_bad_groups_are_refused_with_the_cause(frame, choice, message):
    with pytest.raises(InputError, match=message):
        read(frame, **choice)


def test_constants_copies_and_sums_inside_a_group_pass_in_silence(frame):
    total = frame["px_0"] + frame["px_1"]
    dataset = read(frame.assign(px_3=0, px_4=frame["px_0"], px_5=total, px_6=total.round(2)))
    assert dataset.groups == {"digit": (*PIXELS, "px_4", "px_5", "px_6")}
    assert dataset.notes == dataset.warnings == ()


def test_text_and_groups_that_do_not_vary_are_left_out(frame):
    dataset = read(frame.assign(px_3="x", digit="y", k1=1, k2=2), ["digit=px_*", "flat=k?"])
    assert (dataset.variables, dataset.groups) == (("age", "digit", "dose"), {"digit": PIXELS})
    assert dataset.notes == (
        "Left out 'px_3', 'digit': constant.",
        "Left out 'flat': a group needs a column of numbers that vary.",
    )


def test_dependence_between_variables_is_refused(frame):
    frame["px_3"] = frame["px_2"]
    with pytest.raises(InputError, match="'ink' is an exact linear function of 'px_0', 'px_1',"):
        read(frame.assign(ink=frame["px_0"] + frame["px_1"]))
    mixed = frame.assign(q1=frame["age"] ** 2, q2=frame["px_0"] - frame["age"] ** 2)
    with pytest.raises(InputError, match=r"(?=.*'q1')(?=.*'q2')(?=.*'px_0').* exact linear"):
        read(mixed, ["digit=px_*", "q=q?"])


def test_a_code_beside_its_indicators_is_refused():
    code = np.random.default_rng(0).integers(0, 4, 200)
    with pytest.raises(InputError, match="'code' is an exact linear function of 'px_"):
        read(with_pixels(np.eye(4)[code]).assign(code=code), type="code=continuous")


def test_a_rounded_total_of_a_group_is_a_warning(frame):
    dataset = read(frame.assign(ink=frame[list(PIXELS)].sum(axis=1).round(2)))
    assert "determine 'ink' to within" in dataset.warnings[0]


@pytest.mark.parametrize("width", [*range(48, 62), 200])
def test_a_group_about_as_wide_as_the_table_is_long_is_no_fault(width):
    assert read(with_pixels(noise(60, width))).warnings == ()


def test_a_wide_group_hides_no_copy_and_no_sum_of_others():
    frame = with_pixels(noise(60, 200))
    with pytest.raises(InputError, match="'twin' is an exact linear function of 'px_7',"):
        read(frame.assign(twin=2 * frame["px_7"]))
    dataset = read(frame.assign(total=frame["age"] + frame["sick"]))
    assert dataset.left_out["total"] == "a linear function of 'age', 'sick'"


def test_columns_that_vary_in_the_same_few_rows_are_no_fault():
    pixels = noise(300, 12)
    pixels[1:, [0, 6]] = 0
    pixels[4:, [1, 2, 7, 8]] = 0
    frame = with_pixels(pixels).assign(rare=np.arange(300) == 0)
    assert read(frame, ["top=px_[0-5]", "bottom=px_[6-9],px_1?"]).warnings == ()


def test_a_label_of_a_few_recurring_images_is_no_fault():
    drawn = np.random.default_rng(0).integers(0, 50, 300)
    assert read(with_pixels(noise(50, 80)[drawn]).assign(label=drawn % 10)).warnings == ()


def test_smooth_curves_are_no_fault():
    times = np.linspace(0, 1, 40)
    curves = [np.exp(-np.outer(np.exp(noise(400, 1, seed)), times)) for seed in (2, 3)]
    frame = with_pixels(curves[0]).join(pd.DataFrame(curves[1]).add_prefix("q"))
    assert read(frame, ["digit=px_*", "q=q*"]).warnings == ()


def test_a_column_whose_name_is_a_number_can_be_named_by_it():
    frame = pd.DataFrame(noise(60, 5))
    dataset = read_table(frame, columns=[0, 1, 2, 3], exclude=0, group={"g": [1, 2]})
    assert dataset.variables == ("g", "3")
