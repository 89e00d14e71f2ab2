"""From a user's label map, which may leave voxels unlabelled, to the network's channels."""

import math
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Annotated, Any

import numpy as np
from scipy import ndimage

from monai_cylindrical.classes import UNLABELLED, Classes
from monai_cylindrical.datasets.outlines import runs_of_slices, unlabel_overlooked
from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Scan, bounding_box
from monai_cylindrical.settings import Settings, check_flag, one_of, whole

# A run of slices has a thickness, as a share of the width of its outline on the narrower end. A ball's is at least 1/2.
_FLAT, _STUBBY = 0.35, 1.0
_NARROWEST_FLAT_MM = 20  # a whole lesion may show on only one slice


@dataclass(frozen=True)
class Labelling(Settings):
    """What the voxels of a label map mean, beside its classes.

    Attributes:
        ignore: the id of voxels that nobody looked at.
        scribbled_background: the id with which the background was painted. 0 then means unlabelled.
        labelled_slices_only: slices without any label are unlabelled. They may lie along any of the scan's axes.
            Those with an organ are complete, even beside `scribbled_background`. None leaves it to each label, by
            `looks_like_slices`, unless an id marks what was looked at.
        other_labels: "background" if ids that no class has are background. Otherwise they are refused.
        empty_labels: "background" if an empty label means a scan without any of the classes. Otherwise one is refused
            unless the labels are sparse.
    """

    ignore: Annotated[int | None, whole(1, 255)] = None
    scribbled_background: Annotated[int | None, whole(1, 255)] = None
    labelled_slices_only: Annotated[bool | None, check_flag] = None
    other_labels: Annotated[str | None, one_of("background")] = None
    empty_labels: Annotated[str | None, one_of("background")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ignore and self.scribbled_background:
            raise InputError("give ignore or scribbled_background, not both")

    @property
    def sparse(self) -> bool:
        """Whether some voxels are said to be unlabelled."""
        return bool(self.labelled_slices_only) or self.extra_id is not None

    @property
    def extra_id(self) -> int | None:
        """The id that may occur beside the classes'."""
        return self.ignore or self.scribbled_background

    @property
    def reading(self) -> dict[str, Any]:
        """As keywords for `read_case`, `read_labels` and `load_cases`."""
        return asdict(self)

    def channels(self, labels: np.ndarray, classes: Classes, scan: Scan | None = None) -> np.ndarray:
        """0 for the background, 1 onwards for the classes in their order, and `UNLABELLED`.

        Only with their `scan` are a few painted slices recognised, and classes that were painted on different ones.
        """
        table = np.full(256, UNLABELLED, np.uint8)
        table[[self.scribbled_background or 0, *classes]] = np.arange(len(classes) + 1)
        same = self.extra_id is None and max(classes) == len(classes)
        channels = labels.copy(order="K") if same else table[labels]
        is_open = self.labelled_slices_only is None and self.extra_id is None
        if self.labelled_slices_only or (is_open and scan is not None and looks_like_slices(labels, scan)):
            annotated = _annotated_slices((labels != 0) & (labels != (self.extra_id or 0)))
            np.copyto(channels, np.where(annotated, 0, UNLABELLED).astype(np.uint8), where=labels == 0)
        if scan is not None:
            unlabel_overlooked(channels, scan.spacing_mm)
        return channels

    def unpainted(self, channels: np.ndarray, classes: Classes) -> list[int]:
        """The channels that a few painted slices say nothing of, as they hold none: it may lie in their background.

        Where an id marks what was looked at, the background is meant as such.
        """
        if self.extra_id is not None or channels.max() < UNLABELLED:
            return []
        boxes = ndimage.find_objects(channels.T, len(classes))
        return [channel for channel, box in enumerate(boxes, start=1) if box is None]


def looks_like_slices(labels: np.ndarray, scan: Scan) -> bool:
    """Whether a uint8 label map is a few painted slices, side by side or apart, along any axes.

    A whole organ tapers towards its ends, or runs into the end of the scan. Painted slices end bluntly, with more of
    the same tissue beyond them. That must hold for most of a class, and for half of the classes.
    """
    verdicts = []
    for label, box in enumerate(ndimage.find_objects(labels.T), start=1):
        if box is not None:
            box = tuple(slice(max(edge.start - 3, 0), edge.stop + 3) for edge in box[::-1])
            own, values = labels[box] == label, scan.voxels[box]
            blunt = np.zeros_like(own)
            for axis in range(3):
                planes, spacing_mm = np.moveaxis(own, axis, 0), np.roll(scan.spacing_mm, -axis)
                for run in runs_of_slices(planes):
                    if _ends_bluntly(planes, np.moveaxis(values, axis, 0), run, spacing_mm):
                        np.moveaxis(blunt, axis, 0)[run] = True
            verdicts.append(bool(2 * np.count_nonzero(own & blunt) > np.count_nonzero(own)))
    return any(verdicts) and 2 * sum(verdicts) >= len(verdicts)


def _ends_bluntly(planes: np.ndarray, values: np.ndarray, run: range, spacing_mm: np.ndarray) -> bool:
    if run.start == 0 or run.stop == len(planes):
        return False
    ends = [(run.start, run.start - 1), (run.stop - 1, run.stop)]
    pixels = min(np.bincount(ndimage.label(planes[end])[0].ravel())[1:].max() for end, _ in ends)
    width_mm = 2 * math.sqrt(pixels * spacing_mm[1:].prod() / math.pi)
    thickness = len(run) * spacing_mm[0] / width_mm
    if thickness < _FLAT and width_mm > _NARROWEST_FLAT_MM:
        return True
    return all(thickness < _STUBBY and _goes_on(planes, values, end, beyond) for end, beyond in ends)


def _goes_on(planes: np.ndarray, values: np.ndarray, end: int, beyond: int) -> bool:
    """Whether the next slice differs far less from what is in the outline than the tissue around the outline does.

    Only its unlabelled voxels count, as it may hold the tip of a small organ.
    """
    outline = planes[end]
    around = ndimage.binary_dilation(outline, iterations=3) & ~ndimage.binary_dilation(outline)
    if not (around.any() and (further := values[beyond][outline & ~planes[beyond]]).size):
        return False
    inside, outside = np.median(values[end][outline]), values[end][around]
    contrast, by_chance = abs(outside.mean() - inside), 3 * outside.std() / math.sqrt(further.size)
    return bool(contrast > by_chance and abs(np.median(further) - inside) < contrast / 4)


def _annotated_slices(drawn: np.ndarray) -> np.ndarray:
    """A mask that broadcasts to `drawn`. They were drawn along the axes on which they lie in the shortest runs."""
    annotated = np.zeros((1, 1, 1), bool)
    if (box := bounding_box(drawn)) is None:
        return annotated
    runs = [runs_of_slices(np.moveaxis(drawn[box], axis, 0)) for axis in range(3)]
    lengths = [fmean(map(len, own)) if own else math.inf for own in runs]
    for axis, own in enumerate(runs):
        if lengths[axis] == min(lengths):
            held = np.zeros((drawn.shape[axis], 1, 1), bool)
            held[[box[axis].start + index for run in own for index in run]] = True
            annotated = annotated | np.moveaxis(held, 0, axis)
    return annotated
