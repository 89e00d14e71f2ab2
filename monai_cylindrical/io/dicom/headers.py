"""One DICOM file's header: what the file is, and where its frames lie."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydicom.dataset import Dataset
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import check_size
from monai_cylindrical.io.paths import Opener

_VOLUME_CLASSES = ("CT Image Storage", "MR Image Storage")
_PIXEL_DATA = 0x7FE00010
PASSES = (
    ("acquisition", "", "AcquisitionNumber"),
    ("echo", "", "EchoNumbers"),
    ("phase", "", "TemporalPositionIdentifier"),
    ("echo", "MREchoSequence", "EffectiveEchoTime"),
    ("echo", "", "EchoTime"),
    ("type", "MRImageFrameTypeSequence", "FrameType"),
    ("type", "CTImageFrameTypeSequence", "FrameType"),
    ("type", "MRImageFrameTypeSequence", "ComplexImageComponent"),
    ("type", "", "ImageType"),
    ("phase", "FrameContentSequence", "TemporalPositionIndex"),
    ("phase", "FrameContentSequence", "FrameAcquisitionNumber"),
    ("phase", "CardiacSynchronizationSequence", "NominalPercentageOfCardiacPhase"),
    ("phase", "CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
    ("phase", "RespiratorySynchronizationSequence", "NominalPercentageOfRespiratoryPhase"),
    ("diffusion", "MRDiffusionSequence", "DiffusionBValue"),
    ("energy", "CTXRayDetailsSequence", "KVP"),
    ("kernel", "CTReconstructionSequence", "ConvolutionKernel"),
    ("inversion", "", "InversionTime"),
    ("flip", "MRTimingAndRelatedParametersSequence", "FlipAngle"),
    ("stack", "FrameContentSequence", "StackID"),
    ("phase", "", "TriggerTime"),
    ("phase", "", "AcquisitionTime"),
)
"""What tells passes over one part of the body apart within a series: a word, a functional group and an attribute."""
NUMBERED_PASSES = 3  # the first of these, which are the scanner's own numbers
TIMED_PASSES = 2  # the last of these, which may differ from slice to slice


@dataclass(frozen=True, eq=False)
class Image:
    """What all frames of a file share.

    Attributes:
        kind: the SOP class.
        image_type: DICOM's ImageType, such as ORIGINAL, PRIMARY, AXIAL.
        size: columns and rows.
        dtype: of the stored values.
        order: the times at which it was taken and made, and its number, in a form that is only good for sorting.
    """

    kind: str
    instance_uid: str
    study_uid: str
    series_uid: str
    frame_of_reference_uid: str
    series_number: str
    modality: str
    image_type: tuple[str, ...]
    size: tuple[int, int]
    dtype: np.dtype
    frame_count: int
    order: tuple[str, str, str]


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice. Its vectors are in DICOM's LPS millimetres."""

    file: str  # its name within the folder or zip
    index: int  # within its file, from 0
    image: Image
    position_mm: np.ndarray
    steps_mm: np.ndarray  # 2 x 3: to the next column, to the next row
    slope: float
    intercept: float
    unit: str  # DICOM's RescaleType
    passes: tuple[str, ...]  # the values of `PASSES`

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(*self.steps_mm)
        return normal / np.linalg.norm(normal)


@contextmanager
def parsing(file: str) -> Iterator[None]:
    """pydicom decodes values when they are used, and raises errors of many types for a damaged one."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"damaged or incomplete DICOM file {file}: {error}") from None


def read_header(opener: Opener) -> tuple[Dataset, bool]:
    """All that comes before a file's pixels, and whether any follow. Call it inside `parsing`."""
    has_pixels = False

    def is_at_pixels(tag: int, *_: Any) -> bool:
        nonlocal has_pixels
        has_pixels = int(tag) == _PIXEL_DATA
        return has_pixels

    with opener() as file:
        read = read_partial(file, is_at_pixels, force=True)  # type: ignore[arg-type]
    header = Dataset(read)  # without the reference to the open file
    header.file_meta = read.file_meta
    return header, has_pixels


def text(dataset: Dataset, keyword: str) -> str:
    """An attribute, or '' if there is none."""
    return "" if (value := dataset.get(keyword)) is None else str(value).strip()


def items(holders: Dataset | list[Dataset], *keywords: str) -> list[Dataset]:
    """The items of a sequence, or of one within another. Any may be missing or empty."""
    found = [holders] if isinstance(holders, Dataset) else holders
    for keyword in keywords:
        found = [item for holder in found for item in holder.get(keyword) or ()]
    return found


def sop_class(header: Dataset) -> Any:
    """The UID that says what a file is."""
    if not (kind := header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")):
        raise ValueError("it has no DICOM header")
    return kind


def read_frames(file: str, opener: Opener) -> list[Frame] | str:
    """A file's slices without their pixels or, if it is no part of a volume, a word for what it is."""
    with parsing(file):
        header, has_pixels = read_header(opener)
        kind, image_type = sop_class(header), _image_type(header)
        if "LOCALIZER" in image_type:
            return "localiser"
        placed = "ImagePositionPatient" in header or "PerFrameFunctionalGroupsSequence" in header
        if not kind.name.endswith(_VOLUME_CLASSES) and not (placed and "Image Storage" in kind.name):
            return "other DICOM file"
        if not has_pixels:
            raise ValueError("its pixels are missing or cut short")
        if header.get("SamplesPerPixel", 1) != 1 or header.get("PhotometricInterpretation") == "PALETTE COLOR":
            return "colour image"
        image = _image(header, kind, image_type)
        try:
            return [_frame(file, index, image, groups) for index, groups in enumerate(frame_groups(file, header))]
        except InputError:
            # A screenshot has no geometry, or scraps of it. A scanner's own slice with scraps is damaged.
            has_scraps = placed or "ImageOrientationPatient" in header
            if has_scraps and kind.name.endswith(_VOLUME_CLASSES) and "SECONDARY" not in image_type:
                raise
            return "unplaced image"


def _image_type(header: Dataset) -> tuple[str, ...]:
    value = header.get("ImageType") or ()
    return tuple(part.strip().upper() for part in (value if isinstance(value, MultiValue | tuple) else [value]))


def _image(header: Dataset, kind: str, image_type: tuple[str, ...]) -> Image:
    count = int(header.get("NumberOfFrames") or 1)
    check_size((header.Columns, header.Rows, count))
    dtype = np.dtype(f"{'i' if header.PixelRepresentation else 'u'}{max(header.BitsAllocated // 8, 1)}")
    return Image(
        str(kind),
        text(header, "SOPInstanceUID"),
        text(header, "StudyInstanceUID"),
        text(header, "SeriesInstanceUID"),
        text(header, "FrameOfReferenceUID"),
        text(header, "SeriesNumber"),
        text(header, "Modality").upper(),
        image_type,
        (int(header.Columns), int(header.Rows)),
        dtype,
        count,
        (text(header, "AcquisitionTime"), text(header, "ContentTime"), text(header, "InstanceNumber").zfill(12)),
    )


@dataclass(frozen=True)
class Groups:
    """Where a frame's attributes are looked for: in its own functional groups, the shared ones, and the header."""

    own: Dataset
    shared: Dataset
    header: Dataset

    def get(self, macro: str, keyword: str) -> Any:
        holders = (*items([group for group in (self.own, self.shared) if macro and len(group)], macro), self.header)
        return next((value for holder in holders if (value := holder.get(keyword)) is not None), None)


def frame_groups(file: str, header: Dataset) -> list[Groups]:
    count = int(header.get("NumberOfFrames") or 1)
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or [Dataset()]
    if len(per_frame) != count:
        raise InputError(f"damaged or incomplete: {file} has {count} frames, but not a position for each")
    shared = (header.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
    return [Groups(own, shared, header) for own in per_frame]


def placement(file: str, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """A frame's `position_mm` and `steps_mm`."""
    directions = _numbers(file, groups, "PlaneOrientationSequence", "ImageOrientationPatient", 6).reshape(2, 3)
    row_mm, column_mm = _numbers(file, groups, "PixelMeasuresSequence", "PixelSpacing", 2)
    if min(row_mm, column_mm) <= 0 or np.abs(directions @ directions.T - np.eye(2)).max() > 0.01:
        raise InputError(f"unusable transform: {file} has an invalid PixelSpacing or ImageOrientationPatient")
    position_mm = _numbers(file, groups, "PlanePositionSequence", "ImagePositionPatient", 3)
    return position_mm, directions * [[column_mm], [row_mm]]


def _frame(file: str, index: int, image: Image, groups: Groups) -> Frame:
    position_mm, steps_mm = placement(file, groups)
    macro = "PixelValueTransformationSequence"
    slope = _numbers(file, groups, macro, "RescaleSlope", 1, 1.0)[0]
    intercept = _numbers(file, groups, macro, "RescaleIntercept", 1, 0.0)[0]
    unit = str(groups.get(macro, "RescaleType") or "").strip().upper()
    values = (groups.get(macro, keyword) for _, macro, keyword in PASSES)
    passes = tuple("" if value is None else " ".join(map(str, np.ravel(value))) for value in values)
    return Frame(file, index, image, position_mm, steps_mm, float(slope), float(intercept), unit, passes)


def _numbers(file: str, groups: Groups, macro: str, keyword: str, count: int, default: float = np.nan) -> np.ndarray:
    value = groups.get(macro, keyword)
    found = np.array(default if value is None else value, dtype=np.float64).ravel()
    if len(found) != count or not np.isfinite(found).all():
        raise InputError(f"{file} has no usable {keyword}")
    return found
