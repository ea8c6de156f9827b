"""How much of a device's memory a fit may take, and what to say when that is too little."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil  # type: ignore[import-untyped]
import torch

from dicd_cli.errors import FitError

# Of one batch. A CPU gains nothing from more, and a fixed size keeps its results the same whatever
# else is running.
CPU_BATCH_BYTES = 1 << 29

# Only torch's own GPU allocator has an exception class. The driver, its libraries and the host
# do not.
_GPU_IS_FULL = ("CUDA error: out of memory", "_STATUS_ALLOC_FAILED", "_ALLOCATION_FAILED")
_HOST_IS_FULL = ("DefaultCPUAllocator", "Storage size calculation overflowed")


class _TooLarge(MemoryError):
    """Known before the memory is asked for."""


def batch_size(device: torch.device, most: int, bytes_each: int) -> int:
    """From 1 to `most`, of items that do not act on one another, so that only rounding changes.

    A minibatch's rows do, so its size must not come from here. The device must be the current one.
    """
    return max(1, min(most, _batch_bytes(device) // bytes_each))


def _batch_bytes(device: torch.device) -> int:
    if device.type == "cpu":
        return CPU_BATCH_BYTES
    cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    free = torch.cuda.mem_get_info()[0] + cached
    # A CUDA graph has its own copy of a block's tensors, so at most half. With a power of two,
    # a small change in what is free seldom changes a batch.
    return 1 << (free // 4).bit_length()


def check_fits(device: torch.device, size: int) -> None:
    """A GPU refuses what it lacks. A host may grant it, and end the process once it is used."""
    if device.type == "cpu" and size > (total := psutil.virtual_memory().total):
        raise _TooLarge(
            f"The fit needs about {size / 1e9:,.1f} GB of memory, and the machine has"
            f" {total / 1e9:,.1f} GB."
        )


@contextmanager
def explaining_memory(advice: str) -> Iterator[None]:
    """Turn a lack of memory into a `FitError`. `advice`, in sentences, says how to need less."""
    try:
        yield
    except _TooLarge as error:
        raise FitError(f"{error} {advice}") from error
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, torch.cuda.OutOfMemoryError) or _says(error, _GPU_IS_FULL):
            raise FitError(f"The GPU ran out of memory. {advice} Or use --device cpu.") from error
        if isinstance(error, MemoryError) or _says(error, _HOST_IS_FULL):
            raise FitError(f"The machine ran out of memory. {advice}") from error
        raise


def _says(error: Exception, phrases: tuple[str, ...]) -> bool:
    return any(phrase in str(error) for phrase in phrases)
