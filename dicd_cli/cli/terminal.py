"""What every subcommand shares: results on stdout, messages on stderr, and exit codes."""

import os
import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import typer

from dicd_cli.cli.signals import interruptible
from dicd_cli.errors import DicdError, InputError
from dicd_cli.files import STANDARD_STREAM, PathLike, check_writable, write_files
from dicd_cli.wording import printable, quoted

if TYPE_CHECKING:
    from dicd_cli.learners.contract import Progress, ProgressCallback

EXIT_GATE_MISSED = 3
EXIT_INTERRUPTED = 130

SECONDS_BETWEEN_LINES = 5.0


@dataclass(frozen=True)
class Terminal:
    quiet: bool

    def result(self, output: str | bytes) -> None:
        """Write to stdout, text as UTF-8."""
        try:
            sys.stdout.buffer.write(output.encode() if isinstance(output, str) else output)
            sys.stdout.buffer.flush()
        except OSError as error:
            _discard(sys.stdout)
            if not isinstance(error, BrokenPipeError):
                raise InputError(f"Cannot write to stdout: {error.strerror}.") from error

    def deliver(self, text: str, out: PathLike | None, *inputs: str) -> None:
        """Write a result to stdout, or else to `out` if that is none of the command's inputs."""
        from dicd_cli.io.loading import check_spares_inputs

        if out:
            check_spares_inputs(out, *inputs)
            write_files({Path(out): text.encode()})
            self.say(f"Wrote {quoted(out)}.")
        else:
            self.result(text)

    def say(self, message: str) -> None:
        if not self.quiet:
            _to_stderr(printable(message))

    def remark(self, notes: Iterable[str] = (), warnings: Iterable[str] = ()) -> None:
        for note in () if self.quiet else notes:
            _labelled("note", "cyan", note)
        for warning in warnings:
            _labelled("warning", "yellow", warning)

    def error(self, message: str) -> None:
        _labelled("error", "red", message)


def destination(out: str | None) -> str | None:
    """The file that `--out` names, checked before the work starts, or None for stdout."""
    if not out or out == STANDARD_STREAM:
        return None
    check_writable(out)
    return out


@contextmanager
def open_terminal(quiet: bool, debug: bool) -> Iterator[Terminal]:
    """Run a subcommand's body, and turn its failure into one message and an exit code."""
    terminal = Terminal(quiet)
    try:
        with interruptible():
            yield terminal
    except typer.Exit:
        raise
    except KeyboardInterrupt:
        terminal.error("Interrupted.")
        raise typer.Exit(EXIT_INTERRUPTED) from None
    except Exception as error:
        if debug:
            traceback.print_exc()
        if isinstance(error, DicdError):
            terminal.error(str(error))
            raise typer.Exit(error.exit_code) from None
        name = type(error).__name__
        kind = "Out of memory" if isinstance(error, MemoryError) else f"Unexpected {name}"
        terminal.error(f"{kind}: {error}. --debug shows where.")
        raise typer.Exit(DicdError.exit_code) from None


def _labelled(label: str, colour: str, message: str) -> None:
    # `echo` strips the colour when stderr is not a terminal.
    prefix = f"{label}:" if os.environ.get("NO_COLOR") else typer.style(f"{label}:", fg=colour)
    _to_stderr(f"{prefix} {printable(message)}")


def _to_stderr(line: str) -> None:
    """A message that nobody reads must change neither the work nor the exit code."""
    try:
        typer.echo(line, err=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    # Python flushes the stream once more as it exits, and would report the failure then.
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def show_progress(terminal: Terminal) -> Iterator["ProgressCallback"]:
    """A bar on a terminal, and otherwise a line now and then."""
    if terminal.quiet or not sys.stderr.isatty():
        yield _Log(terminal)
        return
    from rich import progress as bars
    from rich.console import Console

    if (console := Console(stderr=True)).is_dumb_terminal:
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

        def update(status: "Progress") -> None:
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
        self._last: Progress | None = None

    def __call__(self, status: "Progress") -> None:
        # A wait of unknown length will not report again, so it is announced at once.
        is_soon = time.monotonic() < self._last_line + SECONDS_BETWEEN_LINES
        if status == self._last if status.total is None else is_soon:
            return
        self._last_line, self._last = time.monotonic(), status
        share = f"{status.done / status.total:.0%}" if status.total else ""
        facts = ", ".join(filter(None, (share, status.detail)))
        self._terminal.say(f"{status.stage}: {facts}." if facts else f"{status.stage}.")
