"""MetaImage scans: .mha, and .mhd beside its voxels."""

import os
import re
from pathlib import Path

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import check_transform, volume_shape
from monai_cylindrical.io.stream import MAX_HEADER_BYTES, read_voxels, voxel_file
from monai_cylindrical.scan import RAS_FROM_LPS, Scan

_MM_PER_UNIT = {"?": 1.0, "": 1.0, "um": 0.001, "mm": 1.0, "cm": 10.0}
_TYPES = {"CHAR": "i1", "SHORT": "i2", "INT": "i4", "LONG": "i4", "LONG_LONG": "i8", "FLOAT": "f4", "DOUBLE": "f8"}
_TYPES |= {f"U{name}": code.replace("i", "u") for name, code in _TYPES.items() if "i" in code}


def read_metaimage(path: Path) -> Scan:
    fields, start = _header(path)

    def numbers(*names: str) -> list[float]:
        return [float(number) for number in next((fields[name] for name in names if name in fields), "").split()]

    try:
        sizes, spacing = [int(size) for size in fields["DimSize"].split()], numbers("ElementSpacing", "ElementSize")
        sizes += map(int, fields.get("ElementNumberOfChannels", "").split())
        count, skip = int(fields["NDims"]), int(fields.get("HeaderSize", 0))
        directions = np.reshape(numbers("TransformMatrix", "Rotation", "Orientation"), (-1, count, count))
        origin = np.reshape(numbers("Origin", "Offset", "Position") or [0] * count, count)
        slope = float(fields.get("ElementToIntensityFunctionSlope", 1))
        intercept = float(fields.get("ElementToIntensityFunctionOffset", 0))
    except (KeyError, ValueError):
        raise InputError("damaged header: its sizes, transform or scaling are missing or not numbers") from None
    shape = volume_shape(sizes if count > 2 else sizes[:count])
    if len(directions) != 1:
        raise InputError("no orientation: it has no TransformMatrix, so left and right are unknown")
    if len(spacing) < 3 or not all(spacing) or not np.isfinite([*spacing, slope, intercept]).all() or not slope:
        raise InputError("unusable transform: its spacing or scaling is missing, zero or not finite")
    if (unit := fields.get("DistanceUnits", "mm").lower()) not in _MM_PER_UNIT:
        raise InputError(f"unknown unit of length: {unit}")
    lps_from_ijk = np.eye(4)  # each row of the TransformMatrix is the direction of an axis
    lps_from_ijk[:3] = np.column_stack([directions[0, :3, :3].T * spacing[:3], origin[:3]]) * _MM_PER_UNIT[unit]
    check_transform(lps_from_ijk)

    if not (code := _TYPES.get(fields.get("ElementType", "").removeprefix("MET_").removesuffix("_ARRAY"))):
        raise InputError(f"expected one real number a voxel, but the type is {fields.get('ElementType')}")
    big_endian = _is_true(fields.get("BinaryDataByteOrderMSB", fields.get("ElementByteOrderMSB")))
    source, dtype = path, np.dtype((">" if big_endian else "<") + code)
    if fields["ElementDataFile"].upper() != "LOCAL":
        source, start = voxel_file(path, fields["ElementDataFile"]), 0
    compressed = _is_true(fields.get("CompressedData"))
    if not _is_true(fields.get("BinaryData", "True")):
        raise InputError("its voxels are stored as text, which cannot be checked; save it as binary")
    if skip == -1 and not compressed:  # the voxels are the end of the file
        skip = max(source.stat().st_size - int(np.prod(shape)) * dtype.itemsize, start)
    voxels = read_voxels(source, shape, dtype, compressed=compressed, start=skip if skip > 0 else start)
    return Scan(voxels, RAS_FROM_LPS @ lps_from_ijk, slope, intercept, path)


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
