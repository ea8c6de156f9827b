"""SIGTERM and SIGHUP end a command as Ctrl-C does, so that the same clean-up runs."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")

# A signal that comes this soon after another would only break off the clean-up. `timeout` sends
# two: one to the process, and one to its group.
_SECONDS_TO_CLEAN_UP = 2.0
_SECONDS_TO_LEAVE_CALLBACK = 0.05


class _Interrupt(KeyboardInterrupt):
    """After the base class has passed through an `exec`, Python overrides our exit code."""


@contextmanager
def interruptible() -> Iterator[None]:
    """Once a signal has come, the body ends in `KeyboardInterrupt`.

    A signal that is ignored, as under nohup, or that has a handler of the caller's, is left so.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = (getattr(signal, name) for name in _NAMES if hasattr(signal, name))
    usual = (signal.SIG_DFL, signal.default_int_handler)
    earlier = {number: own for number in numbers if (own := signal.getsignal(number)) in usual}
    came, calm_until, earlier_hook = 0, 0.0, sys.unraisablehook

    def interrupt(number: int, _: object) -> None:
        nonlocal came, calm_until
        if time.monotonic() >= calm_until:
            came, calm_until = number, time.monotonic() + _SECONDS_TO_CLEAN_UP
            raise _Interrupt

    def again() -> None:
        nonlocal calm_until
        calm_until = 0.0
        if signal.getsignal(came) is interrupt:
            os.kill(os.getpid(), came)

    def on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        """Python drops what a finaliser or a callback from C raises. numba's compiler has many."""
        if dropped.exc_type is _Interrupt:
            threading.Timer(_SECONDS_TO_LEAVE_CALLBACK, again).start()
        elif not came:
            earlier_hook(dropped)

    try:
        sys.unraisablehook = on_dropped
        for number in earlier:
            signal.signal(number, interrupt)
        yield
    except Exception:
        if not came:  # Else a library has wrapped the interrupt in an error of its own.
            raise
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        sys.unraisablehook = earlier_hook
    if came:
        raise KeyboardInterrupt
