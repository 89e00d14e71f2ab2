"""A DICOM series as one volume. Its geometry comes from the slices' positions, so a gantry tilt is kept."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import RAS_FROM_LPS, check_transform, volume_shape
from monai_cylindrical.io.dicom_files import Frame, pixel_layout, read_frames, read_pixels, text
from monai_cylindrical.io.discover import source_files
from monai_cylindrical.scan import Scan


@dataclass(frozen=True)
class DicomSeries:
    """Where a scan's voxels came from. Voxel axes 0 and 1 are DICOM's column and row.

    Attributes:
        files: in the order of voxel axis 2, or the one file of a multi-frame image, whose frames may be in any order.
        modality: such as CT or MR; empty if the files give none.
    """

    files: tuple[Path, ...]
    modality: str = "CT"


def read_dicom(path: Path) -> Scan:
    """Read a folder of slices, or one multi-frame file."""
    frames: list[Frame] = []
    left_out: Counter[str] = Counter()
    for found in map(read_frames, source_files(path)):
        if isinstance(found, str):
            left_out[found] += 1
        else:
            frames += found
    others = ", ".join(f"{count} {kind}{'s' * (count > 1)}" for kind, count in left_out.items())
    if not frames:
        raise InputError(
            f"it holds no DICOM slices of a scan, only {others}" if others else "the folder holds no DICOM"
        )
    _check_one_series(frames)
    if len(frames) == 1:
        raise InputError("expected a 3D volume, but it is a single DICOM slice; give the folder of the whole series")
    frames, ras_from_ijk = _stack(frames)
    voxels, slope, intercept = _voxels(frames)
    files = tuple(dict.fromkeys(frame.file for frame in frames))
    series = DicomSeries(files, text(frames[0], "Modality"))
    return Scan(voxels, ras_from_ijk, slope, intercept, path, series, (f"left out {others}",) if others else ())


def _check_one_series(frames: list[Frame]) -> None:
    series = defaultdict(list)
    for frame in frames:
        series[text(frame, "SeriesInstanceUID")].append(frame)
    if len(series) > 1:
        listed = "; ".join(
            f"{text(one, 'SeriesDescription') or 'series'} no. {text(one, 'SeriesNumber')}, {1 + len(rest)} slices"
            for one, *rest in series.values()
        )
        raise InputError(f"it holds {len(series)} series ({listed}); put each in a folder of its own")
    if len({frame.file for frame in frames}) > 1 and any(frame.index for frame in frames):
        raise InputError("it holds a multi-frame image among other images; give one file")


def _stack(frames: list[Frame]) -> tuple[list[Frame], np.ndarray]:
    """The slices in spatial order, and `ras_from_ijk`, if they are parallel and evenly spaced."""
    steps_mm = frames[0].steps_mm
    for frame in frames:
        if np.abs(frame.steps_mm - steps_mm).max() > 1e-3 * np.abs(steps_mm).max():
            raise InputError(f"{frame.file.name} and {frames[0].file.name} differ in orientation or pixel spacing")
    normal = np.cross(*steps_mm)
    normal /= np.linalg.norm(normal)
    frames = sorted(frames, key=lambda frame: frame.position_mm @ normal)
    positions_mm = np.array([frame.position_mm for frame in frames])
    heights_mm = positions_mm @ normal
    gaps_mm = np.diff(heights_mm)
    if len(repeated := np.flatnonzero(gaps_mm < 0.01)):
        raise InputError(
            f"{len(repeated)} slice positions are repeated, the first at {heights_mm[repeated[0]]:.1f} mm;"
            " put each phase in a folder of its own"
        )
    step_mm = (positions_mm[-1] - positions_mm[0]) / (len(frames) - 1)
    usual_mm = float(np.quantile(gaps_mm, 0.5, method="lower"))
    tolerance_mm = min(0.11 + 0.02 * usual_mm, 0.3 * usual_mm)  # some scanners round positions to 0.1 mm
    off_mm = np.linalg.norm(positions_mm - positions_mm[0] - np.outer(range(len(frames)), step_mm), axis=1)
    worst = int(np.abs(gaps_mm - usual_mm).argmax())
    if abs(gaps_mm[worst] - usual_mm) > tolerance_mm:
        raise InputError(
            f"missing slices or uneven spacing: a gap of {gaps_mm[worst]:.3g} mm after the slice at"
            f" {heights_mm[worst]:.1f} mm ({frames[worst].file.name}), where {usual_mm:.3g} mm is usual"
        )
    if off_mm.max() > 2 * tolerance_mm:
        name = frames[int(off_mm.argmax())].file.name
        raise InputError(f"uneven spacing: {name} lies {off_mm.max():.3g} mm off an even stack of slices")
    lps_from_ijk = np.eye(4)
    lps_from_ijk[:3] = np.column_stack([*steps_mm, step_mm, positions_mm[0]])
    check_transform(lps_from_ijk)
    return frames, RAS_FROM_LPS @ lps_from_ijk


def _voxels(frames: list[Frame]) -> tuple[np.ndarray, float, float]:
    """Stored values with their slope and intercept, or rescaled ones where the slices do not share these."""
    if len(layouts := set(map(pixel_layout, frames))) > 1:
        raise InputError("its slices differ in size or pixel type")
    columns, rows, dtype = layouts.pop()
    shape = volume_shape((columns, rows, len(frames)))
    scalings = {(float(frame.slope), float(frame.intercept)) for frame in frames}
    if any(slope == 0 for slope, _ in scalings):
        raise InputError("damaged header: its RescaleSlope is 0")
    voxels = np.empty(shape, dtype if len(scalings) == 1 else np.float32, order="F")
    for k, frame in enumerate(frames):
        if k == 0 or frame.file != frames[k - 1].file:
            pixels = read_pixels(frame)
        stored = pixels[frame.index].T
        voxels[:, :, k] = stored if len(scalings) == 1 else stored * frame.slope + frame.intercept
    slope, intercept = scalings.pop() if len(scalings) == 1 else (1.0, 0.0)
    return voxels, slope, intercept
