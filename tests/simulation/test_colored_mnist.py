import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, simulate


def digit_table(rows):
    """The pixels tell the label and the row's number."""
    number = np.arange(rows)
    label = number % 10
    return pd.DataFrame({"a": 25 * label, "label": label, "b": number // 256, "c": number % 256})


def coloured(digits, **arguments):
    return simulate(preset="colored-mnist", digits=digits, **arguments)


@pytest.fixture(scope="module")
def data():
    return coloured(digit_table(40_000), rows=8000).data


def test_the_truth_has_four_nodes():
    graph = coloured(digit_table(10)).graph
    assert graph.nodes == ("class", "colour", "digit", "image")
    arrows = {f"{edge.source}>{edge.target}" for edge in graph.edges}
    assert arrows == {"class>digit", "class>colour", "digit>image", "colour>image"}


def test_the_class_is_that_of_the_rows_own_digit(data):
    assert (data["class"] == ((data["px_1"] * 255 / 25).round() >= 5)).all()


def test_the_ratios_of_table_3(data):
    green = data.groupby(["class", "site"])["colour"].mean()
    ratios = np.array([0.16, 0.32, 0.48, 0.64, 0.8])
    np.testing.assert_allclose([green[0], green[1]], [ratios, 1 - ratios], atol=0.025)


@pytest.mark.parametrize(("channel", "colour"), [("red", 0), ("green", 1)])
def test_an_image_is_a_black_digit_on_its_colour_with_the_noise_of_table_3(data, channel, colour):
    clean = (1 - data.filter(like="px_").to_numpy()) * (data[["colour"]] == colour).to_numpy()
    noise = (255 * (data.filter(like=f"image_{channel}") - clean)).groupby(data["site"])
    np.testing.assert_allclose(noise.mean(), 0, atol=2)
    np.testing.assert_allclose(noise.std().T, [[10, 20, 30, 40, 50]] * 3, rtol=0.03)


@pytest.mark.parametrize(
    ("digits", "rows", "sizes"),
    [(53, None, [10] * 5), (11_000, None, [2000] * 5), (15, [1, 2, 3, 4, 5], [1, 2, 3, 4, 5])],
)
def test_digits_are_shuffled_and_never_reused(digits, rows, sizes):
    data = coloured(digit_table(digits), rows=rows).data
    assert data.groupby("site").size().tolist() == sizes
    numbers = 256 * data["px_2"] + data["px_3"]
    assert numbers.is_unique
    assert not numbers.is_monotonic_increasing


def test_rescaling_changes_only_the_units():
    plain, rescaled = (
        coloured(digit_table(50), rescale=rescale).data.filter(like="image")
        for rescale in (None, True)
    )
    units = rescaled / plain
    np.testing.assert_allclose(units / units.iloc[0], 1)
    assert units.iloc[0].nunique() == 6


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("label", 10, "'label' of the DataFrame has 10 in data row 4"),
        ("label", 2.5, "has 2.5 in data row 4"),
        ("label", None, "no value in data row 4"),
        ("b", None, "'b' of the DataFrame has no value in data row 4"),
        ("b", 256, "has 256 in data row 4"),
        ("b", -1, "has -1 in data row 4"),
        ("b", "dark", "not plain numbers"),
    ],
)
def test_a_bad_cell_is_named(column, cell, message):
    digits = digit_table(10).astype(object)
    digits.loc[3, column] = cell
    with pytest.raises(InputError, match=message):
        coloured(digits)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"digits": digit_table(10).drop(columns="label")}, "no column 'label'"),
        ({"digits": digit_table(10)[["label"]]}, "no pixels"),
        ({"digits": digit_table(10)[["label", "a", "a"]]}, "More than one column"),
        ({"digits": digit_table(4)}, "has 4 rows"),
        ({"digits": digit_table(0)}, "has 0 rows"),
        ({"digits": None}, "Add --digits FILE"),
        ({"preset": None}, "--digits is for --preset colored-mnist"),
        ({"rows": 3}, "--rows asks for 15 digits"),
        ({"rows": [1, 1]}, "2 sizes, but there are 5"),
        ({"environments": 2}, "fixes --environments"),
        ({"model": "linear"}, "implies --model mlp"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(**{"preset": "colored-mnist", "digits": digit_table(10), **arguments})
