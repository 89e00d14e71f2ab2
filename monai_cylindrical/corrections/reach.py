"""How far a click carries: a long way through tissue that looks like its own, and a short way through other."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from monai_cylindrical.corrections.overview import Overview
from monai_cylindrical.geometry.boxes import as_box
from monai_cylindrical.scan import Box

REACH_MM = 90  # at most, through tissue that is just like the click's
_VALUE_MM = 2.5  # a click's value is a mean over about this radius


@dataclass(frozen=True, eq=False)
class Reach:
    """How far each block in a box is from a click, in millimetres of tissue like the click's."""

    box: Box
    distance_mm: np.ndarray

    @classmethod
    def of(cls, overview: Overview, block: tuple[int, ...], unlike_hu: float) -> "Reach":
        """A millimetre of tissue that differs from the click's by `unlike_hu` counts as two."""
        radius = (REACH_MM / overview.block_mm).astype(int)
        start = np.maximum(np.subtract(block, radius), 0)
        box = as_box(start, np.minimum(np.add(block, radius + 1), overview.values.shape))
        values, source = overview.values[box], tuple(block - start)
        around = values[as_box(np.maximum(np.subtract(source, 4), 0), np.add(source, 5))]
        own = gaussian_filter(around, _VALUE_MM / overview.block_mm)[tuple(np.minimum(source, 4))]
        cost = 1 + np.abs(values - own) / np.float32(unlike_hu)
        return cls(box, np.asfortranarray(geodesic_distance(cost, source, overview.block_mm)))

    def weights(self, length_mm: float) -> np.ndarray:
        """1 at the click, falling to 0 at that distance."""
        return 1 - np.sqrt(np.minimum(self.distance_mm / np.float32(min(length_mm, REACH_MM)), 1))


def geodesic_distance(cost: np.ndarray, source: tuple[int, ...], spacing_mm: np.ndarray) -> np.ndarray:
    """The cheapest way to each voxel, where a step costs its length times the `cost` of the voxel that it enters.

    It sweeps planes through the volume in all six directions, twice, which finds all but the most winding ways.
    """
    distance = np.full(cost.shape, np.inf, np.float32)
    distance[source] = 0
    for axis in (0, 1, 2) * 2:
        along, rows, columns = spacing_mm[axis], *np.delete(spacing_mm, axis)
        lengths = [float(np.linalg.norm([along, *aside])) for aside in ([], [rows], [columns], [rows, columns])]
        planes = np.pad(np.moveaxis(distance, axis, 0), ((0, 0), (1, 1), (1, 1)), constant_values=np.inf).copy()
        costs = np.ascontiguousarray(np.moveaxis(cost, axis, 0), np.float32)
        _sweep(planes, costs, lengths)
        _sweep(planes[::-1], costs[::-1], lengths)
        distance = np.moveaxis(planes[:, 1:-1, 1:-1], 0, axis)
    return distance


def _sweep(planes: np.ndarray, costs: np.ndarray, lengths: list[float]) -> None:
    """Each plane, which has a rim of infinity, takes the steps that come from the one before it."""
    for before, plane, cost in zip(planes[:-1], planes[1:, 1:-1, 1:-1], costs[1:], strict=True):
        rows = np.minimum(before[:-2], before[2:])
        columns = np.minimum(before[1:-1, :-2], before[1:-1, 2:])
        neighbours = before[1:-1, 1:-1], rows[:, 1:-1], columns, np.minimum(rows[:, :-2], rows[:, 2:])
        for nearest, length in zip(neighbours, lengths, strict=True):
            np.minimum(plane, nearest + length * cost, out=plane)
