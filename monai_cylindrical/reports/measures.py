"""What is measured of each class in a result, and the flags that ask for a second look."""

from dataclasses import dataclass, replace

import numpy as np

from monai_cylindrical.datasets.sides import wrong_sides
from monai_cylindrical.io.padding import touches_padding
from monai_cylindrical.reports.diameter import longest_diameter_mm
from monai_cylindrical.scan import Box, Scan
from monai_cylindrical.segmentation.prediction import Prediction, doubt

_MOST_LEFT_OUT = 0.25  # more than this may be the rest of a divided organ, or the true one


@dataclass(frozen=True)
class Measures:
    """One class in one scan. What cannot be measured of an absent class is None, and so is `mean_hu` in MR."""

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

    @property
    def flags(self) -> list[str]:
        raised = {
            "absent": self.absent,
            "cut off by the scan's edge": self.cut_off,
            "crosses a gap in the slices": self.crosses_gap,
            "uncertain": self.uncertain,
        }
        return [flag for flag, is_raised in raised.items() if is_raised]


def measure(prediction: Prediction, scan: Scan) -> list[Measures]:
    """Measure every class of the model, found or not."""
    boxes = {label: region.box for label, region in prediction.regions.items()}
    misplaced = {label for ids in wrong_sides(scan, prediction.labels, prediction.classes, boxes) for label in ids}
    measured = (_measure_class(prediction, scan, label, name) for label, name in prediction.classes.items())
    return [replace(each, uncertain=True) if each.label in misplaced else each for each in measured]


def _measure_class(prediction: Prediction, scan: Scan, label: int, name: str) -> Measures:
    region = prediction.regions.get(label)
    if region is None or not (mask := prediction.labels[region.box] == label).any():
        return Measures(label, name, absent=True)
    values = scan.voxels[region.box][mask]
    mean = float(values.mean(dtype=float) * scan.slope + scan.intercept)
    score = round(doubt(region.probability, mask), 4)
    return Measures(
        label,
        name,
        volume_ml=round(len(values) * scan.voxel_ml, 3),
        mean_hu=None if scan.modality == "MR" else round(mean, 1),
        longest_diameter_mm=round(longest_diameter_mm(mask, scan.ras_from_ijk), 1),
        doubt=score,
        cut_off=_touches_edge(mask, region.box, scan.voxels.shape) or touches_padding(mask, region.box, scan),
        crosses_gap=_crosses_gap(mask, region.box, scan),
        uncertain=score > region.doubt_limit or region.left_out > _MOST_LEFT_OUT or region.misplaced,
    )


def _touches_edge(mask: np.ndarray, box: Box, shape: tuple[int, ...]) -> bool:
    for axis, (part, length) in enumerate(zip(box, shape, strict=True)):
        span, planes = range(length)[part], np.moveaxis(mask, axis, 0)
        if (span.start == 0 and planes[0].any()) or (span.stop == length and planes[-1].any()):
            return True
    return False


def _crosses_gap(mask: np.ndarray, box: Box, scan: Scan) -> bool:
    """A class on the last slice before a gap counts, as it may go on where nothing was measured."""
    if not scan.gaps:
        return False
    slices_k = np.arange(scan.voxels.shape[2])[box[2]][mask.any(axis=(0, 1))]
    return any(((slices_k > before - 1) & (slices_k < after + 1)).any() for before, after in scan.gaps)
