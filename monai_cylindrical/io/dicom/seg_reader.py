"""The segments of a DICOM Segmentation: binary, fractional or a label map."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pydicom
from nibabel.affines import apply_affine
from pydicom.dataset import Dataset

from monai_cylindrical.classes import name_key
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import check_size
from monai_cylindrical.io.dicom.headers import Groups, frame_groups, items, placement, text
from monai_cylindrical.io.dicom.pixels import decode
from monai_cylindrical.io.dicom.structure import (
    Plane,
    References,
    Slices,
    Structure,
    axis_across,
    by_number,
    coded_side,
    declared_mm,
    first_text,
    slices_in,
)
from monai_cylindrical.io.dicom.volume import DicomSeries
from monai_cylindrical.scan import RAS_FROM_LPS, Scan

_MEASURES = ("SpacingBetweenSlices", "SliceThickness")


def segments(path: Path, header: Dataset) -> list[Structure]:
    file, structures = _SegFile(path, header), []
    for number, item in file.described.items():
        kinds = items(item, "SegmentedPropertyTypeCodeSequence")
        label = first_text(([item], "SegmentLabel"), (kinds, "CodeMeaning"), ([item], "SegmentDescription"))
        # A tumour does not take its name from the side of the organ that it lies in.
        regions = items(item, "AnatomicRegionSequence")
        regions = [one for one in regions if name_key(text(one, "CodeMeaning"))[0] == name_key(label)[0]]
        calls = partial(file.source, number), partial(file.planes, number)
        structures.append(Structure(label or f"segment {number}", coded_side([item, *kinds, *regions]), *calls))
    return structures


class _SegFile:
    def __init__(self, path: Path, header: Dataset) -> None:
        self.path, self.header, self.kind = path, header, text(header, "SegmentationType")
        self.described = by_number(header.SegmentSequence, "SegmentNumber")
        self.background = int(header.get("PixelPaddingValue") or 0) if self.kind == "LABELMAP" else -1
        self.described.pop(self.background, None)

    @cached_property
    def frames(self) -> dict[int | None, dict[int, Groups]]:
        """By the number of their segment, or None for those that hold all, and by their index."""
        frames: dict[int | None, dict[int, Groups]] = defaultdict(dict)
        for index, groups in enumerate(frame_groups(self.path.name, self.header)):
            frames[groups.get("SegmentIdentificationSequence", "ReferencedSegmentNumber")][index] = groups
        if None in frames and self.kind != "LABELMAP" and len(self.described) > 1:
            raise ValueError("a frame does not say which segment it shows")
        return frames

    @cached_property
    def pixels(self) -> tuple[Callable[[int], np.ndarray], set[int]]:
        """What gives a frame, and the values in all. Bits are unpacked by the frame, or they could take gigabytes."""
        dataset = pydicom.dcmread(self.path, force=True)
        count, rows, columns = int(dataset.get("NumberOfFrames") or 1), int(dataset.Rows), int(dataset.Columns)
        if dataset.BitsAllocated != 1 or dataset["PixelData"].is_undefined_length:
            check_size((columns, rows, count))
            whole = decode(dataset, (count, rows, columns), np.dtype(f"u{max(dataset.BitsAllocated // 8, 1)}"))
            return whole.__getitem__, {int(value) for one in whole for value in np.unique(one[one != 0])}
        packed, size = np.frombuffer(dataset.PixelData, np.uint8), rows * columns
        if 8 * len(packed) < count * size:
            raise ValueError("its pixels are cut short")
        in_bytes = size + -size % 8  # against the standard, some writers start each frame on a new byte
        stride = in_bytes if count * size + 16 <= count * in_bytes <= 8 * len(packed) else size

        def frame(index: int) -> np.ndarray:
            first_byte, first_bit = divmod(index * stride, 8)
            bits = np.unpackbits(packed[first_byte : first_byte + size // 8 + 2], bitorder="little")
            return bits[first_bit : first_bit + size].reshape(rows, columns)

        return frame, {1}

    def own_frames(self, number: int) -> dict[int, Groups]:
        return self.frames.get(number, {}) | self.frames.get(None, {})

    def source(self, number: int) -> References:
        series = items(self.header, "ReferencedSeriesSequence")
        return References(
            frozenset().union(*map(_sources, self.own_frames(number).values())),
            slices_in(items(series, "ReferencedInstanceSequence") + items(self.header, "SourceImageSequence")),
            frozenset(text(one, "SeriesInstanceUID") for one in series),
            text(self.header, "FrameOfReferenceUID"),
        )

    def planes(self, number: int, scan: Scan) -> tuple[int, list[Plane], list[str]]:
        frames, (frame, values), half = self.own_frames(number), self.pixels, 0.0
        unknown = (values if self.kind == "LABELMAP" else set(self.frames)) - {*self.described, self.background, None}
        notes = [f"the file does not describe its segment {each}, which is left out" for each in unknown]
        if not frames:
            return 2, [], notes
        if self.kind == "FRACTIONAL" and values - {1}:  # many write a mask of ones, whatever maximum they declare
            half = (self.header.get("MaximumFractionalValue") or max(values)) / 2

        def inside(index: int) -> np.ndarray:
            return (np.equal(frame(index), number) if self.kind == "LABELMAP" else np.greater(frame(index), half)).T

        def draw(index: int, shape: tuple[int, int]) -> np.ndarray:
            from scipy.ndimage import affine_transform  # slow to import

            origin, steps = (np.delete(each, axis, axis=-1) for each in places[index])
            own_from_scans = np.linalg.inv(steps.T)
            offset = -own_from_scans @ origin
            return affine_transform(inside(index), own_from_scans, offset, shape, order=0, mode="grid-constant")

        places = {index: self._place_ijk(groups, scan) for index, groups in frames.items()}
        corners = np.multiply([(0, 0), (1, 0), (0, 1), (1, 1)], (self.header.Columns, self.header.Rows))
        outlines = [origin + corners @ steps for origin, steps in places.values()]
        axis, planes = axis_across(outlines, scan), []
        for (index, groups), outline in zip(frames.items(), outlines, strict=True):
            spacing_mm, thickness_mm = (declared_mm(groups.get("PixelMeasuresSequence", key)) for key in _MEASURES)
            at, is_empty = outline[:, axis].mean(), not inside(index).any()
            planes.append(Plane(at, partial(draw, index), spacing_mm, thickness_mm, is_empty))
        if half and all(plane.is_empty for plane in planes) and (top := max(frame(index).max() for index in frames)):
            raise InputError(f"its fractions reach only {top} of {2 * half:g}, so nothing is inside; save it as binary")
        return axis, planes, notes

    def _place_ijk(self, groups: Groups, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
        """A frame's first pixel and its two steps. One that gives no place has that of the slice that it refers to."""
        ijk_from_lps, size = np.linalg.inv(scan.ras_from_ijk) @ RAS_FROM_LPS, (self.header.Columns, self.header.Rows)
        try:
            position_mm, steps_mm = placement(self.path.name, groups)
        except InputError:
            named, slices = _sources(groups), scan.header.frames if isinstance(scan.header, DicomSeries) else []
            slices = [one for one in slices if one.image.size == size and named & References.to([one]).slices]
            if len(slices) != 1:
                raise
            position_mm, steps_mm = slices[0].position_mm, slices[0].steps_mm
        return apply_affine(ijk_from_lps, position_mm), steps_mm @ ijk_from_lps[:3, :3].T


def _sources(groups: Groups) -> Slices:
    return slices_in(items([groups.own, groups.shared], "DerivationImageSequence", "SourceImageSequence"))
