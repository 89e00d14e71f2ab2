"""MetaImage scans: .mha, and .mhd beside its voxels."""

import os
import re
from pathlib import Path

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import volume_shape
from monai_cylindrical.io.itk_formats import MAX_HEADER_BYTES, ItkFile, voxel_file
from monai_cylindrical.io.stream import read_voxels
from monai_cylindrical.scan import Scan

_MM_PER_UNIT = {"?": 1.0, "": 1.0, "um": 0.001, "mm": 1.0, "cm": 10.0}


def read_metaimage(path: Path) -> Scan:
    fields, start = _header(path)
    try:
        sizes = [int(size) for size in [*fields["DimSize"].split(), *fields.get("ElementNumberOfChannels", "").split()]]
        spacing = [float(mm) for mm in fields.get("ElementSpacing", fields.get("ElementSize", "")).split()]
        skip = int(fields.get("HeaderSize", 0))
        slope = float(fields.get("ElementToIntensityFunctionSlope", 1))
        intercept = float(fields.get("ElementToIntensityFunctionOffset", 0))
    except (KeyError, ValueError):
        raise InputError("damaged header: its sizes, spacing or scaling are missing or not numbers") from None
    shape = volume_shape(sizes)
    if not fields.keys() & {"TransformMatrix", "Rotation", "Orientation"}:
        raise InputError("no orientation: it has no TransformMatrix, so left and right are unknown")
    if len(spacing) < 3 or not all(spacing) or not np.isfinite([*spacing, slope, intercept]).all() or not slope:
        raise InputError("unusable transform: its spacing or scaling is missing, zero or not finite")
    if (unit := fields.get("DistanceUnits", "mm").lower()) not in _MM_PER_UNIT:
        raise InputError(f"unknown unit of length: {unit}")

    source = path
    if fields["ElementDataFile"].upper() != "LOCAL":
        source, start = voxel_file(path, fields["ElementDataFile"]), 0
    image = ItkFile(path, "MetaImageIO")
    compressed = _is_true(fields.get("CompressedData"))
    if not _is_true(fields.get("BinaryData", "True")):
        raise InputError("its voxels are stored as text, which cannot be checked; save it as binary")
    if skip == -1 and not compressed:  # the voxels are the end of the file
        skip = max(source.stat().st_size - int(np.prod(shape)) * image.dtype.itemsize, start)
    big_endian = _is_true(fields.get("BinaryDataByteOrderMSB", fields.get("ElementByteOrderMSB")))
    dtype = image.dtype.newbyteorder(">" if big_endian else "<")
    voxels = read_voxels(source, shape, dtype, compressed=compressed, start=skip if skip > 0 else start)
    to_mm = np.diag([*[_MM_PER_UNIT[unit]] * 3, 1.0])  # ITK reads the unit but does not apply it
    return Scan(voxels, to_mm @ image.ras_from_ijk, slope, intercept, path)


def _header(path: Path) -> tuple[dict[str, str], int]:
    """Fields by name, and the header's length in bytes."""
    with path.open("rb") as file:
        block = file.read(MAX_HEADER_BYTES)
    if not (last := re.search(rb"^ElementDataFile[ \t]*=.*\n?", block, re.MULTILINE)):
        raise InputError("not an image: it has no MetaImage header")
    pairs = re.findall(r"^[ \t]*(\w+)[ \t]*=(.*)$", os.fsdecode(block[: last.end()]), re.MULTILINE)
    return {key: value.strip() for key, value in pairs}, last.end()


def _is_true(value: str | None) -> bool:
    return value is not None and value[:1] in ("T", "t", "1")
