"""A structure's planes onto a scan's slices, by what that structure alone declares and refers to."""

import numpy as np

from monai_cylindrical.classes import split_side
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.dicom.slice_grid import THICKEST_SLICE_MM, where_missing
from monai_cylindrical.io.dicom.structure import SAME_PLANE, Plane, References, Structure
from monai_cylindrical.io.dicom.volume import DicomSeries
from monai_cylindrical.scan import Scan

_OFF_SLICE = 0.25  # of a slice: a plane that is nearer than this lies on it
_SAME_LENGTH = 0.75  # two reconstructions of one scan may end at other places


def paint(structure: Structure, scan: Scan) -> tuple[np.ndarray, bool, list[str]]:
    """A structure's uint8 mask on the scan's grid, whether it has planes that all miss the scan, and notes."""
    if structure.side and split_side(structure.name)[1] != structure.side:
        raise InputError(f"its code says {structure.side}, so its side is in doubt")
    is_own, notes = _is_drawn_on(source := structure.source(), scan)
    axis, planes, unused = structure.planes(scan)
    mask = np.zeros(scan.voxels.shape, np.uint8, order="F")
    if not (drawn := [plane for plane in planes if not plane.is_empty]):
        return mask, False, unused
    across = np.moveaxis(mask, axis, 0)
    planes = sorted(planes, key=lambda plane: plane.at)
    is_new = np.diff([plane.at for plane in planes], prepend=-np.inf) > SAME_PLANE
    levels = [plane for plane, new in zip(planes, is_new, strict=True) if new]
    fills, sparse = _fills(levels, axis, scan, is_own, len(source.listed))
    for plane, level in zip(planes, np.cumsum(is_new) - 1, strict=True):
        if not plane.is_empty and fills[level].any():
            across[fills[level]] |= plane.draw(across[0].shape)
    if is_missed := not mask.any():
        notes.append("it covers no voxel of the scan")
    elif beyond := sum(not -1 < plane.at < len(across) for plane in drawn):
        notes.append(f"{beyond} of its {len(drawn)} planes lie beyond the scan")
    return mask, is_missed, [*notes, *unused, *sparse]


def _is_drawn_on(source: References, scan: Scan) -> tuple[bool, list[str]]:
    """Positions mean the same only within one frame of reference. But writers invent its UID, so slices outweigh it."""
    if not isinstance(scan.header, DicomSeries):
        return False, []
    scans = References.to(scan.header.frames)
    named = source.slices or source.listed
    if named & scans.slices if named else source.fit(scans)[2]:
        return True, []
    own_uid, scans_uid = source.frame_of_reference_uid, scans.frame_of_reference_uid
    if own_uid not in ("", scans_uid) and scans_uid.replace(".", "").isdecimal():
        raise InputError(f"it was drawn on another scan: its FrameOfReferenceUID is not that of {scan.path}")
    if named or source.series_uids - {""}:
        return False, [f"it refers to other slices than those of {scan.path}, which may be another phase"]
    return False, []


def _fills(planes: list[Plane], axis: int, scan: Scan, is_own: bool, listed: int) -> tuple[np.ndarray, list[str]]:
    """Planes x slices: which of the scan's slices along an axis each plane fills. And notes.

    Args:
        planes: in rising order of place, each at its own.
        is_own: whether they refer to this scan's slices.
        listed: how many slices the label lists of the series that it was drawn on.
    """
    slices, slice_mm = np.arange(scan.voxels.shape[axis], dtype=float), scan.spacing_mm[axis]
    frames_k = scan.header.frames_k if axis == 2 and isinstance(scan.header, DicomSeries) else slices
    is_own = is_own or listed == len(slices)  # a conversion or an anonymised copy has lost the UIDs
    at = np.array([plane.at for plane in planes])
    spacing, thickness = np.array([(plane.spacing_mm, plane.thickness_mm) for plane in planes]).T / slice_mm
    # In frames as they were measured, which are fewer than the slices where the series is uneven.
    in_frames = np.interp(at, frames_k, np.arange(len(frames_k))) + at - at.clip(frames_k[0], frames_k[-1])
    numbers = in_frames.round().astype(int)
    is_on_frames = np.abs(in_frames - numbers).max() < _OFF_SLICE

    undeclared = 1.0 if is_own and is_on_frames else np.where(thickness > 0, thickness, _apparent(at, slice_mm))
    widths = np.where(spacing > 0, spacing, undeclared)
    widths = np.maximum(widths, np.minimum(_either_side(np.diff(at), np.inf).min(axis=0), 1))  # no slice falls between
    frame_widths = _either_side(np.diff(frames_k), 1).max(axis=0)[numbers.clip(0, len(frames_k) - 1)]
    is_wide, skips = widths > (1 + _OFF_SLICE) * frame_widths, np.diff(numbers) > 1
    is_of_uneven_series = not is_own and skips.any() and np.ptp(widths) > _OFF_SLICE
    are_thicker = (is_wide.all() and skips.all()) or is_of_uneven_series
    if is_on_frames and not are_thicker:
        nearest_frames = np.interp(slices, frames_k, np.arange(len(frames_k))).round()
        is_sparse = len(at) > 2 and np.median(np.diff(numbers)) > 1
        sparse = f"it is drawn on only {len(at)} of the {np.ptp(numbers) + 1} slices that it spans"
        return numbers[:, None] == nearest_frames, [sparse] * bool(is_sparse)
    # Even steps may be thick slices, or every third thin one. Only thick ones make its series as long as the scan.
    is_as_long = listed * widths.min() * _SAME_LENGTH < len(slices) < listed * widths.max() / _SAME_LENGTH
    if are_thicker and not (spacing.any() or thickness.any() or is_as_long):
        raise InputError(
            f"its planes are up to {widths.max() * slice_mm:.3g} mm apart, and it does not say whether the slices"
            " between them belong to it; give the DICOM series that it was drawn on"
        )
    distances = np.abs(slices + 0.01 - at[:, None])  # a slice halfway between two planes takes the later one
    distances[distances > widths[:, None] / 2 + 0.005] = np.inf
    return np.isfinite(distances) & (distances == distances.min(axis=0)), []


def _apparent(at: np.ndarray, slice_mm: float) -> np.ndarray:
    """Each plane's width in slices, judged as a scan's slices are: a run of even steps is slices, and the rest gaps."""
    steps = np.diff(at)
    if len(steps) < 2 or steps.min() > max(2.5, 1.01 * THICKEST_SLICE_MM / slice_mm):  # separate pieces
        return np.ones(len(at))
    least = steps.min()
    steps[where_missing(steps * slice_mm, max(least, 1) * slice_mm, 2 * SAME_PLANE * slice_mm)] = least
    return _either_side(steps, least).max(axis=0)


def _either_side(steps: np.ndarray, at_ends: float) -> np.ndarray:
    """2 x (n + 1): the step before and after each of the places that n steps join."""
    return np.array([np.r_[at_ends, steps], np.r_[steps, at_ends]])
