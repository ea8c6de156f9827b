"""A program written against a release keeps working, and gets the same graphs."""

import functools
import json
from pathlib import Path

import pytest

from dicd_cli import FitError, __version__
from tests.released import interface

RELEASES = {
    path.stem: json.loads(path.read_text(encoding="utf-8"))
    for path in sorted(Path(__file__).parent.glob("*.json"))
}
TABLE, TRUTH = interface.SAMPLES / "data.csv", interface.SAMPLES / "truth.csv"

fit = functools.cache(interface.fit)


def each_of(section):
    cases = [(version, name) for version, release in RELEASES.items() for name in release[section]]
    return pytest.mark.parametrize(("version", "name"), cases)


def test_this_version_is_recorded():
    assert __version__ in RELEASES
    assert list(Path(__file__).with_name(__version__).glob("*/answers.json"))


@each_of("flags")
def test_every_flag_takes_what_it_took(version, name):
    flags = interface.flags()[name]
    for spelling, then in RELEASES[version]["flags"][name].items():
        now = flags.pop(spelling)
        assert set(then["takes"]) <= set(now["takes"])
        assert {**now, "takes": then["takes"]} == then
    assert not any(new["required"] for new in flags.values())


@each_of("signatures")
def test_every_public_name_keeps_its_arguments_and_attributes(version, name):
    then, now = RELEASES[version]["signatures"][name], interface.signature(name)
    positional = [each for each in then if each[1] == "POSITIONAL_OR_KEYWORD"]
    assert now[: len(positional)] == positional
    assert all(each in now for each in then)
    assert not [each for each in now if each not in then and "_empty" in each[2]]
    assert set(RELEASES[version]["attributes"][name]) <= set(interface.attributes(name))


@each_of("evaluations")
def test_an_answer_keeps_its_keys(version, name):
    assert set(RELEASES[version]["evaluations"][name]) <= set(interface.evaluations()[name])


@each_of("simulations")
def test_a_seed_draws_the_same_table(version, name):
    then, now = RELEASES[version]["simulations"][name], interface.simulation(name)
    assert now == {"graph": then["graph"], "sizes": pytest.approx(then["sizes"])}


@each_of("fits")
def test_a_fixed_table_gives_the_same_graph_and_files(version, name):
    then, now = RELEASES[version]["fits"][name], fit(name)
    assert now["edges"].keys() == then["edges"].keys()
    for ends, (direction, weight, strength) in then["edges"].items():
        new_direction, new_weight, new_strength = now["edges"][ends]
        # 0.1.0 did not ask whether a hidden common cause fits as well as an edge.
        assert new_direction == direction or ends in now["confounded"]
        if weight == strength:  # A network's, which is trained in single precision.
            assert new_strength == pytest.approx(strength, abs=0.1)
            # 0.1.0 gave a latent's weight no sign. It is now the loading, a straight line's.
            if ends.startswith("latent:"):
                assert abs(new_weight) == pytest.approx(weight, abs=0.2)
            else:
                assert new_weight == new_strength
            continue
        # Where the environments fall into two camps, either one's coefficient is a right weight.
        if ends.partition("->")[2] not in then["changed"] + now["changed"]:
            assert new_strength == pytest.approx(strength)
            # With 600 rows, a weight's relative standard error is about 0.04 / strength.
            assert new_weight == pytest.approx(weight, rel=0.04 / strength)
    # The tests now allow for skewed and uneven noise, which may cost a shift that was barely found.
    lost = [each for each in then["shifted"] if each not in now["shifted"]]
    assert len(lost) <= 1 and len(now["shifted"]) == len(then["shifted"]) - len(lost)
    assert set(then["report"]) <= set(now["report"])
    for file, columns in then["files"].items():
        assert now["files"][file][: len(columns)] == columns


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["evaluate", TRUTH, "--truth", TRUTH, "--max-shd", 0], 0),
        (["discover", "absent.csv"], 2),
        (["discover", TABLE, "--no-such-flag"], 2),
        (["discover", TABLE, "--hidden", 4], 2),
        (["evaluate", "one.csv", "--truth", TRUTH, "--max-shd", 0], 3),
    ],
)
def test_exit_codes(dicd, arguments, code):
    Path("one.csv").write_text("source,target\nx1,x2\n")
    assert dicd(*arguments).exit_code == code


@pytest.mark.parametrize(("failure", "code"), [(FitError("No."), 1), (KeyboardInterrupt(), 130)])
def test_exit_codes_of_a_fit_that_does_not_end(dicd, monkeypatch, failure, code):
    def fail(*arguments, **keywords):
        raise failure

    monkeypatch.setattr("numpy.linalg.eigh", fail)
    assert dicd("discover", TABLE, "--env-col", "site").exit_code == code
