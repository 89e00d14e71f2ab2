"""How unsure a model is of a scan, and the slices from which it would learn most."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from nibabel.orientations import io_orientation

from monai_cylindrical.corrections.overview import Overview
from monai_cylindrical.io.in_memory import AnyScan, as_scan
from monai_cylindrical.scan import Modality, Scan, bounding_box
from monai_cylindrical.segmentation.prediction import Prediction
from monai_cylindrical.settings import check_range

_ALIKE_MM = 20  # slices this close teach much the same
_THICKER = 1.5


@dataclass(frozen=True)
class Suggestion:
    """What to paint in one scan.

    Attributes:
        doubt: from 0 to 1. It is the share of Dice that the model's own probabilities expect to lose.
        axis: of the scan's voxels, which the slices lie across.
        slices: indices along it, the most useful first. There are none if the model sees no trace of any class.
        direction: R, A or S: the patient's axis that is nearest to `axis`.
        positions_mm: where the middle of each slice lies in that direction.
    """

    doubt: float
    axis: int
    slices: list[int]
    direction: str
    positions_mm: list[float]


def suggest_slices(
    prediction: Prediction, scan: AnyScan, count: int = 3, *, modality: Modality | None = "CT"
) -> Suggestion:
    """Up to `count` slices with much doubt, spread apart. Doubt far from the organ marks a look-alike."""
    check_range("count", count, 1, 10**6, whole=True)
    scan = as_scan(scan, modality)
    overview, shape = Overview.of(prediction, scan), np.array(scan.voxels.shape)
    directions = io_orientation(scan.ras_from_ijk)[:, 0].astype(int)
    axis = slice_axis(scan)
    others = tuple(other for other in range(3) if other != axis)
    shares, unseen = np.zeros(overview.labels.shape[axis]), 0
    for halves in overview.probabilities.values():
        probability = halves.astype(np.float32).clip(0, 1)
        if volume := probability.sum(dtype=float):
            shares += (probability * (1 - probability)).sum(axis=others, dtype=float) / volume
        else:
            unseen += 1
    doubt = float(shares.sum() + unseen) / len(prediction.classes)

    planes = _spread_peaks(shares, overview.block_mm[axis], count)
    slices = np.minimum(planes * overview.step[axis] + overview.step[axis] // 2, shape[axis] - 1)
    middles = np.tile((shape - 1) / 2, (len(slices), 1))
    middles[:, axis] = slices
    positions_mm = apply_affine(scan.ras_from_ijk, middles)[:, directions[axis]].round(1)
    return Suggestion(doubt, axis, slices.tolist(), "RAS"[directions[axis]], positions_mm.tolist())


def doubt_map(overview: Overview) -> np.ndarray:
    """For each block, from 0 where the model is sure of every class to 1 where one is as likely as not."""
    doubt = np.zeros_like(overview.values)
    for halves in overview.probabilities.values():
        if box := bounding_box(halves.view(np.uint16)):
            probability = halves[box].astype(np.float32)
            np.maximum(doubt[box], 4 * probability * (1 - probability), out=doubt[box])
    return doubt


def slice_axis(scan: Scan) -> int:
    """Axial, unless the scan was clearly taken in thick slices of another direction."""
    spacing_mm, directions = scan.spacing_mm, io_orientation(scan.ras_from_ijk)[:, 0]
    axial, thickest = int(np.argmax(directions)), int(np.argmax(spacing_mm))
    return thickest if spacing_mm[thickest] > _THICKER * spacing_mm[axial] else axial


def _spread_peaks(weights: np.ndarray, spacing_mm: float, count: int) -> np.ndarray:
    """Take the heaviest plane, lighten those near it, and so on."""
    weights, chosen = weights.copy(), list[int]()
    while len(chosen) < count and weights.any():
        chosen.append(int(weights.argmax()))
        weights *= 1 - np.exp(-0.5 * ((np.arange(len(weights)) - chosen[-1]) * spacing_mm / _ALIKE_MM) ** 2)
    return np.array(chosen, int)
