"""The segments of a DICOM Segmentation: binary, fractional or a label map."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pydicom
from nibabel.affines import apply_affine
from pydicom.dataset import Dataset

from monai_cylindrical.classes import name_key
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import check_size
from monai_cylindrical.io.dicom.files import Groups, frame_groups, items, placement, text
from monai_cylindrical.io.dicom.pixels import decode
from monai_cylindrical.io.dicom.structure import (
    Plane,
    References,
    Slices,
    Structure,
    axis_across,
    coded_side,
    declared_mm,
    first_text,
    slices_in,
)
from monai_cylindrical.scan import RAS_FROM_LPS, Scan

_Frames = Callable[[int], np.ndarray]


def segments(path: Path, header: Dataset) -> list[Structure]:
    described = {int(item.SegmentNumber): item for item in header.SegmentSequence}
    is_label_map = text(header, "SegmentationType") == "LABELMAP"
    frames: dict[int, dict[int, Groups]] = {number: {} for number in described}
    for index, groups in enumerate(frame_groups(path.name, header)):
        number = groups.get("SegmentIdentificationSequence", "ReferencedSegmentNumber")
        if number is None and not is_label_map and len(described) > 1:
            raise ValueError("a frame does not say which segment it shows")
        for own in described if number is None or is_label_map else [int(number)]:
            frames.setdefault(own, {})[index] = groups
    if is_label_map:
        frames.pop(int(header.get("PixelPaddingValue") or 0), None)  # the background
    series = items(header, "ReferencedSeriesSequence")
    listed = slices_in(items(series, "ReferencedInstanceSequence") + items(header, "SourceImageSequence"))
    series_uids = frozenset(text(one, "SeriesInstanceUID") for one in series)
    pixels, structures = cache(partial(_pixels, path)), []
    for number, own_frames in frames.items():
        item = described.get(number, Dataset())
        kinds = items(item, "SegmentedPropertyTypeCodeSequence")
        label = first_text(([item], "SegmentLabel"), (kinds, "CodeMeaning"), ([item], "SegmentDescription"))
        # A tumour does not take its name from the side of the organ that it lies in.
        regions = items(item, "AnatomicRegionSequence")
        regions = [one for one in regions if name_key(text(one, "CodeMeaning"))[0] == name_key(label)[0]]
        slices = frozenset().union(*map(_sources, own_frames.values()))
        source = References(slices, listed, series_uids, text(header, "FrameOfReferenceUID"))
        planes = partial(_planes, path.name, own_frames, pixels, number)
        structures.append(Structure(label or f"segment {number}", coded_side([item, *kinds, *regions]), source, planes))
    return structures


def _sources(groups: Groups) -> Slices:
    return slices_in(items([groups.own, groups.shared], "DerivationImageSequence", "SourceImageSequence"))


def _planes(
    file: str, frames: dict[int, Groups], pixels: Callable[[], tuple[_Frames, int]], number: int, scan: Scan
) -> tuple[int, list[Plane], list[str]]:
    if not frames:
        return 2, [], []
    header, (frame, highest) = next(iter(frames.values())).header, pixels()
    kind, half = text(header, "SegmentationType"), 0.0
    if kind == "FRACTIONAL" and highest > 1:  # many write a mask of ones, whatever maximum they declare
        half = (header.get("MaximumFractionalValue") or highest) / 2

    def inside(index: int) -> np.ndarray:
        return (np.equal(frame(index), number) if kind == "LABELMAP" else np.greater(frame(index), half)).T

    def draw(index: int, shape: tuple[int, int]) -> np.ndarray:
        from scipy.ndimage import affine_transform  # slow to import

        origin, steps = (np.delete(each, axis, axis=-1) for each in places[index])
        own_from_scans = np.linalg.inv(steps.T)
        offset = -own_from_scans @ origin
        return affine_transform(inside(index), own_from_scans, offset, shape, order=0, mode="grid-constant")

    ijk_from_lps, places, outlines = np.linalg.inv(scan.ras_from_ijk) @ RAS_FROM_LPS, {}, {}
    for index, groups in frames.items():
        position_mm, steps_mm = placement(file, groups)
        origin, steps = places[index] = apply_affine(ijk_from_lps, position_mm), steps_mm @ ijk_from_lps[:3, :3].T
        outlines[index] = origin + np.multiply([(0, 0), (1, 0), (0, 1), (1, 1)], (header.Columns, header.Rows)) @ steps
    axis, planes = axis_across(list(outlines.values()), scan), []
    for index, groups in frames.items():
        spacing, thickness = (
            groups.get("PixelMeasuresSequence", key) for key in ("SpacingBetweenSlices", "SliceThickness")
        )
        at, is_empty = outlines[index][:, axis].mean(), not inside(index).any()
        planes.append(Plane(at, partial(draw, index), declared_mm(spacing), declared_mm(thickness), is_empty))
    if half and all(plane.is_empty for plane in planes) and (top := max(frame(index).max() for index in frames)):
        raise InputError(
            f"its fractions reach only {top} of {2 * half:g}, so nothing is inside; save it as a binary SEG"
        )
    return axis, planes, []


def _pixels(path: Path) -> tuple[_Frames, int]:
    """What gives a frame, and the highest value. Bits are unpacked by the frame: a hundred organs take gigabytes."""
    dataset = pydicom.dcmread(path, force=True)
    count, rows, columns = int(dataset.get("NumberOfFrames") or 1), int(dataset.Rows), int(dataset.Columns)
    if dataset.BitsAllocated != 1 or dataset["PixelData"].is_undefined_length:
        check_size((columns, rows, count))
        whole = decode(dataset, (count, rows, columns), np.dtype(f"u{max(dataset.BitsAllocated // 8, 1)}"))
        return whole.__getitem__, int(whole.max())
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), rows * columns
    if 8 * len(packed) < count * size:
        raise ValueError("its pixels are cut short")
    in_bytes = size + -size % 8  # against the standard, some writers start each frame on a new byte
    stride = in_bytes if count * size + 16 <= count * in_bytes <= 8 * len(packed) else size

    def frame(index: int) -> np.ndarray:
        first_byte, first_bit = divmod(index * stride, 8)
        bits = np.unpackbits(packed[first_byte : first_byte + size // 8 + 2], bitorder="little")
        return bits[first_bit : first_bit + size].reshape(rows, columns)

    return frame, 1
