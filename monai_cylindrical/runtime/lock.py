"""One run at a time in an output folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from monai_cylindrical.errors import InputError
from monai_cylindrical.runtime.ranks import Ranks

LOCK_FILE = ".monai-cylindrical.lock"


@contextmanager
def locked(folder: Path, ranks: Ranks) -> Iterator[None]:
    """Create the folder and keep other runs out of it, or refuse at once if one is in it.

    The first process holds the lock for all that `torchrun` started, so each of them must make this call. The
    operating system releases it when that process ends, even by a kill.
    """

    def acquire() -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(folder / LOCK_FILE, timeout=0, thread_local=False))
        except Timeout:
            raise InputError(f"{folder}: another run is writing to it: wait, or choose another output folder") from None
        except OSError as error:
            raise InputError(f"{folder}: cannot be used as the output folder: {error.strerror}") from None

    with ExitStack() as held:
        ranks.on_first(acquire)
        yield
