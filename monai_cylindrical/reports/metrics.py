"""How well a label map agrees with a reference, by MONAI's metrics on the scan's own grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from monai.metrics import compute_dice, compute_hausdorff_distance, compute_surface_dice

from monai_cylindrical.classes import Classes
from monai_cylindrical.geometry.boxes import label_boxes
from monai_cylindrical.reports.shapes import number_pieces
from monai_cylindrical.scan import Box, Scan

SURFACE_TOLERANCE_MM = 2.0


@dataclass(frozen=True)
class Score:
    """One class in one scan.

    If neither map has the class, its metrics are None, so that it cannot flatter a mean. If only one has it, both
    Dice scores are 0 and the distance is the scan's diagonal, so that a miss cannot drop out of a mean.

    Attributes:
        volume_error_ml, volume_error_percent: positive if too much was found. No reference has no percentage.
        pieces_found, pieces_missed: the reference's connected pieces that the label map overlaps, and the others.
        pieces_false: the label map's pieces that overlap none of the reference.
    """

    label: int
    name: str
    dice: float | None = None
    surface_dice: float | None = None
    hausdorff95_mm: float | None = None
    volume_error_ml: float | None = None
    volume_error_percent: float | None = None
    volume_ml: float = 0.0
    reference_ml: float = 0.0
    pieces_found: int = 0
    pieces_missed: int = 0
    pieces_false: int = 0


def score(
    labels: np.ndarray,
    reference: np.ndarray,
    scan: Scan,
    classes: Classes,
    *,
    tolerance_mm: float = SURFACE_TOLERANCE_MM,
) -> list[Score]:
    """Score each class of a label map. Surface Dice counts a boundary as right within `tolerance_mm`."""
    if not labels.shape == reference.shape == scan.voxels.shape:
        raise ValueError(f"shapes differ: labels {labels.shape}, reference {reference.shape}, scan {scan.voxels.shape}")
    boxes = label_boxes(labels), label_boxes(reference)
    scores = []
    for label, name in classes.items():
        if present := [each[label] for each in boxes if label in each]:
            box = _union(present)
            scores.append(_score(label, name, labels[box] == label, reference[box] == label, scan, tolerance_mm))
        else:
            scores.append(Score(label, name))
    return scores


def _score(label: int, name: str, found: np.ndarray, true: np.ndarray, scan: Scan, tolerance_mm: float) -> Score:
    found_ml, true_ml = (int(np.count_nonzero(mask)) * scan.voxel_ml for mask in (found, true))
    if found_ml and true_ml:
        masks = (torch.from_numpy(found)[None, None], torch.from_numpy(true)[None, None])
        spacing_mm = scan.spacing_mm.tolist()
        dice = float(compute_dice(*masks, include_background=True))
        surface = float(compute_surface_dice(*masks, [tolerance_mm], include_background=True, spacing=spacing_mm))
        far_mm = float(compute_hausdorff_distance(*masks, include_background=True, percentile=95, spacing=spacing_mm))
    else:
        dice, surface, far_mm = 0.0, 0.0, float(np.linalg.norm(scan.spacing_mm * scan.voxels.shape))
    percent = 100 * (found_ml / true_ml - 1) if true_ml else None
    return Score(
        label, name, dice, surface, far_mm, found_ml - true_ml, percent, found_ml, true_ml, *_detection(found, true)
    )


def _detection(found: np.ndarray, true: np.ndarray) -> tuple[int, int, int]:
    """How many pieces of the reference were found and missed, and how many of the result are false."""
    overlap = found & true
    (true_pieces, true_count), (found_pieces, found_count) = number_pieces(true), number_pieces(found)
    hit, hitting = (len(np.unique(pieces[overlap])) for pieces in (true_pieces, found_pieces))
    return hit, true_count - hit, found_count - hitting


def _union(boxes: Sequence[Box]) -> tuple[slice, ...]:
    return tuple(slice(min(s.start for s in axis), max(s.stop for s in axis)) for axis in zip(*boxes, strict=True))
