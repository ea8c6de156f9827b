"""Working on a torch device."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from dicd_cli.errors import FitError

_CPU_ALLOCATOR = "DefaultCPUAllocator"


@contextmanager
def working_on(name: str, smaller: str) -> Iterator[torch.device]:
    """Make the device current, and explain a lack of memory. `smaller` says how to need less."""
    device = torch.device(name)
    try:
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            yield device
    except torch.cuda.OutOfMemoryError as error:
        raise FitError(
            f"The GPU ran out of memory. Use --device cpu or a GPU with more free, or {smaller}."
        ) from error
    except RuntimeError as error:
        if _CPU_ALLOCATOR not in str(error):
            raise
        raise FitError(f"The machine ran out of memory. To need less, {smaller}.") from error
