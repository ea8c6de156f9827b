"""What every learner is told."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dicd_cli.choices import DEFAULT_SEED, check_amount, check_count, check_share
from dicd_cli.data.selection import as_texts
from dicd_cli.errors import InputError
from dicd_cli.graph.knowledge import (
    Arrows,
    Knowledge,
    KnowledgeSource,
    gather_knowledge,
    parse_arrows,
)
from dicd_cli.wording import counted, quoted


@dataclass(frozen=True)
class Settings:
    """Making one checks it, so a bad flag fails before any data is read."""

    seed: int = DEFAULT_SEED
    time_limit: float | None = None
    device: str = "auto"
    bootstrap: int = 0

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0)
        if self.time_limit is not None:
            check_amount("time_limit", self.time_limit, zero_allowed=False)
        _check_device(self.device)
        check_count("bootstrap", self.bootstrap, 0)

    def stated_knowledge(self) -> Knowledge:
        return Knowledge()

    @property
    def names_a_gpu(self) -> bool:
        return self.device.startswith("cuda")

    def torch_device(self) -> str:
        import torch

        if self.device != "auto":
            return self.device
        return "cuda" if torch.cuda.is_available() else "cpu"


@dataclass(frozen=True)
class ColumnGraphSettings(Settings):
    """Of a learner whose edges join the table's own variables."""

    forbid: Arrows = ()
    require: Arrows = ()
    root: Sequence[str] = ()
    outcome: Sequence[str] = ()
    knowledge: KnowledgeSource | None = None
    min_support: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        plain = {
            "forbid": parse_arrows(self.forbid, "--forbid"),
            "require": parse_arrows(self.require, "--require"),
            "root": list(map(str, as_texts(self.root))),
            "outcome": list(map(str, as_texts(self.outcome))),
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)
        if isinstance(self.knowledge, str | os.PathLike):
            object.__setattr__(self, "knowledge", os.fspath(self.knowledge))
        elif not isinstance(self.knowledge, Mapping | None):
            raise InputError("`knowledge` takes a path or a mapping. Give edges to `require`.")
        check_share("min_support", self.min_support)
        if self.min_support and not self.bootstrap:
            raise InputError("--min-support needs resampled fits. Add --bootstrap 100.")

    def stated_knowledge(self) -> Knowledge:
        """This reads the file of `--knowledge`."""
        return gather_knowledge(self.forbid, self.require, self.root, self.outcome, self.knowledge)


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
