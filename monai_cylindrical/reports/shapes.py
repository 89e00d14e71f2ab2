"""The geometry of masks: their connected pieces and their diameters."""

from typing import Literal

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from monai_cylindrical.scan import Box

_FEW_POINTS = 300  # all of their pairs take less time than their convex hull


def number_pieces(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """A mask's pieces, numbered from 1, and their count. Voxels that share a face, an edge or a corner are joined."""
    transposed = mask.flags.f_contiguous
    numbered, count = ndimage.label(mask.T if transposed else mask, np.ones((3, 3, 3)))
    return numbered.T if transposed else numbered, count


def box_start(box: Box) -> np.ndarray:
    return np.array([edge.start or 0 for edge in box])


def axial_axis(ras_from_ijk: np.ndarray) -> int:
    """The voxel axis that runs most nearly from foot to head."""
    axes = ras_from_ijk[:3, :3]
    return int(np.argmax(np.abs(axes[2]) / np.linalg.norm(axes, axis=0)))


def outermost_ijk(mask: np.ndarray, axes: tuple[int, ...] = (0, 1, 2)) -> np.ndarray:
    """N x 3 indices of the voxels that do not lie between two others along any of these axes."""
    outermost = mask.copy(order="K")
    for axis in axes:
        planes = np.moveaxis(mask, axis, 0)
        np.moveaxis(outermost, axis, 0)[1:-1] &= ~(planes[:-2] & planes[2:])
    order: Literal["C", "F"] = "F" if outermost.flags.f_contiguous else "C"
    return np.transpose(np.unravel_index(np.flatnonzero(outermost.ravel(order)), mask.shape, order))


def diameters_mm(mask: np.ndarray, ras_from_ijk: np.ndarray) -> tuple[float, float]:
    """The greatest distance between the centres of two voxels of a mask: in any direction, and in one axial slice.

    >>> diameters_mm(np.ones((4, 3, 2), bool), np.diag([1, 2, 12, 1]))
    (13.0, 5.0)
    """
    across = axial_axis(ras_from_ijk)
    in_plane = [axis for axis in range(3) if axis != across]
    points_ijk = outermost_ijk(mask, tuple(in_plane))
    points_ijk = points_ijk[np.argsort(points_ijk[:, across], kind="stable")]
    slices = np.split(points_ijk[:, in_plane], np.flatnonzero(np.diff(points_ijk[:, across])) + 1)
    axes_mm = ras_from_ijk[:3, :3]
    return _span_mm(outermost_ijk(mask), axes_mm), max(_span_mm(points, axes_mm[:, in_plane]) for points in slices)


def _span_mm(indices: np.ndarray, axes_mm: np.ndarray) -> float:
    if len(indices) > _FEW_POINTS:
        indices = indices[ConvexHull(indices, qhull_options="QJ").vertices]  # QJ: the points may lie in one plane
    return float(pdist(indices @ axes_mm.T).max(initial=0))
