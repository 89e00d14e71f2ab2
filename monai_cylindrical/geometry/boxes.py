"""Boxes of voxels, and label maps from one grid to another. It needs no torch, which takes a second to import."""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from monai_cylindrical.scan import Box, bounding_box, box_corners


def as_box(start: Sequence[int] | np.ndarray, stop: Sequence[int] | np.ndarray) -> Box:
    i, j, k = (slice(int(first), int(end)) for first, end in zip(start, stop, strict=True))
    return i, j, k


def box_ends(box: Box) -> np.ndarray:
    """2 x 3: its start and its stop, as `as_box` takes them."""
    return np.array([(edge.start, edge.stop) for edge in box]).T


def covering(box: Box, source_from_target: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The start and the stop of the target's voxels that lie in a box of the source."""
    corners = apply_affine(np.linalg.inv(source_from_target), box_corners(*box_ends(box) - 0.5))
    first = np.ceil(corners.min(axis=0) - 1e-3).clip(0, shape).astype(int)
    return first, np.floor(corners.max(axis=0) + 1 + 1e-3).clip(first, shape).astype(int)


def label_boxes(labels: np.ndarray, max_label: int = 255) -> dict[int, Box]:
    """The smallest box around each id from 1 to `max_label` that is there."""
    step = -1 if abs(labels.strides[0]) < abs(labels.strides[2]) else 1  # SciPy walks the last axis fastest
    boxes = ndimage.find_objects(labels.T if step < 0 else labels, max_label)
    return {label: box[::step] for label, box in enumerate(boxes, start=1) if box}


def labels_on_grid(labels: np.ndarray, source_from_target: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A uint8 label map on a grid of `shape`, by the nearest voxel, and 0 beyond its own."""
    moved = np.zeros(shape, np.uint8, order="F")
    if (box := bounding_box(labels)) is None:
        return moved
    first, end = covering(box, source_from_target, shape)
    in_plane = np.ogrid[first[0] : end[0], first[1] : end[1]]
    # Without the terms that are 0, an axis that runs along one of the source's needs only a row of indices.
    starts = [sum(row[n] * in_plane[n] for n in (0, 1) if row[n]) + row[3] + 0.5 for row in source_from_target[:3]]
    for k in range(first[2], end[2]):
        index = [np.floor(starts[axis] + source_from_target[axis, 2] * k).astype(np.intp) for axis in range(3)]
        i, j, depth = (at.clip(0, count - 1) for at, count in zip(index, labels.shape, strict=True))
        inside = (i == index[0]) & (j == index[1]) & (depth == index[2])
        moved[first[0] : end[0], first[1] : end[1], k] = labels[i, j, depth] * inside
    return moved
