"""Putting a label map on a scan's grid, by where its voxels lie in the patient."""

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.boxes import labels_on_grid
from monai_cylindrical.io.checks import by
from monai_cylindrical.scan import Scan, box_corners


def align(labels: np.ndarray, ras_from_ijk: np.ndarray, scan: Scan) -> np.ndarray:
    """Give each voxel of the scan the label nearest to it, and 0 outside the label map."""
    shape = scan.voxels.shape
    label_from_scan = np.linalg.solve(ras_from_ijk, scan.ras_from_ijk)
    corners_ijk = apply_affine(label_from_scan, _corners(shape))
    if labels.shape == shape and np.abs(corners_ijk - _corners(shape)).max() < 0.5:
        return labels
    if sorted(labels.shape) == sorted(shape):
        _check_same_place(labels.shape, ras_from_ijk, scan)
    scan_is_a_crop = ((corners_ijk >= -1) & (corners_ijk <= labels.shape)).all()
    if not scan_is_a_crop and len(drawn := np.flatnonzero(labels)):
        drawn_ijk = np.column_stack(np.unravel_index(drawn[:: 1 + len(drawn) // 10_000], labels.shape))
        in_scan = apply_affine(np.linalg.inv(label_from_scan), drawn_ijk) + 0.5
        if (outside := ((in_scan < 0) | (in_scan > shape)).any(axis=1).mean()) > 0.5:
            raise InputError(f"it does not overlap its scan: {outside:.0%} of the labelled voxels lie outside")
    # Voxels halfway between two labels all take the later one. Rounding would send them up and down in turn.
    label_from_scan[:3, 3] += 0.01 * (np.abs(label_from_scan[:3, 3] * 2 % 1 - 0.5) > 0.499)
    return labels_on_grid(labels, label_from_scan, shape)


def _check_same_place(shape: tuple[int, ...], ras_from_ijk: np.ndarray, scan: Scan) -> None:
    """A label map of its scan's shape was drawn on that scan, so it must fill the same box, in any axis order."""
    spacing_mm, own_mm = voxel_sizes(ras_from_ijk), apply_affine(ras_from_ijk, _corners(shape))
    scan_mm = apply_affine(scan.ras_from_ijk, _corners(scan.voxels.shape))
    off_mm = np.linalg.norm(own_mm[:, None] - scan_mm, axis=2).min(axis=1).max()
    if not np.allclose(np.sort(spacing_mm), np.sort(scan.spacing_mm), rtol=0.01):
        differs = f"voxels of {by(spacing_mm)} mm against {by(scan.spacing_mm)} mm"
    elif off_mm > 0.51 * np.linalg.norm(spacing_mm):  # programs differ on whether an origin is a corner or a centre
        differs = f"lies up to {off_mm:.0f} mm away from it"
    else:
        return
    raise InputError(f"it has its scan's shape, but {differs}; one of the two headers is wrong")


def _corners(shape: tuple[int, ...]) -> np.ndarray:
    return box_corners((0, 0, 0), np.subtract(shape, 1))
