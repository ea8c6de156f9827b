"""What every learner is told."""

import re
from dataclasses import dataclass
from typing import ClassVar

from dicd_cli.choices import DEFAULT_SEED, check_amount, check_count
from dicd_cli.errors import InputError
from dicd_cli.wording import counted, quoted


@dataclass(frozen=True)
class Settings:
    """Making one checks it, so a bad flag fails before any data is read."""

    takes_groups: ClassVar[bool] = False
    writes_scores: ClassVar[bool] = False

    seed: int = DEFAULT_SEED
    time_limit: float | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0)
        if self.time_limit is not None:
            check_amount("time_limit", self.time_limit, zero_allowed=False)
        _check_device(self.device)

    @property
    def names_a_gpu(self) -> bool:
        return self.device.startswith("cuda")

    def torch_device(self) -> str:
        import torch

        if self.device != "auto":
            return self.device
        return "cuda" if torch.cuda.is_available() else "cpu"


def _check_device(device: str) -> None:
    if device in ("auto", "cpu"):
        return
    match = re.fullmatch(r"cuda(?::(0|[1-9][0-9]*))?", str(device))
    if not match:
        raise InputError(f"--device must be auto, cpu, cuda or cuda:N, not {quoted(device)}.")
    import torch

    # The count alone includes GPUs whose driver torch cannot use.
    present = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(match[1] or 0) >= present:
        found = f"only {counted(present, 'GPU')}" if present else "no CUDA GPU"
        raise InputError(
            f"--device {device} is absent: torch {torch.__version__} finds {found}. Use"
            " --device cpu or --device auto."
        )
