import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dicd_cli import discover, evaluate, simulate
from dicd_cli.learners.latent import published
from dicd_cli.learners.latent.hierarchy import pure_children
from dicd_cli.learners.latent.published import canonical_form, repair


def learn(table, **settings):
    return discover(table, "site", model="latent", method="published", **settings)


def test_the_penalty_and_its_gradient_are_those_of_equation_7():
    generator = torch.Generator().manual_seed(0)
    masks = [
        torch.rand(2, *shape, generator=generator).double().requires_grad_()
        for shape in ((3, 7), (1, 3))
    ]

    def literal(restart):
        total = 0
        for mask in (each[restart] for each in masks):
            for i, row in enumerate(mask):
                others = (1 - mask[torch.arange(len(mask)) != i]).prod(0)
                total = total + (row.norm(1) * (2 - (row * others).norm(1))).clamp(min=0)
        return total**2

    ours, theirs = published.pure_children_penalty(masks), torch.stack([literal(0), literal(1)])
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), masks) for each in (ours, theirs)))


@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_descent_on_the_independence_loss_makes_the_critic_measure_the_information(correlation):
    generator = torch.Generator().manual_seed(0)
    first, second = torch.randn(2, 2000, generator=generator)
    noise = torch.stack([first, correlation * first + (1 - correlation**2) ** 0.5 * second])[None]
    shapes = ((1, 16, 2), (1, 16, 1), (1, 1, 16))
    critic = [(0.5 * torch.randn(s, generator=generator)).requires_grad_() for s in shapes]
    for _ in range(150):
        shuffles = torch.rand(2, 2000, generator=generator).argsort()
        loss = published.independence_loss(published.Parts(None, None, *critic), noise, shuffles)
        for weights, slope in zip(critic, torch.autograd.grad(loss, critic), strict=True):
            weights.data -= 0.3 * slope
    assert loss.item() == pytest.approx(-np.log(1 - correlation**2) / 2, abs=0.12)


@given(st.integers(0, 10**6), st.floats(0.1, 3))
def test_repaired_masks_obey_condition_1_and_need_no_second_repair(seed, bias):
    rng = np.random.default_rng(seed)
    masks = repair([rng.random(shape) ** bias for shape in ((4, 9), (2, 4), (1, 2))])
    assert canonical_form(repair([mask.astype(float) for mask in masks])) == canonical_form(masks)
    kept = published.compact(masks)[0]
    assert sum(map(np.sum, kept)) == sum(map(np.sum, masks))
    assert all((pure_children(mask).sum(1) >= 2).all() for mask in kept)


def test_a_repair_changes_the_least_likely_edges():
    shared = np.array([[0.9, 0.9, 0.1, 0.1, 0.8], [0.1, 0.1, 0.9, 0.7, 0.6]])
    assert (repair([shared])[0] == (shared > 0.5)).all()
    shared[0, 3] = 0.6
    assert repair([shared])[0].tolist() == [[1, 1, 0, 0, 1], [0, 0, 1, 1, 1]]
    lone = np.array([[0.9, 0.9, 0.4], [0.1, 0.1, 0.9]])
    assert repair([lone])[0].tolist() == [[1, 1, 1], [0, 0, 0]]


def test_restarts_begin_at_different_trees():
    assert (
        len(
            set(map(canonical_form, published.random_trees((4, 2, 1), 3, np.random.default_rng(0))))
        )
        == 3
    )


def test_the_masks_learn_a_shared_child_that_no_start_has(monkeypatch, check_condition_1):
    monkeypatch.setattr(published, "STEPS", 500)
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=1000) + 0.8 * rng.normal(size=(2, 1000))
    values = np.array([a, a, b, b, a - b]) + 0.4 * rng.normal(size=(5, 1000))
    result = learn(pd.DataFrame(values.T, columns=list("pqrst")).assign(site=1), restarts=3)
    found = {edge.source[-1] + edge.target[-1] for edge in result.graph.edges}
    assert found == {"1p", "1q", "2r", "2s", "1t", "2t", "31", "32"}
    assert "may hold 2 and 1 latents" in " ".join(result.notes)
    check_condition_1(result.graph)


def test_masks_that_break_the_condition_are_repaired_and_reported(brief, check_condition_1):
    result = learn(simulate(model="latent", rows=100).data, latents="3,1", time_limit=1e-9)
    assert result.report["fit"]["repaired_edges"] > 0 and "were repaired" in " ".join(result.notes)
    assert "--latents" not in " ".join(result.notes)
    check_condition_1(result.graph)


def test_pure_noise_gives_no_latent(brief):
    table = pd.DataFrame(np.random.default_rng(0).random((200, 6))).add_prefix("x")
    result = learn(table.assign(site=1))
    assert not result.graph.edges and result.latent_scores.shape == (200, 0)


def test_the_authors_tree(public_data, monkeypatch):
    monkeypatch.setattr(published, "STEPS", 500)
    folder = public_data / "latent_authors" / "tree"
    result = discover(folder / "data.parquet", model="latent", method="published", restarts=2)
    assert evaluate(result, folder / "truth.csv").shd == 0
