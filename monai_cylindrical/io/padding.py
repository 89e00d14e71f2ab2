"""Padding: the voxels outside a scanner's round field of view, or added in resampling, that hold no measurement."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from monai_cylindrical.scan import Box, Scan

_BELOW_ANY_AIR_HU = -1100
_ABOVE_ANY_BONE_HU = 2000
_REACH_MM = 4.0  # a model may stop this far short of the edge
_PROBES_APART_MM = 4.0
_LEAST_CONTACT_MM2 = 50.0


def reached_from_edge(flags: np.ndarray) -> np.ndarray:
    """Those of the flags that an unbroken line of flags, along one of the axes, joins to the array's edge."""
    reached = np.zeros_like(flags)
    for axis in range(flags.ndim):
        reached |= np.logical_and.accumulate(flags, axis)
        reached |= np.flip(np.logical_and.accumulate(np.flip(flags, axis), axis), axis)
    return reached


def fill_bright_padding(scan: Scan, air_hu: float) -> Scan:
    """A CT with air in place of padding that is denser than bone, which converters from DICOM leave as it is."""
    corners = _corners(scan)
    if len(corners) > 1 or not corners[0] * scan.slope + scan.intercept > _ABOVE_ANY_BONE_HU:
        return scan
    hounsfield = scan.hounsfield()
    hounsfield[reached_from_edge(scan.voxels == corners[0])] = air_hu
    note = f"its padding of {corners[0] * scan.slope + scan.intercept:g} HU was read as air"
    return replace(scan, voxels=hounsfield, slope=1.0, intercept=0.0, notes=(*scan.notes, note))


def touches_padding(mask: np.ndarray, box: Box, scan: Scan) -> bool:
    """Whether a structure, given as a mask within a box of the scan, ends where the measured voxels do.

    Padding has the value of one of the scan's corners. The measured voxels form a convex shape, so from a voxel of
    padding an unbroken line of it leads to the array's edge along each of the three axes. That tells it from lung, gas
    and fat, which can have the same value in a clipped scan, but lie within the body.
    """
    corners = _corners(scan)

    def is_padding(index: Any) -> np.ndarray:
        return np.isin(scan.voxels[index], corners) | (scan.hounsfield(index) < _BELOW_ANY_AIR_HU)

    for probes_ijk, probe_mm2 in _just_outside(mask, box, scan):
        probes_ijk = probes_ijk[is_padding(tuple(probes_ijk.T))]
        for axis, length in enumerate(scan.voxels.shape):
            if len(probes_ijk) * probe_mm2 < _LEAST_CONTACT_MM2:
                break
            along = np.arange(length)
            lines = [along if other == axis else probes_ijk[:, [other]] for other in range(3)]
            measured, own = ~is_padding(tuple(lines)), probes_ijk[:, [axis]]
            is_enclosed = (measured & (along < own)).any(axis=1) & (measured & (along > own)).any(axis=1)
            probes_ijk = probes_ijk[~is_enclosed]
        if len(probes_ijk) * probe_mm2 >= _LEAST_CONTACT_MM2:
            return True
    return False


def _just_outside(mask: np.ndarray, box: Box, scan: Scan) -> Iterator[tuple[np.ndarray, float]]:
    """For each of a structure's six sides, a lattice of voxels a little beyond it, and the area of one cell."""
    shape, spacing_mm = scan.voxels.shape, scan.spacing_mm
    corner_ijk = [range(length)[part].start for length, part in zip(shape, box, strict=True)]
    for axis in range(3):
        strides = np.maximum(1, (_PROBES_APART_MM / spacing_mm).astype(int))
        strides[axis] = 1
        lines = np.moveaxis(mask[:: strides[0], :: strides[1], :: strides[2]], axis, -1)
        across = np.argwhere(lines.any(axis=-1))
        inside, reach = lines[tuple(across.T)], max(1, round(_REACH_MM / spacing_mm[axis]))
        for ends in (inside.argmax(axis=1) - reach, mask.shape[axis] - 1 - inside[:, ::-1].argmax(axis=1) + reach):
            probes_ijk = np.insert(across, axis, ends, axis=1) * strides + corner_ijk
            is_in_scan = (probes_ijk[:, axis] >= 0) & (probes_ijk[:, axis] < shape[axis])
            yield probes_ijk[is_in_scan], float(np.prod(strides * spacing_mm) / spacing_mm[axis])


def _corners(scan: Scan) -> np.ndarray:
    """The different stored values at the eight corners."""
    return np.unique(scan.voxels[np.ix_(*[[0, -1]] * 3)])
