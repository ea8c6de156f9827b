"""What a run gives up under a time limit. The clock is ours, so nothing here is timed."""

from itertools import count

import pytest

from dicd_cli import deadlines, discover, evaluate, load_run, plot, score, simulate
from dicd_cli.deadlines import OutOfTime, paced, refinements, within
from dicd_cli.learners.contract import Monitor

EDGE_STAGES = ["model", "checks", "norms"]
LATENT_STAGES = ["structure", "loadings", "scores", "model", "norms"]


@pytest.fixture
def clock(monkeypatch):
    """Each look at it takes a second."""
    monkeypatch.setattr(deadlines, "monotonic", count().__next__)


@pytest.fixture
def out_of_time_in(monkeypatch):
    """From that stage on, the first look at the deadline finds it past."""

    def arrange(stage):
        def attempt(self, name, work, original=Monitor.attempt):
            def late():
                with within(-1):
                    return work()

            return original(self, name, late if name == stage else work)

        monkeypatch.setattr(Monitor, "attempt", attempt)

    return arrange


def test_a_loop_gives_up_as_soon_as_its_pace_is_too_slow(clock):
    done = []
    with pytest.raises(OutOfTime), within(50):
        done.extend(paced(range(100)))
    assert len(done) == 2
    with within(500):
        assert list(paced(range(100))) == list(range(100))


def test_an_iteration_stops_at_the_deadline_and_says_so(clock):
    with within(5) as deadline:
        assert 0 < len(list(refinements(100))) < 6 and deadline.has_cut
    assert len(list(refinements(100))) == 100


@pytest.mark.parametrize("stage", EDGE_STAGES)
def test_a_cut_run_says_what_it_lacks_and_still_opens(dicd, out_of_time_in, stage):
    simulation = simulate(variables=6)
    simulation.data.to_csv("data.csv", index=False)
    whole = discover("data.csv", "site").graph
    out_of_time_in(stage)
    made = dicd("discover", "data.csv", "--env-col", "site", "--time-limit", 600, "--out", "run")
    assert made.exit_code == 0 and "--time-limit left no time for" in made.stderr

    run = load_run("run")
    assert run.report["skipped"] == EDGE_STAGES[EDGE_STAGES.index(stage) :] and not run.converged
    assert (run.model is None) == (stage == "model")
    assert run.graph.weights() == pytest.approx(whole.weights(), rel=0.3)
    assert ({edge.direction for edge in run.graph.edges} == {"untested"}) == (stage != "norms")

    edge, data = run.graph.edges[0], ("--data", "data.csv")
    for command in (
        ("plot", "run", "--out", "page.html"),
        ("evaluate", "run", *data, "--env-col", "site"),
        ("effect", "run", *data, "--cause", edge.source, "--on", edge.target),
    ):
        assert dicd(*command).exit_code == 0, command
    refused = dicd("root-cause", "run", *data)
    assert refused.exit_code == 2 and "--time-limit ended this run" in refused.stderr


@pytest.mark.parametrize("stage", LATENT_STAGES[:3])
def test_a_cut_latent_run_keeps_its_hierarchy_and_still_opens(dicd, out_of_time_in, stage):
    simulation = simulate(model="latent", shape="3,4", link="linear")
    simulation.data.to_csv("data.csv", index=False)
    out_of_time_in(stage)
    flags = ("--env-col", "site", "--model", "latent", "--time-limit", 600, "--out", "run")
    assert dicd("discover", "data.csv", *flags).exit_code == 0

    run = load_run("run")
    assert run.report["skipped"] == LATENT_STAGES[LATENT_STAGES.index(stage) :]
    assert evaluate(run, simulation).shd == 0 and run.latent_scores is None
    for command in (
        ("plot", "run", "--out", "page.html"),
        ("evaluate", "run", "--data", "data.csv", "--env-col", "site"),
        ("score", "run", "--data", "data.csv"),
    ):
        assert dicd(*command).exit_code == 0, command


def test_the_rules_given_still_direct_the_arrows_of_a_cut_run(out_of_time_in):
    data = simulate(variables=6).data
    cause = discover(data, "site").graph.edges[0].source
    out_of_time_in("model")
    for edge in discover(data, "site", root=cause, time_limit=600).graph.edges:
        assert edge.evidence == ("knowledge" if edge.source == cause else None)


def test_a_shortened_imputation_costs_no_later_stage(monkeypatch):
    monkeypatch.setattr("dicd_cli.api._SHARE_FOR_GAPS", 0)
    monkeypatch.setattr(deadlines, "_SECONDS_TO_REFINE", -1)
    run = discover(simulate(gaps=0.2).data, "site", time_limit=600)
    assert run.report["skipped"] == ["gaps"] and run.model
    assert any(edge.direction == "identified" for edge in run.graph.edges)


def test_a_sketch_is_not_called_decided_and_has_no_scale(out_of_time_in):
    data = simulate(model="latent", shape="3,4", link="linear").data
    out_of_time_in("structure")
    run = discover(data, "site", model="latent", time_limit=600)
    assert b"only a sketch" in plot(run, format="html")
    assert any("holds no scale" in each for each in score(run, data).notes)


def test_an_mlp_that_is_cut_short_says_that_it_applied_no_penalty():
    data = simulate(variables=3, degree=1).data
    run = discover(data, "site", model="mlp", invariance=10, time_limit=1e-9)
    assert "invariance-not-applied" in [each.code for each in run.note_records]
    assert run.report["skipped"] or not any("want of time" in each for each in run.notes)
