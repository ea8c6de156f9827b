"""Running a block of training steps many times, within the time limit."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from time import monotonic

import torch
from torch import Tensor

from dicd_cli.errors import FitError
from dicd_cli.learners.contract import Progress, ProgressCallback

# Takes one row of each table and returns the loss. It must not wait for the device, and only the
# contents of its tensors may differ from call to call: a CUDA graph replays the first recording.
Block = Callable[..., Tensor]


class OutOfTime(Exception):
    """The time limit has passed."""


class Loop:
    """`advice` follows the message about a loss that is not finite."""

    def __init__(self, time_limit: float | None, progress: ProgressCallback, advice: str) -> None:
        self._deadline = monotonic() + (time_limit or math.inf)
        self._progress = progress
        self._advice = advice
        self._stage, self._done, self._total = "", 0, 0
        self.timed_out = False

    def without_limit(self) -> "Loop":
        return Loop(None, self._progress, self._advice)

    def begin(self, stage: str, blocks: int) -> None:
        self._stage, self._done, self._total = stage, 0, blocks

    def run(self, block: Block, tables: Sequence[Tensor]) -> None:
        """Call `block` on each row of the tables, which are on its device."""
        rows = zip(*tables, strict=True)
        losses = _replayed(block, rows) if tables[0].is_cuda else (block(*row) for row in rows)
        for loss in map(float, losses):
            self.check_finite(loss)
            self._done = min(self._done + 1, self._total)
            self._progress(Progress(self._stage, self._done, self._total, f"loss {loss:.4g}"))
            self.check_time()

    def check_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise FitError(f"The loss is not finite. {self._advice}")

    def has_time(self) -> bool:
        self.timed_out = monotonic() > self._deadline
        return not self.timed_out

    def check_time(self) -> None:
        if not self.has_time():
            raise OutOfTime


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
