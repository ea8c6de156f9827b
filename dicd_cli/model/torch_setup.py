"""Loading torch, which not every platform has."""

import platform

from dicd_cli.errors import InputError

OLDEST_TORCH = "2.4"  # as in pyproject.toml, which does not hold for Intel Macs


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
        return f"{fault}. No torch {OLDEST_TORCH} or later is built for Intel Macs."
    return f"{fault}. Install it with: pip install 'torch>={OLDEST_TORCH}'"


def require_torch(user: str) -> None:
    """`user` is what needs it, as the subject of a sentence."""
    if cause := why_no_torch():
        raise InputError(f"{user} needs torch, {cause}")
