"""The longest straight line across a mask."""

from itertools import product

import numpy as np

_NEIGHBOURS = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]
_PAIRS_AT_ONCE = 1_000_000


def longest_diameter_mm(mask: np.ndarray, ras_from_ijk: np.ndarray) -> float:
    """The greatest distance between the centres of two voxels of a mask that is not empty, in any direction.

    It is exact, and avoids SciPy's convex hull, whose import takes longer than all of a scan's measures.

    >>> longest_diameter_mm(np.ones((4, 3, 1), bool), np.diag([1, 2, 5, 1]))
    5.0
    """
    points_mm = _possible_corners(mask) @ ras_from_ijk[:3, :3].T.astype(float)
    one_end = points_mm[np.linalg.norm(points_mm - points_mm[0], axis=1).argmax()]
    other_end = points_mm[np.linalg.norm(points_mm - one_end, axis=1).argmax()]
    at_least_mm = np.linalg.norm(one_end - other_end)

    # By the triangle inequality, a point too near the middle of that line cannot be the end of a longer one.
    points_mm -= (one_end + other_end) / 2
    radii_mm = np.linalg.norm(points_mm, axis=1)
    points_mm = points_mm[radii_mm + radii_mm.max() >= at_least_mm - 1e-6]

    squares = (points_mm**2).sum(axis=1)
    chunks = np.array_split(np.arange(len(points_mm)), len(points_mm) ** 2 // _PAIRS_AT_ONCE + 1)
    return float(np.sqrt(max((squares[i, None] + squares - 2 * points_mm[i] @ points_mm.T).max() for i in chunks)))


def _possible_corners(mask: np.ndarray) -> np.ndarray:
    """N x 3 indices that include all corners of the convex hull. No corner lies between two voxels of the mask."""
    j, k = np.nonzero(mask.any(axis=0))
    first, last = mask.argmax(axis=0)[j, k], len(mask) - 1 - mask[::-1].argmax(axis=0)[j, k]
    points = np.concatenate([np.stack([i, j, k], axis=1) for i in (first, last)]) + 1
    padded = np.pad(mask, 1)
    for step in _NEIGHBOURS:
        points = points[~(padded[tuple((points + step).T)] & padded[tuple((points - step).T)])]
    return points - 1
