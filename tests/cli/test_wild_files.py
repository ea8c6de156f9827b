"""Each real file works, or its error ends in the flags that make it work."""

import shlex

import pytest

FILES = {
    "AirQualityUCI.csv": ([], None),
    "Algerian_forest_fires_dataset_UPDATE.csv": ([], "--skip-lines 126,127,171"),
    "Smarket.csv": (["--env-col", "year"], None),
    "heart_disease_uci.csv": (["--env-col", "dataset"], None),
    "heart_sites": ([], None),
    "penguins.csv": ([], None),
    "wine": ([], None),
}


@pytest.mark.parametrize("name", FILES)
def test_a_real_file_works_within_one_step(dicd, public_data, name):
    flags, remedy = FILES[name]
    command = ["discover", public_data / "wild" / name, *flags, "--restarts", 0]
    run = dicd(*command)
    if remedy:
        assert run.exit_code == 2 and run.stderr.endswith(f"add {remedy}\n")
        run = dicd(*command, *shlex.split(remedy))
    assert run.exit_code == 0 and "Found" in run.stderr
