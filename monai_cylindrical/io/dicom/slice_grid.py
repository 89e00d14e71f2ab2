"""An even grid for a series' slices. It comes from their positions, so a gantry tilt is kept."""

from dataclasses import dataclass

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import check_transform
from monai_cylindrical.io.dicom.headers import Frame
from monai_cylindrical.scan import RAS_FROM_LPS

THICKEST_SLICE_MM = 10.0
_MOST_SLICES_PER_FRAME = 10


@dataclass(frozen=True)
class SliceGrid:
    """
    Attributes:
        frames_k: where each frame lies along voxel axis 2. It is a whole number for a frame that is on the grid.
        gaps: as in `Scan`.
    """

    ras_from_ijk: np.ndarray
    frames_k: np.ndarray
    gaps: tuple[tuple[float, float], ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def length(self) -> int:
        return round(self.frames_k[-1]) + 1


def slice_grid(frames: list[Frame]) -> SliceGrid:
    """The grid from the first to the last of these frames, which are parallel, distinct and in spatial order."""
    positions_mm = np.array([frame.position_mm for frame in frames])
    heights_mm = (positions_mm - positions_mm[0]) @ frames[0].normal
    apart_mm, whole_mm = np.diff(heights_mm), heights_mm[-1]
    usual_mm = float(np.quantile(apart_mm, 0.25, method="lower"))  # thin slices are kept beside thick ones
    tolerance_mm = min(0.11 + 0.02 * usual_mm, 0.3 * usual_mm)  # some scanners round positions to 0.1 mm

    on_line_mm = positions_mm[0] + np.outer(heights_mm / whole_mm, positions_mm[-1] - positions_mm[0])
    aside_mm = np.linalg.norm(positions_mm - on_line_mm, axis=1)
    if aside_mm.max() > 2 * tolerance_mm:
        raise InputError(f"{frames[int(aside_mm.argmax())].file} lies {aside_mm.max():.3g} mm beside the other slices")

    off_mm = np.abs(heights_mm - np.linspace(0, whole_mm, len(frames)))
    is_even = np.abs(apart_mm - np.median(apart_mm)).max() <= tolerance_mm and off_mm.max() <= 2 * tolerance_mm
    steps = len(apart_mm)
    if not is_even:
        steps = round(whole_mm / apart_mm[np.abs(apart_mm - usual_mm) <= tolerance_mm].mean())
    if steps > _MOST_SLICES_PER_FRAME * len(frames):
        raise InputError(
            f"most slices are missing: {len(frames)} lie over {whole_mm:.4g} mm, some {usual_mm:.3g} mm apart"
        )
    lps_from_ijk = np.eye(4)
    step_mm = (positions_mm[-1] - positions_mm[0]) / steps
    lps_from_ijk[:3] = np.column_stack([*frames[0].steps_mm, step_mm, positions_mm[0]])
    check_transform(lps_from_ijk)
    if is_even:
        return SliceGrid(RAS_FROM_LPS @ lps_from_ijk, np.arange(len(frames), dtype=float))

    spacing_mm = whole_mm / steps
    frames_k = heights_mm / spacing_mm
    frames_k = np.where(
        np.abs(frames_k - frames_k.round()) * spacing_mm <= tolerance_mm / 2, frames_k.round(), frames_k
    )
    missing = where_missing(apart_mm, spacing_mm, tolerance_mm)
    notes = [
        f"its slices are {apart_mm.min():.3g} to {apart_mm.max():.3g} mm apart, and were interpolated to an even"
        f" {spacing_mm:.3g} mm"
    ]
    if missing:
        widest = max(missing, key=lambda index: apart_mm[index])
        notes.append(
            f"slices are missing in {len(missing)} {'gaps' if len(missing) > 1 else 'gap'}, of up to"
            f" {apart_mm[widest]:.3g} mm (after {frames[widest].file})"
        )
    gaps = tuple((float(frames_k[index]), float(frames_k[index + 1])) for index in missing)
    return SliceGrid(RAS_FROM_LPS @ lps_from_ijk, frames_k, gaps, tuple(notes))


def where_missing(apart_mm: np.ndarray, spacing_mm: float, tolerance_mm: float) -> list[int]:
    """The steps that are too wide for the grid, but for runs of three or more alike, which are thicker slices."""
    runs = np.cumsum(np.abs(np.diff(apart_mm, prepend=apart_mm[0])) > tolerance_mm)
    is_thick = (np.bincount(runs)[runs] >= 3) & (apart_mm <= THICKEST_SLICE_MM + tolerance_mm)
    # Where thin slices meet thick ones, the step lies between the two.
    beside_mm = np.pad(np.where(is_thick, apart_mm, 0), 1)
    allowed_mm = np.maximum(1.5 * spacing_mm, np.maximum(beside_mm[:-2], beside_mm[2:]) + tolerance_mm)
    return np.flatnonzero(~is_thick & (apart_mm > allowed_mm)).tolist()
