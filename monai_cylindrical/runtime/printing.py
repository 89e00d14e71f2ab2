"""Printing users' names where the output's encoding lacks some of their letters."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def escaping_unprintable() -> Iterator[None]:
    """Let standard output escape such letters while a command runs, as standard error always does.

    On Windows, output that goes to a file or a pipe is in the system's code page, which has at most a few alphabets.
    """
    with ExitStack() as undo:
        if isinstance(sys.stdout, io.TextIOWrapper):
            undo.callback(sys.stdout.reconfigure, errors=sys.stdout.errors)
            sys.stdout.reconfigure(errors="backslashreplace")
        yield
