"""One DICOM file's stored values."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from monai_cylindrical.io.dicom.headers import Frame, parsing
from monai_cylindrical.io.padding import reached_from_edge
from monai_cylindrical.io.paths import Opener
from monai_cylindrical.io.values import AIR_HU

_PLAIN = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian)
_PIXEL_MODULE = ("Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation", "SamplesPerPixel")
_DARKEST_MATTER_HU = -1000


class Pixels:
    """All frames of one file, decoded."""

    def __init__(self, frame: Frame, opener: Opener) -> None:
        self.file = frame.file
        (columns, rows), dtype = frame.image.size, frame.image.dtype
        with parsing(frame.file):
            with opener() as file:
                dataset = pydicom.dcmread(file, force=True)
            unused_bits = dataset.BitsAllocated - dataset.BitsStored
            self._frames = _without(unused_bits, decode(dataset, (frame.image.frame_count, rows, columns), dtype))
            self._padding = np.sort(_without(unused_bits, _padding_limits(dataset, dtype)))

    def stored(self, frame: Frame) -> np.ndarray:
        """A frame's values as columns x rows, with air in place of padding that would pass for matter."""
        stored = self._frames[frame.index].T
        if not len(self._padding):
            return stored
        empty = 0 if frame.image.modality == "MR" else AIR_HU
        brightest = (self._padding * frame.slope + frame.intercept).max()
        if brightest <= max(empty, _DARKEST_MATTER_HU):
            return stored
        # Metal, or water, within the body can have the padding's value.
        padding = reached_from_edge((stored >= self._padding[0]) & (stored <= self._padding[-1]))
        limits = np.iinfo(stored.dtype)
        filling = np.clip(round((empty - frame.intercept) / frame.slope), limits.min, limits.max)
        return np.where(padding, stored.dtype.type(filling), stored)


def _without(unused_bits: int, values: np.ndarray) -> np.ndarray:
    """The bits above the stored ones may hold anything."""
    return values << unused_bits >> unused_bits if unused_bits else values


def _padding_limits(dataset: Dataset, dtype: np.dtype) -> np.ndarray:
    """None, one or both ends of the padding's range. Writers mix up signed and unsigned, so the pixels' type rules."""
    given = (dataset.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit"))
    limits = [int.from_bytes(value, "little") if isinstance(value, bytes) else value for value in given if value != b""]
    return np.array([limit for limit in limits if isinstance(limit, int)], np.int64).astype(dtype)


def decode(dataset: Dataset, shape: tuple[int, int, int], dtype: np.dtype) -> np.ndarray:
    """The stored values as frames x rows x columns. Call it inside `parsing`."""
    if "PixelData" not in dataset:
        raise ValueError("its pixels are missing or cut short")
    syntax = dataset.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    if syntax in (*_PLAIN, uid.ExplicitVRBigEndian):
        expected = math.prod(shape) * dtype.itemsize
        # Some writers fill up to a block. Half an image more means that the header gives the wrong size.
        if not 0 <= len(dataset.PixelData) - expected < expected // shape[0] // 2:
            raise ValueError(f"it holds {len(dataset.PixelData):,} bytes of pixels, but declares {expected:,}")
        stored = dtype.newbyteorder("<" if syntax in _PLAIN else ">")
        return np.frombuffer(dataset.PixelData, stored, math.prod(shape)).reshape(shape).astype(dtype, copy=False)
    if syntax == uid.RLELossless:  # SimpleITK's decoder can loop for ever on damaged data
        return dataset.pixel_array.reshape(shape)
    return _decompress(dataset, syntax).reshape(shape).astype(dtype, copy=False)


def _decompress(dataset: Dataset, syntax: uid.UID) -> np.ndarray:
    """SimpleITK has the codecs. It is shown the pixels alone, or it would rescale all frames as it does the first."""
    import SimpleITK  # slow to import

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
        was_warning = SimpleITK.ProcessObject.GetGlobalWarningDisplay()
        SimpleITK.ProcessObject.GlobalWarningDisplayOff()  # it prints straight to the terminal
        try:
            return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(file), imageIO="GDCMImageIO"))
        except RuntimeError:
            raise ValueError(f"its pixels cannot be decoded as {syntax.name}") from None
        finally:
            if was_warning:  # otherwise another thread may have turned them off, and will turn them on
                SimpleITK.ProcessObject.GlobalWarningDisplayOn()
