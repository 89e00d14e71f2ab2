"""Between a 2D mask and closed polygons, whose points are (i, j) with pixel centres at whole numbers."""

import numpy as np

# Some programs draw through the centres of a structure's outermost pixels. Each centre is therefore tested at these
# four places, which no straight edge through it leaves all outside.
_NUDGES = np.array([(0.02, 0.007), (-0.02, -0.007), (-0.007, 0.02), (0.007, -0.02)])


def outlines(mask: np.ndarray) -> list[np.ndarray]:
    """An n x 2 polygon for each piece, halfway between the pixels inside and those outside.

    A hole is joined to its piece's outline by a channel of no width. Programs differ on whether one contour within
    another is a hole, but they all read this "keyhole" of the DICOM standard alike.
    """
    from contourpy import contour_generator

    generator = contour_generator(z=np.pad(mask.T != 0, 1).astype(float), fill_type="OuterOffset")
    polygons = []
    for points, offsets in zip(*generator.filled(0.5, 2), strict=True):
        outline, *holes = (_corners(ring[:-1] - 1) for ring in np.split(points, offsets[1:-1]))
        for hole in sorted(holes, key=lambda hole: hole[:, 0].min()):
            hole = np.roll(hole, -hole[:, 0].argmin(), axis=0)
            at = int(np.square(outline - hole[0]).sum(axis=1).argmin())
            outline = np.concatenate([outline[: at + 1], hole, hole[:1], outline[at:]])
        polygons.append(outline)
    return polygons


def _corners(ring: np.ndarray) -> np.ndarray:
    """A closed ring without the points that lie on a straight stretch."""
    steps = np.roll(ring, -1, axis=0) - ring
    return ring[(steps != np.roll(steps, 1, axis=0)).any(axis=1)]


def filled(polygons: list[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """The pixels whose centres lie within an odd number of the polygons, or on the border of that area."""
    mask = np.zeros(shape, bool)
    starts = np.concatenate(polygons)
    ends = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    low = np.clip(np.floor(starts.min(axis=0)), 0, shape).astype(int)
    high = np.clip(np.ceil(starts.max(axis=0)) + 1, 0, shape).astype(int)
    for nudge in _NUDGES:
        mask[low[0] : high[0], low[1] : high[1]] |= _inside(starts - low + nudge, ends - low + nudge, high - low)
    return mask


def _inside(starts: np.ndarray, ends: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Along each line of constant i, every edge that is crossed turns outside into inside, or back."""
    first, stop = np.ceil(np.sort([starts[:, 0], ends[:, 0]], axis=0)).clip(0, shape[0]).astype(int)
    counts = stop - first
    edge = np.repeat(np.arange(len(starts)), counts)
    i = first[edge] + np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge]
    start, step = starts[edge], (ends - starts)[edge]
    j = start[:, 1] + (i - start[:, 0]) / step[:, 0] * step[:, 1]
    turns = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(turns, (i, np.ceil(j).clip(0, shape[1]).astype(int)), True)
    return np.logical_xor.accumulate(turns, axis=1)[:, :-1]
