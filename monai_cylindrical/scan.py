"""A volume in memory, with its place in the patient."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[slice, slice, slice]
Modality = Literal["CT", "MR"]
RAS_FROM_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From DICOM's and ITK's world, which runs towards the left, back and head, to ours. It is its own inverse."""


@dataclass(frozen=True, eq=False)
class Scan:
    """A scan or a label map, as its file stores it.

    Attributes:
        voxels: three axes in the file's order, of any real type in native byte order, in any memory layout. They
            stay unscaled because a float copy of a whole scan costs more than segmenting it. Never NaN.
        ras_from_ijk: 4 x 4, from a voxel's index to millimetres towards the patient's right, front and head.
        slope, intercept: Hounsfield units are `voxels * slope + intercept`.
        path: the file, DICOM folder or series that it came from.
        header: what a writer needs from the source to put a result on the same grid. Only `io` looks inside.
        notes: what the reader did that a user should know, such as leaving out a localiser.
        modality: what its values were checked to be. None for a label map, or a volume that was not checked.
        gaps: where slices were missing and were interpolated, the places along voxel axis 2 of the slices on either
            side.
        unmeasured: if the file held NaN or infinities, a mask of the voxels that were filled in.
    """

    voxels: np.ndarray
    ras_from_ijk: np.ndarray
    slope: float = 1.0
    intercept: float = 0.0
    path: Path | None = None
    header: Any = None
    notes: tuple[str, ...] = ()
    modality: Modality | None = "CT"
    gaps: tuple[tuple[float, float], ...] = ()
    unmeasured: np.ndarray | None = None

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.ras_from_ijk[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.ras_from_ijk[:3, :3]))) / 1000

    def hounsfield(self, index: Any = ...) -> np.ndarray:
        """The voxels at a numpy index, in Hounsfield units or in MR's own, as float32."""
        return self.voxels[index].astype(np.float32) * np.float32(self.slope) + np.float32(self.intercept)


def bounding_box(volume: np.ndarray) -> Box | None:
    """The smallest box around the voxels that are not 0, or None if there are none."""
    plane = np.asarray(volume.any(axis=2))
    if not plane.any():
        return None
    i, j = (_span(plane.any(axis=axis)) for axis in (1, 0))
    return i, j, _span(volume[i, j].any(axis=(0, 1)))


def box_corners(low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """The 8 x 3 corners of the box between two opposite ones."""
    return np.array(list(product(*np.transpose([low, high]))), float)


def _span(flags: ArrayLike) -> slice:
    where = np.flatnonzero(flags)
    return slice(int(where[0]), int(where[-1]) + 1)
