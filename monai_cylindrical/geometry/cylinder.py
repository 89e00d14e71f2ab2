"""Where the samples lie around a pole."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.settings import Settings, build, check_range, made_by, one_of, real, several, whole

MAX_SAMPLES = 2**22  # a pole; the paper has 327,680
MAX_REACH = 1024  # in voxels of the working grid


@dataclass(frozen=True)
class Cylinder(Settings):
    """Samples at each radius on `angles` rays from the pole, repeated at each height along the third axis.

    Lengths are in the unit of the `Nest` that holds it. Ray `m` points along `(cos t, -sin t)` in the first two
    axes, where `t = 2 pi m / angles`.

    Attributes:
        shrink: the level of the pyramid that it reads, as a power of two. A sample is the mean of `shrink ** 3` voxels.
        stagger: turn every second ring by half a step, which covers the disc more evenly.
        square: lay the rays side by side, one unit apart, along the second axis. The patch is then a plain image.
    """

    radii: Annotated[tuple[float, ...], several(real(-1e5, 1e5))]
    heights: Annotated[tuple[float, ...], several(real(-1e5, 1e5))]
    angles: Annotated[int, whole(1, 4096)]
    shrink: Annotated[int, one_of(1, 2, 4, 8, 16)] = 1
    stagger: bool = False
    square: bool = False

    def positions(self) -> np.ndarray:
        """Heights x angles x radii x 3: each sample's place relative to the pole."""
        half_steps = 2 * np.arange(self.angles)[:, None] + self.stagger * (np.arange(len(self.radii)) % 2)
        # `math` and not numpy, whose last bit varies with the processor and decides samples that lie on a half.
        turns = [2 * math.pi * (step / 2) / self.angles for step in range(2 * self.angles)]
        across = np.array([(math.cos(turn), math.sin(-turn)) for turn in turns])[half_steps]
        positions = np.empty((len(self.heights), *half_steps.shape, 3))
        positions[..., :2] = across * np.array(self.radii)[:, None]
        if self.square:
            positions[..., 0], positions[..., 1] = np.arange(self.angles)[:, None] - self.angles // 2, self.radii
        positions[..., 2] = np.array(self.heights)[:, None, None]
        return positions


@dataclass(frozen=True)
class Nest(Settings):
    """Cylinders around one pole, and the grid that they are sampled on. Each is one channel of the pole's patch.

    Attributes:
        voxel_mm: the spacing of the working grid, whose axes point right, front and up. The cylinders are then in
            millimetres. If it is None they are in voxels, and the scan keeps its own slices.
        slice_shape: only without `voxel_mm`: the size that axial slices are resized to.
        by_ray: a row of the patch is one ray at all heights. Otherwise the heights are stacked as in the paper, in
            `heights * angles` rows of `radii` columns.
    """

    cylinders: Annotated[tuple[Cylinder, ...], several(made_by(Cylinder))]
    voxel_mm: Annotated[tuple[float, float, float] | None, several(real(0.2, 20), 3)] = None
    slice_shape: Annotated[tuple[int, int] | None, several(whole(2, 2048), 2)] = None
    by_ray: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({(len(each.heights), each.angles, len(each.radii)) for each in self.cylinders}) != 1:
            raise InputError("expected cylinders with equal counts of heights, angles and radii")
        if self.voxel_mm and self.slice_shape:
            raise InputError("give voxel_mm or slice_shape, not both")
        check_range("samples in a patch", math.prod(self.patch_shape), 1, MAX_SAMPLES)
        longest = max(abs(length) for each in self.cylinders for length in each.radii + each.heights)
        check_range("a cylinder's reach in voxels", longest / min(self.voxel_mm or (1,)), 0, MAX_REACH)

    @property
    def patch_shape(self) -> tuple[int, int, int]:
        """Channels, rows and columns."""
        first = self.cylinders[0]
        heights, radii = len(first.heights), len(first.radii)
        rows, columns = (first.angles, heights * radii) if self.by_ray else (heights * first.angles, radii)
        return len(self.cylinders), rows, columns

    @cached_property
    def shrinks(self) -> tuple[int, ...]:
        return tuple(each.shrink for each in self.cylinders)

    @cached_property
    def offsets_ijk(self) -> np.ndarray:
        """Cylinders x samples x 3: each sample's offset from the pole, in whole voxels of its cylinder's level."""
        positions = np.stack([each.positions() / each.shrink for each in self.cylinders]) / (self.voxel_mm or 1.0)
        ordered = positions.swapaxes(1, 2) if self.by_ray else positions
        return np.rint(ordered).astype(np.int64).reshape(len(self.cylinders), -1, 3)


def algorithm_1(
    slice_shape: tuple[int, int] = (256, 256),
    *,
    slices: int = 5,
    slice_step: int = 3,
    angles: int | None = None,
    radii: int | None = None,
) -> Nest:
    """The paper's transform for M x N slices: `slices * M` rows of N samples. One slice is the radial transform.

    `angles` and `radii` take the place of M and N, for a smaller image with fewer and shorter rays.

    >>> algorithm_1().patch_shape
    (1, 1280, 256)
    """
    if slices < 1 or slices % 2 == 0:
        raise InputError(f"slices: expected an odd number, so that the pole's own is in the middle, but got {slices}")
    angles = slice_shape[0] if angles is None else angles
    radii = slice_shape[1] if radii is None else check_range("radii", radii, 1, MAX_REACH, whole=True)
    heights = tuple((index - slices // 2) * slice_step for index in range(slices))
    return Nest((Cylinder(tuple(range(radii)), heights, angles),), slice_shape=slice_shape)


def whole_slice(slice_shape: tuple[int, int] = (256, 256)) -> Nest:
    """For a fully convolutional network: the patch of a pole at a slice's centre is that slice."""
    rows, columns = slice_shape
    across = tuple(index - columns // 2 for index in range(columns))
    return Nest((Cylinder(across, (0,), rows, square=True),), slice_shape=slice_shape)


def default_nest() -> Nest:
    """Four cylinders, from the boundary beside the pole out to the spine and the skin."""
    cylinders = (
        Cylinder((0, 2.2, 4, 6, 8), (-6, -3, 0, 3, 6), 12, 1, stagger=True),
        Cylinder((10, 12.5, 15, 18, 21), (-6, -3, 0, 3, 6), 12, 1, stagger=True),
        Cylinder((8, 16, 24, 32, 40), (-18, -6, 0, 6, 18), 12, 2, stagger=True),
        Cylinder((20, 36, 52, 70, 90), (-48, -24, 0, 24, 48), 12, 4, stagger=True),
    )
    return Nest(cylinders, voxel_mm=(2, 2, 3), by_ray=True)


def as_nest(given: Nest | Mapping[str, Any] | None) -> Nest:
    """A nest from its fields, as a config or a model file gives them. None is the default."""
    return default_nest() if given is None else build(Nest, given, "nest")
