import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from dicd_cli import FitError, discover, evaluate, simulate
from dicd_cli.learners import contract
from dicd_cli.learners.latent import published
from dicd_cli.learners.latent.training import Dequantised, Trainer
from dicd_cli.learners.latent.vae import Vae

METHODS = ["refined", "published"]
CPU = torch.device("cpu")
TREE = [np.kron(np.eye(3), np.ones(3)).astype(bool), np.ones((1, 3), bool)]


def gaussian_tree(rows):
    """Columns load 0.8, but the first -0.8, and the three latents load 0.7 on their root."""
    rng = np.random.default_rng(0)
    latents = 0.7 * rng.normal(size=rows) + 0.51**0.5 * rng.normal(size=(3, rows))
    values = 0.8 * latents.repeat(3, axis=0) + 0.6 * rng.normal(size=(9, rows))
    values[0] *= -1
    return values, latents


@pytest.fixture(scope="module")
def small():
    return simulate(model="latent", shape="2,2+1", rows=200).data


def test_at_the_linear_start_the_elbo_is_the_gaussian_likelihood():
    table = Dequantised(gaussian_tree(500)[0], np.ones((9, 500), bool), np.zeros(9), np.arange(500))
    trainer = Trainer(Vae((9, 3, 1), 1, 4), table, 0, CPU, contract.Monitor(None))
    flat, rows = trainer.vae.start([trainer.linear_fit(TREE)], trainer.generator), trainer.training
    masks = [trainer.tensor(mask[None]) for mask in TREE]
    elbo = trainer.vae.run(flat, masks, rows, trainer.draws(4, rows.shape[1])).elbo[0]

    values = rows.double().numpy()
    implied = trainer.linear_fit(TREE).implied_covariances()[0]
    exact = stats.multivariate_normal(cov=implied).logpdf(values.T)
    np.testing.assert_allclose(elbo - 4.5 * np.log(2 * np.pi), exact, atol=1e-3)


def test_a_masked_parent_has_no_effect_and_restarts_do_not_mix():
    vae, generator = Vae((9, 3, 1), 2, 4), torch.Generator().manual_seed(0)
    flat = vae.start([], generator).normal_(0, 0.3, generator=generator)
    vae.parts(flat)[0].coupling.zero_()
    masks = [
        torch.tensor(np.array([mask, np.ones_like(mask)]), dtype=torch.float32) for mask in TREE
    ]
    rows, draws = torch.zeros(9, 1), torch.zeros(4, 1)
    before = vae.run(flat, masks, rows, draws).predictions[0]
    draws[0] = 1
    moved = (vae.run(flat, masks, rows, draws).predictions[0] != before)[:, :, 0]
    assert moved.tolist() == [[True] * 3 + [False] * 6, [True] * 9]


def test_strengths_scores_and_held_out_fit_are_the_true_ones():
    values, latents = gaussian_tree(4000)
    result = discover(pd.DataFrame(values.T).add_prefix("x"), model="latent")
    for edge in result.graph.edges:
        true = 0.7 if edge.source == "latent:4" else 0.8
        assert [abs(edge.weight), edge.strength] == pytest.approx([true, true], abs=0.04)
    for name, latent in zip(result.latent_scores, latents, strict=False):
        assert np.corrcoef(result.latent_scores[name], latent)[0, 1] > 0.9  # 0.92 is the most
    fit = result.report["fit"]
    assert fit["falling_children"]["latent:1"] == ["x0"] and not fit["falling_children"]["latent:4"]
    assert "as reverse-keyed items have: 'x0'." in " ".join(result.notes)
    from_the_others = 1 - 1 / np.linalg.inv(np.corrcoef(values)).diagonal()
    assert list(fit["held_out"]["explained"].values()) == pytest.approx(from_the_others, abs=0.06)
    assert fit["held_out"]["gain"] == pytest.approx(-np.linalg.slogdet(np.cov(values))[1] / 2, 0.1)


@pytest.mark.parametrize("method", METHODS)
def test_no_latent_becomes_a_copy_of_a_two_valued_item(monkeypatch, method):
    monkeypatch.setattr(published, "STEPS", 300)
    rng = np.random.default_rng(0)
    items = 0.75 * rng.normal(size=(1500, 1)) + 0.66 * rng.normal(size=(1500, 4)) > 0.5
    table = pd.DataFrame(items.astype(int)).add_prefix("q")
    settings = {"restarts": 0} if method == "published" else {}
    result = discover(table, model="latent", method=method, latents=1, **settings)
    assert [edge.strength for edge in result.graph.edges] == pytest.approx([0.6] * 4, abs=0.1)
    scores = result.latent_scores["latent:1"]
    assert table.corrwith(scores).max() < 0.8 and scores.corr(table.sum(axis=1)) > 0.97
    assert scores.round(3).nunique() <= 2**4


def test_the_other_columns_explain_nothing_of_noise(brief):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 12))).add_prefix("x")
    fit = discover(table, model="latent", latents=3).report["fit"]
    assert max(fit["held_out"]["explained"].values()) < 0.03


def test_training_learns_curves_that_the_linear_start_misses():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=2000)
    values = np.array([latent, latent, latent, np.abs(latent)]) + 0.3 * rng.normal(size=(4, 2000))
    table = pd.DataFrame(values.T).add_prefix("x")
    start, trained = (
        discover(table, model="latent", **limit).report["fit"]["held_out"]["gain"]
        for limit in ({"time_limit": 1e-9}, {})
    )
    assert trained > start + 0.2


@pytest.mark.parametrize("method", METHODS)
def test_a_recorded_block_replays_to_the_same_result(small, brief, replay_blocks, method):
    plain = discover(small, "site", model="latent", method=method, device="cpu")
    replay_blocks()
    again = discover(small, "site", model="latent", method=method, device="cpu")
    assert plain.graph.edges and again.graph == plain.graph
    assert again.report["fit"] == plain.report["fit"]


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS)
def test_a_gpu_is_as_accurate_as_the_cpu_and_repeats_itself(method):
    truth = simulate(model="latent", shape="2,2", link="linear")
    cuda, again = (
        discover(truth.data, "site", model="latent", method=method, device="cuda") for _ in range(2)
    )
    assert evaluate(cuda, truth).shd == 0
    assert cuda.graph == again.graph and cuda.report["devices"]["fit"] == "cuda"


@pytest.mark.parametrize(
    ("method", "stage"),
    [("refined", "Testing ranks"), ("refined", "Fitting the VAE"), ("published", "Fitting")],
)
def test_the_time_may_run_out_in_any_stage(small, monkeypatch, check_condition_1, method, stage):
    seen = []
    monkeypatch.setattr(contract, "monotonic", lambda: 9 * any(s.stage == stage for s in seen))
    settings = {"model": "latent", "method": method, "time_limit": 1, "progress": seen.append}
    result = discover(small, "site", **settings)
    assert seen[-1].stage == stage and not result.converged and "--time-limit" in result.warnings[0]
    assert result.graph.edges and result.latent_scores.notna().all(axis=None)
    check_condition_1(result.graph)


@pytest.mark.parametrize("method", METHODS)
def test_running_out_of_gpu_memory_is_explained(small, monkeypatch, method):
    def refuse(*_):
        raise torch.cuda.OutOfMemoryError

    monkeypatch.setattr(Vae, "run", refuse)
    with pytest.raises(FitError, match=r"out of memory.*--device cpu"):
        discover(small, "site", model="latent", method=method)


@pytest.mark.parametrize("method", METHODS)
def test_the_callers_torch_settings_change_nothing(small, brief, method):
    plain = discover(small, "site", model="latent", method=method).graph
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            assert discover(small, "site", model="latent", method=method).graph == plain
    finally:
        torch.set_default_dtype(torch.float32)
