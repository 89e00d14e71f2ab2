"""From the requests of 3D Slicer and OHIF to the label maps that they expect back."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from monai_cylindrical.corrections.marks import as_voxels, painted_voxels
from monai_cylindrical.datasets.labels import renumber
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.grid import as_box
from monai_cylindrical.scan import Scan
from monai_cylindrical.serving.predictions import Predictions
from monai_cylindrical.serving.segments import CLICK_FIELDS, Segments, read_named
from monai_cylindrical.settings import unknown

Request = Mapping[str, Any]

REVERSED = "slices_reversed"
"""In a request: its points count the slices from the other end. `app/datastore.py` says when."""

_STROKES = ("foreground_scribbles", "background_scribbles")


@dataclass(frozen=True, eq=False)
class Answer:
    """A label map on a scan's grid, and its numbers by name."""

    labels: np.ndarray
    names: dict[str, int]
    scan: Scan


def segment(request: Request, predictions: Predictions, segments: Segments) -> Answer:
    kept = predictions.of(Path(request["image"]), newest=True)
    return Answer(segments.by_position(kept.corrector.labels), segments.positions, kept.scan)


def click(request: Request, predictions: Predictions, segments: Segments) -> Answer:
    """Every click so far comes each time: under the names of segments, or as `foreground` and `background`."""
    clicked = {name: points for name, points in request.items() if _holds_points(name, points, segments)}
    kept = predictions.of(Path(request["image"]), newest=not clicked)
    marks: dict[int, np.ndarray] = {}
    for name, points in clicked.items():
        if name != "foreground":
            label = _clicked_id(name, segments)
            voxels = _voxels(points, name, request, kept.scan)
            marks[label] = np.vstack([marks.get(label, voxels[:0]), voxels])
    if "foreground" not in request:
        labels = kept.corrector.apply(marks)
        if request.get("roi"):
            labels[(labels == segments.organ(request.get("label"))) & _outside_roi(request, kept.scan)] = 0
        return Answer(segments.by_position(labels), segments.positions, kept.scan)

    inside = _voxels(request["foreground"], "foreground", request, kept.scan)
    named = request.get("label")
    organ = segments.organ(named) if named else kept.corrector.organ_at(inside if len(inside) else marks.get(0))
    labels = kept.corrector.apply(marks | {organ: inside})
    return _one_organ(labels, organ, request, segments, kept.scan)


def scribble(request: Request, predictions: Predictions, segments: Segments) -> Answer:
    """The file holds strokes on and off one organ. 3D Slicer adds its other segments, with any edits by hand."""
    if not request.get("label") or not Path(str(request["label"])).is_file():
        raise InputError("expected a file of scribbles with the request")
    kept = predictions.of(Path(request["image"]), newest=False)
    painted, names = read_named(Path(request["label"]), request.get("label_info"), kept.scan)
    numbers = {name: number for number, name in names.items()}
    if not numbers.keys() & set(_STROKES):
        raise InputError(f"no segment is named {' or '.join(_STROKES)}: paint some scribbles first")
    on, off = (painted_voxels(painted == numbers.get(name, -1)) for name in _STROKES)
    named = request.get("selected_label_name")
    organ = segments.organ(named) if named else kept.corrector.organ_at(on if len(on) else off)
    shown = renumber(painted, {number: organ * (segments.find(name) == organ) for number, name in names.items()})
    start = _under_strokes(shown, np.vstack([on, off]), kept.scan.spacing_mm) if shown.any() else None
    labels = kept.corrector.apply(strokes={organ: on, 0: off}, start=start, only=organ)
    return _one_organ(labels, organ, request, segments, kept.scan)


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


def _one_organ(labels: np.ndarray, organ: int, request: Request, segments: Segments, scan: Scan) -> Answer:
    """These clients put the number 1 into whichever segment is selected."""
    mask = labels == organ
    if request.get("roi"):
        mask &= ~_outside_roi(request, scan)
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


def _voxels(points: Any, name: str, request: Request, scan: Scan) -> np.ndarray:
    voxels = as_voxels(points, scan.voxels.shape, name)
    if request.get(REVERSED):
        voxels[:, 2] = scan.voxels.shape[2] - 1 - voxels[:, 2]
    return voxels


def _outside_roi(request: Request, scan: Scan) -> np.ndarray:
    """A box that holds all of the selected organ: two indices along each axis, in either order."""
    roi, shape = request["roi"], scan.voxels.shape
    if not isinstance(roi, list) or len(roi) != 6 or not all(isinstance(edge, int) for edge in roi):
        raise InputError(f"roi: expected six whole numbers, two for each axis, but got {roi!r}")
    corners = _voxels(np.clip(np.reshape(roi, (3, 2)).T, 0, np.subtract(shape, 1)), "roi", request, scan)
    outside = np.ones(shape, bool, order="F")
    outside[as_box(corners.min(axis=0), corners.max(axis=0) + 1)] = False
    return outside
