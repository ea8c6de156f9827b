import subprocess
import sys

from dicd_cli import read_table, simulate
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Monitor, Task
from dicd_cli.learners.latent.refined.learner import learn
from dicd_cli.learners.settings import LatentSettings


def fit(is_resample, monitor=None):
    dataset = read_table(simulate(model="latent", shape="2,3", rows=200).data, "site")
    task = Task(dataset, Constraints.none(dataset.variables, 2), is_resample)
    return learn(task, LatentSettings(), monitor or Monitor(None))


def test_a_resample_has_the_same_edges_with_no_strengths(brief):
    whole, resample = fit(False), fit(True)
    expected = [(edge.source, edge.target, 1) for edge in whole.graph.edges]
    assert [(edge.source, edge.target, edge.strength) for edge in resample.graph.edges] == expected
    assert expected and resample.converged


def test_a_resample_keeps_to_the_time_limit(monkeypatch):
    monkeypatch.setattr("dicd_cli.learners.contract._GRACE_SECONDS", 0)
    monkeypatch.setattr("dicd_cli.learners.contract._LEAST_SECONDS", 0)
    fit(True, monitor := Monitor(1e-9))
    assert monitor.timed_out


def test_a_resample_does_not_load_torch():
    script = (
        f"import runpy, sys; fit = runpy.run_path({__file__!r})['fit'];"
        " print(len(fit(True).graph.edges), 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["8", "False"], done.stderr


def test_notes_are_records_with_the_variables_that_they_are_about(brief):
    about = {each.code: each.columns for each in fit(False).notes}
    assert about["untestable-root"] == ("latent:3", "latent:1", "latent:2")
    assert about["latent-layers"] == ()
