"""Working on a torch device."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from dicd_cli.errors import FitError

# Only torch's own GPU allocator has an exception class. The driver, cuBLAS and the host do not.
_GPU_IS_FULL = ("CUDA error: out of memory", "_STATUS_ALLOC_FAILED")
_HOST_IS_FULL = ("DefaultCPUAllocator", "Storage size calculation overflowed")


@contextmanager
def working_on(name: str, smaller: str) -> Iterator[torch.device]:
    """Make the device current, and explain a lack of memory. `smaller` says how to need less."""
    device = torch.device(name)
    try:
        current = torch.cuda.device(device) if device.type == "cuda" else nullcontext()
        with current, torch.inference_mode(False):
            yield device
    except RuntimeError as error:
        if isinstance(error, torch.cuda.OutOfMemoryError) or _says(error, _GPU_IS_FULL):
            raise FitError(f"The GPU ran out of memory. Use --device cpu, or {smaller}.") from error
        if _says(error, _HOST_IS_FULL):
            raise FitError(f"The machine ran out of memory. To need less, {smaller}.") from error
        raise


def _says(error: RuntimeError, phrases: tuple[str, ...]) -> bool:
    return any(phrase in str(error) for phrase in phrases)
