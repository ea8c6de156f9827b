"""How well a logistic regression reads a digit from the scores. Run it on an idle machine.

No method sees a label. Each is fitted on all images, and the regression is cross-validated.
"""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import simulations
from benchmarks.checkpoints import checkpointed
from benchmarks.command import measured
from benchmarks.tables import Rows, mean
from dicd_cli import Discovery, discover, load_run
from dicd_cli.learners.latent.images import training

SHAPES = ("28x28", "8x8")
SEEDS = 2
SKIPPED_SEEDS = 10  # The first of the reported seeds had a say in the constants.
FOLDS = 5

# With one layer, these leave the usual ELBO with a Bernoulli likelihood, and cut no idle latent.
PLAIN = {"_KL_FLOOR": 0.0, "_LEAST_DISPERSION": 1.0, "_LEAST_MOVED_SHARE": 0.0}


class Run(NamedTuple):
    """The lists have an entry for all scores together, and then for each layer from the top."""

    sizes: list[int]
    accuracies: list[float]
    seconds: float
    megabytes: float | None = None  # of a whole command


def by_method(data: Path) -> Rows:
    yield ["Digits", "Scores", "Size", "Accuracy, %", "Range", "Seconds", "MB"]
    for shape in SHAPES:
        table = data / "mnist" / f"mnist_{shape}.parquet"
        seeds = [SKIPPED_SEEDS + seed for seed in simulations.scope.seeds(SEEDS)]
        ours = [_command(table, shape, seed) for seed in seeds]
        whole, top, *_ = max(run.sizes for run in ours)
        yield _row(shape, "dicd", ours)
        yield _row(shape, "Its top layer alone", ours, 1)
        yield _row(shape, "Its lowest layer alone", ours, -1)
        # The two ablations get one seed, to bound the time.
        undistorted = _altered(table, shape, seeds[0], None, DISTORTION=0.0)
        yield _row(shape, "dicd without distortions", [undistorted])
        flat = _command(table, shape, seeds[0], "--latents", str(whole))
        yield _row(shape, "dicd with one layer", [flat])
        yield _row(shape, "Plain VAE", [_altered(table, shape, x, whole, **PLAIN) for x in seeds])
        for size in (whole, top):
            yield _row(shape, "PCA", [_principal_components(table, size)])


def _row(shape: str, name: str, runs: Sequence[Run], part: int = 0) -> list[object]:
    accuracies = [run.accuracies[part] for run in runs]
    sizes = "/".join(map(str, sorted({run.sizes[part] for run in runs})))
    spread = f"{min(accuracies):.1f} to {max(accuracies):.1f}" * (len(runs) > 1)
    megabytes = [run.megabytes for run in runs if run.megabytes]
    costs = [mean(run.seconds for run in runs), mean(megabytes, 0) if megabytes else ""]
    return [shape, name, sizes, mean(accuracies), spread, *(["", ""] if part else costs)]


@checkpointed
def _command(table: Path, shape: str, seed: int, *more: str) -> Run:
    flags = ("--model", "latent", "--image-shape", shape, "--seed", str(seed), "--device", "cpu")
    with tempfile.TemporaryDirectory() as folder:
        costs = measured("discover", table, *flags, *more, "--out", folder, "--quiet")
        return _judged(load_run(folder), table, *costs)


@checkpointed
def _altered(table: Path, shape: str, seed: int, latents: int | None, **constants: Any) -> Run:
    started = time.perf_counter()
    with patch.multiple(training, **constants):
        result = discover(
            table, model="latent", image_shape=shape, latents=latents, seed=seed, device="cpu"
        )
    return _judged(result, table, time.perf_counter() - started)


def _principal_components(table: Path, size: int) -> Run:
    pixels, started = pd.read_parquet(table).drop(columns="label"), time.perf_counter()
    scores = pd.DataFrame(
        PCA(size, svd_solver="covariance_eigh").fit_transform(pixels.astype(float))
    )
    seconds = time.perf_counter() - started
    return Run([size], [_accuracy(scores, table)], seconds)


def _judged(result: Discovery, table: Path, seconds: float, megabytes: float | None = None) -> Run:
    scores, layers = result.latent_scores, result.report["fit"]["layers"]
    assert scores is not None
    parts = [[name for layer in layers for name in layer], *reversed(layers)]
    accuracies = [_accuracy(scores[names], table) for names in parts]
    return Run(list(map(len, parts)), accuracies, seconds, megabytes)


def _accuracy(scores: pd.DataFrame, table: Path) -> float:
    labels = pd.read_parquet(table, columns=["label"])["label"]
    reader = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return 100 * float(cross_val_score(reader, scores, labels, cv=FOLDS).mean())
