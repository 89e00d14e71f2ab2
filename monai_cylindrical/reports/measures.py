"""What is measured of each class in a label map, and the flags that ask for a second look."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from nibabel.affines import apply_affine

from monai_cylindrical.classes import Classes
from monai_cylindrical.datasets.sides import wrong_sides
from monai_cylindrical.geometry.boxes import as_box, box_ends, label_boxes
from monai_cylindrical.reports.coverage import Coverage
from monai_cylindrical.reports.shapes import box_start, diameters_mm, number_pieces
from monai_cylindrical.scan import Box, Scan
from monai_cylindrical.segmentation.prediction import Prediction, Region, doubt

ABSENT, CUT_OFF, GAP, UNCERTAIN = "absent", "cut off by the scan's edge", "crosses a gap in the slices", "uncertain"

_VALUES = ("mean_hu", "median_hu", "sd_hu")
_LEAST_EXPECTED_DICE = 0.6
_MOST_LEFT_OUT = 0.25  # more than this may be the rest of a divided organ, or the true one
_SPECK_ML, _SPECK_SHARE = 0.1, 0.01  # of the largest piece: a piece below both is a speck at a ragged outline


@dataclass(frozen=True)
class PieceMeasures:
    """One connected piece of a class, such as one lesion. Its centre is in the scan's RAS millimetres."""

    volume_ml: float
    axial_diameter_mm: float
    longest_diameter_mm: float
    centre_r_mm: float
    centre_a_mm: float
    centre_s_mm: float
    mean_hu: float | None = None
    median_hu: float | None = None
    sd_hu: float | None = None


@dataclass(frozen=True)
class Measures:
    """One class in one scan. What cannot be measured of an absent class is None, and so are Hounsfield units in MR.

    Attributes:
        longest_diameter_mm, axial_diameter_mm: the greatest of any one piece.
        doubt, expected_dice: None for a class that no model outlined.
        open_ended: it is cut off only as it is in any scan, like the aorta, and so is not flagged for that.
        pieces: the largest first.
        causes: by flag, why it was raised.
    """

    label: int
    name: str
    volume_ml: float = 0.0
    mean_hu: float | None = None
    longest_diameter_mm: float | None = None
    doubt: float | None = None
    absent: bool = False
    cut_off: bool = False
    uncertain: bool = False
    crosses_gap: bool = False
    open_ended: bool = False
    expected_dice: float | None = None
    median_hu: float | None = None
    sd_hu: float | None = None
    axial_diameter_mm: float | None = None
    pieces: tuple[PieceMeasures, ...] = ()
    causes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_plain(cls, fields: dict[str, Any]) -> "Measures":
        """The reverse of `dataclasses.asdict`."""
        return replace(cls(**fields), pieces=tuple(PieceMeasures(**piece) for piece in fields.get("pieces", ())))

    @property
    def is_in_pieces(self) -> bool:
        """Whether it has a second piece that is more than a speck."""
        volumes_ml = [piece.volume_ml for piece in self.pieces]
        return len(volumes_ml) > 1 and volumes_ml[1] >= min(_SPECK_ML, _SPECK_SHARE * volumes_ml[0])

    @property
    def flags(self) -> list[str]:
        cut_off = self.cut_off and not self.open_ended
        raised = {ABSENT: self.absent, CUT_OFF: cut_off, GAP: self.crosses_gap, UNCERTAIN: self.uncertain}
        return [flag for flag, is_raised in raised.items() if is_raised]


def measure(prediction: Prediction, scan: Scan) -> list[Measures]:
    """Measure every class of the model, found or not."""
    boxes = {label: region.box for label, region in prediction.regions.items()}
    wrong = wrong_sides(scan, prediction.labels, prediction.classes, boxes)
    coverage, measured = Coverage(scan, prediction.seen), []
    for label, name in prediction.classes.items():
        region = prediction.regions.get(label)
        if region is None or not (mask := prediction.labels[region.box] == label).any():
            measured.append(Measures(label, name, absent=True))
        else:
            on_wrong_side = any(label in ids for ids in wrong)
            measured.append(
                _flagged(_sizes(label, name, mask, region.box, scan), mask, region, coverage, on_wrong_side)
            )
    return measured


def as_prediction(labels: np.ndarray, classes: Classes) -> Prediction:
    """A label map that no model of ours made, for the writers and `measure_labels`. Each voxel counts as certain."""
    regions = {label: Region(box, labels[box] == label) for label, box in label_boxes(labels).items()}
    return Prediction(labels, classes, regions)


def measure_labels(labelled: Prediction, scan: Scan) -> list[Measures]:
    """`measure` for the result of `as_prediction`, which has no doubt to speak of."""
    return [replace(each, doubt=None) for each in measure(labelled, scan)]


def _sizes(label: int, name: str, mask: np.ndarray, box: Box, scan: Scan) -> Measures:
    numbered, count = number_pieces(mask)
    if count == 1:
        pieces = [_piece(mask, box, scan)]
    else:
        parts = label_boxes(numbered, count).items()
        pieces = [
            _piece(numbered[part] == number, as_box(*box_ends(part) + box_start(box)), scan) for number, part in parts
        ]
    values = _values(mask, box, scan) if count > 1 else {key: getattr(pieces[0], key) for key in _VALUES}
    return Measures(
        label,
        name,
        volume_ml=round(int(np.count_nonzero(mask)) * scan.voxel_ml, 3),
        longest_diameter_mm=max(piece.longest_diameter_mm for piece in pieces),
        axial_diameter_mm=max(piece.axial_diameter_mm for piece in pieces),
        pieces=tuple(sorted(pieces, key=lambda piece: -piece.volume_ml)),
        **values,
    )


def _piece(mask: np.ndarray, box: Box, scan: Scan) -> PieceMeasures:
    plane = mask.sum(axis=2, dtype=np.int32)
    counts = plane.sum(axis=1), plane.sum(axis=0), [np.count_nonzero(one) for one in np.moveaxis(mask, 2, 0)]
    centre_ijk = box_start(box) + [np.average(np.arange(len(each)), weights=each) for each in counts]
    longest_mm, axial_mm = diameters_mm(mask, scan.ras_from_ijk)
    lengths_mm = (
        round(float(each), 1) for each in (axial_mm, longest_mm, *apply_affine(scan.ras_from_ijk, centre_ijk))
    )
    return PieceMeasures(round(int(plane.sum()) * scan.voxel_ml, 3), *lengths_mm, **_values(mask, box, scan))


def _values(mask: np.ndarray, box: Box, scan: Scan) -> dict[str, Any]:
    """Of the voxels that were measured."""
    if scan.unmeasured is not None:
        mask = mask & ~scan.unmeasured[box]
    if scan.modality == "MR" or not mask.any():
        return {}
    stored = scan.voxels[box].T[mask.T] if mask.flags.f_contiguous else scan.voxels[box][mask]
    mean, median = (float(each) * scan.slope + scan.intercept for each in (stored.mean(dtype=float), np.median(stored)))
    deviation = float(stored.std(dtype=float)) * abs(scan.slope)
    return {key: round(float(value), 1) for key, value in zip(_VALUES, (mean, median, deviation), strict=True)}


def _flagged(sizes: Measures, mask: np.ndarray, region: Region, coverage: Coverage, on_wrong_side: bool) -> Measures:
    score = round(doubt(region.probability, mask), 4)
    expected = None if region.error_per_doubt is None else round(max(1 - region.error_per_doubt * score, 0), 3)
    reasons = {
        f"its expected Dice is only {expected}": expected is not None and expected < _LEAST_EXPECTED_DICE,
        "it lies on the wrong side for its name": on_wrong_side,
        "it lies far from its usual place among the other organs": region.misplaced,
        f"a look-alike of {region.left_out:.0%} of its size was left out": region.left_out > _MOST_LEFT_OUT,
        f"its doubt of {score:.2f} is above this class's limit of {region.doubt_limit:.2f}": score > region.doubt_limit,
    }
    cut, open_ended = coverage.cut(mask, region.box, sizes.name)
    causes = {
        CUT_OFF: None if open_ended else cut,
        GAP: coverage.gap(mask, region.box),
        UNCERTAIN: "; ".join(reason for reason, holds in reasons.items() if holds),
    }
    return replace(
        sizes,
        doubt=score,
        expected_dice=expected,
        cut_off=bool(cut),
        open_ended=open_ended,
        crosses_gap=bool(causes[GAP]),
        uncertain=bool(causes[UNCERTAIN]),
        causes={flag: cause for flag, cause in causes.items() if cause},
    )
