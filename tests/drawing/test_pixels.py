import pytest

from dicd_cli.data.pixels import parse_shape, place_pixels
from dicd_cli.errors import InputError

SHAPE = (2, 3)
CELLS = [(row, column) for row in range(2) for column in range(3)]


def place(columns, in_table_order=True):
    return place_pixels(columns, SHAPE, in_table_order=in_table_order)


@pytest.mark.parametrize(
    "name",
    [
        lambda row, column: f"pixel{3 * row + column}",
        lambda row, column: f"px_{3 * row + column + 1}",
        lambda row, column: f"cam2_px{3 * row + column:03}",
        lambda row, column: f"p{row}_{column}",
        lambda row, column: f"{row + 1}x{column + 1}",
        lambda row, column: f"x{column}_y{row}",
    ],
)
def test_names_place_the_pixels_though_a_label_stands_in_for_an_absent_one(name):
    expected = {name(*cell): cell for cell in reversed(CELLS) if cell != (0, 1)}
    grid = place(["label", *expected])
    assert grid.cells == expected
    assert grid.caveat is None or not grid.caveat.is_warning


@pytest.mark.parametrize(
    ("columns", "cell"), [(["p1", "p2", "p4"], (0, 1)), (["p1_1", "p1_2"], (1, 1))]
)
def test_an_open_base_is_taken_as_0_and_stated(columns, cell):
    grid = place(columns)
    assert grid.cells[columns[0]] == cell
    assert grid.caveat.is_warning
    assert "from 0" in grid.caveat.message


def test_a_shape_that_fits_only_from_1_is_noted():
    without_first_row_and_column = [f"p{row}_{column}" for row in (1, 2) for column in (1, 2, 3)]
    caveat = place(without_first_row_and_column).caveat
    assert "from 1, since only then do they fit 2x3" in caveat.message
    assert not caveat.is_warning
    larger = place_pixels(without_first_row_and_column, (3, 4), in_table_order=True)
    assert larger.caveat.code == "pixels-from-0"
    assert place(["p0", "p5"]).caveat is None


@pytest.mark.parametrize("columns", [list("fedcba"), [f"px{n}" for n in (30, 31, 32, 58, 59, 60)]])
def test_an_exact_count_is_placed_by_order_and_stated(columns):
    grid = place(columns)
    assert grid.cells == dict(zip(columns, CELLS, strict=True))
    assert grid.caveat.is_warning
    assert "row by row" in grid.caveat.message


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (list("abcde"), "5 columns for 6 pixels"),
        ([], "0 columns for 6 pixels"),
        (["p0", "p3", "p6"], "no place for 'p6'"),
        ([f"p{column}_{row}" for row, column in CELLS], "no place for 'p2_0'"),
        (["p0", "p1", "p01"], "'p1' and 'p01' name the same pixel"),
        ([f"{hue}{n}" for hue in ("red", "green") for n in range(6)], "2 numbered series"),
    ],
)
def test_what_cannot_be_placed_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        place(columns)


def test_an_edge_list_has_no_order_to_go_by():
    with pytest.raises(InputError, match="edge list"):
        place(list("abcdef"), in_table_order=False)


def test_a_shape_is_height_and_then_width():
    assert parse_shape("2x3") == parse_shape(" 2 X 3") == parse_shape((2, 3)) == SHAPE


@pytest.mark.parametrize("shape", ["", "8", "8x8x3", "0x8", "-1x8", "9999x8", (8,), (8.5, 8), 8])
def test_a_malformed_shape_is_refused(shape):
    with pytest.raises(InputError, match="--image-shape cannot be"):
        parse_shape(shape)
