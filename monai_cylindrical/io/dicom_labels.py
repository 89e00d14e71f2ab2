"""RTSTRUCT and DICOM SEG files, read as named masks on a scan's grid. Call these functions inside `naming`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
from nibabel.affines import apply_affine
from pydicom.dataset import Dataset
from pydicom.uid import RTStructureSetStorage, SegmentationStorage

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import check_size
from monai_cylindrical.io.dicom.contours import filled
from monai_cylindrical.io.dicom.files import frame_groups, parsing, placement, read_header, sop_class, text
from monai_cylindrical.io.dicom.places import opener_of
from monai_cylindrical.io.dicom.volume import DicomSeries
from monai_cylindrical.io.discover import is_dicom
from monai_cylindrical.scan import RAS_FROM_LPS, Scan

_LABEL_MAP_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"
_SEG = (SegmentationStorage, _LABEL_MAP_STORAGE)
_MOST_SLANT = 0.5  # in slices, from one side of a contour or frame to the other
_THICKEST_SLICE_MM = 10.01

_Shape = tuple[int, int]


@dataclass(frozen=True)
class _Plane:
    """One structure's contours, or its frame of a SEG, at one place along the axis of the scan that they lie across."""

    number: int
    at: float
    draw: Callable[[_Shape], np.ndarray]


def is_dicom_label(path: Path) -> bool:
    """Whether a file is an RTSTRUCT or a DICOM SEG, sound or not."""
    if not is_dicom(path):
        return False
    try:
        with parsing(path.name):
            header = pydicom.dcmread(path, force=True, stop_before_pixels=True, specific_tags=["SOPClassUID"])
            return sop_class(header) in (RTStructureSetStorage, *_SEG)
    except InputError:
        return False


def structure_names(path: Path) -> list[str]:
    """The names of a file's structures or segments, in its order."""
    with parsing(path.name):
        return list(_names(_header(path)).values())


def labelled_series_uid(path: Path) -> str:
    """The UID of the series that the labels were drawn on, or '' if the file does not say."""
    with parsing(path.name):
        header = _header(path)
        series = [
            *(
                one
                for frame in header.get("ReferencedFrameOfReferenceSequence") or ()
                for study in frame.get("RTReferencedStudySequence") or ()
                for one in study.get("RTReferencedSeriesSequence") or ()
            ),
            *(header.get("ReferencedSeriesSequence") or ()),
        ]
        return text(series[0], "SeriesInstanceUID") if series else ""


def read_structures(path: Path, scan: Scan, wanted: Collection[str] | None = None) -> Iterator[tuple[str, np.ndarray]]:
    """Each of `structure_names`, or of those that are `wanted`, with its uint8 mask on the scan's grid.

    The scan may be the DICOM series, another reconstruction of it, or a conversion to another format.
    """
    with parsing(path.name):
        dataset = pydicom.dcmread(path, force=True)
        _check_label(dataset)
        names = _names(dataset)
        _check_frame_of_reference(dataset, scan)
        ijk_from_lps = np.linalg.inv(scan.ras_from_ijk) @ RAS_FROM_LPS
        if sop_class(dataset) in _SEG:
            axis, planes = _frames(path, dataset, ijk_from_lps, scan)
        else:
            axis, planes = _contours(dataset, ijk_from_lps, scan)
    slices_of = _slices_of(np.array([plane.at for plane in planes]), axis, scan)
    any_is_drawn, is_wanted = False, {number: wanted is None or name in wanted for number, name in names.items()}
    for number in filter(is_wanted.get, names):
        mask = np.zeros(scan.voxels.shape, np.uint8, order="F")
        across = np.moveaxis(mask, axis, 0)
        for plane, slices in zip(planes, slices_of, strict=True):
            if plane.number == number and len(slices):
                with parsing(path.name):
                    across[slices] |= plane.draw(across[0].shape)
                any_is_drawn = True
        yield names[number], mask
    if not any_is_drawn and any(is_wanted.get(plane.number) for plane in planes):
        raise InputError("it lies outside the scan")


def _header(path: Path) -> Dataset:
    header, _ = read_header(opener_of(path))
    _check_label(header)
    return header


def _check_label(dataset: Dataset) -> None:
    if sop_class(dataset) not in (RTStructureSetStorage, *_SEG):
        raise InputError(f"expected an RTSTRUCT or a DICOM SEG, but it is {sop_class(dataset).name}")
    # pydicom reads a file that is cut short without a word. The observations follow the contours.
    if sop_class(dataset) == RTStructureSetStorage and "RTROIObservationsSequence" not in dataset:
        raise InputError("incomplete file: the structure set ends before its observations")


def _names(dataset: Dataset) -> dict[int, str]:
    if sop_class(dataset) in _SEG:
        names = {int(item.SegmentNumber): text(item, "SegmentLabel") for item in dataset.SegmentSequence}
        return {number: name for number, name in names.items() if number}  # 0 is a label map's background
    return {int(item.ROINumber): text(item, "ROIName") for item in dataset.StructureSetROISequence}


def _check_frame_of_reference(dataset: Dataset, scan: Scan) -> None:
    """Positions mean the same only within one frame of reference."""
    own = {text(item, "ReferencedFrameOfReferenceUID") for item in dataset.get("StructureSetROISequence") or ()}
    own = (own - {""}) or {text(dataset, "FrameOfReferenceUID")} - {""}
    if len(own) > 1:
        raise InputError("its structures lie in several frames of reference; export those of one scan")
    scans = text(scan.header.first, "FrameOfReferenceUID") if isinstance(scan.header, DicomSeries) else ""
    if own and scans.replace(".", "").isdecimal() and scans not in own:
        raise InputError(f"it was drawn on another scan: its FrameOfReferenceUID is not that of {scan.path}")


def _axis_across(shapes_ijk: list[np.ndarray], scan: Scan) -> int:
    """The axis of the scan along which none of these flat shapes, each given by its points, extends."""
    extents = np.array([np.ptp(points, axis=0) for points in shapes_ijk]).max(axis=0)
    axis = int((extents * scan.spacing_mm).argmin())
    if not extents[axis] <= _MOST_SLANT:
        raise InputError("it is drawn in planes that are slanted against the scan's; give the scan it was drawn on")
    return axis


def _contours(dataset: Dataset, ijk_from_lps: np.ndarray, scan: Scan) -> tuple[int, list[_Plane]]:
    """Points and open lines enclose nothing, and are left out."""
    contours = [
        (int(item.ReferencedROINumber), apply_affine(ijk_from_lps, _points_mm(contour)))
        for item in dataset.ROIContourSequence
        for contour in item.get("ContourSequence") or ()
        if contour.ContourGeometricType in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
    ]
    if not contours:
        return 2, []
    axis = _axis_across([points for _, points in contours], scan)
    together: dict[tuple[int, float], list[np.ndarray]] = defaultdict(list)
    at = -np.inf
    for number, points in sorted(contours, key=lambda contour: contour[1][:, axis].mean()):
        if points[:, axis].mean() - at > 0.05:  # less is rounding
            at = float(points[:, axis].mean())
        polygon, others = np.delete(points, axis, axis=1), together[number, at]
        if not any(np.array_equal(polygon, other) for other in others):  # a copy would cancel it
            others.append(polygon)
    return axis, [_Plane(number, at, partial(filled, polygons)) for (number, at), polygons in together.items()]


def _points_mm(contour: Dataset) -> np.ndarray:
    """numpy parses the text many times faster than pydicom, which also leaves it as bytes when it is over 64 kB."""
    value = contour.get_item("ContourData").value
    points_mm = np.array(value.rstrip(b" \0").split(b"\\") if isinstance(value, bytes) else value, float).reshape(-1, 3)
    if not np.isfinite(points_mm).all():
        raise ValueError("a contour's points are not finite")
    return points_mm


def _frames(path: Path, dataset: Dataset, ijk_from_lps: np.ndarray, scan: Scan) -> tuple[int, list[_Plane]]:
    from scipy.ndimage import affine_transform

    all_groups, pixels = frame_groups(path.name, dataset), _frame_reader(dataset)
    corners = np.array([(0, 0), (dataset.Columns, 0), (0, dataset.Rows), (dataset.Columns, dataset.Rows)])
    places = []
    for groups in all_groups:
        position_mm, steps_mm = placement(path.name, groups)
        places.append((apply_affine(ijk_from_lps, position_mm), steps_mm @ ijk_from_lps[:3, :3].T))
    axis = _axis_across([origin + corners @ steps for origin, steps in places], scan)
    is_label_map = text(dataset, "SegmentationType") == "LABELMAP"
    half = dataset.MaximumFractionalValue / 2 if text(dataset, "SegmentationType") == "FRACTIONAL" else 0

    def draw(index: int, number: int, shape: _Shape) -> np.ndarray:
        origin, steps = (np.delete(each, axis, axis=-1) for each in places[index])
        own_from_scans = np.linalg.inv(steps.T)
        inside = number == pixels(index).T if is_label_map else half < pixels(index).T
        return affine_transform(inside, own_from_scans, -own_from_scans @ origin, shape, order=0, mode="grid-constant")

    planes, segments = [], list(_names(dataset))
    for index, (groups, (origin, steps)) in enumerate(zip(all_groups, places, strict=True)):
        own = segments if is_label_map else [groups.get("SegmentIdentificationSequence", "ReferencedSegmentNumber")]
        at = float((origin + corners.mean(axis=0) @ steps)[axis])
        planes += [_Plane(int(number), at, partial(draw, index, number)) for number in own]
    return axis, planes


def _frame_reader(dataset: Dataset) -> Callable[[int], np.ndarray]:
    """Bits are unpacked a frame at a time: a SEG of a hundred organs would take gigabytes."""
    count, rows, columns = int(dataset.get("NumberOfFrames") or 1), int(dataset.Rows), int(dataset.Columns)
    if dataset.BitsAllocated != 1 or dataset["PixelData"].is_undefined_length:
        check_size((columns, rows, count))
        return dataset.pixel_array.reshape(count, rows, columns).__getitem__
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), rows * columns
    if 8 * len(packed) < count * size:
        raise ValueError("its pixels are cut short")

    def frame(index: int) -> np.ndarray:
        first_byte, first_bit = divmod(index * size, 8)
        bits = np.unpackbits(packed[first_byte : first_byte + size // 8 + 2], bitorder="little")
        return bits[first_bit : first_bit + size].reshape(rows, columns)

    return frame


def _slices_of(places: np.ndarray, axis: int, scan: Scan) -> list[np.ndarray]:
    """For a plane at each of these places along an axis, the slices of the scan that it fills.

    That is the slice that it lies on. But labels may have been drawn on thicker or thinner slices than the scan's, or
    the scan's may be interpolated. Then each slice takes the nearest plane, up to half of the planes' spacing away.
    """
    slices = np.arange(scan.voxels.shape[axis], dtype=float)
    if axis == 2 and isinstance(scan.header, DicomSeries):
        frames_k = scan.header.frames_k
        numbers = np.interp(places, frames_k, np.arange(len(frames_k))).round().astype(int)
        if len(frames_k) != len(slices) and (np.abs(frames_k[numbers] - places) < 0.1).all():
            places, slices = numbers.astype(float), scan.header.nearest_frames(len(slices)).astype(float)
    levels = np.unique(places)
    levels = levels[np.diff(levels, prepend=-np.inf) > 0.05]
    apart = float(np.diff(levels).min()) if len(levels) > 2 else 1.0
    if apart > 2.5 and apart * scan.spacing_mm[axis] > _THICKEST_SLICE_MM:  # separate pieces, not thick slices
        apart = 1.0
    if not len(levels):
        return []
    past = slices + 0.01  # a slice halfway between two planes takes the later one
    nearest = np.abs(past[:, None] - levels).argmin(axis=1)
    is_reached = np.abs(past - levels[nearest]) <= apart / 2 + 0.005
    return [np.flatnonzero(is_reached & (nearest == np.abs(levels - at).argmin())) for at in places]
