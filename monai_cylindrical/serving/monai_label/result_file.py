"""Volumes as the files that clients ask for."""

import secrets
from pathlib import Path

import nrrd
import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.scan import RAS_FROM_LPS, Scan
from monai_cylindrical.serving.monai_label.answers import Answer, Request
from monai_cylindrical.settings import check_flag

_TYPES = {".nii.gz": ("uint8",), ".nii": ("uint8",), ".nrrd": ("uint8", "uint16")}


def write_result(answer: Answer, request: Request, folder: Path) -> Path:
    """3D Slicer asks for NRRD. OHIF asks for it uncompressed, and its version 2 for two bytes a voxel."""
    extension, dtype = str(request.get("result_extension") or ".nii.gz"), request.get("result_dtype") or "uint8"
    if dtype not in _TYPES.get(extension, ()):
        raise InputError(f"a result cannot be {extension} of {dtype}: expected one of {_TYPES}")
    path = folder / f"{secrets.token_hex(8)}{extension}"
    if extension == ".nrrd":
        compress = check_flag("result_compress", request.get("result_compress", True))
        _write_nrrd(path, answer.labels.astype(dtype, copy=False), answer.scan, compress=compress)
    else:
        write_label_map(path, answer.labels, answer.scan)
    return path


def write_scan(path: Path, scan: Scan) -> None:
    """As NRRD, which has one transform and can hold a tilt. So a client shows it where our results for it lie."""
    _write_nrrd(
        path, scan.voxels if (scan.slope, scan.intercept) == (1, 0) else scan.hounsfield(), scan, compress=False
    )


def _write_nrrd(path: Path, voxels: np.ndarray, scan: Scan, *, compress: bool) -> None:
    lps_from_ijk = np.linalg.solve(RAS_FROM_LPS, scan.ras_from_ijk)
    header = {
        "space": "left-posterior-superior",
        "space directions": lps_from_ijk[:3, :3].T,
        "space origin": lps_from_ijk[:3, 3],
        "kinds": ["domain"] * 3,
        "encoding": "gzip" if compress else "raw",
    }
    nrrd.write(str(path), voxels, header, compression_level=1)
