"""What only its voxels say of a scan: which scan it is, and whether it is CT or MR."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, get_args

import numpy as np
from nibabel.orientations import apply_orientation, io_orientation

from monai_cylindrical.datasets.labels import Case, is_path
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.discover import source_files
from monai_cylindrical.io.in_memory import AnyScan, as_scan
from monai_cylindrical.scan import Modality, Scan

_FEWEST_STEPS = 100  # between the lowest and the highest value, so that rounding leaves something of normalised MR


class Content(NamedTuple):
    """Both are None for a scan that cannot be used. Loading it says why."""

    fingerprint: str | None = None
    modality: Modality | None = None


def fingerprint(scan: Scan) -> str:
    """A digest of a lattice of voxels, the same for a copy in another format, type or axis order.

    Label stores keep it, so it must not change.
    """
    upright = apply_orientation(scan.voxels, io_orientation(scan.ras_from_ijk))
    values = upright[::3, ::3, ::3].astype(np.float32) * np.float32(scan.slope) + np.float32(scan.intercept)
    step = min(1.0, float(np.ptp(values)) / _FEWEST_STEPS) or 1.0
    return hashlib.sha256(repr(upright.shape).encode() + np.rint(values / step).astype("<i8").tobytes()).hexdigest()


def contents(cases: Sequence[Case]) -> list[Content]:
    """Of each case's scan. A file is read once, until it changes."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(_content, [case["image"] for case in cases]))


def _content(image: AnyScan) -> Content:
    if not is_path(image):
        return _read(image)
    with suppress(InputError, OSError):
        stats = [file.stat() for file in source_files(image)]
        return _read_once(image, tuple((stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats))
    return Content()


@lru_cache(maxsize=4096)
def _read_once(path: AnyScan, version: object) -> Content:
    return _read(path)


def _read(image: AnyScan) -> Content:
    for modality in get_args(Modality):
        with suppress(InputError):
            scan = as_scan(image, modality)
            return Content(fingerprint(scan), scan.modality)
    return Content()
