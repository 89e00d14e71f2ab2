"""A project's classes, which can be added and renamed while it runs."""

import json
import threading
from collections.abc import Mapping
from pathlib import Path

from monai_cylindrical.classes import UNLABELLED, Classes, class_id
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.runtime.atomic import atomic_path

NOT_AN_ORGAN = "not an organ"  # 3D Slicer drops a segment named "background" when it submits
IGNORE = "ignore"
CLICK_FIELDS = ("image", "model", "label", "foreground", "background", "roi", "session", "description", "slice")
"""A request from 3D Slicer holds each organ's clicks under its name, beside these."""
_LONGEST_NAME = 100


def check_name(name: str) -> str:
    name = name.strip()
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise InputError(f"a class needs a name of 1 to {_LONGEST_NAME} characters on one line, but got {name!r}")
    if class_id(name, dict(enumerate((NOT_AN_ORGAN, IGNORE, *CLICK_FIELDS)))) is not None:
        raise InputError(f"a class cannot be named {name!r}, which has another meaning in MONAI Label")
    return name


class ClassList:
    """It remembers each name that an id has had, since stored labels and models still use those. No id is used twice.

    Args:
        first: the classes until the file exists.
        ignore, not_an_organ: ids that were asked for.

    Attributes:
        not_an_organ: the id of what was painted or clicked as background.
    """

    def __init__(self, path: Path, first: Classes, ignore: int | None = None, not_an_organ: int | None = None) -> None:
        self._path, self._lock, self.ignore = path, threading.Lock(), ignore
        self.classes, self._former = first, list[tuple[int, str]]()
        if path.exists():
            with naming(path):
                try:
                    stored = json.loads(path.read_bytes())
                    self.classes = {int(label): name for label, name in stored["classes"].items()}
                    self._former = [(label, name) for label, name in stored["former"]]
                except (ValueError, KeyError, TypeError) as error:
                    raise InputError(f"not a list of classes: {error}") from None
        if taken := {ignore, not_an_organ} & set(self.classes):
            raise InputError(f"the id {taken.pop()} is a class's: choose another for sparse labels")
        self.not_an_organ = not_an_organ or max(set(range(1, UNLABELLED)) - {*self.classes, ignore})

    @property
    def names(self) -> Classes:
        """Of all that a person can paint: the classes, and then what marks other things."""
        return self.classes | {self.not_an_organ: NOT_AN_ORGAN} | ({self.ignore: IGNORE} if self.ignore else {})

    def add(self, name: str) -> int:
        with self._lock:
            used = {*self.names, *dict(self._former)}
            if (label := min(set(range(1, UNLABELLED)) - used, default=None)) is None:
                raise InputError("there is no room for another class")
            self._save(self.classes | {label: self._free(name, label)})
            return label

    def rename(self, label: int, name: str) -> None:
        with self._lock:
            self._save(self.classes | {self.checked(label): self._free(name, label)})

    def remove(self, label: int) -> None:
        with self._lock:
            self._save({other: name for other, name in self.classes.items() if other != self.checked(label)})

    def reset(self, classes: Classes) -> None:
        """For a project that has no label yet."""
        with self._lock:
            self._write(classes, [])

    def checked(self, label: int) -> int:
        if label not in self.classes:
            raise InputError(f"no class has the id {label}")
        return label

    def has_had(self, label: int, name: str) -> bool:
        return self.classes.get(label) == name or (label, name) in self._former

    def find(self, name: str) -> int | None:
        """The id that a name means now, or else meant last."""
        former = (label for label, old in reversed(self._former) if old == name and label in self.classes)
        return class_id(name, self.names) or next(former, None)

    def ids_for(self, names: Mapping[int, str]) -> dict[int, int]:
        """For the ids of a stored label, the project's own. Those of other classes are left out."""
        ids = {label: label if self.has_had(label, name) else self.find(name) for label, name in names.items()}
        return {label: own for label, own in ids.items() if own is not None and own in self.names}

    def _free(self, name: str, label: int) -> str:
        if class_id(name := check_name(name), {other: own for other, own in self.classes.items() if other != label}):
            raise InputError(f"there is a class named {name!r} already")
        return name

    def _save(self, classes: Classes) -> None:
        self._write(classes, self._former + [pair for pair in self.classes.items() if pair not in classes.items()])

    def _write(self, classes: Classes, former: list[tuple[int, str]]) -> None:
        classes = dict(sorted(classes.items()))
        with atomic_path(self._path) as partial:
            partial.write_text(json.dumps({"classes": classes, "former": former}, indent=2) + "\n")
        self.classes, self._former = classes, former
