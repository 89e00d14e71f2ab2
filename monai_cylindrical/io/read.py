"""From a file or an array to a checked `Scan`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.checks import check_field_of_view, check_transform, volume_shape
from monai_cylindrical.io.dicom.volume import DicomSeries, check_declared, holds_dicom, read_dicom
from monai_cylindrical.io.discover import on_disk
from monai_cylindrical.io.metaimage import read_metaimage
from monai_cylindrical.io.nifti import read_nifti
from monai_cylindrical.io.nrrd import read_nrrd
from monai_cylindrical.io.padding import fill_bright_padding
from monai_cylindrical.io.paths import METAIMAGE, NIFTI, NRRD, extension
from monai_cylindrical.io.values import AIR_HU, check_hounsfield, check_mr, fill_non_finite
from monai_cylindrical.scan import RAS_FROM_LPS, Modality, Scan


def read_scan(path: str | Path, modality: Modality | None = "CT") -> Scan:
    """Read a scan: a NIfTI, NRRD or MetaImage file, a folder or zip of DICOM slices, or a multi-frame DICOM file.

    One of several series in a folder or zip is read by the path that `find_scans` gives it, such as `export/series-3`.
    With no `modality`, values of any kind pass, such as a label map's, and NaN becomes 0.

    Raises:
        InputError: it is damaged, its geometry is in doubt, or its values are not of that `modality`.
    """
    with naming(path):
        return checked(read_stored(Path(path), modality), modality)


def scan_from_array(
    voxels: np.ndarray, ras_from_ijk: np.ndarray, name: str = "array", *, modality: Modality | None = "CT"
) -> Scan:
    """Check a volume in memory as `read_scan` checks a file.

    `name` stands for it in errors. The array is never changed, and is copied only if it has to be.
    """
    with naming(name):
        voxels, ras_from_ijk = np.asarray(voxels), np.array(ras_from_ijk, dtype=np.float64)
        voxels = voxels.reshape(volume_shape(voxels.shape))
        if voxels.dtype.kind not in "iuf":
            raise InputError(f"expected one real number a voxel, but the type is {voxels.dtype}")
        if ras_from_ijk.shape != (4, 4) or not np.allclose(ras_from_ijk[3], (0, 0, 0, 1)):
            raise InputError("expected a 4 x 4 affine whose last row is 0, 0, 0, 1")
        check_transform(ras_from_ijk)
        if not voxels.dtype.isnative or (voxels.dtype.kind == "f" and not np.isfinite(voxels).all()):
            voxels = voxels.astype(voxels.dtype.newbyteorder("="))
        return checked(Scan(voxels, ras_from_ijk), modality)


def read_stored(path: Path, modality: Modality | None = None) -> Scan:
    """What a file holds, whole and with a usable transform, but of any extent and values. Call it inside `naming`.

    `modality` only serves to choose among the series of a DICOM folder.
    """
    if not on_disk(path).exists():
        raise InputError("no such file or folder")
    if path.is_file() and not path.stat().st_size:
        raise InputError("the file is empty")
    if holds_dicom(path):
        return read_dicom(path, modality)
    for extensions, read in ((NIFTI, read_nifti), (NRRD, read_nrrd), (METAIMAGE, read_metaimage)):
        if extension(path) in extensions:
            return read(path)
    raise InputError("not an image: expected NIfTI, NRRD, MetaImage or DICOM")


def checked(scan: Scan, modality: Modality | None) -> Scan:
    """The result of `read_stored`, if it is a scan of this modality. Call it inside `naming`."""
    check_field_of_view(scan)
    scan = replace(scan, modality=modality)
    if modality is None:
        return fill_non_finite(scan, 0, "0")
    notes, declared = [], ""
    if isinstance(scan.header, DicomSeries):
        notes, declared = list(check_declared(scan.header, modality)), scan.header.modality
    if modality == "CT":
        is_declared = declared == "CT" and scan.intercept <= -1000
        check_hounsfield(scan := fill_bright_padding(scan, AIR_HU), is_declared=is_declared)
    elif declared != "MR":
        notes += check_mr(scan)
    if _is_default(scan.ras_from_ijk):
        notes.append(
            "its transform is the default, unturned and at the origin; if the true one was lost, sides may be wrong"
        )
    return fill_non_finite(replace(scan, notes=(*scan.notes, *notes)), AIR_HU if modality == "CT" else 0, "air")


def _is_default(ras_from_ijk: np.ndarray) -> bool:
    """Whether it is what nibabel or ITK make of a bare array, with or without a spacing."""
    signs = np.sign(ras_from_ijk)
    is_unset = np.array_equal(signs, np.eye(4)) or np.array_equal(signs, RAS_FROM_LPS)
    return is_unset or np.array_equal(np.abs(ras_from_ijk), np.eye(4))
