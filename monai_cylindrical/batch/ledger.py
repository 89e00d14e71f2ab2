"""An output folder's memory of which files we wrote, so that no other file is ever replaced."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from monai_cylindrical.errors import InputError

_HIDDEN = ".monai-cylindrical"

Writers = Mapping[str, Callable[[Path], Sequence[str] | None]]
"""By a file's name within the output folder, a function that writes it to any path with the same ending.

It may return notes for the user.
"""


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_output(path: Path) -> bool:
    """Whether a run into any folder above this file has written a file of its name."""
    path = path.resolve()
    return any(Ledger(folder).entry("written", path.relative_to(folder).as_posix()).exists() for folder in path.parents)


class Ledger:
    """A file is ours if its checksum is among those noted for its name.

    A checksum is noted before its file appears and is never struck out. So a kill at any moment cannot make one of our
    files look like someone else's.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._staging = folder / _HIDDEN / "staging"

    def prepare(self, *, clear: bool = True) -> None:
        """Call it with the folder locked. `clear` removes what killed runs left, so no other process may be staging."""
        if clear:
            shutil.rmtree(self._staging, ignore_errors=True)
        try:
            self._staging.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.folder}: cannot be used as the output folder: {error.strerror}") from None

    def entry(self, topic: str, name: str) -> Path:
        """The hidden file that holds what is known of a name."""
        return self.folder / _HIDDEN / topic / hashlib.sha256(os.fsencode(name)).hexdigest()[:32]

    def entries(self, topic: str) -> list[Path]:
        return sorted((self.folder / _HIDDEN / topic).glob("[!.]*"))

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

    def remove(self, names: Iterable[str]) -> None:
        """Delete those of these files that are ours."""
        for name in names:
            with suppress(FileNotFoundError):  # another process of this run was quicker
                if self.owns(name):
                    (self.folder / name).unlink()

    @contextmanager
    def staging(self) -> Iterator["Stage"]:
        """A place to write files out of sight. They all move into place if the block ends without an error."""
        # Not a temporary folder of the system's: on Windows, files from one stay private to their owner.
        stage = Stage(self, self._staging / secrets.token_hex(8))
        stage.folder.mkdir()
        try:
            yield stage
            for name, path in stage.files.items():
                with _naming_output(self.folder / name):  # Windows refuses if another program has it open
                    path.replace(self.folder / name)
        finally:
            shutil.rmtree(stage.folder, ignore_errors=True)

    def publish(self, writers: Writers) -> None:
        with self.staging() as stage:
            stage.add(writers)

    def note(self, name: str, digest: str) -> None:
        """Remember that a file of this name and checksum is ours."""
        entry = self.entry("written", name)
        entry.parent.mkdir(exist_ok=True)
        with entry.open("a") as file:
            print(digest, file=file, flush=True)
            os.fsync(file.fileno())


class Stage:
    """Files that wait to move into an output folder.

    Attributes:
        files: where each waits, by its name within the output folder.
        notes: what their writers had to say.
    """

    def __init__(self, ledger: Ledger, folder: Path) -> None:
        self.ledger, self.folder = ledger, folder
        self.files: dict[str, Path] = {}
        self.notes: list[str] = []

    def add(self, writers: Writers) -> dict[str, str]:
        """Write all of these files and return their checksums, or raise and keep none of them."""
        staged = {name: self.folder / f"{secrets.token_hex(4)}-{Path(name).name[-20:]}" for name in writers}
        checksums, notes = {}, list[str]()
        try:
            for name, path in staged.items():
                with _naming_output(self.ledger.folder / name):
                    notes += writers[name](path) or ()
                    checksums[name] = checksum(path)
            self.ledger.check_free(writers)
            for name, digest in checksums.items():
                with _naming_output(self.ledger.folder / name):
                    self.ledger.note(name, digest)
                    (self.ledger.folder / name).parent.mkdir(parents=True, exist_ok=True)
        except Exception:
            for path in staged.values():  # on a full disk, the other files need the room
                path.unlink(missing_ok=True)
            raise
        self.files |= staged
        self.notes += notes
        return checksums


@contextmanager
def _naming_output(path: Path) -> Iterator[None]:
    """Let an error name the file that the user expects. For a full disk, the system names none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
