"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: Path | str) -> Iterator[Path]:
    """Yield a hidden path beside `path` to write to. It replaces `path` only if the block ends without an error.

    Missing folders are created. A killed process may leave the hidden file, whose name ends in `.partial`.

    Raises:
        OSError: with `path` as its file name. The system names no file for a full disk.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        yield partial
        # Without this, a power cut could keep the new name and lose the contents.
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        # pydicom, for one, raises a copy without the number and leaves the system's error as its cause.
        cause = error
        while not cause.errno and isinstance(cause.__cause__, OSError):
            cause = cause.__cause__
        if cause.errno and str(cause.filename or partial) == str(partial):
            raise OSError(cause.errno, cause.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)
