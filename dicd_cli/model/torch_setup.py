"""Loading torch, which not every platform has, and holding its global settings while we use it."""

import platform
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from dicd_cli.errors import InputError

OLDEST_TORCH = "2.4"  # as in pyproject.toml, which leaves an Intel Mac any torch that it has


def why_no_torch() -> str | None:
    """The end of a sentence that begins "This needs torch, ", or None once torch is imported."""
    try:
        import torch

        if torch.__version__ >= OLDEST_TORCH:  # It compares as a version, not as text.
            return None
        fault = f"and the installed {torch.__version__} is too old"
    except (ImportError, OSError) as error:  # OSError is of a shared library.
        is_absent = isinstance(error, ModuleNotFoundError) and error.name in ("torch", None)
        fault = "which is not installed" if is_absent else f"which does not load ({error})"
    if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        return f"{fault}. PyPI has no torch {OLDEST_TORCH} or later for Intel Macs."
    return f"{fault}. Run `pip install 'torch>={OLDEST_TORCH}'`."


def require_torch(user: str, otherwise: str = "") -> None:
    """`user` is what needs it, as the subject of a sentence. `otherwise` is a way round."""
    if cause := why_no_torch():
        raise InputError(f"{user} needs torch, {cause} {otherwise}".strip())


class _Pin:
    """The settings are the process's, so they go back only when the last thread is done."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo = _pin_settings()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_PIN = _Pin()


@contextmanager
def full_precision(device_type: str = "cpu") -> Iterator[None]:
    """Inside, float32 has all its 24 bits, and convolutions repeat, whatever the caller has set.

    TF32 keeps 11 bits and bfloat16 keeps 8, too few for the differences of scores.
    """
    import torch

    with _PIN, torch.autocast("cpu", enabled=False), torch.autocast(device_type, enabled=False):
        yield


def _pin_settings() -> ExitStack:
    """Closing the result restores them."""
    import torch

    backends: Any = torch.backends
    cudnn, mkldnn, products = backends.cudnn, backends.mkldnn, []
    with ExitStack() as undo:

        def pin(owner: object, name: str, value: object) -> None:
            if (before := getattr(owner, name)) != value:
                undo.callback(setattr, owner, name, before)
                setattr(owner, name, value)

        pin(cudnn, "deterministic", True)
        pin(cudnn, "benchmark", False)
        if hasattr(backends, "fp32_precision"):
            # Newer releases have a tree of settings, in which one that is unset reads as its
            # parent. From the root down, only those that the caller has set are touched.
            products = [(x, x.fp32_precision) for x in (backends.cuda.matmul, mkldnn.matmul)]
            # cuDNN's older switch must agree with the tree too. It cannot be read if it does not.
            with suppress(RuntimeError):
                if cudnn.allow_tf32:
                    for owner in (cudnn.conv, cudnn.rnn):  # Setting it overwrites these.
                        undo.callback(setattr, owner, "fp32_precision", owner.fp32_precision)
                    pin(cudnn, "allow_tf32", False)
            for owner in (backends, cudnn, cudnn.conv, mkldnn.conv, *dict(products)):
                pin(owner, "fp32_precision", "ieee")
        else:
            pin(cudnn, "allow_tf32", False)
        # The older switch must agree with the tree, or torch raises an error on reading it.
        if (precision := torch.get_float32_matmul_precision()) != "highest":
            for owner, value in products:  # Setting the switch overwrites these.
                undo.callback(setattr, owner, "fp32_precision", value)
            undo.callback(torch.set_float32_matmul_precision, precision)
            torch.set_float32_matmul_precision("highest")
        return undo.pop_all()
