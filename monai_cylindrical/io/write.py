"""Results as NIfTI files on a scan's own grid.

nibabel builds the header, but the voxels are streamed slice by slice: no writer holds a second whole volume.
"""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip

from monai_cylindrical.runtime.atomic import atomic_path
from monai_cylindrical.scan import Box, Scan
from monai_cylindrical.segmentation.prediction import Prediction

_GEOMETRY_FIELDS = (
    *("dim_info", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_NIFTI1_MAX_LENGTH = 32767


def write_label_map(path: Path | str, labels: np.ndarray, scan: Scan) -> None:
    """Write uint8 labels to a `.nii` or `.nii.gz` file. A NIfTI scan lends its transforms, codes and unit unchanged."""
    if labels.shape != scan.voxels.shape:
        raise ValueError(f"labels of shape {labels.shape} do not fit a scan of shape {scan.voxels.shape}")
    if not np.can_cast(labels.dtype, np.uint8) and not np.array_equal(labels, labels.astype(np.uint8)):
        raise ValueError("labels must be whole numbers from 0 to 255")
    _write(Path(path), scan, np.uint8, (labels[:, :, k] for k in range(labels.shape[2])))


def write_mask(path: Path | str, prediction: Prediction, label: int, scan: Scan) -> None:
    """Write one class as 1 and all else as 0."""
    region = prediction.regions.get(label)
    box = region.box if region else _NOWHERE
    _write(Path(path), scan, np.uint8, _padded_slices(prediction.labels[box] == label, box, scan))


def write_probability(path: Path | str, prediction: Prediction, label: int, scan: Scan) -> None:
    """Write one class's probability as float32."""
    region = prediction.regions.get(label)
    values, box = (region.probability, region.box) if region else (np.zeros((0, 0, 0), np.float32), _NOWHERE)
    _write(Path(path), scan, np.float32, _padded_slices(values, box, scan))


def is_sheared(scan: Scan) -> bool:
    """Whether the voxel axes are not at right angles, as after a gantry tilt."""
    directions = scan.ras_from_ijk[:3, :3] / scan.spacing_mm
    return not np.allclose(directions.T @ directions, np.eye(3), atol=1e-4)


_NOWHERE: Box = (slice(0, 0), slice(0, 0), slice(0, 0))


def _padded_slices(values: np.ndarray, box: Box, scan: Scan) -> Iterator[np.ndarray]:
    """The slices along axis 2 of a volume that is `values` inside `box` and 0 elsewhere."""
    *in_plane, length = scan.voxels.shape
    inside = range(length)[box[2]]
    plane = np.zeros(in_plane, values.dtype, order="F")
    for k in range(length):
        plane[box[:2]] = values[:, :, k - inside.start] if k in inside else 0
        yield plane


def _header(scan: Scan, dtype: type) -> nib.Nifti1Header:
    # A new header, because the source's free text and extensions may name the patient.
    wide = isinstance(scan.header, nib.Nifti2Header) or max(scan.voxels.shape) > _NIFTI1_MAX_LENGTH
    header = nib.Nifti2Header() if wide else nib.Nifti1Header()
    header.set_data_shape(scan.voxels.shape)
    header.set_data_dtype(dtype)
    header.set_data_offset(header.single_vox_offset)
    if isinstance(scan.header, nib.Nifti1Header):
        for field in _GEOMETRY_FIELDS:
            header[field] = scan.header[field]
        header["pixdim"][:4] = scan.header["pixdim"][:4]
        return header
    header.set_xyzt_units("mm")
    header.set_zooms(scan.spacing_mm)
    header.set_sform(scan.ras_from_ijk, code="scanner")
    # A qform cannot hold shear, and ITK would prefer it to the sform.
    if not is_sheared(scan):
        header.set_qform(scan.ras_from_ijk, code="scanner")
    return header


def _write(path: Path, scan: Scan, dtype: type, slices: Iterable[np.ndarray]) -> None:
    compress = path.suffix.lower() == ".gz"
    with (
        atomic_path(path) as partial,
        partial.open("wb") as file,
        igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) if compress else nullcontext(file) as stream,
    ):
        _header(scan, dtype).write_to(stream)
        for plane in slices:
            stream.write(plane.astype(dtype, copy=False).tobytes(order="F"))
