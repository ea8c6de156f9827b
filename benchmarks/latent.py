"""The latent model's accuracy, on simulated hierarchies and public data, and beside its peers."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import latent_peers, simulations
from benchmarks.checkpoints import checkpointed
from benchmarks.methods import Run, ours, peer, run_all
from benchmarks.tables import Rows, mean
from dicd_cli import Discovery, Graph, Simulation, discover, evaluate, read_table
from dicd_cli.graph.constraints import Constraints
from dicd_cli.graph.graph import heights, named_latents
from dicd_cli.learners.contract import Monitor, Task
from dicd_cli.learners.latent.refined.learner import learn
from dicd_cli.learners.settings import LatentSettings

SHAPES = ("2,2", "3,3", "3,3+2", "2,2,2", "4,3+2")
LINKS = ("linear", "leaky-relu", "tanh")
SEEDS = 10

# With the linear link it makes no difference where the noise enters.
MECHANISMS = [("linear", "after"), *itertools.product(LINKS[1:], ("before", "after"))]

# The peers are slow, so they get one data set for each link.
PEER_MECHANISMS = [("linear", "after"), ("leaky-relu", "before"), ("tanh", "after")]

# Folder, table and environment column.
PUBLIC = (
    ("latent_authors/tree", "data.parquet", None),
    ("latent_authors/v_structure", "data.parquet", None),
    ("holzinger_swineford", "data.csv", "school"),
    ("bfi", "data.csv", "gender"),
)


def by_shape() -> Rows:
    conditions = {
        "2,000 rows": {},
        "500 rows": {"rows": 250},
        "Uneven noise": {"uneven_noise": True},
    }
    yield ["Mean F1 / exact", *conditions]
    for shape in (*SHAPES, "3,4,4"):
        yield [f"`{shape}`", *(_accuracy(SEEDS, shape=shape, **c) for c in conditions.values())]


def other_scenarios() -> Rows:
    offsets = {"shift": "mean", "shifted": 1.0, "environments": 20, "rows": 100}
    cases: dict[str, dict[str, Any]] = {
        "`3,3`, 300 rows": {"shape": "3,3", "rows": 150},
        "`3,3+2`, 100,000 rows": {"shape": "3,3+2", "rows": 50_000},
        "`12`, one latent, 100,000 rows": {"shape": "12", "rows": 50_000},
        "`2-4,2-5`, 2 roots, 3 unrelated columns": {"shape": "2-4,2-5", "roots": 2, "unrelated": 3},
        "`2,3+1,3`: a latent with two parents": {"shape": "2,3+1,3"},
        "`3,3+2`, Gaussian noise": {"shape": "3,3+2", "noise": "gaussian"},
        "`3,3+2`, `--noise-size 0.3`": {"shape": "3,3+2", "noise_size": 0.3},
        "`3,3+2`, `--noise-size 2.5`": {"shape": "3,3+2", "noise_size": 2.5},
        "`3,3`, 3 unrelated columns, offsets at 20 sites": {"unrelated": 3, **offsets},
    }
    yield ["Data", "Mean F1 / exact"]
    for name, recipe in cases.items():
        yield [name, _accuracy(SEEDS // 2, **recipe)]


def public_data(data: Path) -> Rows:
    yield ["Data", "Method", "Layers", "Columns right", "SHD", "Fit, s"]
    for (folder, table, env_col), method in itertools.product(PUBLIC, ("refined", "published")):
        result = discover(data / folder / table, env_col, model="latent", method=method)
        scores, columns = evaluate(result, data / folder / "truth.csv"), result.report["columns"]
        layers = ", ".join(str(len(layer)) for layer in result.report["fit"]["layers"])
        right = f"{scores.placed_right * len(columns):.0f} of {len(columns)}"
        yield [f"`{folder}`", method, layers, right, scores.shd, f"{_seconds(result):.1f}"]


def against_peers() -> Rows:
    published = partial(ours, model="latent", method="published")
    names = ["Default", "Published, told the sizes", "Published", "RLCD", "GIN"]
    yield ["F1 / columns right / seconds", *names]
    for shape in SHAPES:
        sample = list(_draw(1, PEER_MECHANISMS, shape=shape))
        methods = [ours(model="latent"), published(latents=_sizes(sample[0])), published()]
        methods += [peer(latent_peers.rlcd), peer(latent_peers.gin)]
        yield [f"`{shape}`", *(_summary(sample, run_all(each, sample)) for each in methods)]


def _draw(seeds: int, mechanisms: list[tuple[str, str]], **recipe: Any) -> Iterator[Simulation]:
    for link, noise_at in mechanisms:
        yield from simulations.draw(seeds, model="latent", link=link, noise_at=noise_at, **recipe)


@checkpointed
def _accuracy(seeds: int, **recipe: Any) -> str:
    scores = [
        evaluate(_edges(simulation), simulation)
        for simulation in _draw(seeds, MECHANISMS, **recipe)
    ]
    return f"{mean((s.f1 for s in scores), 3)} / {mean((100 * (s.shd == 0) for s in scores), 0)}%"


def _edges(simulation: Simulation) -> Graph:
    """The default method's, without the VAE, which changes none."""
    dataset = read_table(simulation.data, "site")
    constraints = Constraints.none(dataset.variables, len(dataset.environments))
    task = Task(dataset, constraints, is_resample=True)
    return learn(task, LatentSettings(), Monitor(None)).graph


def _seconds(result: Discovery) -> float:
    return result.report["seconds"]["fit"]


def _sizes(simulation: Simulation) -> list[int]:
    layers = list(heights(simulation.graph, named_latents(simulation.graph)).values())
    return [layers.count(layer) for layer in range(1, max(layers) + 1)]


def _summary(sample: list[Simulation], runs: list[Run] | str) -> str:
    """An edge counts whichever way it points, or if it has no arrow."""
    if isinstance(runs, str):
        return runs
    scores = [evaluate(run.graph, simulation) for run, simulation in zip(runs, sample, strict=True)]
    f1 = mean((each.skeleton.f1 for each in scores), 2)
    placed = mean((100 * each.placed_right for each in scores), 0)
    return f"{f1} / {placed}% / {mean(run.seconds for run in runs)}"
