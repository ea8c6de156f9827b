"""The choice of a device, and torch's settings during a fit. The GPUs here are mocks."""

import subprocess
import sys
import warnings

import pytest
import torch

from dicd_cli import InputError, discover, simulate
from dicd_cli.learners import loop
from dicd_cli.learners.devices import choose_device
from dicd_cli.learners.registry import Learner
from dicd_cli.model.torch_setup import full_precision

NO_KERNELS = RuntimeError(
    "CUDA error: no kernel image is available for execution on the device\n"
    "CUDA kernel errors might be asynchronously reported at some other API call"
)
FAULTS = [
    (NO_KERNELS, "has no kernels for it"),
    (RuntimeError("CUDA error: out of memory\nCompile with"), '"CUDA error: out of memory".'),
    (RuntimeError("The NVIDIA driver is too old (found 10.2). Please"), 'old (found 10.2)".'),
    (torch.cuda.DeferredCudaCallError("CUDA call failed lazily"), "failed lazily"),
]


@pytest.fixture
def gpus(monkeypatch):
    """Give the machine a GPU for each argument: the error that it raises, or None."""

    def install(*errors, ones=torch.ones):
        def on_gpu(*shape, device=None, **options):
            if not str(device).startswith("cuda"):
                return ones(*shape, device=device, **options)
            warnings.warn("Found GPU0 which is of compute capability 5.0", stacklevel=1)
            if error := errors[torch.device(device).index or 0]:
                raise error
            return ones(*shape, **options)

        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(errors))
        monkeypatch.setattr(torch, "ones", on_gpu)

    return install


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("errors", "name", "notes"),
    [((), "cpu", 0), ((None, None), "cuda", 0), ((NO_KERNELS, NO_KERNELS, None), "cuda:2", 1)],
)
def test_auto_takes_the_first_gpu_that_works(gpus, errors, name, notes):
    gpus(*errors)
    chosen = choose_device("auto")
    assert (chosen.name, len(chosen.notes)) == (name, notes)
    assert choose_device(name) == (name, ())


@pytest.mark.parametrize(("error", "cause"), FAULTS)
def test_an_unusable_gpu_is_passed_over_or_refused_with_its_cause(gpus, error, cause):
    gpus(error)
    name, (note,) = choose_device("auto")
    assert name == "cpu" and cause in note.message
    with pytest.raises(InputError, match=r"--device cuda cannot be used.*--device cpu") as raised:
        choose_device("cuda")
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    "arguments",
    [
        {"method": "published"},
        {"model": "mlp"},
        {"model": "mlp", "method": "published"},
        {"model": "latent"},
        {"model": "latent", "method": "published", "restarts": 0},
        {"model": "latent", "image_shape": "2x3"},
    ],
    ids=str,
)
def test_every_learner_says_so_or_refuses_before_reading(gpus, monkeypatch, arguments):
    monkeypatch.setattr(Learner, "placed", lambda self, chosen, task: chosen)
    gpus(NO_KERNELS)
    table = simulate(model="latent", shape="6", rows=60).data.drop(columns="site")
    result = discover(table, time_limit=1e-9, **arguments)
    assert [each.code for each in result.note_records].count("gpu-unusable") == 1
    assert set(result.report["devices"].values()) == {"cpu"}
    with pytest.raises(InputError, match="no kernels"):
        discover("absent.csv", device="cuda", **arguments)


@pytest.mark.parametrize(("variables", "tries"), [(4, 0), (40, 1)])
def test_auto_tries_a_gpu_only_for_a_larger_fit(gpus, variables, tries):
    gpus(NO_KERNELS)
    table = simulate(variables=variables, degree=1).data
    result = discover(table, "site", model="mlp", time_limit=1e-9)
    assert [each.code for each in result.note_records].count("gpu-unusable") == tries


def test_the_default_model_never_tries_a_gpu(gpus):
    gpus(NO_KERNELS)
    assert discover(simulate().data, "site", device="cuda").graph.edges


# Some of these cannot be undone, so they get a process of their own. Each builds on the last.
PRECISIONS = """
import torch
from torch import backends
from torch.backends import cuda, cudnn, mkldnn
from dicd_cli.model.torch_setup import full_precision

is_tree = hasattr(backends, "fp32_precision")
USED = ["cuda.matmul", "cudnn.conv", "mkldnn.matmul", "mkldnn.conv"] * is_tree
PINNED = {f"{owner}.fp32_precision": "ieee" for owner in USED} or {"cudnn.allow_tf32": False}
PINNED |= {"torch.get_float32_matmul_precision()": "highest", "cuda.matmul.allow_tf32": False}
PINNED |= {"cudnn.benchmark": False, "cudnn.deterministic": True}

def read(name):
    try:
        return eval(name)
    except (RuntimeError, AttributeError):  # The two interfaces disagree, or one is absent.
        return None

def state():
    others = ["backends.fp32_precision", "cudnn.fp32_precision", "cudnn.allow_tf32"]
    return [read(name) for name in [*PINNED, *others]]

NEWER = [
    "backends.fp32_precision = 'tf32'",
    "backends.fp32_precision = 'none'; assert cuda.matmul.fp32_precision == 'none'",
    "cuda.matmul.fp32_precision = 'tf32'; mkldnn.conv.fp32_precision = 'bf16'",
    "cudnn.conv.fp32_precision = 'ieee'",
]
OLDER = [
    "cuda.matmul.allow_tf32 = cudnn.allow_tf32 = cudnn.benchmark = True",
    "torch.set_float32_matmul_precision('medium')",
    "cuda.matmul.allow_tf32 = False",
]
for statement in ["pass", *NEWER * is_tree, *OLDER]:
    exec(statement)
    before = state()
    with full_precision():
        assert {name: read(name) for name in PINNED} == PINNED, statement
    assert state() == before, statement
"""


def test_full_precision_is_pinned_and_the_callers_is_restored():
    ran = subprocess.run([sys.executable, "-c", PRECISIONS], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_a_fit_has_it_and_gives_it_back_even_when_it_fails(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with torch.autocast("cpu"):
        with pytest.raises(KeyboardInterrupt), loop.working_on("cpu", ""):
            assert (torch.eye(2) @ torch.eye(2)).dtype == torch.float32
            assert not torch.backends.cudnn.benchmark
            raise KeyboardInterrupt
        assert (torch.eye(2) @ torch.eye(2)).dtype == torch.bfloat16
    assert torch.backends.cudnn.benchmark


def test_fits_that_overlap_keep_it_until_the_last_ends(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    first, second = full_precision(), full_precision()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None)
    is_pinned = not torch.backends.cudnn.benchmark
    second.__exit__(None, None, None)
    assert is_pinned and torch.backends.cudnn.benchmark
