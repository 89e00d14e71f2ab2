"""One DICOM file: where its frames lie, and their stored values."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import check_size
from monai_cylindrical.io.itk_formats import ItkFile

# `read_frames` refuses such a file, and a refusal is one line.
warnings.filterwarnings("ignore", "End of file reached before delimiter", UserWarning, "pydicom")

_PLAIN = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian)
_VOLUME_CLASSES = ("CT Image Storage", "MR Image Storage")
_PIXEL_MODULE = ("Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "SamplesPerPixel")


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice. Its vectors are in DICOM's LPS millimetres."""

    file: Path
    index: int  # within its file, from 0
    dataset: Dataset
    position_mm: np.ndarray
    steps_mm: np.ndarray  # 2 x 3: to the next column, to the next row
    slope: float
    intercept: float


@contextmanager
def _parsing(file: Path) -> Iterator[None]:
    """pydicom decodes values when they are used, and raises errors of many types for a damaged one."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"damaged or incomplete DICOM file {file.name}: {error}") from None


def patient_id(file: Path) -> str:
    with _parsing(file):
        header = pydicom.dcmread(file, force=True, stop_before_pixels=True, specific_tags=["PatientID"])
        return str(header.get("PatientID") or "").strip()


def text(frame: Frame, keyword: str) -> str:
    """An attribute of a frame's file, or '' if it has none."""
    with _parsing(frame.file):
        return "" if (value := frame.dataset.get(keyword)) is None else str(value)


def read_frames(file: Path) -> list[Frame] | str:
    """A file's slices without their pixels or, if it is no part of a volume, a word for what it is."""
    with _parsing(file):
        dataset = pydicom.dcmread(file, force=True, defer_size=4096)
        kind = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
        if not kind:
            raise ValueError("it has no DICOM header")
        if "LOCALIZER" in (dataset.get("ImageType") or ()):
            return "localiser"
        placed = "ImagePositionPatient" in dataset or "PerFrameFunctionalGroupsSequence" in dataset
        if not kind.name.endswith(_VOLUME_CLASSES) and not (placed and "Image Storage" in kind.name):
            return "other DICOM file"
        if "PixelData" not in dataset:
            raise ValueError("its pixels are missing or cut short")
        if dataset.get("SamplesPerPixel", 1) != 1:
            return "colour image"
        count = int(dataset.get("NumberOfFrames") or 1)
        check_size((dataset.Columns, dataset.Rows, count))
        per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or [Dataset()]
        if len(per_frame) != count:
            raise InputError(f"no orientation: {file.name} has {count} frames, but not a position for each")
        shared = (dataset.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
        return [_frame(file, index, dataset, (own, shared)) for index, own in enumerate(per_frame)]


def _frame(file: Path, index: int, dataset: Dataset, groups: tuple[Dataset, Dataset]) -> Frame:
    def numbers(macro: str, keyword: str, count: int, default: Any = None) -> np.ndarray:
        holders = [*(item for group in groups if len(group) for item in group.get(macro) or ()), dataset]
        value = next((value for holder in holders if (value := holder.get(keyword)) is not None), default)
        found = np.array(np.nan if value is None else value, dtype=np.float64).ravel()
        if len(found) != count or not np.isfinite(found).all():
            raise InputError(f"{file.name} has no usable {keyword}")
        return found

    directions = numbers("PlaneOrientationSequence", "ImageOrientationPatient", 6).reshape(2, 3)
    row_mm, column_mm = numbers("PixelMeasuresSequence", "PixelSpacing", 2)
    if min(row_mm, column_mm) <= 0 or np.abs(directions @ directions.T - np.eye(2)).max() > 0.01:
        raise InputError(f"unusable transform: {file.name} has an invalid PixelSpacing or ImageOrientationPatient")
    slope = numbers("PixelValueTransformationSequence", "RescaleSlope", 1, 1.0)[0]
    intercept = numbers("PixelValueTransformationSequence", "RescaleIntercept", 1, 0.0)[0]
    position_mm = numbers("PlanePositionSequence", "ImagePositionPatient", 3)
    return Frame(file, index, dataset, position_mm, directions * [[column_mm], [row_mm]], slope, intercept)


def pixel_layout(frame: Frame) -> tuple[int, int, np.dtype]:
    """Columns, rows and the type of the stored values."""
    with _parsing(frame.file):
        dataset = frame.dataset
        dtype = np.dtype(f"{'i' if dataset.PixelRepresentation else 'u'}{dataset.BitsAllocated // 8}")
        return int(dataset.Columns), int(dataset.Rows), dtype


def read_pixels(frame: Frame) -> np.ndarray:
    """The stored values of all frames in this frame's file, as frames x rows x columns. The file's copy is dropped."""
    columns, rows, dtype = pixel_layout(frame)
    with _parsing(frame.file):
        dataset = frame.dataset
        shape = (int(dataset.get("NumberOfFrames") or 1), rows, columns)
        syntax = dataset.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
        if syntax in (*_PLAIN, uid.ExplicitVRBigEndian):
            expected = int(np.prod(shape)) * dtype.itemsize
            if not 0 <= len(dataset.PixelData) - expected <= 1:
                raise ValueError(f"it holds {len(dataset.PixelData):,} bytes of pixels, but declares {expected:,}")
            stored = dtype.newbyteorder("<" if syntax in _PLAIN else ">")
            pixels = np.frombuffer(dataset.PixelData, stored, expected // dtype.itemsize).reshape(shape)
        elif syntax == uid.RLELossless:  # SimpleITK's decoder can loop for ever on damaged data
            pixels = copy(dataset).pixel_array.reshape(shape)  # a dataset keeps what it has decoded
        else:
            pixels = _decompress(dataset, syntax).reshape(shape).astype(dtype, copy=False)
        del dataset.PixelData
        if unused := dataset.BitsAllocated - dataset.BitsStored:  # these bits may hold anything
            pixels = pixels << unused
            pixels >>= unused
        return pixels


def _decompress(dataset: Dataset, syntax: uid.UID) -> np.ndarray:
    """SimpleITK has the codecs. It is shown the pixels alone, or it would rescale all frames as it does the first."""
    bare = Dataset()
    for keyword in (*_PIXEL_MODULE, "NumberOfFrames", "PixelData"):
        if keyword in dataset:
            bare.add(dataset[keyword])
    bare["PixelData"].is_undefined_length = True
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.SOPClassUID, bare.SOPInstanceUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, uid.UID("1.2")
    bare.preamble, bare.file_meta = bytes(128), FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = syntax
    bare.file_meta.MediaStorageSOPClassUID = bare.SOPClassUID
    if pydicom.__version_info__[0] == "2":
        bare.is_little_endian, bare.is_implicit_VR = True, False
    with TemporaryDirectory() as folder:
        bare.save_as(file := Path(folder, "pixels.dcm"))
        try:
            return ItkFile(file, "GDCMImageIO").voxels().T
        except InputError:
            raise ValueError(f"its pixels cannot be decoded as {syntax.name}") from None
