"""A tidy terminal while a command runs: users' names always print, and other libraries' warnings do not."""

import io
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

logger = logging.getLogger(__name__)

_PRINTING_LOGGERS = ("nibabel.global",)  # these come with a handler of their own
_DICOM_LOGGERS = ("pydicom", "highdicom")  # these remark on each value that breaks the standard


@contextmanager
def escaping_unprintable() -> Iterator[None]:
    """Let standard output escape the letters that its encoding lacks, as standard error always does.

    On Windows, output that goes to a file or a pipe is in the system's code page, which has at most a few alphabets.
    """
    with ExitStack() as undo:
        if isinstance(sys.stdout, io.TextIOWrapper):
            undo.callback(sys.stdout.reconfigure, errors=sys.stdout.errors)
            sys.stdout.reconfigure(errors="backslashreplace")
        yield


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Send their warnings to the debug log, and then restore the caller's settings. Our own notes say what matters."""
    with warnings.catch_warnings(), ExitStack() as undo:
        warnings.showwarning = _log_warning
        unhandled = logging.StreamHandler(sys.stderr)
        unhandled.addFilter(_log_record)
        undo.callback(setattr, logging, "lastResort", logging.lastResort)
        logging.lastResort = unhandled
        for library in map(logging.getLogger, _PRINTING_LOGGERS):
            library.addFilter(_log_record)
            undo.callback(library.removeFilter, _log_record)
        for library in map(logging.getLogger, _DICOM_LOGGERS):  # a bundle's logging.conf would print them
            undo.callback(setattr, library, "propagate", library.propagate)
            library.propagate = False
        yield


def _log_warning(message: Warning | str, category: type[Warning], filename: str, *_: Any, **__: Any) -> None:
    logger.debug("%s in %s: %s", category.__name__, filename, message)


def _log_record(record: logging.LogRecord) -> bool:
    """A filter that lets only errors pass."""
    if record.levelno < logging.ERROR:
        logger.debug("%s: %s", record.name, record.getMessage())
    return record.levelno >= logging.ERROR
