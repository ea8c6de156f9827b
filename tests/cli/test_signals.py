import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import joblib
import psutil
import pytest
import typer

from dicd_cli import discover, simulate
from dicd_cli.cli.terminal import open_terminal

DISCOVER = ["-m", "dicd_cli", "discover", "-", "--env-col", "site", "--quiet"]
INTERRUPTED = (130, "error: Interrupted.\n")
PATIENCE = 120  # seconds, which only a failure takes

needs_workers = pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core gets no workers")


@contextmanager
def started(arguments, temporary, stdin=subprocess.PIPE):
    with subprocess.Popen(
        [sys.executable, *arguments],
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(temporary)},
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def until(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def ending(process):
    """This returns only once every process that holds the pipes is gone."""
    stderr = process.communicate(timeout=PATIENCE)[1]
    return process.returncode, stderr


@pytest.fixture
def handlers():
    """The usual ones, even where the tests run under nohup or in the background."""
    usual = dict.fromkeys((signal.SIGTERM, signal.SIGHUP), signal.SIG_DFL)
    usual[signal.SIGINT] = signal.default_int_handler
    earlier = {number: signal.signal(number, handler) for number, handler in usual.items()}
    yield usual
    for number, handler in earlier.items():
        signal.signal(number, handler)


def test_sigterm_in_a_wait_for_piped_data_removes_the_copy(tmp_path):
    with started(DISCOVER, tmp_path) as process:
        until(lambda: list(tmp_path.glob("dicd-*/*")))
        process.terminate()
        process.wait(PATIENCE)
        assert ending(process) == INTERRUPTED
    assert not list(tmp_path.iterdir())


@needs_workers
def test_sigterm_ends_the_workers(tmp_path):
    simulate(variables=4).data.to_csv(path := tmp_path / "t.csv", index=False)
    arguments = [*DISCOVER, "--bootstrap", "100000"]
    with path.open() as table, started(arguments, tmp_path, table) as process:

        def workers():
            every = (each.info for each in psutil.process_iter(["ppid", "cmdline"]))
            return sum(x["ppid"] == process.pid and "LokyProcess" in str(x) for x in every)

        until(lambda: workers() > 1)
        process.terminate()
        assert ending(process) == INTERRUPTED
    assert list(tmp_path.iterdir()) == [path]


@needs_workers
def test_workers_do_not_outlive_a_killed_parent(tmp_path):
    program = (
        "import time; from dicd_cli.parallel import run_tasks\n"
        "for _ in run_tasks(time.sleep, [(0,), (999,), (999,)], 2): print(flush=True)"
    )
    with started(["-c", program], tmp_path) as process:
        assert process.stdout.readline()
        process.kill()
        assert ending(process)[0] == -signal.SIGKILL


def send(number=signal.SIGTERM):
    assert callable(signal.getsignal(number)), "This would end the tests."
    signal.raise_signal(number)


def assert_interrupted(body, capsys):
    with pytest.raises(typer.Exit) as stop, open_terminal(quiet=False, debug=False):
        body()
    assert (stop.value.exit_code, capsys.readouterr().err) == INTERRUPTED


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_sent_twice_does_not_break_off_the_clean_up(handlers, capsys, monkeypatch, number):
    monkeypatch.setattr("dicd_cli.cli.signals._SECONDS_TO_CLEAN_UP", PATIENCE)
    steps = []

    def body():
        try:
            send(number)
            steps.append("work")
        finally:
            send(number)
            steps.append("clean-up")

    assert_interrupted(body, capsys)
    assert steps == ["clean-up"]
    assert {each: signal.getsignal(each) for each in handlers} == handlers


def test_an_interrupt_that_python_drops_comes_again(handlers, capsys):
    steps = []

    class Finalised:
        def __del__(self):
            send()

    def body():
        Finalised()
        threading.Event().wait(PATIENCE)
        steps.append("work")

    assert_interrupted(body, capsys)
    assert not steps


def test_an_interrupt_that_a_library_wraps_is_still_one(handlers, capsys):
    def body():
        try:
            send()
        except KeyboardInterrupt:
            raise ImportError("The extension failed to load.") from None

    assert_interrupted(body, capsys)


def test_nohup_is_obeyed(handlers):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with open_terminal(quiet=False, debug=False):
        assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN


def test_a_command_runs_in_any_thread(dicd):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(dicd, "simulate").result().exit_code == 0


def test_the_python_api_leaves_the_signals_alone(handlers):
    seen = []

    def progress(_):
        seen.append({each: signal.getsignal(each) for each in handlers})

    with joblib.parallel_config(backend="sequential"):
        discover(simulate(variables=4).data, "site", bootstrap=2, progress=progress)
    assert seen and all(each == handlers for each in seen)
