"""Whether classes named left and right lie on those sides of the patient."""

from collections.abc import Mapping

import numpy as np
from nibabel.affines import apply_affine

from monai_cylindrical.classes import Classes, split_side, twins
from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Box, Scan, bounding_box

Findings = dict[tuple[int, ...], str]
"""What is wrong, by the ids concerned."""

_SAMPLES = 2000
_MARGIN_MM = 40  # how far past the midline a structure without a twin must lie to count as misplaced
_MIN_BODY_WIDTH_MM = 200  # less than this in view says nothing of where the midline is
_WHOLE_BODY_WIDTH_MM = 260  # this much in view says enough, even if the scan was cropped to the skin or has arms in it
_SMALLEST_PART = 0.1  # of a class, for it to count as a second organ and not as a slip of the brush
_PART_MARGIN_MM = 20  # how far from the midline each of two such parts must lie
_PARTS_APART_MM = 80  # or from each other, where the midline is not known


def check_sides(scan: Scan, labels: np.ndarray, classes: Classes) -> None:
    """Refuse a label map with a class on the wrong side for its name, or on both sides."""
    boxes = dict.fromkeys(classes, box) if (box := bounding_box(labels)) else {}
    places_mm = _places_mm(scan, labels, classes, boxes)
    for label, right_mm in places_mm.items():
        if _on_both_sides(scan, right_mm):
            raise InputError(f"{classes[label]!r} ({label}) lies on both sides of the patient, in two separate parts")
    if wrong := "; ".join(_misplaced(scan, classes, places_mm).values()):
        raise InputError(f"left and right are on the wrong sides, or the ids are of other classes: {wrong}")


def wrong_sides(scan: Scan, labels: np.ndarray, classes: Classes, boxes: Mapping[int, Box]) -> Findings:
    """Compare each left structure with its right twin, or with the body's midline where the twin is absent.

    `boxes` holds each class that is present.
    """
    return _misplaced(scan, classes, _places_mm(scan, labels, classes, boxes))


def _places_mm(scan: Scan, labels: np.ndarray, classes: Classes, boxes: Mapping[int, Box]) -> dict[int, np.ndarray]:
    """For each class with a side in its name, how far to the patient's right a sample of its voxels lies."""
    places_mm = {}
    for label, box in boxes.items():
        if split_side(classes[label])[1] and len(where := np.flatnonzero(label == labels[box].T)):
            kji = np.unravel_index(np.random.default_rng(0).choice(where, _SAMPLES), labels[box].T.shape)
            ijk = np.column_stack(kji[::-1]) + [axis.start or 0 for axis in box]
            places_mm[label] = apply_affine(scan.ras_from_ijk, ijk)[:, 0]
    return places_mm


def _misplaced(scan: Scan, classes: Classes, places_mm: Mapping[int, np.ndarray]) -> Findings:
    right_mm = {label: float(each.mean()) for label, each in places_mm.items()}
    pairs = [(left, right) for left, right in twins(classes) if left in right_mm and right in right_mm]
    wrong: Findings = {}
    for left, right in pairs:
        if (past_mm := right_mm[left] - right_mm[right]) > 0:
            where = f"{past_mm:.0f} mm to the patient's right of {classes[right]!r} ({right})"
            wrong[left, right] = f"{classes[left]!r} ({left}) lies {where}"
    single = sorted(set(right_mm).difference(*pairs))
    if single and (midline_mm := _midline_mm(scan)) is not None:
        for label in single:
            past_mm = (right_mm[label] - midline_mm) * (1 if split_side(classes[label])[1] == "left" else -1)
            if past_mm > _MARGIN_MM:
                wrong[label,] = f"{classes[label]!r} ({label}) lies {past_mm:.0f} mm to the other side of the midline"
    return wrong


def _on_both_sides(scan: Scan, right_mm: np.ndarray) -> bool:
    """Whether a class is in two parts, one left and one right, with next to nothing between them."""
    cut_mm = np.quantile(right_mm, [_SMALLEST_PART / 2, 1 - _SMALLEST_PART / 2]).mean()
    parts = [right_mm[right_mm < cut_mm], right_mm[right_mm >= cut_mm]]
    if min(map(len, parts)) < _SMALLEST_PART * len(right_mm):
        return False
    low_mm, high_mm = (part.mean() for part in parts)
    if np.mean(np.abs(right_mm - cut_mm) < (high_mm - low_mm) / 10) > 0.08:  # one piece has 0.1 or more here
        return False
    if (midline_mm := _midline_mm(scan)) is None:
        return bool(high_mm - low_mm > _PARTS_APART_MM)
    return bool(low_mm + _PART_MARGIN_MM < midline_mm < high_mm - _PART_MARGIN_MM)


def _midline_mm(scan: Scan) -> float | None:
    """The middle of the body from left to right, if the scan shows most of its width or both flanks."""
    steps = np.maximum(1, np.array(scan.voxels.shape) // 64)
    values = scan.hounsfield(tuple(slice(None, None, step) for step in steps))
    right_mm = (np.indices(values.shape).T * steps @ scan.ras_from_ijk[0, :3]).T + scan.ras_from_ijk[0, 3]
    darkest, brightest = np.quantile(values, [0.01, 0.99])
    # In CT, a threshold that a soft-tissue window keeps. MR has no fixed scale, but its air is nearly black.
    in_body = right_mm[values > (darkest + 0.05 * (brightest - darkest) if scan.modality == "MR" else -50)]
    if not in_body.size or np.ptp(in_body) < _MIN_BODY_WIDTH_MM:
        return None
    if np.ptp(in_body) >= _WHOLE_BODY_WIDTH_MM:
        return float(in_body.mean())
    bands = np.linspace(right_mm.min(), right_mm.max(), 17)
    body, everything = (np.histogram(values, bands)[0] for values in (in_body, right_mm))
    filled = body / np.maximum(everything, 1)
    return None if max(filled[0], filled[-1]) > 0.5 * filled.max() else float(in_body.mean())
