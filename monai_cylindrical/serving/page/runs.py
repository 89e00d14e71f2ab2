"""Labels as the page exchanges them: runs of one value, in a volume whose first index changes fastest."""

import math

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.boxes import box_ends
from monai_cylindrical.scan import Box, bounding_box


def runs_in(volume: np.ndarray, box: Box | None) -> np.ndarray:
    """N x 3: the start, length and value of runs that cover a box. None is an empty box."""
    if box is None:
        return np.empty((0, 3), np.int64)
    part = volume[box].T
    begins = np.ones(part.shape, bool)
    np.not_equal(part[..., 1:], part[..., :-1], out=begins[..., 1:])
    firsts = np.flatnonzero(begins)
    kji = np.unravel_index(firsts, part.shape)
    ijk = np.array(kji[::-1]) + box_ends(box)[0][:, None]
    starts = np.ravel_multi_index(tuple(ijk), volume.shape, order="F")
    return np.column_stack([starts, np.diff(firsts, append=part.size), part[kji]])


def nonzero_runs(volume: np.ndarray) -> np.ndarray:
    """The runs that make a volume out of zeros.

    >>> nonzero_runs(np.array([0, 7, 7, 2]).reshape(4, 1, 1)).tolist()
    [[1, 2, 7], [3, 1, 2]]
    """
    runs = runs_in(volume, bounding_box(volume))
    return runs[runs[:, 2] != 0]


def voxels_of(runs: list[int], shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The N x 3 voxels of a stroke and their values, from its runs laid end to end. It covers a slice at most."""
    offsets, values = _spread(runs, shape, math.prod(shape) // min(shape))
    return np.column_stack(np.unravel_index(offsets, shape, order="F")), values


def volume_of(runs: list[int], shape: tuple[int, ...]) -> np.ndarray:
    """The inverse of `nonzero_runs`, laid end to end."""
    volume = np.zeros(math.prod(shape), np.uint8)
    np.put(volume, *_spread(runs, shape, volume.size))
    return volume.reshape(shape, order="F")


def _spread(runs: list[int], shape: tuple[int, ...], most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's offset and value."""
    size = math.prod(shape)
    starts, lengths, values = runs[::3], runs[1::3], runs[2::3]
    if len(runs) % 3 or min(runs, default=0) < 0 or max(values, default=0) > np.iinfo(np.uint8).max:
        raise InputError("a stroke must be triples of start, length and a value from 0 to 255")
    if sum(lengths) > most or any(start + n > size for start, n in zip(starts, lengths, strict=True)):
        raise InputError(f"the stroke does not fit into a slice of the scan of {shape} voxels")
    counts = np.array(lengths, np.int64)
    offsets = np.repeat(np.array(starts, np.int64) - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    return offsets, np.repeat(np.array(values, np.uint8), counts)
