"""NIfTI-1 and NIfTI-2. nibabel parses the header; it is taken as written, since `nibabel.load` repairs it silently."""

import math
from pathlib import Path

import nibabel as nib
import numpy as np

from monai_cylindrical.errors import InputError
from monai_cylindrical.io.checks import by, check_transform, is_usable, volume_shape
from monai_cylindrical.io.paths import nifti_pair
from monai_cylindrical.io.stream import is_gzip, open_stream, read_voxels
from monai_cylindrical.scan import Scan

_MM_PER_UNIT = {0: 1.0, 1: 1000.0, 2: 1.0, 3: 0.001}  # unset, metre, millimetre, micron


def read_nifti(path: Path) -> Scan:
    header_file, voxel_file = nifti_pair(path) or (path, path)
    with open_stream(header_file, compressed=is_gzip(header_file)) as stream:
        header = _parse_header(stream.read(nib.Nifti2Header.sizeof_hdr))
    shape = volume_shape(header.get_data_shape())
    ras_from_ijk, notes = ras_from_header(header)
    slope, intercept = float(header["scl_slope"]), float(header["scl_inter"])
    if slope == 0 or not math.isfinite(slope):
        slope, intercept = 1.0, 0.0
    if not math.isfinite(intercept):
        raise InputError(f"damaged header: the intercept of its values is {intercept}")
    offset = float(header["vox_offset"])
    if header_file == voxel_file and offset < header.single_vox_offset:
        offset = header.single_vox_offset  # the standard's rule: voxels never start within the header
    if not 0 <= offset < math.inf:
        raise InputError(f"damaged header: it puts the voxels at byte {offset:g}")
    voxels = read_voxels(voxel_file, shape, header.get_data_dtype(), compressed=is_gzip(voxel_file), skip=int(offset))
    return Scan(voxels, ras_from_ijk, slope, intercept, path, header, notes)


def _parse_header(block: bytes) -> nib.Nifti1Header:
    for kind in (nib.Nifti1Header, nib.Nifti2Header):
        size = kind.sizeof_hdr
        for order, code in (("little", "<"), ("big", ">")):
            if len(block) < size or block[:4] != size.to_bytes(4, order):  # type: ignore[arg-type]
                continue
            header = kind(block[:size], endianness=code, check=False)
            if header["magic"].item() not in (kind.single_magic, kind.pair_magic):
                raise InputError("no orientation: it is Analyze 7.5, which does not say which side is left")
            if not 1 <= header["dim"][0] <= 7 or header["dim"][1] < 1:
                raise InputError(f"damaged header: its dimensions are {header['dim'].tolist()}")
            if int(header["datatype"]) not in nib.nifti1.data_type_codes.value_set() or (
                header.get_data_dtype().kind not in "iuf"
            ):
                raise InputError(f"expected one real number a voxel, but its data type is code {header['datatype']}")
            return header
    raise InputError("not an image: it has no NIfTI header")


def ras_from_header(header: nib.Nifti1Header) -> tuple[np.ndarray, tuple[str, ...]]:
    """`ras_from_ijk` in millimetres: the sform where it is set, as only that can hold a gantry tilt."""
    unit = int(header["xyzt_units"]) & 7
    if unit not in _MM_PER_UNIT:
        raise InputError(f"damaged header: {unit} is not the code of a unit of length")
    to_mm = np.diag([*[_MM_PER_UNIT[unit]] * 3, 1.0])
    qform = _qform(header) if header["qform_code"] > 0 else None
    if header["sform_code"] > 0:
        check_transform(sform := header.get_sform())
        return to_mm @ sform, () if qform is None else _compare(to_mm @ sform, to_mm @ qform)
    if qform is not None:
        return to_mm @ qform, ()
    if header["qform_code"] > 0:
        raise InputError(f"unusable transform: its qform is invalid, with a spacing of {by(header['pixdim'][1:4])}")
    raise InputError("no orientation: its qform and sform codes are both 0, so left and right are unknown")


def _qform(header: nib.Nifti1Header) -> np.ndarray | None:
    if not (header["pixdim"][1:4] > 0).all():
        return None
    header = header.copy()
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1  # the standard reads 0 as 1; nibabel refuses it
    try:
        qform = header.get_qform()
    except ValueError:
        return None
    return qform if is_usable(qform) else None


def _compare(sform: np.ndarray, qform: np.ndarray) -> tuple[str, ...]:
    """Refuse transforms that differ in direction or spacing by more than a shear or a small turn explains."""
    s_mm, q_mm = (np.linalg.norm(form[:3, :3], axis=0) for form in (sform, qform))
    s_axes, q_axes = sform[:3, :3] / s_mm, qform[:3, :3] / q_mm
    cosines = (s_axes * q_axes).sum(axis=0)
    if cosines.min() < 0.8:
        s_codes, q_codes = ("".join(nib.aff2axcodes(form)) for form in (sform, qform))
        raise InputError(
            f"its sform ({s_codes}) and qform ({q_codes}) disagree in direction, so the sides are in doubt"
        )
    squareness = abs(np.linalg.det(s_axes))  # the cosine of the gantry's tilt
    if np.abs(np.log(s_mm / q_mm)).max() > 0.01 - np.log(squareness):
        raise InputError(f"its sform and qform disagree: voxels of {by(s_mm)} mm against {by(q_mm)} mm")
    if squareness > 0.9999 and (cosines.min() < 0.9999 or np.abs(sform - qform)[:3, 3].max() > 0.5):
        return ("its qform is shifted or turned from its sform; the sform was used",)
    return ()
