"""The model that a project serves, and those that it served before. None is ever deleted."""

import shutil
import threading
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import torch

from monai_cylindrical.errors import InputError
from monai_cylindrical.model_file.description import fingerprint
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.serving.app_folder import AppFolder
from monai_cylindrical.serving.class_list import ClassList
from monai_cylindrical.serving.scans import stamp
from monai_cylindrical.training.scored import scored_on

_ID_LENGTH = 12


class Models:
    def __init__(self, app: AppFolder) -> None:
        self._app, self._earlier, self._lock = app, app.model_path.with_name("earlier"), threading.RLock()

    def listed(self) -> list[dict[str, Any]]:
        """The newest first, each with the Dice of each class that was scored, and words for what it was scored on."""
        listed = []
        for model_id, path in self._paths().items():
            _, classes, record = _facts(path, stamp(path))
            by_name = record.get("validation", {}).get("dice_by_class", {})
            names = self._app.class_list.classes
            listed.append(
                {
                    "id": model_id,
                    "served": path == self._app.model_path,
                    "saved": datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat(timespec="seconds"),
                    "classes": [names.get(label, name) for label, name in classes.items()],
                    "dice": {names.get(i, name): by_name[name] for i, name in classes.items() if name in by_name},
                    "scored_on": scored_on(record) if by_name else "nothing",
                }
            )
        return sorted(listed, key=lambda model: (model["saved"], model["served"]), reverse=True)

    def were_trained(self) -> bool:
        return self._earlier.exists() or (self._app.began_without_model and self._app.model_path.exists())

    def class_ids(self) -> set[int]:
        """Those that any of the models finds."""
        return {label for path in self._paths().values() for label in _facts(path, stamp(path))[1]}

    def served_ids(self) -> set[int]:
        served = self._app.model_path
        return set(_facts(served, stamp(served))[1]) if served.exists() and self._id(served) else set()

    def serve(self, path: Path) -> None:
        with self._lock:
            served = self._app.model_path
            if served.exists() and self._id(served) not in map(self._id, self._earlier.glob("*.pt")):
                _copy(served, next(free for n in count(1) if not (free := self._earlier / f"model_{n}.pt").exists()))
            _copy(path, served)

    def go_back(self, model_id: str) -> None:
        with self._lock:
            if (path := self._paths().get(model_id)) is None:
                raise InputError(f"there is no model {model_id!r}")
            if path != self._app.model_path:
                self.serve(path)

    def _paths(self) -> dict[str, Path]:
        paths = [*sorted(self._earlier.glob("*.pt")), *filter(Path.exists, [self._app.model_path])]
        return {model_id: path for path in paths if (model_id := self._id(path))}

    @staticmethod
    def _id(path: Path) -> str | None:
        try:
            return _facts(path, stamp(path))[0]
        except InputError:
            return None  # a damaged file is no reason to hide the others


def under_present_names(model: ModelFile, class_list: ClassList) -> ModelFile:
    """Classes may have been renamed since it was trained."""
    classes = {label: class_list.classes.get(label, name) for label, name in model.description.classes.items()}
    new_names = {name: classes[label] for label, name in model.description.classes.items()}
    record = dict(model.record)
    if by_name := record.get("validation", {}).get("dice_by_class"):
        renamed = {new_names.get(name, name): dice for name, dice in by_name.items()}
        record["validation"] = record["validation"] | {"dice_by_class": renamed}
    description = replace(model.description, classes=classes)
    weights = {**model.weights, "fingerprint": torch.tensor(list(fingerprint(description.plain())), dtype=torch.uint8)}
    return replace(model, description=description, record=record, weights=weights)


@lru_cache(maxsize=1024)
def _facts(path: Path, file_stamp: str) -> tuple[str, dict[int, str], dict[str, Any]]:
    model = ModelFile.read(path)
    return model.digest[:_ID_LENGTH], model.description.classes, model.record


def _copy(source: Path, target: Path) -> None:
    """With the time at which it was trained."""
    with atomic_path(target) as partial:
        shutil.copy2(source, partial)
