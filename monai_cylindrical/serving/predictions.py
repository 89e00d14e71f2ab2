"""The model as it is on disk now, and what it last said of the scans that are being worked on."""

from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path

from monai_cylindrical.batch.segmenter import Segmenter
from monai_cylindrical.bundle_support.loading import load_segmenter
from monai_cylindrical.corrections.corrector import Corrector
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.discover import source_files
from monai_cylindrical.io.read import read_scan
from monai_cylindrical.scan import Scan
from monai_cylindrical.serving.project import Project

CACHE_BYTES = 600 * 2**20  # about four scans of 512 x 512 x 100 with eight organs

Stamp = tuple[object, ...]


@dataclass(frozen=True, eq=False)
class Kept:
    """A scan with its prediction, ready to be corrected, and the model that made it."""

    scan: Scan
    corrector: Corrector
    model: Segmenter


class Predictions:
    """The least recently used are forgotten beyond `cache_bytes`, but never the last one."""

    def __init__(self, project: Project, cache_bytes: int = CACHE_BYTES) -> None:
        self._project, self._cache_bytes = project, cache_bytes
        self._loaded: tuple[Stamp, Segmenter] | None = None
        self._kept: OrderedDict[Stamp, Kept] = OrderedDict()

    def has_model(self) -> bool:
        return self._project.model_path.exists()

    def model(self) -> Segmenter:
        """The same object until training, or a person, changes the bundle."""
        project = self._project
        if not self.has_model():
            raise InputError("there is no model yet: submit a label and train")
        now = stamp(project.model_path, *sorted((project.bundle / "configs").iterdir()))
        if self._loaded is None or self._loaded[0] != now:
            model = load_segmenter(project.bundle, None)
            if {label: name.strip() for label, name in model.classes.items()} != project.classes:
                raise InputError(f"{project.bundle}: its metadata does not name its model's classes")
            self._loaded = now, model
        return self._loaded[1]

    def read(self, path: Path) -> Scan:
        """A scan, unless the model would refuse it."""
        return read_scan(path, self._project.modality)

    def of(self, path: Path, *, newest: bool) -> Kept:
        """Unless the `newest` model must have made it, it may be the prediction that the user is looking at."""
        with naming(path):
            key = stamp(path, *source_files(path))
        kept = self._kept.pop(key, None)
        if kept is None or (newest and kept.model is not self.model()):
            model, scan = self.model(), kept.scan if kept else self.read(path)
            with naming(path):
                kept = Kept(scan, Corrector(model.predict(scan), scan), model)
        self._kept[key] = kept
        while len(self._kept) > 1 and self._held_bytes() > self._cache_bytes:
            self._kept.popitem(last=False)
        return kept

    def _held_bytes(self) -> int:
        return sum(kept.scan.voxels.nbytes + kept.corrector.nbytes for kept in self._kept.values())


def stamp(*paths: Path) -> Stamp:
    """It changes when one of the files does."""
    return tuple((path, (state := path.stat()).st_ino, state.st_size, state.st_mtime_ns) for path in paths)
