"""The one error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file or setting that cannot be used. The message names it and says why, in one line for each problem."""


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """End the program with the message alone and status 1.

    `monai.bundle` buries any exception but `SystemExit` under a long traceback, so the bundle's entry points use
    this as well as the command line. It also works as a decorator.
    """
    try:
        yield
    except (InputError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
