"""An answer as the file that its request asks for."""

import secrets
from pathlib import Path

import nrrd
import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.serving.answers import Answer, Request
from monai_cylindrical.settings import check_flag

_TYPES = {".nii.gz": ("uint8",), ".nii": ("uint8",), ".nrrd": ("uint8", "uint16")}


def write_result(answer: Answer, request: Request, folder: Path) -> Path:
    """3D Slicer asks for NRRD. OHIF asks for it uncompressed, and its version 2 for two bytes a voxel."""
    extension, dtype = str(request.get("result_extension") or ".nii.gz"), request.get("result_dtype") or "uint8"
    if dtype not in _TYPES.get(extension, ()):
        raise InputError(f"a result cannot be {extension} of {dtype}: expected one of {_TYPES}")
    path = folder / f"{secrets.token_hex(8)}{extension}"
    if extension != ".nrrd":
        write_label_map(path, answer.labels, answer.scan)
        return path
    lps_from_ijk = np.diag([-1, -1, 1, 1]) @ answer.scan.ras_from_ijk
    header = {
        "space": "left-posterior-superior",
        "space directions": lps_from_ijk[:3, :3].T,
        "space origin": lps_from_ijk[:3, 3],
        "kinds": ["domain"] * 3,
        "encoding": "gzip" if check_flag("result_compress", request.get("result_compress", True)) else "raw",
    }
    nrrd.write(str(path), answer.labels.astype(dtype, copy=False), header, compression_level=1)
    return path
