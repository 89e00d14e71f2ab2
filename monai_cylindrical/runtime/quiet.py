"""Keeping other libraries' warnings off the terminal. What a user must know of them, our own notes say."""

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
def quiet_libraries() -> Iterator[None]:
    """Send them to the debug log while a command runs. A program that calls us in Python keeps its own settings."""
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
