"""The model as it is on disk now, and what it last said of the scans that are being worked on."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from monai_cylindrical.batch.segmenter import Segmenter
from monai_cylindrical.bundle_support.loading import load_segmenter
from monai_cylindrical.corrections.corrector import Corrector
from monai_cylindrical.corrections.doubt import Suggestion, suggest_slices
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prediction import Prediction
from monai_cylindrical.serving.app_folder import AppFolder
from monai_cylindrical.serving.scans import OpenScan, stamp

CACHE_BYTES = 600 * 2**20  # about four scans of 512 x 512 x 100 with eight organs


@dataclass(frozen=True, eq=False)
class CachedPrediction:
    """A scan with its prediction, ready to be corrected, and the model that made it."""

    scan: Scan
    corrector: Corrector
    suggestion: Suggestion
    model: Segmenter


class Predictions:
    """The least recently used are forgotten beyond `cache_bytes`, but never the last one."""

    def __init__(self, app: AppFolder, cache_bytes: int = CACHE_BYTES) -> None:
        self._app, self._cache_bytes = app, cache_bytes
        self._loaded: tuple[str, Segmenter] | None = None
        self._cached: OrderedDict[tuple[str, bytes], CachedPrediction] = OrderedDict()
        self._model_lock, self._cache_lock = threading.RLock(), threading.Lock()

    def has_model(self) -> bool:
        return self._app.model_path.exists()

    def model(self) -> Segmenter:
        """The same object until training, or a person, changes the bundle."""
        app = self._app
        if not self.has_model():
            raise InputError("there is no model yet: label a scan and train")
        now = stamp(app.model_path, *sorted((app.bundle / "configs").iterdir()))
        if (loaded := self._loaded) and loaded[0] == now:
            return loaded[1]
        with self._model_lock:
            if self._loaded is None or self._loaded[0] != now:
                model = load_segmenter(app.bundle, None)
                if not all(app.class_list.has_had(label, name.strip()) for label, name in model.classes.items()):
                    raise InputError(f"{app.model_path}: its classes are not the project's")
                self._loaded = now, model
            return self._loaded[1]

    def predict(self, opened: OpenScan) -> tuple[Prediction, Segmenter]:
        """Under the names that the classes have now. One scan at a time, since each takes all of the processor."""
        with self._model_lock:
            model, names = self.model(), self._app.class_list.classes
            with naming(opened.name):
                prediction = model.predict(opened.scan)
        return replace(prediction, classes={i: names.get(i, name) for i, name in prediction.classes.items()}), model

    def of(self, opened: OpenScan, *, newest: bool) -> CachedPrediction:
        """Unless the `newest` model must have made it, it may be the prediction that the user is looking at."""
        scan = opened.scan
        key = opened.key, scan.ras_from_ijk.tobytes()
        cached = self._cached.get(key)
        if cached is None or (newest and cached.model is not self.model()):
            prediction, model = self.predict(opened)
            cached = CachedPrediction(scan, Corrector(prediction, scan), suggest_slices(prediction, scan), model)
        with self._cache_lock:
            self._cached[key] = cached
            self._cached.move_to_end(key)
            while len(self._cached) > 1 and self._held_bytes() > self._cache_bytes:
                self._cached.popitem(last=False)
        return cached

    def load_early(self) -> None:
        with self._model_lock:
            if self.has_model():
                self.model()

    @contextmanager
    def starting_afresh(self) -> Iterator[None]:
        """Around a change of the model and its classes together, during which none is loaded."""
        with self._model_lock, self._cache_lock:
            self._cached.clear()
            yield

    def _held_bytes(self) -> int:
        return sum(cached.scan.voxels.nbytes + cached.corrector.nbytes for cached in self._cached.values())
