import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dicd_cli import read_table
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Monitor, Task
from dicd_cli.learners.loop import Loop
from dicd_cli.learners.mlp.refined.families import Family, Scorer
from dicd_cli.learners.mlp.refined.learner import stage_configs
from dicd_cli.learners.mlp.refined.sample import draw_sample
from dicd_cli.learners.settings import RefinedMlpSettings

ROWS = 1000


def p_values(child, parent, candidates):
    """Of each candidate, beside the network of the child on its one parent."""
    table = pd.DataFrame(candidates).add_prefix("c").assign(a=child, b=parent)
    dataset = read_table(table)
    sample = draw_sample(Task(dataset, Constraints.none(dataset.variables, 1)), 0, "cpu")
    config = stage_configs(ROWS, RefinedMlpSettings()).selection
    others = set(range(2, table.shape[1]))
    (fit,) = Scorer(sample, config, Loop(Monitor(None), "")).test({Family(0, (1,)): others}, "")
    return np.exp(-np.array([fit.evidence[each] for each in sorted(others)]) / 2)


@pytest.mark.parametrize("kind", ["even noise", "noise that grows", "binary"])
def test_correlates_of_the_parent_get_uniform_p_values(kind):
    rng = np.random.default_rng(0)
    parent, noise = rng.standard_normal((2, ROWS))
    child = np.sin(2 * parent) + noise * (np.abs(parent) if kind == "noise that grows" else 1) / 2
    candidates = parent[:, None] + rng.standard_normal((ROWS, 200))
    found = p_values(child > 0 if kind == "binary" else child, parent, candidates)
    assert np.mean(found < 0.05) < 0.1 and stats.kstest(found, "uniform").statistic < 0.2


@pytest.mark.parametrize(
    "effect", [lambda b, c: c, lambda b, c: c**2, lambda b, c: 2 * c * np.cos(2 * b)]
)
def test_a_weak_line_curve_or_interaction_is_found(effect):
    parent, other, noise = np.random.default_rng(0).standard_normal((3, ROWS))
    child = np.sin(2 * parent) + 0.12 * effect(parent, other) + noise / 2
    assert p_values(child, parent, other[:, None]) < 1e-4
