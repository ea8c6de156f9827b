import json

import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, discover, read_table
from dicd_cli.graph.constraints import Constraints
from dicd_cli.graph.targets import targets_by_environment, with_targets


def experiment(moves, columns, rows=200, seed=0):
    """Independent columns. `moves` has those that each environment lowers."""
    rng, blocks = np.random.default_rng(seed), []
    for name, lowered in moves.items():
        block = pd.DataFrame(rng.normal(size=(rows, len(columns))), columns=columns)
        block[lowered] -= 1.5
        blocks.append(block.assign(guide=name))
    return pd.concat(blocks, ignore_index=True)


def recognised(table, env_col="guide"):
    dataset = read_table(table, env_col)
    free = Constraints.none(dataset.variables, len(dataset.environments))
    constraints, notes = with_targets(free, dataset, "auto")
    return targets_by_environment(constraints.targeted, dataset), notes


def small_screen():
    return experiment({"control": [], "KD_a": ["a"], "second": ["b", "c"]}, ["a", "b", "c"])


def targeted(result):
    return result.report["knowledge"]["targeted"]


NAMED = {
    "KD_g1": ["g1"],
    "g10": ["g10"],
    "sgTP53_1": ["TP53"],
    "tp53-ko": ["TP53"],
    "TP53KO": ["TP53"],
    "siHLA-A": ["HLA-A"],
    "do(x)": ["x"],
    "A+B": ["A", "B"],
    "g1_g10_2": ["g1", "g10"],
    "KD_ir_1": ["ir_1"],
    "do(2)": ["2"],
    "strong_x_pulse": ["x"],
}
COLUMNS = ["g1", "g10", "TP53", "HLA-A", "x", "A", "B", "ir", "ir_1", "2"]


@pytest.mark.parametrize("control", ["control", "non-targeting_3", "sgNTC", "AAVS1"])
def test_names_give_the_targets(control):
    found, (told,) = recognised(experiment({control: [], **NAMED}, COLUMNS))
    assert found == NAMED
    assert "12 of 13 environments intervene" in told.message and not told.is_warning
    assert told.flag == ("--targets", "none")


@pytest.mark.parametrize("name", ["KD_g100", "KD_g", "six", "box", "2", "site_2"])
def test_a_part_of_a_word_or_a_site_number_names_nothing(name):
    assert recognised(experiment({"control": [], name: COLUMNS}, COLUMNS)) == ({}, [])


def test_letter_case_tells_columns_apart_where_it_must():
    moves = {"control": [], "KD_Myc": ["Myc", "MYC"], "KD_myc": ["Myc", "MYC"]}
    assert recognised(experiment(moves, ["Myc", "MYC"]))[0] == {"KD_Myc": ["Myc"]}


def test_a_guide_that_failed_is_told_of():
    found, (told,) = recognised(experiment({"control": [], "KD_a": [], "KD_b": ["b"]}, ["a", "b"]))
    assert found == {"KD_b": ["b"]} and "hardly moves in 'KD_a'" in told.message


def test_a_change_of_spread_is_a_move():
    table = experiment({"obs": [], "do(a)": []}, ["a", "b"])
    table.loc[table["guide"] == "do(a)", "a"] = 0
    assert recognised(table)[0] == {"do(a)": ["a"]}


def test_each_environment_may_have_a_target_but_not_the_same():
    moves = {"do(a)": ["a"], "do(b)": ["b"]}
    assert recognised(experiment(moves, ["a", "b"]))[0] == moves
    assert recognised(experiment({"a_1": [], "a_2": ["a"]}, ["a", "b"])) == ({}, [])


def test_sites_that_differ_in_everything_are_seldom_taken_for_interventions():
    columns, sites = ["river", *"abcdefg"], ["river_side", "north", "south", "east", "west"]
    taken = 0
    for seed in range(40):
        table = experiment({site: [] for site in sites}, columns, seed=seed)
        offsets = np.random.default_rng(seed + 100).normal(size=(len(sites), len(columns)))
        table[columns] += offsets.repeat(200, axis=0)
        taken += bool(recognised(table)[0])
    assert taken <= 3


def test_the_light_tunnel_is_recognised_without_a_false_target(public_data):
    found, _ = recognised(public_data / "chamber_lt" / "data.parquet", "experiment")
    truth = pd.read_csv(public_data / "chamber_lt" / "targets.csv", index_col=0)["target"]
    assert len(found) >= 12 and found == {name: [truth[name]] for name in found}


def test_only_the_refined_methods_read_names_by_default():
    table = small_screen()
    assert targeted(discover(table, "guide")) == {"KD_a": ["a"]}
    assert targeted(discover(table, "guide", targets="none")) == {}
    assert targeted(discover(table, "guide", method="published")) == {}
    assert targeted(discover(table, "guide", method="published", targets="auto")) == {"KD_a": ["a"]}


def test_targets_join_those_of_the_knowledge():
    result = discover(small_screen(), "guide", knowledge={"targets": {"second": ["b"]}})
    assert targeted(result) == {"KD_a": ["a"], "second": ["b"]}
    assert result.report["knowledge"]["targets"] == 2


@pytest.mark.parametrize(
    "text",
    [
        "environment,target\nsecond,b\nsecond,C\nsecond,zz\ncontrol,\n",
        "sequence\tguide\ttarget_gene\nACGT\tsecond\tb+c+zz\nTTGA\tcontrol\tnon-targeting\n",
        'Target,condition\n"b, c, zz",second\nNA,control\n',
    ],
)
def test_a_file_replaces_the_names(text, dicd, tmp_path):
    small_screen().to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "t.csv").write_text(text)
    run = dicd("discover", "data.csv", "--env-col", "guide", "--targets", "t.csv", "--out", "run")
    assert "Not among the variables: 'zz'." in run.stderr
    report = json.loads((tmp_path / "run" / "report.json").read_text())
    assert report["knowledge"]["targeted"] == {"second": ["b", "c"]}


def test_numbered_environments_in_parquet_or_a_mapping(tmp_path):
    table = experiment({1: [], 2: ["a,b"]}, ["a,b", "a", "b"])
    pd.DataFrame({"guide": [1, 2], "target": [None, "a,b"]}).to_parquet(tmp_path / "t.parquet")
    for targets in (tmp_path / "t.parquet", {1: None, np.int64(2): "a,b"}, {"2": {"a,b"}}):
        assert targeted(discover(table, "guide", targets=targets)) == {"2": ["a,b"]}


def test_a_list_that_names_no_variable_gets_a_warning():
    (told,) = discover(small_screen(), "guide", targets={"second": "ENSG1"}).warnings
    assert "none of 3 environments" in told and "'ENSG1'" in told


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"targets": {"secnd": "b"}}, "no environment 'secnd'.*Did you mean 'second'"),
        ({"targets": {"second": "b"}, "env_col": None}, "Give --env-col"),
        ({"targets": dict.fromkeys(["control", "KD_a", "second"], "a")}, "in every environment"),
        ({"targets": "atuo"}, "takes auto, none or a file, and there is no 'atuo'"),
        ({"targets": ["a"]}, "or a mapping"),
        ({"targets": "auto", "model": "latent"}, "--targets has no meaning"),
        ({"text": "second,b\nKD_a,a\n"}, "header `environment,target`"),
        ({"text": "target\na\n"}, "header `environment,target`"),
        ({"text": "environment,target\n,a\n"}, "'a' has no environment"),
        ({"text": "environment,target,target\nsecond,a,b\n"}, "More than one column"),
    ],
)
def test_bad_targets_are_an_error_before_the_fit(arguments, message, tmp_path):
    arguments = {"env_col": "guide", "targets": tmp_path / "t.csv", **arguments}
    (tmp_path / "t.csv").write_text(arguments.pop("text", ""))
    with pytest.raises(InputError, match=message):
        discover(small_screen(), progress=pytest.fail, **arguments)
