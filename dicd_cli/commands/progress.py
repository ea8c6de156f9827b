"""Showing a fit's progress on stderr: a bar on a terminal, and otherwise a line now and then."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from dicd_cli.commands.terminal import Terminal
from dicd_cli.learners.result import Progress, ProgressCallback

SECONDS_BETWEEN_LINES = 5.0


@contextmanager
def show_progress(terminal: Terminal) -> Iterator[ProgressCallback]:
    console = Console(stderr=True)
    if terminal.quiet or not sys.stderr.isatty() or console.is_dumb_terminal:
        yield _Log(terminal)
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[detail]}", markup=False),
    )
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None, detail="")

        def update(status: Progress) -> None:
            bar.update(
                task,
                description=status.stage,
                completed=status.done,
                total=status.total,
                detail=status.detail,
            )

        yield update


class _Log:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._last_line = time.monotonic()

    def __call__(self, status: Progress) -> None:
        # A wait of unknown length will not report again, so it is announced at once.
        if status.total is not None and time.monotonic() < self._last_line + SECONDS_BETWEEN_LINES:
            return
        self._last_line = time.monotonic()
        share = f"{status.done / status.total:.0%}" if status.total else ""
        facts = ", ".join(filter(None, (share, status.detail)))
        self._terminal.say(f"{status.stage}: {facts}." if facts else f"{status.stage}.")
