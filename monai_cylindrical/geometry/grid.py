"""The working grid: the scan turned to face one way, at the spacing that the cylinders expect."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from nibabel.affines import apply_affine, voxel_sizes
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation
from scipy import ndimage
from torch.nn.functional import grid_sample, interpolate

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.boxes import as_box, box_ends, covering
from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.scan import Box, box_corners

Shape = tuple[int, ...]

MAX_WORKING_VOXELS = 200_000_000  # a whole body, 0.5 x 0.5 x 2 m, has 42 million at the default spacing
_SLAB_VOXELS = 2**20  # worked on at a time, so that floats stay in the cache and never exist for a whole scan
_MAX_LEAN = math.cos(math.radians(4))  # a smaller turn is well within the augmentation, and not worth resampling for


@dataclass(frozen=True, eq=False)
class Grid:
    """A scan's working grid, and the way there and back.

    Attributes:
        shape, ras_from_ijk: of the working grid.
        ijk_from_scan: 4 x 4, from an index of the scan to one of the working grid.
    """

    shape: Shape
    ras_from_ijk: np.ndarray
    ijk_from_scan: np.ndarray
    scan_shape: Shape
    _orientation: np.ndarray
    _resized_shape: Shape
    _resized_from_ijk: np.ndarray | None  # only for an oblique scan

    @classmethod
    def of(cls, scan_shape: Sequence[int], ras_from_scan: np.ndarray, nest: Nest) -> "Grid":
        """The grid depends on where the voxels are in the patient, never on the order in which a file stores them."""
        orientation = io_orientation(ras_from_scan)
        ras_from_turned = ras_from_scan @ inv_ornt_aff(orientation, scan_shape)
        turned = np.array(scan_shape)[np.argsort(orientation[:, 0])]
        if nest.voxel_mm:
            # The nudge keeps a header's rounding from deciding a count that ends in exactly one half.
            resized = np.maximum(np.rint(turned * voxel_sizes(ras_from_turned) / nest.voxel_mm + 0.013), 1)
        else:
            resized = np.array([*(nest.slice_shape or turned[:2]), turned[2]])
        step = turned / resized
        ras_from_resized = ras_from_turned @ _affine(step, (step - 1) / 2)

        shape, ras_from_ijk, resized_from_ijk = resized, ras_from_resized, None
        if nest.voxel_mm and (np.diag(ras_from_resized)[:3] / voxel_sizes(ras_from_resized)).min() < _MAX_LEAN:
            corners_ras = apply_affine(ras_from_resized, box_corners(np.zeros(3), resized - 1))
            shape = np.ceil(np.ptp(corners_ras, axis=0) / nest.voxel_mm) + 1
            ras_from_ijk = _affine(nest.voxel_mm, corners_ras.min(axis=0))
            resized_from_ijk = np.linalg.solve(ras_from_resized, ras_from_ijk)
        if shape.prod() > MAX_WORKING_VOXELS:
            raise InputError(
                f"too large: {shape.prod():,.0f} voxels at the model's spacing, over {MAX_WORKING_VOXELS:,}"
            )
        ijk_from_scan = np.linalg.solve(ras_from_ijk, ras_from_scan)
        return cls(
            _whole(shape),
            ras_from_ijk,
            ijk_from_scan,
            tuple(scan_shape),
            orientation,
            _whole(resized),
            resized_from_ijk,
        )

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.ras_from_ijk[:3, :3]))) / 1000

    def image(
        self,
        voxels: np.ndarray,
        *,
        rescale: Callable[[torch.Tensor], torch.Tensor] | None = None,
        device: torch.device | str = "cpu",
    ) -> torch.Tensor:
        """The scan's voxels on this grid, by linear interpolation without aliasing.

        The result is float32, or uint8 if there is a `rescale`, which must map float32 values to 0..255 in place.
        """
        dtype, rounding = (torch.uint8, 0.5) if rescale else (torch.float32, 0.0)
        slices = apply_orientation(voxels, self._orientation).T
        columns, rows, depth = self._resized_shape
        narrow = torch.empty((len(slices), rows, columns), dtype=dtype, device=device)
        for slab in _slabs(len(slices), slices[0].size):
            values = torch.from_numpy(np.array(slices[slab], dtype=np.float32, order="C")).to(device)
            narrow[slab] = _resize(rescale(values) if rescale else values, (rows, columns)).add_(rounding)
        resized = narrow
        if depth != len(slices):
            resized = torch.empty((depth, rows, columns), dtype=dtype, device=device)
            for slab in _slabs(rows, max(depth, len(slices)) * columns):
                values = _resize(narrow[:, slab].flatten(1)[None].float(), (depth, narrow[0, slab].numel()))
                resized[:, slab] = values.add_(rounding).view(depth, -1, columns)
        resized = resized.permute(2, 1, 0)
        if self._resized_from_ijk is None:
            return resized
        upright = warp(resized[None].float(), self._resized_from_ijk, self.shape, padding_mode="zeros")
        return upright[0].add_(rounding).to(dtype)

    def labels(self, labels: np.ndarray, *, outside: int = 0) -> torch.Tensor:
        """A uint8 label map of the scan on this grid, by the nearest voxel."""
        slices = apply_orientation(labels, self._orientation).T
        for axis, count in enumerate(self._resized_shape[::-1]):
            slices = slices.take(((np.arange(count) + 0.5) * slices.shape[axis] / count).astype(int), axis)
        resized = torch.from_numpy(slices).permute(2, 1, 0)
        if self._resized_from_ijk is None:
            return resized
        shifted = resized[None].float() - outside
        return (
            warp(shifted, self._resized_from_ijk, self.shape, mode="nearest", padding_mode="zeros")[0]
            .add_(outside)
            .byte()
        )

    def mask(self, on_scan: np.ndarray) -> torch.Tensor:
        """The voxels of this grid that lie in a mask of the scan, however small, or that its voxels interpolate."""
        if on_scan.shape != self.scan_shape:
            raise InputError(f"expected a mask of {self.scan_shape}, but its shape is {on_scan.shape}")
        inside = apply_orientation(on_scan != 0, self._orientation)
        for axis, count in enumerate(self._resized_shape):
            planes = np.moveaxis(inside, axis, 0)
            step = len(planes) / count
            distances = np.abs((np.arange(count)[:, None] + 0.5) * step - 0.5 - np.arange(len(planes)))
            reads = (distances < step) | (distances <= 0.5)
            inside = np.stack([planes[near].any(axis=0) for near in reads], axis=axis)
        if self._resized_from_ijk is not None:
            upright = warp(torch.from_numpy(inside)[None].float(), self._resized_from_ijk, self.shape)
            inside = ndimage.maximum_filter(upright[0].numpy() > 0, 3)
        return torch.from_numpy(inside)

    def poles(self, poles_scan: torch.Tensor) -> torch.Tensor:
        """The voxels of this grid that hold N x 3 voxels of the scan."""
        nearest = np.rint(apply_affine(self.ijk_from_scan, poles_scan.cpu().numpy()))
        return torch.from_numpy(nearest.clip(0, np.array(self.shape) - 1)).long().to(poles_scan.device)

    def to_scan(self, values: torch.Tensor, box: Box) -> tuple[torch.Tensor, Box]:
        """Channels that fill a box of this grid, interpolated in the box of the scan that covers it."""
        return box_on_grid(values, box, self.ijk_from_scan, self.scan_shape)


def warp(
    values: torch.Tensor,
    source_from_target: np.ndarray,
    shape: Shape,
    *,
    mode: str = "bilinear",
    padding_mode: str = "border",
) -> torch.Tensor:
    """Float channels on a grid of `shape`, given the 4 x 4 map from its indices to theirs."""
    along_axes = np.abs(source_from_target[:3, :3]) > 1e-6
    if (mode, padding_mode) == ("bilinear", "border") and along_axes.sum() == 3:
        return _stretch(values, source_from_target, along_axes.argmax(axis=0).tolist(), shape)
    size = np.array(values.shape[1:])
    # `grid_sample` wants the last axis first, with -1 and 1 at the outer faces of the outer voxels.
    unit_from_target = (_affine(2 / size, 1 / size - 1) @ source_from_target)[2::-1].T
    along_i, along_j, along_k, origin = torch.tensor(unit_from_target.copy(), dtype=torch.float32, device=values.device)
    i, j, k = (torch.arange(count, device=values.device)[:, None] for count in shape)
    plane = (j * along_j)[:, None] + i * along_i + origin
    result = values.new_empty((len(values), *shape[::-1]))
    for slab in _slabs(shape[2], shape[0] * shape[1]):
        # Slices stand as the batch, which is the one axis that `grid_sample` shares among threads.
        points = plane + (k[slab] * along_k)[:, None, None, None]
        source = values.expand(len(points), *values.shape)
        result[:, slab] = grid_sample(source, points, mode, padding_mode, align_corners=False)[:, :, 0].transpose(0, 1)
    return result.permute(0, 3, 2, 1)


def _stretch(values: torch.Tensor, source_from_target: np.ndarray, sources: list[int], shape: Shape) -> torch.Tensor:
    """`warp` where each axis runs along the one in `sources`. Done an axis at a time, it is many times faster."""
    values = values.permute(0, *(1 + source for source in sources[::-1])).contiguous()
    for axis, source in enumerate(sources):
        dim, last = 3 - axis, values.shape[3 - axis] - 1
        places = (np.arange(shape[axis]) * source_from_target[source, axis] + source_from_target[source, 3]).clip(
            0, last
        )
        if axis == 0:  # picking single values along the fastest axis is far slower than a product
            values = values @ linear_weights(places, last + 1).to(values)
            continue
        low = torch.from_numpy(places.astype(np.int64)).to(values.device)
        shares = (torch.from_numpy(places).to(values) - low).view(-1, *[1] * axis)
        values = values.index_select(dim, low).lerp_(values.index_select(dim, (low + 1).clamp_(max=last)), shares)
    return values.permute(0, 3, 2, 1)


def linear_weights(places: np.ndarray, count: int) -> torch.Tensor:
    """The count x places matrix that interpolates `count` samples linearly. Beyond the outer ones, those hold."""
    return torch.from_numpy((1 - np.abs(np.arange(count)[:, None] - places.clip(0, count - 1))).clip(0))


def box_on_grid(
    values: torch.Tensor, box: Box, source_from_target: np.ndarray, shape: Shape
) -> tuple[torch.Tensor, Box]:
    """Float channels that fill a box of their own grid, as `warp` gives them in the box that covers it on another."""
    first, end = covering(box, source_from_target, shape)
    box_from_part = _affine(1, -box_ends(box)[0]) @ source_from_target @ _affine(1, first)
    return warp(values, box_from_part, _whole(end - first)), as_box(first, end)


def _resize(planes: torch.Tensor, shape: Shape) -> torch.Tensor:
    if planes.shape[1:] == shape:
        return planes
    shrinks = any(old > new for old, new in zip(planes.shape[1:], shape, strict=True))
    return interpolate(planes[None], shape, mode="bilinear", antialias=shrinks)[0]


def _slabs(count: int, voxels_each: int) -> Iterator[slice]:
    step = max(1, _SLAB_VOXELS // max(voxels_each, 1))
    return (slice(first, first + step) for first in range(0, count, step))


def _affine(scale: np.ndarray | Sequence[float] | float, shift: np.ndarray) -> np.ndarray:
    affine = np.diag([*np.broadcast_to(scale, 3), 1.0])
    affine[:3, 3] = shift
    return affine


def _whole(shape: np.ndarray) -> Shape:
    return tuple(int(count) for count in shape)
