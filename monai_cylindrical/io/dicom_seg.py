"""A DICOM Segmentation that refers to the series it was made from."""

from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
from nibabel.affines import apply_affine
from PIL import Image, ImageCms
from pydicom.sr.codedict import codes

from monai_cylindrical import __version__
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.anatomy import anatomy_codes
from monai_cylindrical.io.appearance import colour, one_line
from monai_cylindrical.io.atomic import atomic_path
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prediction import Prediction

_PRODUCT = "monai-cylindrical"
_REQUIRED = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID", "FrameOfReferenceUID")
# These must be present but may be empty. Anonymisers often delete them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)


def write_dicom_seg(path: Path | str, prediction: Prediction, scan: Scan) -> None:
    """Write a binary SEG in the study of a scan that was read from DICOM.

    DICOM numbers segments 1, 2, ... without gaps, so they follow the order of the classes and not their ids.
    """
    sources = [_read_source(file, scan) for file in scan.header.files]
    numbered = np.zeros_like(prediction.labels)
    descriptions = []
    for number, (label, name) in enumerate(prediction.classes.items(), start=1):
        descriptions.append(_describe(number, label, name))
        if region := prediction.regions.get(label):
            numbered[region.box][prediction.labels[region.box] == label] = number
    segmentation = hd.seg.Segmentation(
        source_images=sources,
        pixel_array=_in_order_of_frames(numbered, sources[0], scan),
        segmentation_type="BINARY",
        segment_descriptions=descriptions,
        series_instance_uid=hd.UID(),
        series_number=1000 + int(sources[0].get("SeriesNumber") or 0) % 1000,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer=_PRODUCT,
        manufacturer_model_name=_PRODUCT,
        software_versions=__version__,
        device_serial_number="0",
        series_description=f"{_PRODUCT} segmentation",
        omit_empty_frames=bool(prediction.regions),
    )
    segmentation.SpecificCharacterSet = "ISO_IR 192"  # UTF-8, for the class names
    with atomic_path(path) as partial:
        segmentation.save_as(partial)


def _read_source(file: Path, scan: Scan) -> pydicom.Dataset:
    source = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    if missing := [keyword for keyword in _REQUIRED if not source.get(keyword)]:
        raise InputError(f"{scan.path}: a DICOM SEG cannot refer to a series that lacks {', '.join(missing)}")
    for keyword in _MAY_BE_EMPTY:
        source.setdefault(keyword, None)
    if "PerFrameFunctionalGroupsSequence" not in source and not source.get("SliceThickness"):
        source.SliceThickness = f"{scan.spacing_mm[2]:.6g}"
    return source


def _in_order_of_frames(labels: np.ndarray, source: pydicom.Dataset, scan: Scan) -> np.ndarray:
    """Frames x rows x columns. highdicom pairs them by index with the source's, which a file may store in any order."""
    if not (frames := source.get("PerFrameFunctionalGroupsSequence")):
        return labels.T
    corners_lps = np.array([frame.PlanePositionSequence[0].ImagePositionPatient for frame in frames], float)
    corners_ijk = apply_affine(np.linalg.inv(scan.ras_from_ijk), corners_lps * (-1, -1, 1))
    return labels.T[np.rint(corners_ijk[:, 2]).astype(int)]


def _describe(number: int, label: int, name: str) -> hd.seg.SegmentDescription:
    category, structure, laterality = anatomy_codes(name)
    description = hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=one_line(name, max_bytes=64).replace("\\", "/"),  # a backslash separates values
        segmented_property_category=category,
        segmented_property_type=structure,
        algorithm_type="AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name=_PRODUCT, family=codes.DCM.ArtificialIntelligence, version=__version__
        ),
    )
    if laterality is not None:
        modifier = hd.sr.CodedConcept.from_code(laterality)
        description.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [modifier]
    description.RecommendedDisplayCIELabValue = _cielab(colour(label))
    return description


def _cielab(rgb: tuple[int, int, int]) -> list[int]:
    """The colour as DICOM stores it: the 16-bit L*a*b* of ICC profiles."""
    to_lab = ImageCms.buildTransform(ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB")
    lab = to_lab.apply(Image.new("RGB", (1, 1), rgb))
    return [257 * int(np.asarray(band)[0, 0]) for band in lab.split()]
