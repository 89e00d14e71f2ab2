"""An output folder's memory of which files we wrote, so that no other file is ever replaced."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from monai_cylindrical.errors import InputError

_HIDDEN = ".monai-cylindrical"
_ABANDONED_AFTER_S = 24 * 3600

Writers = Mapping[str, Callable[[Path], None]]
"""By a file's name within the output folder, a function that writes it to any path with the same ending."""


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_output(path: Path) -> bool:
    """Whether a run into any folder above this file has written a file of its name."""
    path = path.resolve()
    return any(Ledger(folder).entry("written", path.relative_to(folder).as_posix()).exists() for folder in path.parents)


class Ledger:
    """A file is ours if its checksum is among those noted for its name.

    A checksum is noted before its file appears and is never struck out. So neither a kill at any moment nor another
    process that writes to the same folder can make one of our files look like someone else's.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._staging = folder / _HIDDEN / "staging"

    def prepare(self) -> None:
        """Create the folder, and clear away what killed runs left behind."""
        try:
            self._staging.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._staging).close()
        except OSError as error:
            raise InputError(f"{self.folder}: cannot be used as the output folder: {error.strerror}") from None
        for stage in self._staging.iterdir():
            with suppress(OSError):
                if time.time() - stage.stat().st_mtime > _ABANDONED_AFTER_S:
                    shutil.rmtree(stage)

    def entry(self, topic: str, name: str) -> Path:
        """The hidden file that holds what is known of a name."""
        return self.folder / _HIDDEN / topic / hashlib.sha256(os.fsencode(name)).hexdigest()[:32]

    def owns(self, name: str) -> bool:
        path, entry = self.folder / name, self.entry("written", name)
        return path.is_file() and not path.is_symlink() and entry.exists() and checksum(path) in entry.read_text()

    def check_free(self, names: Iterable[str]) -> None:
        """Refuse if writing any of these files would destroy something that is not ours."""
        for name in names:
            if os.path.lexists(path := self.folder / name) and not self.owns(name):
                why = "was changed after" if self.entry("written", name).exists() else "was there before"
                raise InputError(
                    f"{path} {why} monai-cylindrical wrote to this folder, and will not be overwritten: "
                    "move it, or choose another output folder"
                )

    @contextmanager
    def publishing(self, writers: Writers) -> Iterator[dict[str, str]]:
        """Write the files out of sight and yield their checksums. They all move into place when the block ends."""
        with tempfile.TemporaryDirectory(dir=self._staging) as stage:
            staged = {name: Path(stage, f"{index}-{Path(name).name[-20:]}") for index, name in enumerate(writers)}
            for name, write in writers.items():
                write(staged[name])
            self.check_free(writers)
            checksums = {name: checksum(path) for name, path in staged.items()}
            for name, digest in checksums.items():
                self._note(name, digest)
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            yield checksums
            for name, path in staged.items():
                path.replace(self.folder / name)

    def publish(self, writers: Writers) -> None:
        with self.publishing(writers):
            pass

    def _note(self, name: str, digest: str) -> None:
        entry = self.entry("written", name)
        entry.parent.mkdir(exist_ok=True)
        with entry.open("a") as file:
            print(digest, file=file, flush=True)
            os.fsync(file.fileno())
