"""A DICOM series as one volume."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.checks import volume_shape
from monai_cylindrical.io.dicom.headers import Frame, parsing, read_header, text
from monai_cylindrical.io.dicom.pixels import Pixels
from monai_cylindrical.io.dicom.series import SAME_PLACE_MM, Stack, survey
from monai_cylindrical.io.dicom.slice_grid import SliceGrid, slice_grid
from monai_cylindrical.io.discover import on_disk
from monai_cylindrical.io.paths import Opener, dicom_files, is_dicom, is_zip
from monai_cylindrical.scan import Modality, Scan

_HOUNSFIELD = re.compile(
    r"|US|UNSPECIFIED|HU|HU_MOD|H\.U\.?|HOUND?SFIELD.*"
)  # US, for unspecified, is common on ordinary CT
_SPECTRAL_MAPS = {"MAT_SPECIFIC", "MAT_FRACTIONAL", "MAT_VALUE_BASED", "EFF_ATOMIC_NUM", "ELECTRON_DENSITY"}
_MOST_PASSES = 4
_MOST_OVERLAP = 0.25  # of a series' slices; more is another phase
_TAGS = {
    "patient_id": "PatientID",
    "study_date": "StudyDate",
    "series_description": "SeriesDescription",
    "study_uid": "StudyInstanceUID",
    "series_uid": "SeriesInstanceUID",
}


@dataclass(frozen=True, eq=False)
class DicomSeries:
    """Where a scan's voxels came from. Voxel axes 0 and 1 are DICOM's column and row.

    Attributes:
        frames: in the order of voxel axis 2.
        frames_k: where each lies along that axis: 0, 1, 2, ... unless the series was unevenly spaced.
        first: the header of the first frame's file.
    """

    frames: list[Frame]
    frames_k: np.ndarray
    first: Dataset

    @property
    def modality(self) -> str:
        """Such as CT or MR; empty if the files give none."""
        return self.frames[0].image.modality

    def nearest_frames(self, length: int) -> np.ndarray:
        """For each slice of the scan, the index of the frame that is nearest to it."""
        return np.interp(np.arange(length), self.frames_k, np.arange(len(self.frames))).round().astype(int)


def holds_dicom(path: Path) -> bool:
    """Whether `read_dicom` is the reader for this path."""
    place = on_disk(path)
    return place.is_dir() or is_zip(place) or is_dicom(place)


def read_dicom(path: Path, modality: Modality | None = None) -> Scan:
    """Read a folder or zip of slices, one of its series, or a multi-frame file.

    Args:
        modality: where there are several scans and only one is of this modality, that one is read.
    """
    stack, notes = choose_stack(path, modality)
    survey(on_disk(path)).check_undamaged(stack)
    if stack.problem:
        raise InputError(stack.problem)
    if any(frame.slope == 0 for frame in stack.frames):
        raise InputError("damaged header: its RescaleSlope is 0")
    with dicom_files(on_disk(path)) as files:
        decoder = _Decoder(files)
        apart = _without_overlap(stack.frames)
        if overlap := len(stack.frames) - len(apart):
            notes.append(f"left out {overlap} of its slices, where one acquisition overlaps the next")
        frames = _in_order_without_copies(apart, decoder)
        if copies := len(apart) - len(frames):
            notes.append(f"left out {copies} {'copies of slices' if copies > 1 else 'copy of a slice'}")
        notes += _notes_on_passes(frames)
        grid = slice_grid(frames)
        voxels, slope, intercept = _voxels(frames, grid, decoder)
        with parsing(frames[0].file):
            series = DicomSeries(frames, grid.frames_k, read_header(files[frames[0].file])[0])
    return Scan(voxels, grid.ras_from_ijk, slope, intercept, path, series, (*notes, *grid.notes), gaps=grid.gaps)


def check_declared(series: DicomSeries, modality: Modality) -> tuple[str, ...]:
    """Refuse a series whose headers say that it is not of this modality, or not in its unit. Returns notes."""
    if series.modality not in (modality, "OT", ""):
        expected = "in Hounsfield units" if modality == "CT" else "MR"
        raise InputError(f"not {expected}: its modality is {series.modality}, not {modality}")
    if modality != "CT":
        return ()
    units, image_type = {frame.unit for frame in series.frames}, series.frames[0].image.image_type
    if others := sorted(unit for unit in units if not _HOUNSFIELD.fullmatch(unit)):
        raise InputError(f"not in Hounsfield units: its RescaleType is {others[0]}")
    if maps := _SPECTRAL_MAPS.intersection(image_type):
        raise InputError(f"not in Hounsfield units: its ImageType is {min(maps)}, a map from spectral CT")
    if "HU_MOD" in units or ("US" in units and "DERIVED" in image_type):
        return (f"it is a processed image with RescaleType {max(units)}, so its Hounsfield units may be altered",)
    return ()


def dicom_tags(scan: Scan | str | Path) -> dict[str, str]:
    """The patient's id, the study's date, the series' description and their UIDs. Empty for a scan that is not DICOM.

    Of a path, only headers are read.
    """
    if isinstance(scan, Scan):
        if not isinstance(scan.header, DicomSeries):
            return {}
        with naming(scan.path or "scan"), parsing(scan.header.frames[0].file):
            return _tags(scan.header.first)
    if not holds_dicom(path := Path(scan)):
        return {}
    with naming(path), dicom_files(on_disk(path)) as files:
        file = choose_stack(path)[0].frames[0].file
        with parsing(file):
            return _tags(read_header(files[file])[0])


def _tags(header: Dataset) -> dict[str, str]:
    tags = {name: text(header, keyword) for name, keyword in _TAGS.items()}
    date = re.fullmatch(r"([12]\d{3})\D?(\d\d)\D?(\d\d)", tags["study_date"])
    return tags | {"study_date": "-".join(date.groups()) if date else ""}


def choose_stack(path: Path, modality: Modality | None = None) -> tuple[Stack, list[str]]:
    """The scan that a path means, and notes on what else is there."""
    place = on_disk(path)
    found = survey(place)
    notes = [f"left out {found.others}"] if found.left_out else []
    stacks = [found.named(path.name)] if place != path else list(found.scans.values())
    if not stacks and len(found.other_scans) == 1:
        stacks, notes = found.other_scans, []
    fitting = [stack for stack in stacks if stack.frames[0].image.modality == modality]
    if len(stacks) > 1 and len(fitting) == 1:
        notes.append(f"left out {len(stacks) - 1} series other than {modality}")
        stacks = fitting
    if len(stacks) > 1:
        listed = ", ".join(map(str, stacks))
        raise InputError(f"it holds {len(stacks)} scans: {listed}; give one, such as {path / stacks[0].name}")
    if stacks:
        return stacks[0], notes
    found.check_undamaged(None)
    if found.left_out == {"lone image": 1}:
        raise InputError("expected a 3D volume, but it is a single DICOM slice; give the folder of the whole series")
    if found.left_out:
        raise InputError(f"it holds no DICOM slices of a scan, only {found.others}")
    raise InputError("the zip holds no DICOM; unpack any other scans" if is_zip(place) else "the folder holds no DICOM")


class _Decoder:
    """Gives frames' stored values, and keeps the last file, which may hold the next frame too."""

    def __init__(self, files: Mapping[str, Opener]) -> None:
        self._files = files
        self._pixels: Pixels | None = None

    def stored(self, frame: Frame) -> np.ndarray:
        if self._pixels is None or self._pixels.file != frame.file:
            self._pixels = Pixels(frame, self._files[frame.file])
        return self._pixels.stored(frame)

    def rescaled(self, frame: Frame) -> np.ndarray:
        return self.stored(frame) * frame.slope + frame.intercept


def _without_overlap(frames: list[Frame]) -> list[Frame]:
    """Acquisitions along the body, such as chest and then abdomen, may share a few slices. The lower one's are kept."""
    normal, acquisitions = frames[0].normal, defaultdict(list)
    for frame in frames:
        acquisitions[frame.passes[0]].append((float(frame.position_mm @ normal), frame))
    kept, top_mm = [], -math.inf
    for placed in sorted(acquisitions.values(), key=lambda placed: min(height_mm for height_mm, _ in placed)):
        above = [(height_mm, frame) for height_mm, frame in placed if height_mm > top_mm + SAME_PLACE_MM]
        if not above:  # it lies within the others, so it is not the next step
            return frames
        kept += [frame for _, frame in above]
        top_mm = max(height_mm for height_mm, _ in above)
    return kept if len(kept) >= (1 - _MOST_OVERLAP) * len(frames) else frames


def _in_order_without_copies(frames: list[Frame], decoder: _Decoder) -> list[Frame]:
    normal = frames[0].normal
    kept: list[Frame] = []
    twins: dict[Frame, Frame] = {}
    for frame in sorted(frames, key=lambda frame: frame.position_mm @ normal):
        if kept and (frame.position_mm - kept[-1].position_mm) @ normal < SAME_PLACE_MM:
            twins[frame] = kept[-1]
        else:
            kept.append(frame)
    # File by file, so that a multi-frame file is decoded once.
    compared = sorted({*twins, *twins.values()}, key=lambda frame: frame.file)
    digests = {frame: hash(decoder.rescaled(frame).tobytes()) for frame in compared}
    if differing := [frame for frame, twin in twins.items() if digests[frame] != digests[twin]]:
        listed = ", ".join(f"{frame.position_mm @ normal:.1f}" for frame in differing[:3])
        raise InputError(
            f"{len(differing)} slice positions are repeated with other pixels, such as {listed} mm"
            f" ({twins[differing[0]].file} and {differing[0].file}); put each phase in a folder of its own"
        )
    return kept


def _notes_on_passes(frames: list[Frame]) -> list[str]:
    """Tell of slices, given in spatial order, that were taken in passes which alternate and were not split."""
    acquisitions = [number for number, _ in groupby(frame.passes[0] for frame in frames)]
    in_time = sorted(range(len(frames)), key=lambda k: (frames[k].image.order, frames[k].index))
    strides = np.abs(np.diff(in_time))
    usual = int(np.median(strides))
    alternate_in_time = 2 <= usual <= _MOST_PASSES and np.count_nonzero(strides != usual) < usual < len(frames) / 2
    numbers = {(frame.image.order[-1], frame.index) for frame in frames}
    are_numbered_twice = len(frames) / _MOST_PASSES <= len(numbers) < 0.75 * len(frames) and len(numbers) > 1
    if alternate_in_time or are_numbered_twice or len(acquisitions) > len(set(acquisitions)):
        return ["its slices alternate between several acquisitions; motion or contrast between them can spoil it"]
    return []


def _voxels(frames: list[Frame], grid: SliceGrid, decoder: _Decoder) -> tuple[np.ndarray, float, float]:
    """Stored values with their slope and intercept, or rescaled ones where the slices do not share these."""
    (columns, rows), dtype = frames[0].image.size, frames[0].image.dtype
    scalings = {(frame.slope, frame.intercept) for frame in frames}
    is_shared = len(scalings) == 1 and all(frame.image.dtype == dtype for frame in frames)
    read = decoder.stored if is_shared else decoder.rescaled
    voxels = np.empty(volume_shape((columns, rows, grid.length)), dtype if is_shared else np.float32, order="F")
    below_k, below = -1.0, np.zeros(0)
    for frame, above_k in zip(frames, grid.frames_k.tolist(), strict=True):
        above = read(frame)
        for k in range(math.floor(below_k) + 1, math.floor(above_k) + 1):
            if k == above_k:
                voxels[:, :, k] = above
            else:
                share = (k - below_k) / (above_k - below_k)
                between = (1 - share) * below + share * above
                voxels[:, :, k] = between.round() if is_shared else between
        below_k, below = above_k, above
    slope, intercept = scalings.pop() if is_shared else (1.0, 0.0)
    return voxels, slope, intercept
