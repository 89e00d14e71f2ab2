"""A DICOM Segmentation that refers to the series it was made from."""

from copy import deepcopy
from pathlib import Path

import highdicom as hd
import numpy as np
from PIL import Image, ImageCms
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import CTImageStorage
from pydicom.valuerep import format_number_as_ds

from monai_cylindrical import __version__
from monai_cylindrical.io.appearance import colour
from monai_cylindrical.io.dicom.anatomy import anatomy_codes
from monai_cylindrical.io.dicom.study import PRODUCT, UTF_8, Study, dataset, structure_label, study_of
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.scan import RAS_FROM_LPS, Scan
from monai_cylindrical.segmentation.prediction import Prediction

_STAND_IN_UID = "2.25.1."  # followed by a slice's index


def write_dicom_seg(path: Path | str, prediction: Prediction, scan: Scan) -> list[str]:
    """Write a binary SEG in the study of a scan that was read from DICOM, and return notes on what was repaired.

    Its frames are the slices of the label map, so they are evenly spaced even where the series is not. DICOM numbers
    segments 1, 2, ... without gaps, so they follow the order of the classes and not their ids.
    """
    study = study_of(scan, "DICOM SEG")
    numbered = np.zeros_like(prediction.labels)
    descriptions = []
    for number, (label, name) in enumerate(prediction.classes.items(), start=1):
        descriptions.append(_describe(number, label, name))
        if region := prediction.regions.get(label):
            numbered[region.box][prediction.labels[region.box] == label] = number
    segmentation = hd.seg.Segmentation(
        source_images=_stand_ins(study, scan),
        pixel_array=numbered.T,
        segmentation_type="BINARY",
        segment_descriptions=descriptions,
        series_instance_uid=hd.UID(),
        series_number=study.series_number,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer=PRODUCT,
        manufacturer_model_name=PRODUCT,
        software_versions=__version__,
        device_serial_number="0",
        series_description=f"{PRODUCT} segmentation",
        omit_empty_frames=bool(prediction.regions),
    )
    segmentation.SpecificCharacterSet = UTF_8
    segmentation.update(study.attributes)
    if study.series.first.get("LossyImageCompression") == "01":
        segmentation.LossyImageCompression = "01"
    _refer_to_the_series(segmentation, study, scan)
    with atomic_path(path) as partial:
        segmentation.save_as(partial)
    return study.notes


def _stand_ins(study: Study, scan: Scan) -> list[Dataset]:
    """A faultless source image for each slice of the scan. highdicom refuses or copies the faults of real ones."""
    lps_from_ijk = (RAS_FROM_LPS @ scan.ras_from_ijk)[:3]
    columns, rows, length = scan.voxels.shape
    (apart_mm,) = _decimals([1000 * scan.voxel_ml / np.linalg.norm(np.cross(*lps_from_ijk.T[:2]))])
    shared = dataset(
        **dict.fromkeys(("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID")),
        StudyDate=None,
        StudyTime=None,
        StudyInstanceUID=study.attributes.StudyInstanceUID,
        SeriesInstanceUID=study.series_uid,
        FrameOfReferenceUID=study.frame_of_reference_uid,
        SOPClassUID=CTImageStorage,
        Modality=scan.modality or "CT",
        Columns=columns,
        Rows=rows,
        ImageOrientationPatient=_decimals((lps_from_ijk[:, :2] / scan.spacing_mm[:2]).T.ravel()),
        PixelSpacing=_decimals(scan.spacing_mm[1::-1]),
        SliceThickness=apart_mm,
        SpacingBetweenSlices=apart_mm,
    )
    images = []
    for k in range(length):
        image = dataset(
            SOPInstanceUID=f"{_STAND_IN_UID}{k}", ImagePositionPatient=_decimals(lps_from_ijk @ (0, 0, k, 1))
        )
        image.update(shared)
        images.append(image)
    return images


def _decimals(numbers: np.ndarray | list[float]) -> list[str]:
    return [format_number_as_ds(round(float(number), 8) + 0.0) for number in numbers]  # + 0.0 turns -0.0 into 0.0


def _refer_to_the_series(segmentation: Dataset, study: Study, scan: Scan) -> None:
    """Put the series' own images in place of the stand-ins. An interpolated slice refers to the nearest one."""
    nearest = study.series.nearest_frames(scan.voxels.shape[2])
    for groups in segmentation.PerFrameFunctionalGroupsSequence:
        groups.DerivationImageSequence = deepcopy(groups.DerivationImageSequence)  # frames may share one
        (source,) = groups.DerivationImageSequence[0].SourceImageSequence
        k = int(source.ReferencedSOPInstanceUID.removeprefix(_STAND_IN_UID))
        source.update(study.reference(nearest[k]))
        source.SpatialLocationsPreserved = "YES" if study.series.frames_k[nearest[k]] == k else "NO"
    segmentation.SourceImageSequence = study.file_references()
    segmentation.ReferencedSeriesSequence[0].ReferencedInstanceSequence = study.file_references()


def _describe(number: int, label: int, name: str) -> hd.seg.SegmentDescription:
    category, structure, laterality = anatomy_codes(name)
    description = hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=structure_label(name),
        segmented_property_category=category,
        segmented_property_type=structure,
        algorithm_type="AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name=PRODUCT, family=codes.DCM.ArtificialIntelligence, version=__version__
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
