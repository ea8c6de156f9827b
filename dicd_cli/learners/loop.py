"""Training on a torch device: running a block of steps many times, within the time limit."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache

import torch
from torch import Tensor

from dicd_cli.errors import FitError
from dicd_cli.learners.contract import Monitor, Progress

# Takes one row of each table and returns the loss. It must not wait for the device, and only the
# contents of its tensors may differ from call to call: a CUDA graph replays the first recording.
Block = Callable[..., Tensor]


# Only torch's own GPU allocator has an exception class. The driver, cuBLAS and the host do not.
_GPU_IS_FULL = ("CUDA error: out of memory", "_STATUS_ALLOC_FAILED")
_HOST_IS_FULL = ("DefaultCPUAllocator", "Storage size calculation overflowed")


class Loop:
    """`advice` follows the message about a loss that is not finite."""

    def __init__(self, monitor: Monitor, advice: str) -> None:
        self.monitor, self._advice = monitor, advice
        self._stage, self._done, self._total = "", 0, 0

    def without_limit(self) -> "Loop":
        return Loop(Monitor(None, self.monitor.report), self._advice)

    def begin(self, stage: str, blocks: int) -> None:
        self._stage, self._done, self._total = stage, 0, blocks

    def run(self, block: Block, tables: Sequence[Tensor]) -> None:
        """Call `block` on each row of the tables, which are on its device."""
        rows = zip(*tables, strict=True)
        losses = _replayed(block, rows) if tables[0].is_cuda else (block(*row) for row in rows)
        for loss in map(float, losses):
            self.check_finite(loss)
            self._done = min(self._done + 1, self._total)
            self.monitor.report(Progress(self._stage, self._done, self._total, f"loss {loss:.4g}"))
            self.monitor.check_time()

    def check_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise FitError(f"The loss is not finite. {self._advice}")


def _replayed(block: Block, rows: Iterator[tuple[Tensor, ...]]) -> Iterator[Tensor]:
    """Run the first row as it is, record the block once, and replay that for the other rows."""
    arguments = [each.clone() for each in next(rows)]
    # Libraries set up their workspaces on a stream's first use, which a recording may not hold.
    stream = _side_stream(arguments[0].device)
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        loss = block(*arguments)
    torch.cuda.current_stream().wait_stream(stream)
    yield loss
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        loss = block(*arguments)
    for row in rows:
        for argument, value in zip(arguments, row, strict=True):
            argument.copy_(value)
        graph.replay()
        yield loss


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Always the same, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


@contextmanager
def working_on(name: str, smaller: str) -> Iterator[torch.device]:
    """Make the device current, and explain a lack of memory. `smaller` says how to need less."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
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
