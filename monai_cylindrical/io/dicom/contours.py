"""Between a 2D mask and closed polygons, whose points are (i, j) with pixel centres at whole numbers."""

import numpy as np

# Some programs draw through the centres of a structure's outermost pixels. Each centre is therefore tested at these
# four places, which no straight edge through it leaves all outside.
_NUDGES = np.array([(0.02, 0.007), (-0.02, -0.007), (-0.007, 0.02), (0.007, -0.02)])
_BESIDE_CENTRES = 0.25  # a channel runs within a row of pixels, but bends to miss their centres, where readers differ
_WITHIN = 0.9  # of a hole's area; where a wall is thin, its inner contour may stray over the outer one


def outlines(mask: np.ndarray) -> list[np.ndarray]:
    """An n x 2 polygon for each piece, halfway between the pixels inside and those outside.

    A hole is joined to its piece's outline by a channel of no width that stays within the piece. Programs differ on
    whether one contour within another is a hole, but they all read this "keyhole" alike.
    """
    from contourpy import contour_generator

    generator = contour_generator(z=np.pad(mask.T != 0, 1).astype(float), fill_type="OuterOffset")
    polygons = []
    for points, offsets in zip(*generator.filled(0.5, 2), strict=True):
        outline, *holes = (_bends(ring[:-1] - 1) for ring in np.split(points, offsets[1:-1]))
        for hole in sorted(holes, key=lambda hole: hole[:, 0].min()):
            # Along a row towards lower i, to the outline or to a hole that is joined to it already.
            start = hole[hole[:, 0].argmin()]
            hole, outline = _opened(hole, start), _opened(outline, start)
            bend = [(hole[0] + outline[0]) / 2 + (0, _BESIDE_CENTRES)]
            outline = np.concatenate([outline, bend, hole, bend])
        polygons.append(outline[(outline != np.roll(outline, 1, axis=0)).any(axis=1)])
    return polygons


def _opened(ring: np.ndarray, start: np.ndarray) -> np.ndarray:
    """A ring that begins and ends where a line from `start` towards lower i first meets it."""
    ends = np.roll(ring, -1, axis=0)
    edges = np.flatnonzero((ring[:, 1] <= start[1]) != (ends[:, 1] <= start[1]))
    steps = ends[edges] - ring[edges]
    i = ring[edges, 0] + (start[1] - ring[edges, 1]) / steps[:, 1] * steps[:, 0]
    first = np.where(i <= start[0], i, -np.inf).argmax()
    point = [(i[first], start[1])]
    return np.concatenate([point, np.roll(ring, -1 - edges[first], axis=0), point])


def _bends(ring: np.ndarray) -> np.ndarray:
    """A closed ring without the points that lie on a straight stretch."""
    steps = np.roll(ring, -1, axis=0) - ring
    return ring[(steps != np.roll(steps, 1, axis=0)).any(axis=1)]


def filled(polygons: list[np.ndarray], shape: tuple[int, int], *, xor: bool = False) -> np.ndarray:
    """The pixels whose centres lie within the polygons, or on the border of that area.

    One that lies within another is a hole, and a copy counts once. Those that merely overlap are united, unless `xor`.
    """
    masks, seen = np.zeros((len(_NUDGES), *shape), bool), np.zeros((0, 5))
    for polygon in sorted(polygons, key=_area, reverse=True):
        ends, extent = np.roll(polygon, -1, axis=0), np.r_[polygon.min(axis=0), polygon.max(axis=0), _area(polygon)]
        if np.isclose(seen, extent, rtol=0, atol=[0.25] * 4 + [0.01 * extent[4]]).all(axis=1).any():
            continue  # a copy, perhaps rounded or from another first point
        seen = np.vstack([seen, extent])
        low, high = np.clip([np.floor(extent[:2]), np.ceil(extent[2:4]) + 1], 0, shape).astype(int)
        inside = np.array([_inside(polygon - low + nudge, ends - low + nudge, high - low) for nudge in _NUDGES])
        there = masks[:, low[0] : high[0], low[1] : high[1]]
        is_hole = np.count_nonzero(there & inside) > _WITHIN * np.count_nonzero(inside)
        there[:] = there ^ inside if xor else there & ~inside if is_hole else there | inside
    return np.asarray(masks.any(axis=0))


def _area(polygon: np.ndarray) -> float:
    i, j = polygon.T
    return abs(float(i @ np.roll(j, 1) - j @ np.roll(i, 1))) / 2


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
