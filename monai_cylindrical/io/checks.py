"""Checks of size and geometry that hold for every format. `read.naming` adds the file's name to their messages."""

import math
from collections.abc import Sequence

import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Scan

MAX_VOXELS = 2**30  # 512 x 512 x 4096
SPACING_LIMITS_MM = (0.1, 50.0)
MAX_LENGTH_MM = 3000.0
MAX_FIELD_LITRES = 1000.0  # 2 m of the widest bore, 70 cm square
MAX_DEFLATE_RATIO = 1032  # the most that the format can reach


def by(numbers: Sequence[float] | np.ndarray) -> str:
    """
    >>> by((512, 0.78125))
    '512 x 0.781'
    """
    return " x ".join(f"{n:.3g}" if isinstance(n, float | np.floating) else str(n) for n in numbers)


def volume_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """The three spatial axes of a declared shape. Call it before allocating."""
    shape = tuple(int(n) for n in shape)
    if len(shape) < 3 or min(shape) < 1 or math.prod(shape[3:]) != 1:
        raise InputError(f"expected one 3D volume, but the shape is {by(shape)}")
    check_size(shape)
    return shape[:3]


def check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(f"too large: it declares {by(shape)} voxels, and the limit is {MAX_VOXELS:,}")


def check_holds(file_bytes: int, declared_bytes: int, *, compressed: bool) -> None:
    """Refuse a header that promises more than a file of this size could hold."""
    if declared_bytes > file_bytes * (MAX_DEFLATE_RATIO if compressed else 1):
        raise InputError(f"incomplete file: its header declares {declared_bytes:,} bytes, but it has {file_bytes:,}")


def is_usable(ras_from_ijk: np.ndarray) -> bool:
    """Whether a transform is finite, and its three axes have a length and span a volume."""
    if not np.isfinite(ras_from_ijk).all():
        return False
    axes = ras_from_ijk[:3, :3]
    return bool(abs(np.linalg.det(axes)) > 0.1 * np.linalg.norm(axes, axis=0).prod())


def check_transform(ras_from_ijk: np.ndarray) -> None:
    if not is_usable(ras_from_ijk):
        raise InputError("unusable transform from voxels to the patient: it is singular or not finite")


def check_field_of_view(scan: Scan) -> None:
    """Refuse a single slice, and sizes that no scan of a patient has: these come from a wrong unit."""
    if min(scan.voxels.shape) < 2:
        raise InputError(f"expected a 3D volume, but the shape is {by(scan.voxels.shape)}, a single slice")
    spacing_mm = scan.spacing_mm
    field_mm = spacing_mm * scan.voxels.shape
    finest, coarsest = SPACING_LIMITS_MM
    if (
        spacing_mm.min() < 0.999 * finest
        or spacing_mm.max() > coarsest
        or field_mm.max() > MAX_LENGTH_MM
        or field_mm.prod() > MAX_FIELD_LITRES * 1e6
    ):
        raise InputError(
            f"implausible field of view: {by(field_mm)} mm in voxels of {by(spacing_mm)} mm; check the unit of length"
        )
