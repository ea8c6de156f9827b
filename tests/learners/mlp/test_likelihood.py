import math

import pytest
import torch

from dicd_cli.learners.mlp.refined import regressions
from dicd_cli.learners.mlp.refined.likelihood import change_penalty, fit_noise, negentropy
from dicd_cli.learners.mlp.refined.sample import Environments
from dicd_cli.learners.mlp.refined.training import training_rows

ROWS = 12_000
SITE = torch.arange(ROWS) % 3
SITES = Environments(torch.eye(3)[:, SITE], torch.full((3,), ROWS / 3))
NORMAL = torch.randn(2, ROWS, generator=torch.Generator().manual_seed(0))


def noise_of(targets, predictions=0):
    predictions = predictions + torch.zeros(1, ROWS)
    return fit_noise(targets[None].float(), predictions, torch.ones(1, 3), SITES)


def test_the_loss_is_the_mean_log_variance_about_each_environments_own_level():
    noise = noise_of(5 * SITE + NORMAL[0] * 2.0**SITE)
    assert noise.loss.item() == pytest.approx(math.log(4), abs=0.03)
    assert noise.intercepts[0].tolist() == pytest.approx([0, 5, 10], abs=0.15)


def test_only_a_changed_environment_gets_a_gain():
    noise = noise_of(NORMAL[1] * (SITE != 2) + NORMAL[0] / 2, NORMAL[1])
    assert noise.gains[0, :2].tolist() == [1, 1]
    assert noise.gains[0, 2].item() == pytest.approx(0, abs=0.03)


def test_the_negentropy_is_the_true_one_less_what_smoothing_takes():
    assert 2 * negentropy(noise_of(NORMAL[0]), SITES).item() == pytest.approx(0, abs=0.005)
    uniform = math.log(2 * math.pi * math.e / 12)
    assert 0.6 * uniform < 2 * negentropy(noise_of(torch.special.ndtr(NORMAL[0])), SITES) < uniform


@pytest.mark.parametrize(
    ("targets", "changes"),
    [(NORMAL[0], 0), (NORMAL[0] + 9 * (SITE == 1), 1), (NORMAL[0] * 3.0**SITE, 2)],
)
def test_each_changed_environment_is_penalised_once(targets, changes):
    known = torch.zeros(1, len(SITES.counts), dtype=torch.bool)
    noise = noise_of(targets)
    levels = noise.intercepts, SITES.means(noise.precisions), SITES
    assert change_penalty(*levels, 0.05, known).item() == pytest.approx(0.05 * changes, abs=0.002)
    assert change_penalty(*levels, 0.05, ~known).item() == 0


def test_each_row_is_scored_by_the_one_network_that_never_trained_on_it():
    rows = torch.arange(12)
    trained = training_rows(8, rows, 4)[:, None]
    assert not regressions.held_out(trained, 4).any() and trained.sum() == 8 * 9
    values = torch.arange(72).view(2, 3, 12)
    held = regressions.held_out(regressions.repeat_folds(values, 4), 4).flatten(0, 1)
    assert held.equal(regressions.split_folds(values, 4))
    assert regressions.join_folds(held, 4).equal(values)
