"""Whether a scan's mirror image is a fair example, and which classes then change places."""

from collections.abc import Sequence
from statistics import median

import numpy as np

from monai_cylindrical.classes import Classes, split_side, twins
from monai_cylindrical.errors import InputError
from monai_cylindrical.training.survey import Pieces


def mirror_pairs(classes: Classes, mirror: bool | None) -> list[tuple[int, int]] | None:
    """The channels that a mirror exchanges, or None if it must not be used."""
    channel = {label: index for index, label in enumerate(classes, start=1)}
    pairs = [(channel[left], channel[right]) for left, right in twins(classes)]
    paired = {label for pair in twins(classes) for label in pair}
    if mirror and (alone := [name for label, name in classes.items() if label not in paired and split_side(name)[1]]):
        raise InputError(
            f"mirror: {alone[0]!r} has no twin on the other side, so a mirror image would be labelled wrongly"
        )
    return pairs if mirror or (mirror is None and len(paired) == len(classes)) else None


def look_mirrored(scans: Sequence[dict[int, Pieces]], pairs: Sequence[tuple[int, int]]) -> bool:
    """Whether twins by name are alike in size and lie side by side, as kidneys do and the heart's ventricles do not."""
    for left, right in pairs:
        both = [(scan[left], scan[right]) for scan in scans if left in scan and right in scan]
        if not both:
            return False
        across, front, up = np.median([np.subtract(other.centre_mm, one.centre_mm) for one, other in both], axis=0)
        ratio = median(sum(one.voxels) / sum(other.voxels) for one, other in both)
        if not 0.5 < ratio < 2 or np.hypot(front, up) > 0.4 * across:
            return False
    return True
