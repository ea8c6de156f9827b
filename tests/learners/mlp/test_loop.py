import itertools
from contextlib import nullcontext

import networkx as nx
import pytest
import torch

from dicd_cli import FitError, discover, evaluate, simulate
from dicd_cli.learners import contract, loop
from dicd_cli.learners.adam import Adam
from dicd_cli.learners.mlp.networks import Workspace

METHODS = ["refined", "published"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("method", METHODS)
def test_a_recorded_block_replays_to_the_same_graph(
    curved, monkeypatch, short_rounds, replay_blocks, method
):
    monkeypatch.setattr("dicd_cli.learners.mlp.published.ROUNDS", 3)
    settings = {"model": "mlp", "method": method, "device": "cpu"}
    plain = discover(curved(120), "site", **settings)
    replay_blocks()
    again = discover(curved(120), "site", **settings)
    assert plain.graph.edges and again.graph == plain.graph
    assert again.report["fit"] == plain.report["fit"]


@needs_gpu
@pytest.mark.parametrize("method", METHODS)
def test_a_gpu_is_as_accurate_as_the_cpu_and_repeats_itself(method):
    simulation = simulate(preset="paper-mlp")
    cpu, cuda, again = (
        discover(simulation.data, "site", model="mlp", method=method, device=device)
        for device in ("cpu", "cuda", "cuda")
    )
    assert abs(evaluate(cpu, simulation).shd - evaluate(cuda, simulation).shd) <= 4
    assert cuda.graph == again.graph and cuda.report["devices"]["fit"] == "cuda"


def test_steps_that_cannot_be_recorded_run_as_they_are(curved, monkeypatch):
    tries = []

    def refuse(*_):
        tries.append(1)
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing\nMore.")

    plain = discover(curved(120), "site", model="mlp", device="cpu")
    monkeypatch.setattr(loop, "_can_record", lambda _: True)
    monkeypatch.setattr(loop, "_on_side_stream", nullcontext)
    monkeypatch.setattr(loop, "_record", refuse)
    again = discover(curved(120), "site", model="mlp", device="cpu")
    assert plain.graph.edges and again.graph == plain.graph and len(tries) == 1
    (said,) = (each for each in again.notes if each not in plain.notes)
    assert "CUDA graph" in said and said.endswith('when stream is capturing".')


@needs_gpu
def test_a_gpu_goes_on_after_a_failed_recording(curved, monkeypatch):
    def fit():
        return discover(curved(120), "site", model="mlp", device="cuda")

    def waiting(self, gradient, rates):
        gradient.sum().item()
        step(self, gradient, rates)

    plain, step, stream = fit(), Adam.step, torch.cuda.current_stream()
    with monkeypatch.context() as patch:
        patch.setattr(Adam, "step", waiting)
        uncaptured = fit()
    assert uncaptured.graph == plain.graph and torch.cuda.current_stream() == stream
    assert any("CUDA graph" in each for each in uncaptured.notes)
    later = fit()
    assert later.graph == plain.graph and later.notes == plain.notes


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "error", [torch.cuda.OutOfMemoryError(), RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")]
)
def test_running_out_of_gpu_memory_is_explained(curved, monkeypatch, method, error):
    def refuse(*_):
        raise error

    monkeypatch.setattr(Workspace, "__init__", refuse)
    with pytest.raises(FitError, match=r"out of memory.*--device cpu"):
        discover(curved(60), "site", model="mlp", method=method)


@pytest.mark.parametrize(
    ("method", "stage"),
    [
        ("published", "Fitting"),
        ("published", "Measuring strengths"),
        *itertools.product(
            ["refined"], ["Ordering", "Screening", "Searching, round 1", "Selecting, round 1"]
        ),
    ],
)
def test_the_time_may_run_out_in_any_stage(curved, monkeypatch, short_rounds, method, stage):
    seen = []
    monkeypatch.setattr(contract, "monotonic", lambda: 9 * any(s.stage == stage for s in seen))
    settings = {"model": "mlp", "method": method, "time_limit": 1, "progress": seen.append}
    result = discover(curved(200), "site", **settings)
    assert seen[-1].stage == stage and seen[-1].done == 1 and "loss" in seen[-1].detail
    assert not result.converged and "--time-limit" in result.warnings[0]
    assert nx.is_directed_acyclic_graph(result.graph.to_networkx())
    assert all(0 < edge.strength <= 1 for edge in result.graph.edges)


def test_the_callers_torch_settings_change_nothing(curved):
    plain = discover(curved(60), "site", model="mlp").graph
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            assert discover(curved(60), "site", model="mlp").graph == plain
    finally:
        torch.set_default_dtype(torch.float32)
