"""One run at a time in an output folder."""

import errno
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from monai_cylindrical.errors import InputError
from monai_cylindrical.runtime.ranks import Ranks

logger = logging.getLogger(__name__)

LOCK_FILE = ".monai-cylindrical.lock"

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)  # from some network and FUSE file systems


@contextmanager
def locked(folder: Path, ranks: Ranks | None = None) -> Iterator[None]:
    """Create the folder and keep other runs out of it, or refuse at once if one is in it.

    With `ranks`, the first process holds the lock for all that `torchrun` started, so each of them must make this
    call. The operating system releases it when that process ends, even by a kill.
    """

    def acquire() -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # A soft lock is the file's mere presence, and so would outlast the run that made it.
            held.enter_context(FileLock(folder / LOCK_FILE, timeout=0, thread_local=False, fallback_to_soft=False))
        except Timeout:
            raise InputError(f"{folder}: another run is writing to it: wait, or choose another output folder") from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise InputError(f"{folder}: cannot be used as the output folder: {error.strerror}") from None
            logger.warning("note: %s: its file system has no locks, so start only one run in it at a time", folder)

    with ExitStack() as held:
        if ranks:
            ranks.on_first(acquire)
        else:
            acquire()
        yield
