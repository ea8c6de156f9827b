"""Training on a torch device: running a block of steps many times, within the time limit."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import starmap

import torch
from torch import Tensor

from dicd_cli.errors import FitError
from dicd_cli.learners.contract import Monitor, Progress
from dicd_cli.learners.devices import choose_device, torch_says
from dicd_cli.learners.memory import explaining_memory
from dicd_cli.model.torch_setup import full_precision
from dicd_cli.notes import Note, note

# Takes one row of each table and returns the loss. It must not wait for the device, and only the
# contents of its tensors may differ from call to call: a CUDA graph replays the first recording.
Block = Callable[..., Tensor]

_UNCAPTURED = "gpu-uncaptured"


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
        has_failed = any(each.code == _UNCAPTURED for each in self.monitor.notes)
        records = _can_record(tables[0].device) and not has_failed
        losses = _replayed(block, rows, self.monitor) if records else starmap(block, rows)
        for loss in map(float, losses):
            self.check_finite(loss)
            self._done = min(self._done + 1, self._total)
            self.monitor.report(Progress(self._stage, self._done, self._total, f"loss {loss:.4g}"))
            self.monitor.check_time()

    def check_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise FitError(f"The loss is not finite. {self._advice}")


def _can_record(device: torch.device) -> bool:
    return device.type == "cuda"


def _replayed(
    block: Block, rows: Iterator[tuple[Tensor, ...]], monitor: Monitor
) -> Iterator[Tensor]:
    """Run the first row as it is, record the block once, and replay that for the other rows."""
    arguments = [each.clone() for each in next(rows)]
    # Libraries set up their workspaces on a stream's first use, which a recording may not hold.
    with _on_side_stream(arguments[0].device):
        loss = block(*arguments)
    yield loss
    try:
        replay, loss = _record(block, arguments)
    except RuntimeError as error:  # A recording runs nothing, so the tensors are as they were.
        monitor.notes.append(note(_UNCAPTURED, _uncaptured_message(error)))
        yield from starmap(block, rows)
        return
    for row in rows:
        for argument, value in zip(arguments, row, strict=True):
            argument.copy_(value)
        replay()
        yield loss


def _record(block: Block, arguments: Sequence[Tensor]) -> tuple[Callable[[], None], Tensor]:
    """What replays the block, and the tensor that each replay leaves its loss in."""
    graph = torch.cuda.CUDAGraph()
    # A failed recording does not give the caller's stream back, so the outer context does.
    with (
        _on_side_stream(arguments[0].device) as stream,
        torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
    ):
        loss = block(*arguments)
    return graph.replay, loss


def _uncaptured_message(error: RuntimeError) -> str:
    return (
        "The training steps could not be captured as a CUDA graph, so they ran one by one, which is"
        f" slower and gives the same result. {torch_says(error)}"
    )


@contextmanager
def _on_side_stream(device: torch.device) -> Iterator[torch.cuda.Stream]:
    stream = _side_stream(device)
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        yield stream
    torch.cuda.current_stream().wait_stream(stream)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Always the same, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


@contextmanager
def working_on(name: str, advice: str) -> Iterator[tuple[torch.device, tuple[Note, ...]]]:
    """Make current the device that `--device` stands for, and give it with the notes on its choice.

    Inside, the caller's torch settings change nothing, and `advice` follows a lack of memory.
    """
    chosen = choose_device(name)
    device = torch.device(chosen.name)
    with (
        explaining_memory(advice),
        torch.cuda.device(device) if device.type == "cuda" else nullcontext(),
        full_precision(device.type),
        torch.inference_mode(False),
    ):
        yield device, chosen.notes
