"""Between a client's segments and the model's classes.

Clients number segments by their positions in a list, and users reorder and delete them. So a number that comes from
a client means nothing without the name beside it, and a number that goes to one is a position.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from monai_cylindrical.datasets.labels import label_ids, read_labels, renumber
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.nrrd import segment_names
from monai_cylindrical.io.read import read_stored
from monai_cylindrical.io.write import is_sheared
from monai_cylindrical.scan import Scan
from monai_cylindrical.serving.class_list import ClassList
from monai_cylindrical.serving.labels.axes import axes_of
from monai_cylindrical.settings import unknown

RAW = ".raw"  # the suffix of a label that is bare voxels in the scan's order, as OHIF sends it


class Segments:
    """The segments that a client is told to make: one for each class, and then those that mark other things.

    Attributes:
        names: by the id that a stored label has for them, in the order in which clients list them.
    """

    def __init__(self, class_list: ClassList) -> None:
        self._class_list, self.not_an_organ = class_list, class_list.not_an_organ
        self.classes, self.names = class_list.classes, class_list.names
        self._ids_are_positions = max(self.classes, default=0) == len(self.classes)

    @property
    def positions(self) -> dict[str, int]:
        """What each class's voxels hold in a result."""
        return {name: position for position, name in enumerate(self.classes.values(), start=1)}

    def by_position(self, labels: np.ndarray) -> np.ndarray:
        """A label map of class ids as a result."""
        positions = {label: position for position, label in enumerate(self.classes, start=1)}
        return labels if self._ids_are_positions else renumber(labels, positions)

    def find(self, name: object) -> int | None:
        """The id that a name means, so that `kidney_left` finds 'Left kidney'."""
        return self.not_an_organ if name == "background" else self._class_list.find(str(name))

    def organ(self, name: object) -> int:
        """The id of the class that a name means."""
        if (label := self.find(name)) not in self.classes:
            raise InputError(unknown("organ", name, list(self.classes.values())))
        return label

    def read(self, path: Path, label_info: Any, scan: Scan) -> np.ndarray:
        """A label file in our ids, on the scan's grid. It needs no names where ids and positions are the same."""
        if not label_info and not segment_names(path):
            if not self._ids_are_positions:
                example = [{"name": name, "id": position} for name, position in self.positions.items()]
                raise InputError(f"its numbers could be ids or positions, so send a label_info such as {example}")
            return read_numbers(path, self.names, scan)
        labels, names = read_named(path, label_info, scan)
        ids = {number: self.find(names[number]) for number in label_ids(labels)}
        if strangers := [names[number] for number, label in ids.items() if label is None]:
            raise InputError(f"{unknown('segment', strangers[0], list(self.names.values()))} (rename it or delete it)")
        return renumber(labels, {number: label for number, label in ids.items() if label})


def read_named(path: Path, label_info: Any, scan: Scan) -> tuple[np.ndarray, dict[int, str]]:
    """A label file on the scan's grid, and the name of each number in it."""
    names = dict(enumerate(segment_names(path), start=1)) or _names_by_number(label_info)
    return read_numbers(path, names, scan), names


def read_numbers(path: Path, names: Mapping[int, str], scan: Scan) -> np.ndarray:
    """A label file on the scan's grid. It may hold only the numbers that have names."""
    if path.suffix != RAW:
        return read_labels(path, _as_saved_in(path, scan), dict(names))
    width, left_over = divmod(path.stat().st_size, scan.voxels.size)
    if left_over or width not in (1, 2):
        raise InputError(f"{path}: expected one or two bytes for each of the scan's {scan.voxels.size:,} voxels")
    numbers = np.fromfile(path, f"<u{width}").reshape(scan.voxels.shape, order="F")
    if numbers.max() > 255 or not label_ids(labels := numbers.astype(np.uint8)) <= set(names):
        raise InputError(f"{path}: it holds a number that label_info does not name")
    return labels


def _as_saved_in(path: Path, scan: Scan) -> Scan:
    """3D Slicer's NIfTI files cannot hold a gantry tilt: it saves a tilted scan's label with the axes set square."""
    if is_sheared(scan):
        with naming(path):
            label = read_stored(path)
        if is_on_grid(label, scan):
            return replace(scan, ras_from_ijk=label.ras_from_ijk)
    return scan


def is_on_grid(label: Scan, scan: Scan) -> bool:
    """Whether it has the scan's shape, first voxel and axis order."""
    ours, theirs = scan.ras_from_ijk, label.ras_from_ijk
    same_axes = label.voxels.shape == scan.voxels.shape and axes_of(theirs) == axes_of(ours)
    return same_axes and np.allclose(theirs[:3, 3], ours[:3, 3], atol=0.01)


def _names_by_number(label_info: Any) -> dict[int, str]:
    """OHIF gives a segment's number as `segmentIndex`, and others as `id`.

    3D Slicer's `idx` is not the number: it also counts the segments that were left out of the file.
    """
    entries = label_info if isinstance(label_info, Sequence) else []
    if not entries or not all(isinstance(entry, Mapping) and "name" in entry for entry in entries):
        raise InputError('label_info: expected a list such as [{"name": "liver", "id": 1}]')
    numbers = [entry.get("segmentIndex", entry.get("id", place)) for place, entry in enumerate(entries, start=1)]
    if not all(isinstance(number, int) and 0 < number < 256 for number in numbers) or len(set(numbers)) < len(numbers):
        raise InputError(f"label_info: expected a number of its own from 1 to 255 for each segment, but got {numbers}")
    places = [entry.get("idx") for entry in entries if "idx" in entry]
    if not all(isinstance(place, int) for place in places) or places != sorted(places):
        raise InputError("label_info: segments with an idx are numbered by their order in the list; use id instead")
    return {number: str(entry["name"]) for number, entry in zip(numbers, entries, strict=True)}
