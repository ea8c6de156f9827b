import numpy as np
import pandas as pd
import pytest

from dicd_cli import read_table


@pytest.fixture
def clean():
    values = np.random.default_rng(0).normal(size=(60, 3)).round(3)
    table = pd.DataFrame(values, columns=["a", "b", "c"])
    table.insert(0, "site", ["north"] * 30 + ["south"] * 30)
    return table


@pytest.fixture
def assert_same():
    """That a dataset is that of a DataFrame whose sites are in the column `site`."""

    def check(dataset, frame):
        expected = read_table(frame, "site")
        assert (dataset.schema, dataset.environments) == (expected.schema, expected.environments)
        np.testing.assert_array_equal(dataset.cells, expected.cells)
        np.testing.assert_array_equal(dataset.environment_of_row, expected.environment_of_row)

    return check
