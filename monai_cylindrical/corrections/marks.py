"""Clicks and scribbles as voxel indices."""

from typing import Any

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.boxes import box_ends
from monai_cylindrical.scan import bounding_box

MAX_CLICKS = 1000  # of one name


def as_voxels(points: Any, shape: tuple[int, ...], name: object) -> np.ndarray:
    """Clicks as a new N x 3 array of the nearest voxels, all of which lie inside the scan."""
    try:
        given = np.array(points if points is not None and len(points) else np.empty((0, 3)), dtype=np.float64)
    except (TypeError, ValueError):
        given = np.empty(0)
    if given.ndim != 2 or given.shape[1] != 3 or not np.isfinite(given).all():
        raise InputError(f"clicks on {name!r}: expected a list of voxel indices such as [[120, 88, 31]]")
    if len(given) > MAX_CLICKS:
        raise InputError(f"clicks on {name!r}: {len(given):,} are more than {MAX_CLICKS:,}; give them as scribbles")
    voxels = np.rint(given)
    if (outside := ((voxels < 0) | (voxels >= shape)).any(axis=1)).any():
        point = ", ".join(f"{index:g}" for index in given[outside][0])
        raise InputError(f"clicks on {name!r}: [{point}] lies outside the scan of {tuple(shape)} voxels")
    return voxels.astype(np.intp)


def painted_voxels(mask: np.ndarray) -> np.ndarray:
    """The N x 3 indices of the voxels that are not 0."""
    box = bounding_box(mask)
    return np.empty((0, 3), np.intp) if box is None else np.argwhere(mask[box]) + box_ends(box)[0]
