"""Which device `--device` stands for on this machine. Only `cpu` is settled without torch."""

import re
import warnings
from typing import NamedTuple

from dicd_cli.errors import InputError
from dicd_cli.model.torch_setup import require_torch, why_no_torch
from dicd_cli.notes import Note, note
from dicd_cli.wording import counted, quoted

_OTHERWISE = "Use --device cpu or --device auto."


class Device(NamedTuple):
    name: str  # cpu, cuda or cuda:N
    notes: tuple[Note, ...] = ()  # of a GPU that `auto` passed over


def check_device(device: str) -> None:
    """That it is well spelled, and present. This starts no GPU, so it takes none of its memory."""
    if device in ("auto", "cpu"):
        return
    match = re.fullmatch(r"cuda(?::(0|[1-9][0-9]*))?", str(device))
    if not match:
        raise InputError(f"--device must be auto, cpu, cuda or cuda:N, not {quoted(device)}.")
    require_torch(f"--device {device}")
    import torch

    if int(match[1] or 0) >= (present := _count_gpus()):
        found = f"only {counted(present, 'GPU')}" if present else "no CUDA GPU"
        raise InputError(
            f"--device {device} is absent: torch {torch.__version__} finds {found}. {_OTHERWISE}"
        )


def choose_device(device: str) -> Device:
    """`auto` is the first GPU that can run a kernel, or else the CPU.

    Raises `InputError` for a stated GPU that is absent, or that cannot run one.
    """
    check_device(device)
    if device == "cpu" or why_no_torch():
        return Device("cpu")
    if device != "auto":
        if fault := _fault(device):
            raise InputError(f"--device {device} cannot be used: {fault} {_OTHERWISE}")
        return Device(device)
    if not (present := _count_gpus()):
        return Device("cpu")
    if not (fault := _fault("cuda")):  # That is the caller's current GPU.
        return Device("cuda")
    others = (f"cuda:{index}" for index in range(1, present))
    name = next((each for each in others if not _fault(each)), "cpu")
    place = "the CPU" if name == "cpu" else name
    message = f"The fit ran on {place}, since the first GPU cannot be used: {fault}"
    return Device(name, (note("gpu-unusable", message, flag=("--device", name)),))


def _count_gpus() -> int:
    """With those whose driver torch cannot use."""
    import torch

    with warnings.catch_warnings(action="ignore"):
        return torch.cuda.device_count()


def _fault(gpu: str) -> str | None:
    """What stops torch's own kernels or cuBLAS on it, in whole sentences.

    Only a trial tells: a build may hold code that the driver compiles for a GPU that it does not
    list, and a GPU that it lists may be full, or held by another process.
    """
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):  # They would only say the same.
            ones = torch.ones(2, 2, dtype=torch.float32, device=gpu)
            (ones @ ones).sum().item()  # A kernel's failure may show only at this wait.
    except Exception as error:  # torch has several classes for these, with no common base.
        if "no kernel image" in str(error):
            return (
                f"torch {torch.__version__} has no kernels for it. pytorch.org lists builds for"
                " other GPUs."
            )
        return torch_says(error)
    return None


def torch_says(error: Exception) -> str:
    import torch

    first_sentence = re.split(r"\.(?:\s|$)|\n", str(error).strip())[0]
    return f'torch {torch.__version__} says "{first_sentence}".'
