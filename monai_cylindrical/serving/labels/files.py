"""One label's folder: whole versions, and the edits since the last of them. docs/monai-label.md gives the format.

Nothing in it is ever written twice. A file or a version gets its name only when it is complete.
"""

import json
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip, isal_zlib

from monai_cylindrical.classes import Classes
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.nifti import read_nifti
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.scan import Box, Scan, bounding_box

FORMAT = 1
Patches = Mapping[str, tuple[Box, np.ndarray]]
"""By layer, a box and the voxels that it now holds."""

_EDIT = ".edit.gz"
_STATE = "label.json"


@dataclass(frozen=True)
class State:
    """All of a label but its voxels. Each version and each edit holds one.

    Attributes:
        scan: the name that the scan had. The folder's name ends in the key of its content.
        axes: of the voxel indices in this state and in its file, such as "LPS".
        names: of each id that its voxels may hold.
        slices: class id, axis and index of each slice in which that class is painted whole.
        clicks: class id, or 0 for none, and voxel.
        painted: the ids that the person's own voxels have held.
        voxels: how many each class has in what is shown.
        reason: for the last change.
    """

    scan: str
    axes: str
    voxel_ml: float
    names: Classes
    revision: int = 0
    saved: str = ""
    reason: str = ""
    done: bool = False
    slices: list[list[int]] = field(default_factory=list)
    clicks: list[list[int]] = field(default_factory=list)
    painted: list[int] = field(default_factory=list)
    voxels: dict[int, int] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def is_touched(self) -> bool:
        """Whether a person has done more than look at the model's result."""
        return bool(self.done or self.painted or self.slices or self.clicks)

    @property
    def taught(self) -> set[int]:
        """The classes of which the person vouches for some voxels."""
        return set(self.voxels) & (set(self.voxels) if self.done else {*self.painted, *(c[0] for c in self.clicks)})

    @property
    def outlined(self) -> set[int]:
        """Those of them that have whole slices, so that a model can learn them from nothing."""
        return self.taught if self.done else self.taught & {label for label, _, _ in self.slices}

    def plain(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}

    @classmethod
    def of(cls, plain: dict[str, Any]) -> "State":
        if plain.pop("format") != FORMAT:
            raise InputError("it was written by a later version of monai-cylindrical")
        for name in ("names", "voxels"):
            plain[name] = {int(label): each for label, each in plain[name].items()}
        return cls(**plain)


class LabelFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def versions(self) -> list[int]:
        return self._revisions("")

    def edits(self) -> list[int]:
        """Those since the last version."""
        last = max(self.versions(), default=0)
        edits = [revision for revision in self._revisions(_EDIT) if revision > last]
        for expected, revision in enumerate(edits, start=last + 1):
            if revision != expected:
                raise InputError(f"{self.path} lacks what came before edit {revision}: move that and later ones away")
        return edits

    def revision(self) -> int:
        return max(self.versions() + self._revisions(_EDIT), default=0)

    def latest_state(self) -> State | None:
        if edits := self.edits():
            with _reading(path := self._path(edits[-1], _EDIT)), igzip.open(path) as file:
                return State.of(json.loads(file.readline())["state"])
        return self.version_state(versions[-1]) if (versions := self.versions()) else None

    def version_state(self, revision: int) -> State:
        with _reading(path := self._path(revision) / _STATE):
            return State.of(json.loads(path.read_bytes())["state"])

    def read_version(self, revision: int) -> tuple[State, Patches]:
        patches = {}
        with _reading(folder := self._path(revision)):
            for layer in json.loads((folder / _STATE).read_bytes())["layers"]:
                voxels = read_nifti(folder / f"{layer}.nii.gz").voxels
                if box := bounding_box(voxels):
                    patches[layer] = box, voxels[box].copy(order="F")
        return self.version_state(revision), patches

    def read_edit(self, revision: int) -> tuple[State, Patches]:
        patches = {}
        with _reading(path := self._path(revision, _EDIT)):
            line, _, voxels = igzip.decompress(path.read_bytes()).partition(b"\n")
            header, offset = json.loads(line), 0
            for layer, ends in header["boxes"].items():
                i, j, k = (slice(*pair) for pair in ends)
                shape = [stop - start for start, stop in ends]
                values = np.frombuffer(voxels, np.uint8, int(np.prod(shape)), offset).reshape(shape, order="F")
                patches[layer], offset = ((i, j, k), values), offset + values.size
            return State.of(header["state"]), patches

    def write_edit(self, state: State, patches: Patches) -> None:
        self._refuse_links()
        boxes = {layer: [[int(side.start), int(side.stop)] for side in box] for layer, (box, _) in patches.items()}
        with (
            atomic_path(self._path(state.revision, _EDIT)) as partial,
            partial.open("wb") as file,
            igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as stream,
        ):
            stream.write(json.dumps({"state": state.plain(), "boxes": boxes}).encode() + b"\n")
            for _, values in patches.values():
                stream.write(values.tobytes(order="F"))

    def write_version(self, state: State, shown: np.ndarray, layers: Mapping[str, np.ndarray], grid: Scan) -> None:
        """It takes the place of the edits that led to it."""
        self._refuse_links()
        partial, held = self._hidden(), {layer: voxels for layer, voxels in layers.items() if voxels.any()}
        try:
            for layer, voxels in {"label": shown, **held}.items():
                write_label_map(partial / f"{layer}.nii.gz", voxels, grid)
            with atomic_path(partial / _STATE) as file:
                file.write_text(json.dumps({"state": state.plain(), "layers": list(held)}))
            partial.rename(self._path(state.revision))
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        for revision in self._revisions(_EDIT):
            if revision <= state.revision:
                self._path(revision, _EDIT).unlink()

    def remove_version(self, revision: int) -> None:
        shutil.rmtree(self._path(revision).rename(self._hidden()), ignore_errors=True)

    def remove(self) -> None:
        self._refuse_links()
        shutil.rmtree(self.path.rename(self.path.with_name(self._hidden().name)), ignore_errors=True)

    def _hidden(self) -> Path:
        return self.path / f".{secrets.token_hex(8)}.partial"

    def _path(self, revision: int, ending: str = "") -> Path:
        return self.path / f"{revision:06}{ending}"

    def _revisions(self, ending: str) -> list[int]:
        names = [entry.name for entry in self.path.iterdir()] if self.path.is_dir() else []
        return sorted(int(found[1]) for name in names if (found := re.fullmatch(rf"(\d+){re.escape(ending)}", name)))

    def _refuse_links(self) -> None:
        for folder in (self.path.parent, self.path):
            if folder.is_symlink():
                raise InputError(f"{folder} is a link, and labels are never written through one: put a copy there")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, TypeError, isal_zlib.error) as error:  # type: ignore[misc]
        raise InputError(f"{path} cannot be read ({error}): move it away to go on from what came before it") from None
