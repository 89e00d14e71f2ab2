"""RTSTRUCT and SEG files as other programs write them, made with none of the package's code. Shapes are boxes."""

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from monai_cylindrical.io.dicom_labels import read_structures
from monai_cylindrical.io.read import read_scan
from monai_cylindrical.scan import Scan
from tests.io.scan_files import LPS, dicom_slices, write_dicom

# A voxel's index times 2 x 2 x 3 mm is its place in DICOM's world.
BODY = Scan(np.zeros((21, 19, 30), np.int16), LPS @ np.diag([2.0, 2, 3, 1]))
LEFT, RIGHT = ("7771000", "SCT", "Left"), ("G-A100", "SRT", "rechts")


def item(**tags):
    made = Dataset()
    made.update(tags)
    return made


def code(value, scheme, meaning, **tags):
    return item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning, **tags)


def series(number=1, scan=BODY, **tags):
    return dicom_slices(scan, number, **{"FrameOfReferenceUID": "1.4", "StudyInstanceUID": "1.3"} | tags)


def references(slices):
    return [item(ReferencedSOPClassUID=one.SOPClassUID, ReferencedSOPInstanceUID=one.SOPInstanceUID) for one in slices]


def height_mm(plane):
    """A plane is given as the slice that it refers to, or as a height."""
    return float(plane.ImagePositionPatient[2]) if isinstance(plane, Dataset) else float(plane)


def square(plane, low=4, high=10, kind="CLOSED_PLANAR"):
    """A contour round the pixels from `low` up to `high` along both axes."""
    a, b = 2 * low - 1, 2 * high - 1
    points = [value for x, y in ((a, a), (b, a), (b, b), (a, b)) for value in (x, y, height_mm(plane))]
    contour = item(ContourGeometricType=kind, NumberOfContourPoints=4, ContourData=points)
    if isinstance(plane, Dataset):
        contour.ContourImageSequence = references([plane])
    return contour


def _instance(kind, **tags):
    made = item(SOPClassUID=kind, SOPInstanceUID="1.7", SeriesInstanceUID="1.8", StudyInstanceUID="1.3", **tags)
    made.preamble, made.file_meta = bytes(128), FileMetaDataset()
    made.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return made


def rtstruct(slices, **contours):
    drawn_on = item(SeriesInstanceUID=slices[0].SeriesInstanceUID, ContourImageSequence=references(slices))
    study, numbered = item(RTReferencedSeriesSequence=[drawn_on]), list(enumerate(contours, start=1))
    return _instance(
        uid.RTStructureSetStorage,
        Modality="RTSTRUCT",
        ReferencedFrameOfReferenceSequence=[item(FrameOfReferenceUID="1.4", RTReferencedStudySequence=[study])],
        StructureSetROISequence=[
            item(ROINumber=n, ROIName=name, ReferencedFrameOfReferenceUID="1.4") for n, name in numbered
        ],
        ROIContourSequence=[item(ReferencedROINumber=n, ContourSequence=contours[name]) for n, name in numbered],
        RTROIObservationsSequence=[item(ObservationNumber=n, ReferencedROINumber=n) for n, _ in numbered],
    )


def seg(slices, planes, inside=255, **measures):
    """A fractional SEG of one segment, `organ`, with the default `square` in each plane."""
    pixels = np.zeros((len(planes), 19, 21), np.uint8)
    pixels[:, 4:10, 4:10] = inside
    frames = [item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, height_mm(one)])]) for one in planes]
    for frame, plane in zip(frames, planes, strict=True):
        frame.SegmentIdentificationSequence = [item(ReferencedSegmentNumber=1)]
        if isinstance(plane, Dataset):
            frame.DerivationImageSequence = [item(SourceImageSequence=references([plane]))]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelMeasuresSequence=[item(PixelSpacing=[2, 2], **measures)],
    )
    drawn_on = item(SeriesInstanceUID=slices[0].SeriesInstanceUID, ReferencedInstanceSequence=references(slices))
    made = _instance(uid.SegmentationStorage, Modality="SEG", FrameOfReferenceUID="1.4", NumberOfFrames=len(planes))
    made.update(dict(Rows=19, Columns=21, BitsAllocated=8, BitsStored=8, HighBit=7, PixelRepresentation=0))
    made.update(dict(SamplesPerPixel=1, SegmentationType="FRACTIONAL", MaximumFractionalValue=255))
    made.ReferencedSeriesSequence, made.SegmentSequence = [drawn_on], [item(SegmentNumber=1, SegmentLabel="organ")]
    made.SharedFunctionalGroupsSequence, made.PerFrameFunctionalGroupsSequence = [shared], frames
    made.add_new("PixelData", "OB", pixels.tobytes() + bytes(pixels.size % 2))
    return made


def saved(folder, label):
    return write_dicom(folder, [label], "label") / "label000"


def read(folder, label, scan, name="organ"):
    """One structure's mask, on a scan or on the series of these slices."""
    scan = scan if isinstance(scan, Scan) else read_scan(write_dicom(folder / "ct", scan), None)
    return dict(read_structures(saved(folder, label), scan, [name]))[name]


def assert_squares(mask, slices):
    """The default `square` on exactly these slices."""
    assert np.flatnonzero(mask.any(axis=(0, 1))).tolist() == list(slices)
    assert mask[4:10, 4:10, list(slices)].all() and mask.sum() == 36 * len(slices)
