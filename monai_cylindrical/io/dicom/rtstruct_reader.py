"""The structures of an RT Structure Set."""

from functools import partial
from pathlib import Path
from statistics import mode

import numpy as np
from nibabel.affines import apply_affine
from pydicom.dataset import Dataset

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.dicom.contours import filled
from monai_cylindrical.io.dicom.headers import items, text
from monai_cylindrical.io.dicom.structure import (
    SAME_PLANE,
    Plane,
    References,
    Structure,
    axis_across,
    by_number,
    coded_side,
    declared_mm,
    first_text,
    slices_in,
)
from monai_cylindrical.scan import RAS_FROM_LPS, Scan

_WIDEST_OPENING = 0.1  # of an open contour's length, for it to count as an outline


def rt_structures(_: Path, header: Dataset) -> list[Structure]:
    if "ROIContourSequence" not in header:
        raise InputError("incomplete file: the structure set has no contours")
    described = by_number(items(header, "StructureSetROISequence"), "ROINumber")
    all_drawn, all_seen = items(header, "ROIContourSequence"), items(header, "RTROIObservationsSequence")
    frames, structures = items(header, "ReferencedFrameOfReferenceSequence"), []
    frame_uids = [text(roi, "ReferencedFrameOfReferenceUID") for roi in described.values()] or [""]
    for number in dict.fromkeys([*described, *(int(item.ReferencedROINumber) for item in all_drawn)]):
        roi = described.get(number, Dataset())
        drawn, seen = (
            [one for one in each if one.get("ReferencedROINumber") == number] for each in (all_drawn, all_seen)
        )
        codes = items(seen, "RTROIIdentificationCodeSequence")
        label = first_text(([roi], "ROIName"), (seen, "ROIObservationLabel"), (codes, "CodeMeaning"))
        calls = (
            partial(_source, drawn, roi, frames, frame_uids),
            partial(_planes, drawn),
            partial(_is_stray, drawn, roi, mode(frame_uids)),
        )
        structures.append(Structure(label or f"structure {number}", coded_side(seen + codes), *calls))
    return structures


def _source(drawn: list[Dataset], roi: Dataset, frames: list[Dataset], all_uids: list[str]) -> References:
    frame_uid = first_text(([roi], "ReferencedFrameOfReferenceUID"), (frames, "FrameOfReferenceUID"))
    if len(frames) > 1 or len(set(all_uids) - {""}) > 1:  # a lone one is meant, even if its UID is wrong
        frames = [frame for frame in frames if text(frame, "FrameOfReferenceUID") == frame_uid]
    series = items(frames, "RTReferencedStudySequence", "RTReferencedSeriesSequence")
    own, listed = (slices_in(items(each, "ContourImageSequence")) for each in (items(drawn, "ContourSequence"), series))
    return References(own, listed, frozenset(text(one, "SeriesInstanceUID") for one in series), frame_uid)


def _is_stray(drawn: list[Dataset], roi: Dataset, usual_frame_uid: str) -> bool:
    if len({text(roi, "ReferencedFrameOfReferenceUID"), usual_frame_uid} - {""}) > 1:
        return True
    kinds = {text(contour, "ContourGeometricType") for contour in items(drawn, "ContourSequence")}
    return bool(kinds) and kinds <= {"POINT", "OPEN_NONPLANAR"}


def _planes(drawn: list[Dataset], scan: Scan) -> tuple[int, list[Plane], list[str]]:
    contours, grids = items(drawn, "ContourSequence"), items(drawn, "SourcePixelPlanesCharacteristicsSequence")
    spacing_mm = declared_mm(grids[0].get("SpacingBetweenSlices") if grids else None)
    ijk_from_lps = np.linalg.inv(scan.ras_from_ijk) @ RAS_FROM_LPS
    closed = [(one, apply_affine(ijk_from_lps, points_mm)) for one in contours if len(points_mm := _outline_mm(one))]
    if not closed:
        if any(one.get("ContourData") for one in contours):
            raise InputError("it has only points or lines, which enclose nothing")
        return 2, [], []
    axis = axis_across([points for _, points in closed], scan)
    closed.sort(key=lambda contour: contour[1][:, axis].mean())
    places = np.array([points[:, axis].mean() for _, points in closed])
    planes = []
    for indices in np.split(np.arange(len(closed)), 1 + np.flatnonzero(np.diff(places) > SAME_PLANE)):
        first, polygons = closed[indices[0]][0], [np.delete(closed[index][1], axis, axis=1) for index in indices]
        draw = partial(filled, polygons, xor=text(first, "ContourGeometricType") == "CLOSEDPLANAR_XOR")
        planes.append(Plane(places[indices[0]], draw, spacing_mm, declared_mm(first.get("ContourSlabThickness"))))
    unused = len(contours) - len(closed)
    return axis, planes, [f"left out {unused} of its contours, which are points or lines"] if unused else []


def _outline_mm(contour: Dataset) -> np.ndarray:
    """A contour's n x 3 points, or none if it encloses nothing. Writers invent types, such as INTERPOLATED_PLANAR."""
    # numpy parses the text many times faster than pydicom, which also leaves it as bytes when it is over 64 kB.
    value = getattr(contour.get_item("ContourData"), "value", None) or ()
    points_mm = np.array(value.rstrip(b" \0").split(b"\\") if isinstance(value, bytes) else value, float).reshape(-1, 3)
    if not np.isfinite(points_mm).all():
        raise ValueError("a contour's points are not finite")
    if len(points_mm) < 3 or (kind := text(contour, "ContourGeometricType")) == "POINT":
        return points_mm[:0]
    opening_mm, *edges_mm = np.linalg.norm(points_mm - np.roll(points_mm, 1, axis=0), axis=1)
    if kind.startswith("OPEN") and opening_mm > max(1.01 * max(edges_mm), _WIDEST_OPENING * sum(edges_mm)):
        raise InputError(f"it has an {kind} contour whose ends are {opening_mm:.0f} mm apart; close or delete it")
    return points_mm
