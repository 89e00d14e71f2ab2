"""From a file or an array to a checked `Scan`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.checks import check_field_of_view, check_transform, volume_shape
from monai_cylindrical.io.dicom import DicomSeries, read_dicom
from monai_cylindrical.io.discover import METAIMAGE, NIFTI, NRRD, extension, is_dicom
from monai_cylindrical.io.metaimage import read_metaimage
from monai_cylindrical.io.nifti import read_nifti
from monai_cylindrical.io.nrrd import read_nrrd
from monai_cylindrical.io.values import AIR_HU, check_hounsfield, check_mr, fill_non_finite
from monai_cylindrical.scan import Modality, Scan


def read_scan(path: str | Path, modality: Modality | None = "CT") -> Scan:
    """Read a scan: a NIfTI, NRRD or MetaImage file, a folder of DICOM slices, or a multi-frame DICOM file.

    Raises:
        InputError: it is damaged, its geometry is in doubt, or its values are not of that `modality`.
    """
    with naming(path):
        return checked(read_stored(Path(path)), modality)


def read_volume(path: str | Path) -> Scan:
    """`read_scan` for values of any kind, such as a label map. NaN becomes 0."""
    return read_scan(path, None)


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


def read_stored(path: Path) -> Scan:
    """What a file holds, whole and with a usable transform, but of any extent and values. Call it inside `naming`."""
    if not path.exists():
        raise InputError("no such file or folder")
    if not path.is_dir() and not path.stat().st_size:
        raise InputError("the file is empty")
    if path.is_dir() or is_dicom(path):
        return read_dicom(path)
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
    if isinstance(scan.header, DicomSeries) and scan.header.modality not in (modality, "OT", ""):
        expected = "in Hounsfield units" if modality == "CT" else "MR"
        raise InputError(f"not {expected}: its modality is {scan.header.modality}, not {modality}")
    (check_hounsfield if modality == "CT" else check_mr)(scan)
    if np.array_equal(np.abs(scan.ras_from_ijk), np.eye(4)) or np.array_equal(np.sign(scan.ras_from_ijk), np.eye(4)):
        note = "its transform is the default, unturned and at the origin; if the true one was lost, sides may be wrong"
        scan = replace(scan, notes=(*scan.notes, note))
    return fill_non_finite(scan, AIR_HU if modality == "CT" else 0, "air")
