"""Samples on cubic grids around a pole, to show what the cylinders contribute."""

from itertools import product

import numpy as np

from monai_cylindrical.geometry.cylinder import Cylinder, Nest, default_nest

# With these, the 8 rows of a nested grid have as many features as the 12 rays of a cylinder.
NETWORK_FOR_NESTED_GRIDS = {"ray_features": 144, "features": 48}


class CubicGrid(Cylinder):
    """The rays lie side by side, as far apart as their samples. A model file would take it for a plain cylinder."""

    def positions(self) -> np.ndarray:
        rows = (np.arange(self.angles) - self.angles // 2) * (self.radii[1] - self.radii[0])
        heights, i, j = np.meshgrid(self.heights, rows, self.radii, indexing="ij")
        return np.stack([i, j, heights], axis=-1)


def plain_grid(spacing_mm: int) -> Nest:
    """12 x 10 x 10 samples, in four quarters, so that the network is just the default's size."""
    halves = [tuple(spacing_mm * np.arange(first, first + 5)) for first in (-5, 0)]
    shrink = 1 if spacing_mm < 12 else 2
    quarters = tuple(CubicGrid(across, heights, 12, shrink) for across, heights in product(halves, halves))
    return Nest(quarters, default_nest().voxel_mm, by_ray=True)


def nested_grids() -> Nest:
    """For each of the default's cylinders, 8 x 8 samples at its heights, on its level and about as far out."""
    grids = tuple(
        CubicGrid(tuple(spacing_mm * np.arange(-4, 4)), cylinder.heights, 8, cylinder.shrink)
        for spacing_mm, cylinder in zip((2, 6, 12, 24), default_nest().cylinders, strict=True)
    )
    return Nest(grids, default_nest().voxel_mm, by_ray=True)
