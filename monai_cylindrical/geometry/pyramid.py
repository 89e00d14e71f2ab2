"""A volume at several resolutions, laid out so that any set of samples is one gather."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch.nn.functional import pad

from monai_cylindrical.errors import InputError

_HUGE_PATCH = 2**17  # samples
_SLAB = 8  # slices halved at a time, an even number


class Pyramid:
    """Levels of a volume, each padded once and all in one flat tensor, so that no sample needs a bounds check.

    Args:
        volume: three axes, of any type. Samples keep that type.
        shrinks: for each level, how many of the volume's voxels one of its own spans: a power of two.
        reach_ijk: levels x 3, the furthest that a sample may lie from its pole, in the level's own voxels.
        fill: the value of samples beyond the volume.
    """

    def __init__(self, volume: torch.Tensor, shrinks: Sequence[int], reach_ijk: np.ndarray, *, fill: float = 0) -> None:
        self.shape, self.device = tuple(volume.shape), volume.device
        self._shapes = -(-np.array(self.shape) // np.array(shrinks)[:, None])
        self._reach = np.asarray(reach_ijk)
        self._padded = self._shapes + 2 * self._reach
        sizes = self._padded.prod(axis=1, dtype=np.int64)  # on Windows, numpy 1 would count in 32 bits
        if sizes.sum() >= 2**31:
            raise InputError(
                f"too large: the scan and the cylinders' reach span {sizes.sum():,} voxels, over {2**31:,}"
            )
        self._starts = sizes.cumsum() - sizes
        self._values = volume.new_full((int(sizes.sum()),), fill)
        halved, shrink = volume, 1
        for index in np.argsort(shrinks):
            while shrink < shrinks[index]:
                halved, shrink = _halve(halved, fill), 2 * shrink
            self.level(index).copy_(halved)

        strides = np.cumprod(np.c_[np.ones_like(sizes), self._padded[:, :2]], axis=1)
        origins = self._starts + (self._reach * strides).sum(axis=1)
        self._strides, self._origins, self._limits, self._shrinks = (
            torch.tensor(table, dtype=torch.int32, device=self.device)
            for table in (strides, origins, self._reach, np.array(shrinks)[:, None])
        )

    def level(self, index: int) -> torch.Tensor:
        """A view of one level without its padding."""
        start, padded = self._starts[index], self._padded[index]
        whole = self._values[start : start + padded.prod()].view(*padded[::-1]).permute(2, 1, 0)
        return whole[tuple(slice(low, low + n) for low, n in zip(self._reach[index], self._shapes[index], strict=True))]

    def flatten(self, offsets_ijk: torch.Tensor) -> torch.Tensor:
        """Offsets of shape (..., levels, samples, 3) as `gather` wants them. They are rounded and kept within reach."""
        i, j, k = (
            offsets_ijk[..., axis].round().int().clamp_(-self._limits[:, axis, None], self._limits[:, axis, None])
            for axis in range(3)
        )
        return i + j * self._strides[:, 1, None] + k * self._strides[:, 2, None]

    def gather(self, poles_ijk: torch.Tensor, flat_offsets: torch.Tensor) -> torch.Tensor:
        """N x levels x samples, for N x 3 poles inside the volume.

        `flat_offsets` is levels x samples, or has a first axis of G tables, each for the next N / G poles.
        """
        levels, samples = flat_offsets.shape[-2:]
        tables = flat_offsets.reshape(-1, 1, levels, samples)
        centres = (poles_ijk.int()[:, None] // self._shrinks * self._strides).sum(dim=2).int() + self._origins
        indices = centres.view(len(tables), len(poles_ijk) // len(tables), levels, 1) + tables
        return self._values.index_select(0, indices.view(-1)).view(len(poles_ijk), levels, samples)

    def gatherer(self, flat_offsets: torch.Tensor, layers: int = 1) -> Callable[[torch.Tensor], torch.Tensor]:
        """`gather` with fixed offsets. For a huge patch on a CPU, it does without an index for each pole's samples.

        If the samples are `layers` equal layers, evenly spaced, it reads all of them with the indices of the first.
        """
        huge = flat_offsets.shape[:-1] == (1,) and flat_offsets.numel() >= _HUGE_PATCH
        if not huge or self.device.type != "cpu" or self._values.requires_grad:
            return partial(self.gather, flat_offsets=flat_offsets)
        indices = (flat_offsets + self._origins).long().view(layers, -1)
        steps = indices.diff(dim=0).unique().tolist()
        if len(steps) != 1 or steps[0] < 0:
            layers, indices, steps = 1, indices.view(1, -1), [0]
        # `torch.gather` shares rows among threads, and an odd number of layers would keep one of two waiting.
        halves = indices[0].view(math.gcd(indices.shape[1], 2), -1)
        return partial(self._gather_each, halves.expand(layers, -1, -1), steps[0])

    def _gather_each(self, indices: torch.Tensor, step: int, poles_ijk: torch.Tensor) -> torch.Tensor:
        layers, halves, _ = indices.shape
        patches = self._values.new_empty((len(poles_ijk), 1, indices.numel()))
        starts = (poles_ijk.int() // self._shrinks * self._strides).sum(dim=1).tolist()
        for start, patch in zip(starts, patches, strict=True):
            length = len(self._values) - start - (layers - 1) * step
            source = self._values.as_strided((layers, halves, length), (step, 0, 1), start)
            torch.gather(source, 2, indices, out=patch.view(indices.shape))
        return patches


def _halve(volume: torch.Tensor, fill: float) -> torch.Tensor:
    """The mean of each 2 x 2 x 2 voxels. Strided sums are five times as fast as `avg_pool3d` on a CPU."""
    slices = volume.permute(2, 1, 0)
    halved = volume.new_empty([-(-count // 2) for count in slices.shape])
    for first in range(0, len(slices), _SLAB):
        slab = slices[first : first + _SLAB]
        slab = pad(slab, [side for count in slab.shape[::-1] for side in (0, count % 2)], value=fill).float()
        slab = slab[::2] + slab[1::2]
        slab = slab[:, ::2] + slab[:, 1::2]
        slab = (slab[..., ::2] + slab[..., 1::2]).div_(8)
        halved[first // 2 : (first + _SLAB) // 2] = slab if volume.is_floating_point() else slab.round_()
    return halved.permute(2, 1, 0)
