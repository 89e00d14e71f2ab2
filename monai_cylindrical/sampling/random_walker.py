"""Spreading labels through an image up to its edges (Grady, "Random walks for image segmentation", 2006)."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import cg

from monai_cylindrical.scan import bounding_box

_BLUR_MM = 1.0
_LEAST_NOISE = 1.3  # levels of the window between neighbours
_EDGE = 0.75  # an edge of this many times the noise is e times harder to cross
_LEAK = 1e-3  # through the strongest edge
_MOST_ROUNDS, _TOLERANCE = 300, 1e-3


def random_walk(levels: np.ndarray, inside: np.ndarray, free: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """For each `free` voxel, the chance that a walk from it leaves the free ones into `inside`, where it is 1.

    Args:
        levels: the image, from 0 to 255. A walk seldom steps between voxels that differ.
        inside, free: disjoint masks. All else is outside, and gets 0.
    """
    chances = inside.astype(np.float32)
    if not inside.any() or not free.any():
        return chances
    box = tuple(slice(max(edge.start - 1, 0), edge.stop + 1) for edge in bounding_box(free | inside) or ())
    inside, free = inside[box], free[box]
    values = ndimage.gaussian_filter(levels[box].astype(np.float32), _BLUR_MM / spacing_mm)
    noise = max(np.median(np.abs(np.gradient(values, axis=0))[inside]), _LEAST_NOISE)
    count = np.count_nonzero(free)
    numbers = np.full(free.shape, -1, np.int32)
    numbers[free] = range(count)
    degrees, pull, links = np.zeros(count), np.zeros(count), []
    for axis in range(3):
        own, number, organ = (np.moveaxis(each, axis, 0) for each in (values, numbers, inside))
        ease = (np.exp(np.abs(own[1:] - own[:-1]) / (-_EDGE * noise)) + _LEAK) / spacing_mm[axis] ** 2
        for here, there in ((np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:])):
            steps = number[here] >= 0
            start, end, weights = number[here][steps], number[there][steps], ease[steps]
            degrees[start] += weights
            pull[start] += weights * organ[there][steps]
            links.append((weights[end >= 0], start[end >= 0], end[end >= 0]))
    weights, start, end = map(np.concatenate, zip(*links, strict=True))
    laplacian = sparse.diags(degrees) - sparse.csr_matrix((weights, (start, end)), (count, count))
    enough = _TOLERANCE * np.linalg.norm(pull)
    chances[box][free], _ = cg(laplacian, pull, M=sparse.diags(1 / degrees), maxiter=_MOST_ROUNDS, atol=enough)
    return chances
