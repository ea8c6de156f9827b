"""The failures that dicd explains. A message gives the cause and the flag that mends it."""


class DicdError(Exception):
    """A failure with a message meant for the user."""

    exit_code = 1


class InputError(DicdError, ValueError):
    """Bad usage, or a file that cannot be read or written."""

    exit_code = 2


class FitError(DicdError, RuntimeError):
    """The input was sound, but the fit gave no graph."""
