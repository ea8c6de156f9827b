import math

import pytest
import torch

from dicd_cli.learners.mlp.refined import folds
from dicd_cli.learners.mlp.refined.noise import (
    change_cost,
    fit_noise,
    shape_credit,
    two_valued_loss,
)
from dicd_cli.learners.mlp.refined.sample import Environments

ROWS = 12_000
SITE = torch.arange(ROWS) % 3
WHERE = Environments(torch.eye(3)[:, SITE], torch.full((3,), ROWS / 3))
NORMAL = torch.randn(2, ROWS, generator=torch.Generator().manual_seed(0))


def noise_of(targets, predictions=0):
    predictions = predictions + torch.zeros(1, ROWS)
    return fit_noise(targets[None].float(), predictions, torch.ones(1, 3), WHERE)


def test_the_loss_is_the_mean_log_variance_about_each_environments_own_level():
    noise = noise_of(5 * SITE + NORMAL[0] * 2.0**SITE)
    assert noise.loss.item() == pytest.approx(math.log(4), abs=0.03)
    assert noise.offsets[0].tolist() == pytest.approx([0, 5, 10], abs=0.15)


def test_only_a_changed_environment_buys_a_gain():
    noise = noise_of(NORMAL[1] * (SITE != 2) + NORMAL[0] / 2, NORMAL[1])
    assert noise.gains[0, :2].tolist() == [1, 1]
    assert noise.gains[0, 2].item() == pytest.approx(0, abs=0.03)


def test_the_shape_credit_is_twice_the_negentropy_less_what_smoothing_takes():
    assert shape_credit(noise_of(NORMAL[0])).item() == pytest.approx(0, abs=0.005)
    uniform = math.log(2 * math.pi * math.e / 12)
    assert 0.6 * uniform < shape_credit(noise_of(torch.special.ndtr(NORMAL[0]))) < uniform


@pytest.mark.parametrize(
    ("targets", "changes"),
    [(NORMAL[0], 0), (NORMAL[0] + 9 * (SITE == 1), 1), (NORMAL[0] * 3.0**SITE, 2)],
)
def test_each_changed_environment_pays_once(targets, changes):
    known = torch.zeros(1, len(WHERE.counts), dtype=torch.bool)
    cost = change_cost(noise_of(targets), WHERE, 0.05, known)
    assert cost.item() == pytest.approx(0.05 * changes, abs=0.002)
    assert change_cost(noise_of(targets), WHERE, 0.05, ~known).item() == 0


def test_an_unexplained_two_valued_channel_costs_twice_its_entropy():
    values = (torch.arange(ROWS) % 4 == 0).float() - 0.25
    entropy = -0.25 * math.log(0.25) - 0.75 * math.log(0.75)
    assert two_valued_loss(values[None], noise_of(values)).item() == pytest.approx(2 * entropy)


def test_each_row_is_judged_by_the_one_network_that_never_trained_on_it():
    rows = torch.arange(12)
    trained = folds.training_rows(8, rows, 4)[:, None]
    assert not folds.own_fold(trained, 4).any() and trained.sum() == 8 * 9
    values = torch.arange(72).view(2, 3, 12)
    held = folds.own_fold(folds.for_each_fold(values, 4), 4).flatten(0, 1)
    assert held.equal(folds.dealt(values, 4)) and folds.collected(held, 4).equal(values)
