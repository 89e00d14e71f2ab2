"""NRRD scans, and the segmentations that 3D Slicer saves in that format.

pynrrd parses the header. It would inflate compressed voxels without limit or check, so `stream` reads those.
"""

import io
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import by, check_holds, check_size, check_transform, volume_shape
from monai_cylindrical.io.paths import NRRD, extension
from monai_cylindrical.io.stream import MAX_HEADER_BYTES, read_voxels, voxel_file
from monai_cylindrical.scan import Scan

_SIGNS_TO_RAS = {
    **dict.fromkeys(("ras", "rightanteriorsuperior"), (1, 1, 1)),
    **dict.fromkeys(("las", "leftanteriorsuperior"), (-1, 1, 1)),
    **dict.fromkeys(("lps", "leftposteriorsuperior"), (-1, -1, 1)),
}
_MM_PER_UNIT = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "micron": 0.001, "microns": 0.001}
_SPACED_NAMES = {
    name.replace(" ", ""): name
    for name in ("space directions", "space origin", "space units", "data file", "byte skip", "line skip")
}


@dataclass(frozen=True)
class _Header:
    """
    Attributes:
        fields: the lines `name: value`, which describe the voxels.
        pairs: the lines `key:=value`, which are free text even where the key is a field's name.
    """

    fields: dict[str, Any]
    pairs: dict[str, str]
    length_bytes: int

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(int, self.fields["sizes"]))

    @property
    def segments(self) -> list[str]:
        """The start of each Slicer segment's keys."""
        found = (re.fullmatch(r"Segment(0|[1-9]\d{0,5})_Name", key) for key in self.pairs)
        return [f"Segment{number}" for number in sorted(int(match[1]) for match in found if match)]


def read_nrrd(path: Path) -> Scan:
    header = _read_header(path)
    shape = volume_shape(header.sizes)
    voxels, ras_from_ijk = _read(path, header)
    return Scan(voxels.reshape(shape), ras_from_ijk, path=path)


def segment_names(path: Path) -> list[str]:
    """The names in a 3D Slicer segmentation. Any other file has none."""
    if extension(path) not in NRRD or not path.is_file():
        return []
    header = _read_header(path)
    return [header.pairs[f"{segment}_Name"] for segment in header.segments]


def read_segments(path: Path) -> Iterator[Scan]:
    """A uint8 mask for each of `segment_names`, on the segmentation's own grid."""
    header = _read_header(path)
    voxels, ras_from_ijk = _read(path, header)
    layers, pairs, segments = voxels if voxels.ndim == 4 else voxels[None], header.pairs, header.segments
    for number, segment in enumerate(segments):
        try:  # before Slicer 4.11, each segment had a layer to itself
            layer = layers[int(pairs.get(f"{segment}_Layer", number if len(layers) > 1 else 0))]
            value = pairs.get(f"{segment}_LabelValue")
            if value is None and len(layers) < len(segments):
                raise ValueError
            mask = layer != 0 if value is None else layer == int(value)
        except (ValueError, IndexError):
            raise InputError(f"damaged header: segment {pairs[f'{segment}_Name']!r} has no layer or value") from None
        yield Scan(mask.view(np.uint8), ras_from_ijk, path=path)


@contextmanager
def _pynrrd_errors(cause: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except (nrrd.NRRDError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{cause}: {error}") from None


def _read_header(path: Path) -> _Header:
    """pynrrd would take pairs for fields, drop what is not ASCII and mind a name's case, so it is handed tidy lines."""
    with path.open("rb") as file:
        block = file.read(MAX_HEADER_BYTES)
    if not block.startswith(b"NRRD"):
        raise InputError("not an image: it has no NRRD header")
    length = end.end() if (end := re.search(rb"\n\r?\n", block)) else len(block)
    magic, *lines = re.split(r"\r?\n", os.fsdecode(block[:length]))
    field_lines, pairs = [magic], {}
    for line in (line for line in lines if line and not line.startswith("#")):
        key, is_pair, value = line.partition(":=")
        if is_pair and ": " not in key:
            pairs[key] = re.sub(r"\\([n\\])", lambda escape: escape[1].replace("n", "\n"), value.strip())
        else:
            name, colon, value = line.partition(":")
            field_lines.append(_SPACED_NAMES.get(name.lower(), name.lower()) + colon + value)
    with _pynrrd_errors("damaged header"):
        fields = nrrd.read_header(field_lines)
    if missing := [name for name in ("sizes", "type", "encoding") if not len(fields.get(name, ()))]:
        raise InputError(f"damaged header: it gives no {missing[0]}")
    if min(fields["sizes"]) < 1:
        raise InputError(f"damaged header: its sizes are {by(fields['sizes'].tolist())}")
    words = {name: fields[name].lower() for name in ("type", "encoding", "endian", "space") if name in fields}
    return _Header(fields | words, pairs, length)


def _read(path: Path, header: _Header) -> tuple[np.ndarray, np.ndarray]:
    """The voxels, with the axis of layers first if there is one, and `ras_from_ijk`."""
    check_size(header.sizes)
    fields = header.fields
    signs = _SIGNS_TO_RAS.get(re.sub(r"[- ]", "", fields.get("space", "")))
    if signs is None or "space directions" not in fields:
        raise InputError("no spacing or orientation: it needs 'space directions' and a 'space' of RAS, LAS or LPS")
    directions = fields["space directions"]
    in_space = [direction is not None and not np.isnan(direction).all() for direction in directions]
    if len(header.sizes) != len(in_space) or in_space not in ([True] * 3, [False, *[True] * 3], [*[True] * 3, False]):
        raise InputError(f"expected one 3D volume, but the shape is {by(header.sizes)}")
    units = set(fields.get("space units") or ["mm"])
    if len(units) > 1 or not units <= set(_MM_PER_UNIT):
        raise InputError(f"unknown unit of length: {', '.join(sorted(units))}")
    ras_from_ijk = np.eye(4)
    with _pynrrd_errors("unusable transform"):
        axes = [direction for direction, is_spatial in zip(directions, in_space, strict=True) if is_spatial]
        in_its_space = np.column_stack([*axes, fields.get("space origin", np.zeros(3))])
        ras_from_ijk[:3] = np.diag(signs) @ in_its_space * _MM_PER_UNIT[units.pop()]
    check_transform(ras_from_ijk)
    voxels = _voxels(path, header)
    return voxels if in_space[-1] else np.moveaxis(voxels, -1, 0), ras_from_ijk


def _voxels(path: Path, header: _Header) -> np.ndarray:
    fields, start = header.fields, header.length_bytes
    if "data file" in fields:
        path, start = voxel_file(path, fields["data file"]), 0
    encoding, skip, count = fields["encoding"], fields.get("byte skip", 0), math.prod(header.sizes)
    is_text, compressed = encoding in ("ascii", "text", "txt"), encoding in ("gz", "gzip")
    if not (is_text or compressed or encoding == "raw") or fields.get("line skip") or skip < -(encoding == "raw"):
        raise InputError("its voxels are stored in a way that cannot be checked; save it as a plain or gzip NRRD")
    layout = {name: fields[name] for name in ("type", "endian") if name in fields} | {"dimension": 1}
    if is_text:
        check_holds(path.stat().st_size - start, count, compressed=False)
        with path.open("rb") as file, _pynrrd_errors("damaged or incomplete file"):
            file.seek(start + skip)
            flat = nrrd.read_data(layout | {"encoding": encoding, "sizes": np.array([count])}, file)
        return flat.reshape(header.sizes, order="F")
    with _pynrrd_errors("damaged header"):  # pynrrd tells the type only by reading a voxel
        dtype = nrrd.read_data(layout | {"encoding": "raw", "sizes": np.array([1])}, io.BytesIO(bytes(8))).dtype
    if skip == -1:  # the voxels are the end of the file
        skip = max(path.stat().st_size - start - count * dtype.itemsize, 0)
    return read_voxels(path, header.sizes, dtype, compressed=compressed, start=start, skip=skip)
