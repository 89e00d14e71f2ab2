"""NRRD scans, and the segmentations that 3D Slicer saves in that format."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import by, check_size, volume_shape
from monai_cylindrical.io.discover import NRRD, extension
from monai_cylindrical.io.itk_formats import MAX_HEADER_BYTES, ItkFile, voxel_file
from monai_cylindrical.io.stream import read_voxels
from monai_cylindrical.scan import Scan

# The spaces that ITK turns into its own. It takes any other for LPS.
_SPACES = ("ras", "las", "lps", "rightanteriorsuperior", "leftanteriorsuperior", "leftposteriorsuperior")
_MM_PER_UNIT = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "micron": 0.001, "microns": 0.001}


def read_nrrd(path: Path) -> Scan:
    fields, start = _header(path)
    shape = volume_shape(_sizes(fields))
    voxels, ras_from_ijk = _read(path, fields, start)
    return Scan(voxels.reshape(shape), ras_from_ijk, path=path)


def segment_names(path: Path) -> list[str]:
    """The names in a 3D Slicer segmentation. Any other file has none."""
    if extension(path) not in NRRD or not path.is_file():
        return []
    fields, _ = _header(path)
    return [fields[f"{segment}_name"] for segment in _segments(fields)]


def read_segments(path: Path) -> Iterator[Scan]:
    """A uint8 mask for each of `segment_names`, on the segmentation's own grid."""
    fields, start = _header(path)
    voxels, ras_from_ijk = _read(path, fields, start)
    layers = voxels if voxels.ndim == 4 else voxels[None]
    for number, segment in enumerate(_segments(fields)):
        try:  # before Slicer 4.11, each segment had a layer to itself
            layer = layers[int(fields.get(f"{segment}_layer", number if len(layers) > 1 else 0))]
            value = fields.get(f"{segment}_labelvalue")
            if value is None and len(layers) < len(_segments(fields)):
                raise ValueError
            mask = layer != 0 if value is None else layer == int(value)
        except (ValueError, IndexError):
            raise InputError(f"damaged header: segment {fields[f'{segment}_name']!r} has no layer or value") from None
        yield Scan(mask.view(np.uint8), ras_from_ijk, path=path)


def _segments(fields: dict[str, str]) -> list[str]:
    numbers = (int(match[1]) for key in fields if (match := re.fullmatch(r"segment(0|[1-9]\d{0,5})_name", key)))
    return [f"segment{number}" for number in sorted(numbers)]


def _header(path: Path) -> tuple[dict[str, str], int]:
    """Fields by name, in lower case and without spaces, and the header's length in bytes."""
    with path.open("rb") as file:
        block = file.read(MAX_HEADER_BYTES)
    if not block.startswith(b"NRRD"):
        raise InputError("not an image: it has no NRRD header")
    length = end.end() if (end := re.search(rb"\n\r?\n", block)) else len(block)
    pairs = re.findall(r"^([^#:\n][^:\n]*):[ =](.*)$", os.fsdecode(block[:length]), re.MULTILINE)
    return {key.lower().replace(" ", ""): value.strip() for key, value in pairs}, length


def _sizes(fields: dict[str, str]) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,18}(\s+[0-9]{1,18})*", fields.get("sizes", "")):
        raise InputError("damaged header: it gives no sizes")
    return tuple(map(int, fields["sizes"].split()))


def _read(path: Path, fields: dict[str, str], start: int) -> tuple[np.ndarray, np.ndarray]:
    """The voxels, with the axis of layers first if there is one, and `ras_from_ijk`."""
    check_size(sizes := _sizes(fields))
    directions = re.findall(r"none|\([^)]*\)", fields.get("spacedirections", ""))
    if re.sub(r"[- ]", "", fields.get("space", "").lower()) not in _SPACES or not directions:
        raise InputError("no spacing or orientation: it needs 'space directions' and a 'space' of RAS, LAS or LPS")
    in_space = [direction != "none" for direction in directions]
    if len(sizes) > 4 or in_space not in ([True] * 3, [False, *[True] * 3], [*[True] * 3, False]):
        raise InputError(f"expected one 3D volume, but the shape is {by(sizes)}")
    if any(not re.search(r"[1-9]", direction) for direction in directions if direction != "none"):
        raise InputError(f"unusable transform: its space directions are {fields['spacedirections']}")
    units = set(re.findall(r'"(.*?)"', fields.get("spaceunits", ""))) or {"mm"}
    if len(units) > 1 or not units <= set(_MM_PER_UNIT):
        raise InputError(f"unknown unit of length: {fields['spaceunits']}")

    source = path
    if "datafile" in fields:
        source, start = voxel_file(path, fields["datafile"]), 0
        source.stat()  # a missing file is better reported by the system than by ITK
    image = ItkFile(path, "NrrdImageIO")
    ras_from_ijk = np.diag([*[_MM_PER_UNIT[units.pop()]] * 3, 1.0]) @ image.ras_from_ijk
    encoding = fields["encoding"].lower()
    skips = fields.get("byteskip", "0") != "0" or fields.get("lineskip", "0") != "0"
    if encoding in ("raw", "gz", "gzip") and not skips:
        dtype = image.dtype.newbyteorder(">" if fields.get("endian", "").lower() == "big" else "<")
        voxels = read_voxels(source, sizes, dtype, compressed=encoding != "raw", start=start)
        return voxels if in_space[-1] else np.moveaxis(voxels, -1, 0), ras_from_ijk
    if encoding in ("gz", "gzip") or len(sizes) > 3:
        raise InputError("its voxels are stored in a way that cannot be checked; save it as a plain or gzip NRRD")
    return image.voxels(), ras_from_ijk
