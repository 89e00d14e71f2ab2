"""From the requests of 3D Slicer and OHIF to the label maps that they expect back."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from monai_cylindrical.corrections.corrector import Corrector, Voxels
from monai_cylindrical.corrections.marks import as_voxels, painted_voxels
from monai_cylindrical.datasets.labels import label_ids, renumber
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.boxes import as_box, box_ends
from monai_cylindrical.scan import Box, Scan
from monai_cylindrical.serving.class_list import CLICK_FIELDS
from monai_cylindrical.serving.monai_label.segments import Segments, read_named
from monai_cylindrical.serving.predictions import Predictions
from monai_cylindrical.serving.scans import OpenScan
from monai_cylindrical.settings import unknown

Request = Mapping[str, Any]

_LEAST_INSIDE = 1 / 3  # of an organ that was not clicked, for a box to have been drawn around it
_STROKES = ("foreground_scribbles", "background_scribbles")


@dataclass(frozen=True, eq=False)
class Answer:
    """A label map on a scan's grid, and its numbers by name."""

    labels: np.ndarray
    names: dict[str, int]
    scan: Scan


def segment(request: Request, opened: OpenScan, predictions: Predictions, segments: Segments) -> Answer:
    labels = predictions.of(opened, newest=True).corrector.labels
    return Answer(segments.by_position(labels), segments.positions, opened.scan)


def click(request: Request, opened: OpenScan, predictions: Predictions, segments: Segments) -> Answer:
    """Every click so far comes each time: under the names of segments, or as `foreground` and `background`."""
    clicked = {name: points for name, points in request.items() if _holds_points(name, points, segments)}
    corrector, scan = predictions.of(opened, newest=not clicked).corrector, opened.scan
    marks: dict[int, np.ndarray] = {}
    for name, points in clicked.items():
        if name != "foreground":
            label, voxels = _clicked_id(name, segments), as_voxels(points, scan.voxels.shape, name)
            marks[_learnt(label, corrector, segments)] = np.vstack([marks.get(label, voxels[:0]), voxels])
    if "foreground" not in request:
        labels = corrector.apply(marks)
        if (box := _roi(request, scan)) and (organ := _organ_in(box, labels, marks)):
            labels[(labels == organ) & _outside(box, scan)] = 0
        return Answer(segments.by_position(labels), segments.positions, scan)

    inside = as_voxels(request["foreground"], scan.voxels.shape, "foreground")
    named = request.get("label")
    organ = segments.organ(named) if named else corrector.organ_at(inside if len(inside) else marks.get(0))
    marks[_learnt(organ, corrector, segments)] = inside
    return _one_organ(corrector.apply(marks), organ, marks, request, segments, scan)


def scribble(request: Request, opened: OpenScan, predictions: Predictions, segments: Segments) -> Answer:
    """The file holds strokes on and off one organ. 3D Slicer adds its other segments, with any edits by hand."""
    if not isinstance(request.get("label"), Path):
        raise InputError("expected a file of scribbles with the request")
    corrector, scan = predictions.of(opened, newest=False).corrector, opened.scan
    painted, names = read_named(request["label"], request.get("label_info"), scan)
    numbers = {name: number for number, name in names.items()}
    if not numbers.keys() & set(_STROKES):
        raise InputError(f"no segment is named {' or '.join(_STROKES)}: paint some scribbles first")
    on, off = (painted_voxels(painted == numbers.get(name, -1)) for name in _STROKES)
    named = request.get("selected_label_name")
    organ = segments.organ(named) if named else corrector.organ_at(on if len(on) else off)
    shown = renumber(painted, {number: organ * (segments.find(name) == organ) for number, name in names.items()})
    start = _under_strokes(shown, np.vstack([on, off]), scan.spacing_mm) if shown.any() else None
    strokes = {_learnt(organ, corrector, segments): on, 0: off}
    return _one_organ(
        corrector.apply(strokes=strokes, start=start, only=organ), organ, strokes, request, segments, scan
    )


def _under_strokes(shown: np.ndarray, strokes: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Strokes hide what the client's segment held beneath them. Fill that in from the nearest voxel beside them."""
    hidden = np.zeros_like(shown, bool)
    hidden[tuple(strokes.T)] = True
    steps = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    neighbours = (np.clip(strokes + step, 0, np.subtract(shown.shape, 1)) for step in steps)
    beside = np.vstack([voxels[~hidden[tuple(voxels.T)]] for voxels in neighbours])
    if len(beside):
        _, nearest = KDTree(beside * spacing_mm).query(strokes * spacing_mm)
        shown[tuple(strokes.T)] = shown[tuple(beside[nearest].T)]
    return shown


def _one_organ(
    labels: np.ndarray, organ: int, marks: Voxels, request: Request, segments: Segments, scan: Scan
) -> Answer:
    """These clients put the number 1 into whichever segment is selected."""
    mask = labels == organ
    if (box := _roi(request, scan)) and _organ_in(box, labels, marks) == organ:
        mask &= ~_outside(box, scan)
    return Answer(mask.view(np.uint8), {segments.classes[organ]: 1}, scan)


def _holds_points(name: str, value: Any, segments: Segments) -> bool:
    """Points under a name that we do not know count too, so that they are refused and not ignored."""
    if name in CLICK_FIELDS and name not in ("foreground", "background"):
        return False
    known = name == "foreground" or segments.find(name) is not None
    return bool(value) and (known or (isinstance(value, list) and isinstance(value[0], list)))


def _clicked_id(name: str, segments: Segments) -> int:
    label = segments.find(name)
    if label != segments.not_an_organ and label not in segments.classes:
        known = [*segments.classes.values(), segments.names[segments.not_an_organ]]
        raise InputError(f"clicks: {unknown('segment', name, known)}")
    return label if label in segments.classes else 0


def _learnt(label: int, corrector: Corrector, segments: Segments) -> int:
    if label and label not in corrector.classes:
        raise InputError(f"the model has not learnt {segments.classes[label]} yet: paint it, submit and train first")
    return label


def _roi(request: Request, scan: Scan) -> Box | None:
    """A region of interest comes as two indices along each axis, in either order."""
    if not (roi := request.get("roi")):
        return None
    if not isinstance(roi, list) or len(roi) != 6 or not all(isinstance(edge, int) for edge in roi):
        raise InputError(f"roi: expected six whole numbers, two for each axis, but got {roi!r}")
    corners = np.clip(np.reshape(roi, (3, 2)).T, 0, np.subtract(scan.voxels.shape, 1))
    return as_box(corners.min(axis=0), corners.max(axis=0) + 1)


def _organ_in(box: Box, labels: np.ndarray, marks: Voxels) -> int | None:
    """The organ that a box was drawn around, since 3D Slicer goes on sending it whichever segment is selected.

    It is the one that fills the box best, by its voxels inside times the share of it that they are.
    """
    (low, high), fits = box_ends(box), {}
    for label in label_ids(labels[box]):
        count = np.count_nonzero(labels[box] == label)
        share, own = count / np.count_nonzero(labels == label), marks.get(label, np.empty((0, 3)))
        if ((low <= own) & (own < high)).all() if len(own) else share >= _LEAST_INSIDE:
            fits[label] = count * share
    return max(fits, key=fits.__getitem__, default=None)


def _outside(box: Box, scan: Scan) -> np.ndarray:
    outside = np.ones(scan.voxels.shape, bool, order="F")
    outside[box] = False
    return outside
