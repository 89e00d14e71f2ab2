"""A training run's folder: `model.pt`, and `checkpoint.pt` to resume from."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.model_file.migration import FORMAT_VERSION
from monai_cylindrical.model_file.stored import load_stored, save_stored
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.runtime.lock import LOCK_FILE, locked
from monai_cylindrical.runtime.ranks import Ranks


class RunFolder:
    """A model that was there before is replaced only at the end, and is then kept under another name.

    Attributes:
        resumed, resumed_model: the checkpoint to go on from, if `resume` found one, and its model.
    """

    def __init__(self, path: str | Path, ranks: Ranks, *, overwrite: bool = False, resume: bool = False) -> None:
        self.path, self._ranks = Path(path), ranks
        self.model_path, self.checkpoint_path = self.path / "model.pt", self.path / "checkpoint.pt"
        # While it exists, the checkpoint is of a run that another was told to replace.
        self._replacing = self.path / ".replacing"
        self.resumed: dict[str, Any] | None = None
        self.resumed_model: ModelFile | None = None
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: expected a folder for the model, but this is a file")
        if ranks.on_first((self.path / LOCK_FILE).exists):
            with locked(self.path, ranks):
                pass  # a busy folder is refused before any scan is read
        self._as_found = self._state()
        overwrite = overwrite or (resume and self._replacing.exists())
        if resume and self.checkpoint_path.exists() and not self._replacing.exists():
            with naming(self.checkpoint_path):
                self.resumed = load_stored(self.checkpoint_path, "checkpoint")
                self.resumed_model = ModelFile.from_content(self.resumed["current"])
        elif not overwrite and (earlier := [path for path in (self.model_path, self.checkpoint_path) if path.exists()]):
            choices = "--resume True to go on with it, " * self.checkpoint_path.exists()
            raise InputError(
                f"{earlier[0]} is from an earlier run: pass {choices}--overwrite True to replace it,"
                " or another --output_dir"
            )
        self._in_use = self.model_path.exists() and not (self.resumed and self.resumed["owns_model"])

    def check_resumed(self, key: str, value: object, otherwise: str) -> None:
        """Refuse to go on with another value than the checkpoint's record has. `otherwise` may show that one."""
        if self.resumed_model and (before := self.resumed_model.record.get(key, value)) != value:
            raise InputError(f"{self.checkpoint_path}: that run had {otherwise.format(before)}")

    @contextmanager
    def replacing(self) -> Iterator[None]:
        """Around the reading of the scans. If the run is stopped from here on, `resume` starts it again.

        If it is refused, the earlier run's checkpoint counts as before.
        """
        marks = not self.resumed and self.checkpoint_path.exists() and not self._replacing.exists()
        if marks := marks and self._ranks.rank == 0:
            self._replacing.touch()
        try:
            yield
        except Exception:
            if marks:
                self._replacing.unlink(missing_ok=True)
            raise

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keep other runs out, and refuse if one has written here since this one looked."""

        def check_unchanged() -> None:
            if self._state() != self._as_found:
                raise InputError(f"{self.path}: another run has just written to it: choose another --output_dir")

        with locked(self.path, self._ranks):
            self._ranks.on_first(check_unchanged)
            yield

    def save_checkpoint(self, content: dict[str, Any]) -> None:
        header = {"kind": "checkpoint", "format_version": FORMAT_VERSION, "owns_model": not self._in_use}
        save_stored(self.checkpoint_path, header | content)
        self._replacing.unlink(missing_ok=True)

    def save_model(self, content: dict[str, Any], *, final: bool) -> None:
        if self._in_use and not final:
            return
        if self._in_use:
            free = next(path for n in count(1) if not (path := self.path / "earlier" / f"model_{n}.pt").exists())
            with atomic_path(free) as partial:
                shutil.copyfile(self.model_path, partial)
        save_stored(self.model_path, content)
        self._in_use = False

    def _state(self) -> list[tuple[int, int] | None]:
        stats = (path.stat() if path.exists() else None for path in (self.model_path, self.checkpoint_path))
        return [stat and (stat.st_ino, stat.st_mtime_ns) for stat in stats]
