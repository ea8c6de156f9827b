import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, read_table


def rows(columns):
    values = np.random.default_rng(0).normal(size=(200, columns)).cumsum(axis=1)
    return pd.DataFrame(values * np.arange(1, columns + 1)).add_prefix("v")


def lower(matrix, offset=0):
    return matrix.where(np.tri(len(matrix), k=offset, dtype=bool))


def without_trailing_commas(text):
    return "".join(line.rstrip(",") + "\n" for line in text.splitlines())


FORMS = {
    "named rows": lambda m: m.to_csv(),
    "a name above the names": lambda m: m.rename_axis("variable").to_csv(),
    "numbered rows": lambda m: m.reset_index(drop=True).rename_axis("n").to_csv(),
    "bare": lambda m: m.to_csv(index=False),
    "rounded": lambda m: m.round(2).to_csv(sep=";", decimal=","),
    "lower": lambda m: lower(m).to_csv(),
    "upper": lambda m: lower(m).T.to_csv(index=False),
    "lower with zeros": lambda m: lower(m).fillna(0).to_csv(),
    "short lines": lambda m: without_trailing_commas(lower(m).to_csv()),
    "bare short lines": lambda m: without_trailing_commas(lower(m).to_csv(index=False)),
    "means beside": lambda m: pd.concat([m.sum().rename("mean") + 9, m], axis=1).to_csv(),
    "counts below": lambda m: m.T.assign(n=200).T.to_csv(),
}


@pytest.mark.parametrize("size", [4, 14])
@pytest.mark.parametrize("kind", ["correlation", "covariance"])
@pytest.mark.parametrize("save", FORMS.values(), ids=FORMS)
def test_a_matrix_is_refused_as_one(tmp_path, save, kind, size):
    matrix = rows(size).corr() if kind == "correlation" else rows(size).cov()
    (tmp_path / "matrix.csv").write_text(save(matrix))
    with pytest.raises(InputError, match=f"a {kind} matrix. dicd needs the rows"):
        read_table(tmp_path / "matrix.csv")


def test_correlations_with_no_diagonal_or_for_each_site():
    matrix = rows(12).corr()
    stacked = pd.concat([matrix.assign(site="p"), matrix.assign(site="q")])
    blank = matrix.mask(np.eye(12, dtype=bool))
    for table, env_col in ((lower(matrix, -1), None), (blank, None), (stacked, "site")):
        with pytest.raises(InputError, match="a correlation matrix"):
            read_table(table, env_col)


@pytest.mark.parametrize("seed", range(3))
def test_a_square_table_of_observations_is_read(seed):
    values = np.random.default_rng(seed).uniform(size=(20, 20))
    for cells in (values, values.round(1), np.where(np.eye(20), 1, values.round())):
        assert read_table(pd.DataFrame(cells).add_prefix("v")).rows_used == 20


def test_one_small_site_that_looks_like_a_matrix_is_data():
    values = np.random.default_rng(0).integers(1, 6, (300, 3))
    values[:3] = [[4, 2, 1], [2, 5, 3], [1, 3, 4]]
    table = pd.DataFrame(values, columns=list("abc")).assign(site=np.arange(300) // 3)
    assert read_table(table, "site").rows_used == 300
