"""A training run's folder: `model.pt`, and `checkpoint.pt` to resume from."""

import shutil
from itertools import count
from pathlib import Path
from typing import Any

from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.atomic import atomic_path
from monai_cylindrical.model_file.stored import load_stored, save_stored

FORMAT_VERSION = 1


class RunFolder:
    """A model that was there before is replaced only at the end, and is then kept under another name.

    Attributes:
        resumed: the checkpoint to go on from, if `resume` found one.
    """

    def __init__(self, path: str | Path, *, overwrite: bool = False, resume: bool = False) -> None:
        self.path = Path(path)
        self.model_path, self.checkpoint_path = self.path / "model.pt", self.path / "checkpoint.pt"
        self.resumed: dict[str, Any] | None = None
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: expected a folder for the model, but this is a file")
        if resume and self.checkpoint_path.exists():
            with naming(self.checkpoint_path):
                self.resumed = load_stored(self.checkpoint_path, "checkpoint", FORMAT_VERSION)
        elif not overwrite and (earlier := [path for path in (self.model_path, self.checkpoint_path) if path.exists()]):
            choices = "--resume True to go on with it, " * self.checkpoint_path.exists()
            raise InputError(
                f"{earlier[0]} is from an earlier run: pass {choices}--overwrite True to replace it,"
                " or another --output_dir"
            )
        self._in_use = self.model_path.exists() and not (self.resumed and self.resumed["owns_model"])

    def save_checkpoint(self, content: dict[str, Any]) -> None:
        header = {"kind": "checkpoint", "format_version": FORMAT_VERSION, "owns_model": not self._in_use}
        save_stored(self.checkpoint_path, header | content)

    def save_model(self, content: dict[str, Any], *, final: bool) -> None:
        if self._in_use and not final:
            return
        if self._in_use:
            free = next(path for n in count(1) if not (path := self.path / "earlier" / f"model_{n}.pt").exists())
            with atomic_path(free) as partial:
                shutil.copyfile(self.model_path, partial)
        save_stored(self.model_path, content)
        self._in_use = False
