"""Batches that follow the memory, and the advice when it runs out. The GPU here is a mock."""

from types import SimpleNamespace

import psutil
import pytest
import torch
from torch.profiler import profile

from dicd_cli import FitError, discover, read_table, simulate
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners import memory
from dicd_cli.learners.contract import Monitor, Task
from dicd_cli.learners.loop import Loop
from dicd_cli.learners.mlp.refined import families, search, training
from dicd_cli.learners.mlp.refined.learner import stage_configs
from dicd_cli.learners.mlp.refined.sample import draw_sample
from dicd_cli.learners.settings import RefinedMlpSettings

MB = 1 << 20
LOOP = Loop(Monitor(None), "")


def sample_of(**arguments):
    dataset = read_table(simulate(**arguments).data, "site")
    constraints = Constraints.none(dataset.variables, len(dataset.environments))
    return draw_sample(Task(dataset, constraints), 0, torch.device("cpu"))


def peak_bytes(work):
    with profile(profile_memory=True) as profiler:
        work()
    events = (x for x in profiler.profiler.kineto_results.events() if x.name() == "[memory]")
    changes = [x.nbytes() for x in sorted(events, key=lambda x: x.start_ns())]
    return int(torch.tensor(changes).cumsum(0).max())


def scores(sample, blocks):
    config = stage_configs(sample.rows, RefinedMlpSettings()).strengths
    config = config._replace(training=config.training._replace(blocks=blocks))
    places = range(len(sample.variables))
    wanted = [families.Family.of(c, set(places[: 2 + c % 3]) - {c}) for c in places]
    return families.Scorer(sample, config, LOOP).fit(wanted, "")


@pytest.mark.parametrize(
    ("free", "cached", "size"),
    [(80_000, 0, 5000), (4000, 0, 1024), (3000, 0, 1024), (100, 1900, 512), (0, 0, 1)],
)
def test_a_gpus_batch_follows_what_is_free(monkeypatch, free, cached, size):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free * MB, 81_000 * MB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda: (500 + cached) * MB)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda: 500 * MB)
    assert memory.batch_size(torch.device("cuda"), 5000, MB) == size


def test_batches_keep_to_their_memory(monkeypatch):
    monkeypatch.setitem(families.TRAINING_ENTRIES, "cpu", families.TRAINING_ENTRIES["cuda"])
    monkeypatch.setitem(families.SCORING_ENTRIES, "cpu", families.SCORING_ENTRIES["cuda"])
    sample = sample_of(variables=16)
    assert peak_bytes(lambda: scores(sample, 1)) > 12 * MB
    monkeypatch.setattr(memory, "CPU_BATCH_BYTES", 6 * MB)
    assert peak_bytes(lambda: scores(sample, 1)) < 6 * MB


def test_batches_change_a_score_only_by_rounding(monkeypatch):
    sample = sample_of(variables=6, kinds="mixed", gaps=0.1)
    together = scores(sample, 4)
    monkeypatch.setattr(memory, "CPU_BATCH_BYTES", 1)
    for one, other in zip(scores(sample, 4), together, strict=True):
        assert one.score == pytest.approx(other.score, abs=3e-6)
        assert one.importances == pytest.approx(other.importances, abs=3e-6)


@pytest.mark.parametrize("arguments", [{"method": "published"}, {"model": "latent"}], ids=str)
def test_nor_do_they_change_the_other_learners(monkeypatch, arguments):
    table = simulate(model="latent", shape="5", rows=150, rescale=False).data
    together = discover(table, "site", device="cpu", **arguments).graph
    monkeypatch.setattr(memory, "CPU_BATCH_BYTES", 2000 if "method" in arguments else 100_000)
    apart = discover(table, "site", device="cpu", **arguments).graph
    assert apart.weights() == pytest.approx(together.weights(), abs=1e-5)
    assert [x.strength for x in apart.edges] == pytest.approx(
        [x.strength for x in together.edges], abs=1e-5
    )


def test_the_advice_on_width_and_variables_is_true_and_so_is_the_estimate():
    def peak(variables, width):
        sample = sample_of(variables=variables, rows=100)
        config = stage_configs(sample.rows, RefinedMlpSettings(hidden=width)).ordering
        size = peak_bytes(
            lambda: search.initial_edge_sizes(sample, config._replace(blocks=1), LOOP)
        )
        assert 0.6 < size / (variables * training.network_bytes(sample, config, 1 + variables)) < 1
        return size

    whole = peak(40, 200)
    assert peak(40, 100) < 0.55 * whole and peak(20, 200) < 0.5 * whole


@pytest.mark.parametrize("method", ["refined", "published"])
def test_a_fit_larger_than_the_machine_is_refused(monkeypatch, method):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=1e9))
    with pytest.raises(FitError, match=r"needs about [\d.]+ GB .* has 1.0 GB. Half .* --hidden"):
        discover(simulate().data, "site", model="mlp", method=method, hidden=10**5, device="cpu")


def test_numpys_lack_of_memory_gets_the_advice_too():
    with (
        pytest.raises(FitError, match=r"machine ran out of memory\. Use less\."),
        memory.explaining_memory("Use less."),
    ):
        raise MemoryError
