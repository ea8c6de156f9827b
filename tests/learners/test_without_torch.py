"""As on an Intel Mac, where no torch is installed."""

import json
import platform
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch.torch_version import TorchVersion

from dicd_cli import InputError, discover, load_run, simulate
from dicd_cli.model.torch_setup import why_no_torch

PROGRAM = """
import json, sys

class NoTorch:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'", name=name)

sys.meta_path.insert(0, NoTorch())
from typer.testing import CliRunner
from dicd_cli.cli.app import app

results = {line: CliRunner().invoke(app, line.split()) for line in sys.argv[1:]}
print(json.dumps({line: [x.exit_code, x.stderr] for line, x in results.items()}))
"""
WORKING = [
    "simulate --model mlp --variables 3 --rows 100 --out curved.csv",
    "simulate --variables 4 --out table.csv --truth truth.csv",
    "discover table.csv --env-col site --out run",
    "evaluate run --truth truth.csv",
    "evaluate run --data table.csv",
    "effect run --data table.csv --cause x1 --on x2",
    "root-cause run --data table.csv",
    "plot run --out page.html",
    "discover items.csv --env-col site --model latent --out latent",
    "score latent --data items.csv",
    "plot latent --out latent.html",
    "plot images --format dot",
]
REFUSED = {
    "discover absent.csv --model mlp": "--model mlp --method refined",
    "discover absent.csv --model mlp --method published": "--model mlp --method published",
    "discover absent.csv --method published": "--model linear --method published",
    "discover absent.csv --model latent --method published": "--model latent --method published",
    "discover absent.csv --model latent --image-shape 8x8": "--image-shape",
    "discover absent.csv --device cuda": "--device cuda",
    "score images --data images.csv": "--image-shape",
    "plot images --out images.svg": "--image-shape",
}
ITEMS = simulate(model="latent", shape="3,3", link="linear", rows=400, rescale=False).data


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("no-torch")


@pytest.fixture(scope="module")
def results(folder):
    ITEMS.to_csv(folder / "items.csv", index=False)
    rng = np.random.default_rng(0)
    images = pd.DataFrame(rng.random((60, 1)) * rng.random(16)).add_prefix("px")
    images.to_csv(folder / "images.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dicd_cli.learners.latent.images.training.STEPS", (10, 10))
        discover(images, model="latent", image_shape="4x4").save(folder / "images")
    command = [sys.executable, "-c", PROGRAM, *WORKING, *REFUSED]
    return json.loads(subprocess.check_output(command, cwd=folder))


def test_what_does_not_need_it_works(results):
    assert {line: results[line] for line in WORKING if results[line][0]} == {}


def test_what_needs_it_is_refused_with_the_cause(results):
    for line, user in REFUSED.items():
        code, message = results[line]
        assert code == 2 and f"{user} needs torch, which is not installed" in message, line


def test_the_latent_model_differs_only_in_its_strengths(results, folder):
    without, usual = load_run(folder / "latent"), discover(ITEMS, "site", model="latent")
    assert "no-vae" in [each.code for each in without.note_records]
    assert usual.graph.edges and without.graph.weights() == pytest.approx(usual.graph.weights())
    assert without.latent_scores.values == pytest.approx(usual.latent_scores.values, abs=1e-6)
    assert [x.strength for x in without.graph.edges] == pytest.approx(
        [x.strength for x in usual.graph.edges], abs=0.05
    )


def test_an_old_torch_on_an_intel_mac_counts_as_none(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.10.0+cpu"))
    assert why_no_torch() is None
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.2.2"))
    with pytest.raises(InputError, match=r"2\.2\.2 is too old.*Intel Macs.*default model"):
        discover("absent.csv", model="mlp")


def test_a_torch_that_does_not_load_is_named_with_its_error(monkeypatch, tmp_path):
    (tmp_path / "torch.py").write_text("raise OSError('Error loading c10.dll')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch")
    assert "does not load (Error loading c10.dll)" in why_no_torch()
