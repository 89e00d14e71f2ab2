"""A DICOM RT Structure Set that refers to the series it was made from."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import highdicom as hd
import numpy as np
from nibabel.affines import apply_affine
from pydicom.dataset import Dataset
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage

from monai_cylindrical import __version__
from monai_cylindrical.io.appearance import colour
from monai_cylindrical.io.dicom.contours import outlines
from monai_cylindrical.io.dicom.study import PRODUCT, UTF_8, Study, dataset, structure_label, study_of
from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.scan import RAS_FROM_LPS, Scan
from monai_cylindrical.segmentation.prediction import Prediction

_STUDY_CLASS_UID = "1.2.840.10008.3.1.2.3.1"  # retired, but what a structure set names as the class of its study


def write_rtstruct(path: Path | str, prediction: Prediction, scan: Scan) -> list[str]:
    """Write a structure set in the study of a scan that was read from DICOM, and return notes on what was repaired.

    Each class is a structure with its id as number, and has no contours if it was not found. Contours lie on the
    series' own slices, as planning systems require, also where those are unevenly spaced.
    """
    study = study_of(scan, "RTSTRUCT")
    structures = hd.SOPClass(
        study_instance_uid=study.attributes.StudyInstanceUID,
        series_instance_uid=hd.UID(),
        series_number=1000 + study.series_number,
        sop_instance_uid=hd.UID(),
        sop_class_uid=RTStructureSetStorage,
        instance_number=1,
        modality="RTSTRUCT",
        manufacturer=PRODUCT,
        manufacturer_model_name=PRODUCT,
        software_versions=__version__,
        series_description=f"{PRODUCT} structures",
        transfer_syntax_uid=ImplicitVRLittleEndian,  # the explicit one limits a contour to 64 kB
    )
    for keyword in ("ContentDate", "ContentTime"):  # highdicom's, for images
        structures.pop(keyword, None)
    now = datetime.now()
    structures.update(study.attributes)
    structures.update(
        dataset(
            SpecificCharacterSet=UTF_8,
            OperatorsName="",
            FrameOfReferenceUID=study.frame_of_reference_uid,
            PositionReferenceIndicator="",
            StructureSetLabel="Automatic",
            StructureSetDate=f"{now:%Y%m%d}",
            StructureSetTime=f"{now:%H%M%S}",
            ApprovalStatus="UNAPPROVED",
            ReferencedFrameOfReferenceSequence=[_frame_of_reference(study)],
            StructureSetROISequence=[_described(label, name, study) for label, name in prediction.classes.items()],
            ROIContourSequence=[_drawn(label, prediction, scan, study) for label in prediction.classes],
            RTROIObservationsSequence=[
                dataset(ObservationNumber=label, ReferencedROINumber=label, RTROIInterpretedType="", ROIInterpreter="")
                for label in prediction.classes
            ],
        )
    )
    with atomic_path(path) as partial:
        structures.save_as(partial)
    return study.notes


def _frame_of_reference(study: Study) -> Dataset:
    series = dataset(SeriesInstanceUID=study.series_uid, ContourImageSequence=study.file_references())
    whole = dataset(
        ReferencedSOPClassUID=_STUDY_CLASS_UID,
        ReferencedSOPInstanceUID=study.attributes.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    return dataset(FrameOfReferenceUID=study.frame_of_reference_uid, RTReferencedStudySequence=[whole])


def _described(label: int, name: str, study: Study) -> Dataset:
    return dataset(
        ROINumber=label,
        ROIName=structure_label(name),
        ReferencedFrameOfReferenceUID=study.frame_of_reference_uid,
        ROIGenerationAlgorithm="AUTOMATIC",
    )


def _drawn(label: int, prediction: Prediction, scan: Scan, study: Study) -> Dataset:
    item = dataset(ReferencedROINumber=label, ROIDisplayColor=list(colour(label)))
    contours = [
        dataset(
            ContourImageSequence=[study.reference(index)],
            ContourGeometricType="CLOSED_PLANAR",
            NumberOfContourPoints=len(points_mm),
            ContourData=points_mm.round(4).ravel().tolist(),
        )
        for index, points_mm in _contours(label, prediction, scan, study)
    ]
    if contours:
        item.ContourSequence = contours
    return item


def _contours(label: int, prediction: Prediction, scan: Scan, study: Study) -> Iterator[tuple[int, np.ndarray]]:
    """Each outline of a class in LPS, with the index of the frame that it lies on."""
    if not (region := prediction.regions.get(label)):
        return
    spans = [range(length)[part] for length, part in zip(scan.voxels.shape, region.box, strict=True)]
    for index, (frame, frame_k) in enumerate(zip(study.series.frames, study.series.frames_k.tolist(), strict=True)):
        if round(frame_k) not in spans[2]:
            continue
        for polygon in outlines(prediction.labels[(*region.box[:2], round(frame_k))] == label):
            points_ijk = np.insert(polygon + (spans[0].start, spans[1].start), 2, frame_k, axis=1)  # noqa: RUF005
            points_mm = apply_affine(RAS_FROM_LPS @ scan.ras_from_ijk, points_ijk)
            # The grid evens out positions that a scanner has rounded, but a contour must be in its frame's plane.
            yield index, points_mm - np.outer((points_mm - frame.position_mm) @ frame.normal, frame.normal)
