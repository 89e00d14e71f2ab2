"""Putting a label map on a scan's grid, by where its voxels lie in the patient."""

import itertools

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import by
from monai_cylindrical.scan import Box, Scan, bounding_box


def align(labels: np.ndarray, ras_from_ijk: np.ndarray, scan: Scan) -> np.ndarray:
    """Give each voxel of the scan the label nearest to it, and 0 outside the label map."""
    shape = scan.voxels.shape
    label_from_scan = np.linalg.solve(ras_from_ijk, scan.ras_from_ijk)
    scan_corners = _corners(np.zeros(3), np.subtract(shape, 1))
    if labels.shape == shape and np.abs(label_from_scan @ scan_corners - scan_corners).max() < 0.5:
        return labels
    if sorted(labels.shape) == sorted(shape):
        _check_same_place(labels.shape, ras_from_ijk, scan)
    aligned = np.zeros(shape, np.uint8, order="F")
    if (box := bounding_box(labels)) is None:
        return aligned
    edges = _corners(*np.array([(axis.start, axis.stop) for axis in box]).T - 0.5)
    reach = np.linalg.solve(label_from_scan, edges)[:3]
    low, high = (np.clip(edge, 0, shape).astype(int) for edge in (reach.min(axis=1), reach.max(axis=1) + 1))
    i, j = np.ogrid[low[0] : high[0], low[1] : high[1]]
    in_plane = [row[0] * i + row[1] * j + row[3] + 0.5 for row in label_from_scan[:3]]
    for k in range(low[2], high[2]):
        index = [np.floor(in_plane[axis] + label_from_scan[axis, 2] * k).astype(np.intp) for axis in range(3)]
        inside = np.all([(at >= 0) & (at < n) for at, n in zip(index, labels.shape, strict=True)], axis=0)
        aligned[low[0] : high[0], low[1] : high[1], k][inside] = labels[tuple(at[inside] for at in index)]

    corners = (label_from_scan @ scan_corners)[:3].T
    scan_is_a_crop = ((corners >= -1) & (corners <= labels.shape)).all()
    if not scan_is_a_crop and (share := _share_inside(labels, box, label_from_scan, shape)) < 0.5:
        raise InputError(f"it does not overlap its scan: {1 - share:.0%} of the labelled voxels lie outside")
    return aligned


def _check_same_place(shape: tuple[int, ...], ras_from_ijk: np.ndarray, scan: Scan) -> None:
    """A label map of its scan's shape was drawn on that scan, so it must fill the same box, in any axis order."""
    spacing_mm = np.linalg.norm(ras_from_ijk[:3, :3], axis=0)
    own_mm = ras_from_ijk @ _corners(np.zeros(3), np.subtract(shape, 1))
    scan_mm = scan.ras_from_ijk @ _corners(np.zeros(3), np.subtract(scan.voxels.shape, 1))
    off_mm = np.linalg.norm(own_mm[:, :, None] - scan_mm[:, None], axis=0).min(axis=1).max()
    if not np.allclose(np.sort(spacing_mm), np.sort(scan.spacing_mm), rtol=0.01):
        differs = f"voxels of {by(spacing_mm)} mm against {by(scan.spacing_mm)} mm"
    elif off_mm > 0.51 * np.linalg.norm(spacing_mm):  # programs differ on whether an origin is a corner or a centre
        differs = f"lies up to {off_mm:.0f} mm away from it"
    else:
        return
    raise InputError(f"it has its scan's shape, but {differs}; one of the two headers is wrong")


def _share_inside(labels: np.ndarray, box: Box, label_from_scan: np.ndarray, shape: tuple[int, ...]) -> float:
    where = np.flatnonzero(labels[box])
    ijk = np.column_stack(np.unravel_index(where[:: 1 + len(where) // 10_000], labels[box].shape))
    scan_from_label = np.linalg.inv(label_from_scan)[:3]
    in_scan = np.add(ijk, [axis.start for axis in box]) @ scan_from_label[:, :3].T + scan_from_label[:, 3] + 0.5
    return float(((in_scan >= 0) & (in_scan <= shape)).all(axis=1).mean())


def _corners(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A box's corners in homogeneous coordinates, 4 x 8."""
    return np.array([(*corner, 1.0) for corner in itertools.product(*zip(low, high, strict=True))]).T
