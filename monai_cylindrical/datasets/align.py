"""Putting a label map on a scan's grid, by where its voxels lie in the patient."""

import numpy as np
from nibabel.affines import apply_affine

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.grid import labels_on_grid
from monai_cylindrical.io.checks import by
from monai_cylindrical.scan import Box, Scan, bounding_box, box_corners


def align(labels: np.ndarray, ras_from_ijk: np.ndarray, scan: Scan) -> np.ndarray:
    """Give each voxel of the scan the label nearest to it, and 0 outside the label map."""
    shape = scan.voxels.shape
    label_from_scan = np.linalg.solve(ras_from_ijk, scan.ras_from_ijk)
    scan_corners = _corners(shape)
    corners = apply_affine(label_from_scan, scan_corners)
    if labels.shape == shape and np.abs(corners - scan_corners).max() < 0.5:
        return labels
    if sorted(labels.shape) == sorted(shape):
        _check_same_place(labels.shape, ras_from_ijk, scan)
    aligned = labels_on_grid(labels, label_from_scan, shape)
    if (box := bounding_box(labels)) is None:
        return aligned
    scan_is_a_crop = ((corners >= -1) & (corners <= labels.shape)).all()
    if not scan_is_a_crop and (share := _share_inside(labels, box, label_from_scan, shape)) < 0.5:
        raise InputError(f"it does not overlap its scan: {1 - share:.0%} of the labelled voxels lie outside")
    return aligned


def _check_same_place(shape: tuple[int, ...], ras_from_ijk: np.ndarray, scan: Scan) -> None:
    """A label map of its scan's shape was drawn on that scan, so it must fill the same box, in any axis order."""
    spacing_mm = np.linalg.norm(ras_from_ijk[:3, :3], axis=0)
    own_mm = apply_affine(ras_from_ijk, _corners(shape))
    scan_mm = apply_affine(scan.ras_from_ijk, _corners(scan.voxels.shape))
    off_mm = np.linalg.norm(own_mm[:, None] - scan_mm, axis=2).min(axis=1).max()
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


def _corners(shape: tuple[int, ...]) -> np.ndarray:
    """The indices of a volume's outermost voxels."""
    return box_corners(np.zeros(3), np.subtract(shape, 1))
