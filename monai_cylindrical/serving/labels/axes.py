"""One scan may be stored with its axes in any order and direction. Its label follows it."""

import numpy as np
from nibabel.affines import apply_affine
from nibabel.orientations import aff2axcodes, apply_orientation, axcodes2ornt, inv_ornt_aff, ornt_transform


def axes_of(ras_from_ijk: np.ndarray) -> str:
    """Where each voxel axis points, such as "LPS"."""
    return "".join(aff2axcodes(ras_from_ijk))


def turned(volume: np.ndarray, axes: str, new_axes: str) -> np.ndarray:
    """A view of the same voxels. Writing to it changes `volume`."""
    return apply_orientation(volume, _turn(axes, new_axes))


def turned_indices(ijk: np.ndarray, axes: str, new_axes: str, new_shape: tuple[int, ...]) -> np.ndarray:
    """Where N x 3 voxels lie in the view that `turned` gives."""
    return np.rint(apply_affine(inv_ornt_aff(_turn(new_axes, axes), new_shape), ijk)).astype(int)


def _turn(axes: str, new_axes: str) -> np.ndarray:
    return ornt_transform(axcodes2ornt(axes), axcodes2ornt(new_axes))
