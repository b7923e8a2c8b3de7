"""Errors that the command line shows as a short message, with no traceback."""

from pydantic import ValidationError


class UserError(Exception):
    """Something the user can fix. The message names the cause and the fix."""


def describe_invalid(error: ValidationError, *prefix: str) -> str:
    """One line for the first value that pydantic refused."""
    problem = error.errors()[0]
    key = ".".join([*prefix, *map(str, problem["loc"])])
    reason = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        return f"{key} is not an option"
    if problem["type"] == "missing" or isinstance(problem["input"], dict | bytes):
        return f"{key}: {reason}" if key else reason
    return f"{key}={problem['input']!r}: {reason}"


class RunInterrupted(BaseException):
    """A signal stopped the run. Like KeyboardInterrupt, it passes through `except Exception`."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number
