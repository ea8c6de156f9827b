"""The figures are those of lavaan 0.7-2's `cfa` and `standardizedSolution`, on the same files."""

import numpy as np
import pandas as pd
import pytest

from dicd_cli import discover, evaluate_on_data

TESTS = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9\n"
TRAITS = "".join(f"{x} =~ {x}1 + {x}2 + {x}3 + {x}4 + {x}5\n" for x in "ACENO")
REVERSED = ["A1", "C4", "C5", "E1", "E2", "O2", "O5"]

# fmt: off
# ordered = TRUE, estimator = "catML", missing = "pairwise"
ORDINAL = [
    0.387, 0.687, 0.789, 0.521, 0.724, 0.582, 0.621, 0.563, 0.734, 0.646, 0.603, 0.731, 0.657,
    0.738, 0.574, 0.855, 0.838, 0.745, 0.586, 0.526, 0.616, 0.448, 0.753, 0.317, 0.528,
]
ORDINAL_ERRORS = [
    0.018, 0.013, 0.011, 0.017, 0.012, 0.015, 0.014, 0.015, 0.013, 0.014, 0.014, 0.011, 0.013,
    0.011, 0.015, 0.008, 0.008, 0.010, 0.014, 0.015, 0.016, 0.018, 0.015, 0.020, 0.017,
]
# missing = "ml"
CONTINUOUS = [
    0.334, 0.635, 0.738, 0.484, 0.683, 0.531, 0.582, 0.534, 0.685, 0.618, 0.565, 0.688, 0.631,
    0.694, 0.549, 0.811, 0.798, 0.721, 0.571, 0.506, 0.564, 0.390, 0.726, 0.240, 0.457,
]
# fmt: on


@pytest.fixture
def check(public_data, tmp_path):
    def run(model, folder, *env_col, **flags):
        (path := tmp_path / "model.lav").write_text(model)
        return evaluate_on_data(path, public_data / folder / "data.csv", *env_col, **flags)

    return run


@pytest.fixture
def bfi(public_data):
    return pd.read_csv(public_data / "bfi" / "data.csv")


def figures(found, name="loading"):
    return [getattr(each, name) for each in found.loadings]


def indices(found, *names):
    return [found.measurement["fit"][name] for name in names or ("cfi", "rmsea", "srmr")]


def test_one_group_of_continuous_items(check):
    found = check(TESTS, "holzinger_swineford")
    loadings = [0.772, 0.424, 0.581, 0.852, 0.855, 0.838, 0.570, 0.723, 0.665]
    errors = [0.055, 0.060, 0.055, 0.023, 0.022, 0.023, 0.053, 0.051, 0.051]
    assert figures(found) == pytest.approx(loadings, abs=0.001)
    assert figures(found, "standard_error") == pytest.approx(errors, abs=0.001)
    assert indices(found, "chi_square", "df") == pytest.approx([85.3055, 24], abs=0.01)
    assert indices(found) == pytest.approx([0.9306, 0.0921, 0.0652], abs=0.0002)


def test_two_groups_are_fitted_side_by_side(check):
    found = check(TESTS, "holzinger_swineford", "school")
    pasteur = [0.887, 0.336, 0.515, 0.823, 0.856, 0.838, 0.547, 0.682, 0.551]
    assert [x["Pasteur"] for x in figures(found, "by_environment")] == pytest.approx(
        pasteur, abs=0.002
    )
    assert indices(found, "chi_square", "df") == pytest.approx([115.8513, 48], abs=0.01)
    assert indices(found) == pytest.approx([0.9234, 0.0969, 0.0679], abs=0.0002)
    assert found.summary[0].startswith("The data contradicts part of this graph.")
    assert "No dependence is left" not in " ".join(found.summary)
    assert list(found.measurement["differences"]) == ["x3", "x7"]


def test_correlated_noise_a_second_loading_and_a_correlation_of_0(check):
    model = TESTS + "x7 ~~ x8\nx3 ~~ x5\nvisual =~ x9\ntextual ~~ 0*speed\n"
    found = check(model, "holzinger_swineford")
    assert indices(found, "chi_square", "df") == pytest.approx([51.5523, 22], abs=0.01)
    assert indices(found) == pytest.approx([0.9665, 0.0668, 0.0655], abs=0.0002)
    assert found.measurement["correlations"]["latent:textual"]["latent:speed"] == 0
    second = found.measurement["second_loadings"][0]
    assert (second["item"], second["latent"], second["in_graph"]) == ("x9", "latent:visual", True)


def test_ordinal_items_with_gaps(check):
    found = check(TRAITS, "bfi")
    assert np.abs(figures(found)) == pytest.approx(ORDINAL, abs=0.001)
    assert figures(found, "standard_error") == pytest.approx(ORDINAL_ERRORS, abs=0.002)
    assert indices(found, "chi_square", "scaled_chi_square") == pytest.approx(
        [6509.6, 5640.7], 0.01
    )
    assert indices(found) == pytest.approx([0.7588, 0.0914, 0.0859], abs=0.0005)


def test_continuous_items_with_gaps(check):
    found = check(TRAITS, "bfi", type="*=continuous")
    assert np.abs(figures(found)) == pytest.approx(CONTINUOUS, abs=0.005)
    assert indices(found) == pytest.approx([0.7763, 0.0771, 0.0721], abs=0.005)


def test_a_run_has_lavaans_loadings_and_the_reversed_items_fall(bfi):
    result = discover(bfi.drop(columns="gender"), model="latent")
    items = result.loadings[:25]
    assert items.loading.abs().tolist() == pytest.approx(ORDINAL, abs=0.001)
    assert items.child[items.loading < 0].tolist() == REVERSED
    assert [edge.weight for edge in result.graph.edges] == result.loadings.loading.tolist()
    assert evaluate_on_data(result, bfi).measurement["fit"] == result.report["measurement"]["fit"]


def test_an_item_reversed_for_one_group_keeps_its_loading_and_is_named(bfi):
    before = discover(bfi, "gender", model="latent")
    result = discover(
        bfi.assign(N1=bfi.N1.where(bfi.gender == "female", 7 - bfi.N1)), "gender", model="latent"
    )
    own = result.shifts.query("variable == 'N1'")
    assert own.loading.tolist() == pytest.approx([0.85, -0.8], abs=0.03)
    assert own.mechanism.tolist() == [False, True] and "'N1' in 'male'" in " ".join(result.warnings)
    assert len(result.warnings) == 1
    assert result.loadings.equals(before.loadings)
    assert result.latent_scores.corrwith(before.latent_scores).min() > 0.999


@pytest.mark.parametrize("school", ["Pasteur", "Grant-White"])
def test_a_test_negated_at_one_school_is_placed_and_named(public_data, school):
    table = pd.read_csv(public_data / "holzinger_swineford" / "data.csv")
    table.loc[table.school == school, "x5"] *= -1
    result = discover(table, "school", model="latent")
    assert result.loadings.set_index("child").loading["x5"] == pytest.approx(0.84, abs=0.01)
    assert result.report["measurement"]["differences"]["x5"]["loading"] == [school]
    assert "'x5'" in " ".join(evaluate_on_data(result, table, "school").summary)


def test_the_sum_of_two_items_loads_on_both_traits(bfi):
    parts = bfi[["N3", "C2"]]
    table = bfi.drop(columns=parts.columns).assign(
        S=(parts / parts.std()).sum(axis=1, skipna=False)
    )
    result = discover(table, "gender", model="latent")
    assert result.loadings.query("child == 'S'").loading.tolist() == pytest.approx(
        [0.49, 0.67], abs=0.03
    )
    assert "On two latents: 'S'" in " ".join(result.notes)


@pytest.mark.parametrize("seed", range(2))
def test_200_rows_are_too_few_to_tell(bfi, seed):
    result = discover(bfi.sample(200, random_state=seed), "gender", model="latent")
    assert not result.report["fit"]["exact"] and "too few to tell" in " ".join(result.warnings)
