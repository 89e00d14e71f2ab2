"""Whether a structure was seen whole: it may end at an edge of the scan, at a crop, or at slices without values."""

import re

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from monai_cylindrical.classes import name_key
from monai_cylindrical.geometry.boxes import as_box, covering, labels_on_grid
from monai_cylindrical.io.padding import touches_padding
from monai_cylindrical.reports.shapes import axial_axis, box_start, outermost_ijk
from monai_cylindrical.scan import Box, Scan

_ENDS = (("left side", "right side"), ("back", "front"), ("lower end", "upper end"))  # along R, A and S
_OPEN_ENDED = re.compile("aorta|venacava|postcava|^ivc$|esophagus|trachea|spinalc|^spine$")
_OWN_GROWTHS = re.compile("tumou?r|lesion|cancer|aneurysm|thromb|calci|node")  # as in "esophagus tumour"
_SLENDER = 5  # a tube is this many times as long as it is wide; a pancreas reaches about half of that
_REACH_MM = 8.0  # a model may stop this far short of what is blank
_LEAST_UNMEASURED_ML, _LEAST_UNMEASURED_SHARE = 0.5, 0.01  # of a structure: less than both cannot matter
_PROBES_PER_AXIS = 32


class Coverage:
    """What one scan shows. Each method takes a structure as a mask within a box of the scan.

    Args:
        seen: the image that the model was given, if it was not the scan itself.
    """

    def __init__(self, scan: Scan, seen: Scan | None = None) -> None:
        self.scan, self.seen = scan, seen
        self._blank_planes = [_blank_planes(scan.voxels, axis) for axis in range(3)]

    def cut(self, mask: np.ndarray, box: Box, name: str) -> tuple[str | None, bool]:
        """Where it is cut off, in words, and whether that is only as it is in any scan, as with the aorta."""
        if self.seen is not None and _is_cropped(mask, box, self.scan, self.seen):
            return "it reaches the edge of what the preprocessing left of the scan", False
        if ends := self._ends_reached(mask, box):
            is_usual = _is_open_ended(name) or (set(ends) <= set(_ENDS[2]) and self._is_upright_tube(mask))
            return f"it reaches the scan's {' and '.join(ends)}", is_usual
        if touches_padding(mask, box, self.scan):
            return "it reaches the edge of the field of view", _is_open_ended(name)
        return None, False

    def gap(self, mask: np.ndarray, box: Box) -> str | None:
        """The gap in or beside it, in words. Beside counts, as it may go on where nothing was measured."""
        scan = self.scan
        held = [np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        held = [planes + start for planes, start in zip(held, box_start(box), strict=True)]
        if any(((held[2] > before - 1) & (held[2] < after + 1)).any() for before, after in scan.gaps):
            return "slices are missing there, and were interpolated"
        reach = np.ceil(_REACH_MM / scan.spacing_mm).astype(int)
        if scan.unmeasured is not None:
            start, margins = box_start(box), np.c_[reach, reach]
            near = ndimage.maximum_filter(np.pad(mask, margins), 2 * reach + 1)
            near_ijk = np.argwhere(near) + start - reach
            near_ijk = near_ijk[((near_ijk >= 0) & (near_ijk < scan.voxels.shape)).all(axis=1)]
            count = np.count_nonzero(scan.unmeasured[tuple(near_ijk.T)])
            if count >= min(_LEAST_UNMEASURED_ML / scan.voxel_ml, _LEAST_UNMEASURED_SHARE * np.count_nonzero(mask)):
                return "voxels in or beside it are NaN"
        for blank, planes, most in zip(self._blank_planes, held, reach, strict=True):
            if (np.abs(blank[:, None] - planes) <= most).any():
                return "slices in or beside it are blank"
        return None

    def _ends_reached(self, mask: np.ndarray, box: Box) -> list[str]:
        ends = []
        for axis, (part, length) in enumerate(zip(box, self.scan.voxels.shape, strict=True)):
            span, planes, step_mm = range(length)[part], np.moveaxis(mask, axis, 0), self.scan.ras_from_ijk[:3, axis]
            along = int(np.abs(step_mm).argmax())
            first, last = _ENDS[along][:: 1 if step_mm[along] > 0 else -1]
            ends += [first] * bool(span.start == 0 and planes[0].any())
            ends += [last] * bool(span.stop == length and planes[-1].any())
        return sorted(ends)

    def _is_upright_tube(self, mask: np.ndarray) -> bool:
        across = axial_axis(self.scan.ras_from_ijk)
        length_mm = np.moveaxis(mask, across, 0).any(axis=(1, 2)).sum() * self.scan.spacing_mm[across]
        area_mm2 = np.count_nonzero(mask) * self.scan.voxel_ml * 1000 / length_mm
        return bool(length_mm >= _SLENDER * np.sqrt(4 * area_mm2 / np.pi))


def _is_open_ended(name: str) -> bool:
    """Whether it names a structure that runs on past nearly any scan."""
    structure, _ = name_key(name)
    return bool(_OPEN_ENDED.search(structure)) and not _OWN_GROWTHS.search(structure)


def _blank_planes(voxels: np.ndarray, axis: int) -> np.ndarray:
    """The planes across an axis that hold one value throughout, between planes that do not."""
    planes = np.moveaxis(voxels, axis, 0)
    probes = planes[:, :: 1 + planes.shape[1] // _PROBES_PER_AXIS, :: 1 + planes.shape[2] // _PROBES_PER_AXIS]
    varied = np.flatnonzero(probes.min(axis=(1, 2)) < probes.max(axis=(1, 2)))
    between = np.setdiff1d(np.arange(varied[0], varied[-1]), varied) if len(varied) else varied
    return np.array([index for index in between if planes[index].min() == planes[index].max()], int)


def _is_cropped(mask: np.ndarray, box: Box, scan: Scan, seen: Scan) -> bool:
    """Whether the scan has a voxel beside the structure that the model was not shown, or was shown padding for."""
    seen_from_scan = np.linalg.solve(seen.ras_from_ijk, scan.ras_from_ijk)
    steps = np.r_[np.eye(3), -np.eye(3)]
    beside_ijk = (outermost_ijk(mask)[:, None] + box_start(box) + steps).reshape(-1, 3)
    in_scan = ((beside_ijk >= 0) & (beside_ijk < scan.voxels.shape)).all(axis=1)
    beside_in_seen = apply_affine(seen_from_scan, beside_ijk)
    if ((beside_in_seen < -0.5) | (beside_in_seen > np.subtract(seen.voxels.shape, 0.5)))[in_scan].any():
        return True
    if not in_scan.all() or touches_padding(mask, box, scan):
        return False  # the scan itself ends there, so padding that was added beyond it took nothing away
    scan_from_seen = np.linalg.inv(seen_from_scan)
    start, stop = covering(as_box(box_start(box), box_start(box) + mask.shape), scan_from_seen, seen.voxels.shape)
    mask_from_part = from_matvec(np.eye(3), -box_start(box)) @ scan_from_seen @ from_matvec(np.eye(3), start)
    part = labels_on_grid(mask, mask_from_part, tuple(stop - start))
    return bool(part.any()) and touches_padding(part > 0, as_box(start, stop), seen)
