"""From whatever a caller holds, be it a path or another library's image, to a checked `Scan`.

Those libraries take seconds to import, so an image is known by the name of its class.
"""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from nibabel import Nifti1Pair
from nibabel.affines import from_matvec
from nibabel.analyze import AnalyzeImage
from nibabel.arrayproxy import ArrayProxy
from nibabel.spatialimages import SpatialImage

from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.checks import volume_shape
from monai_cylindrical.io.nifti import ras_from_header
from monai_cylindrical.io.read import read_scan, scan_from_array
from monai_cylindrical.scan import RAS_FROM_LPS, Modality, Scan

logger = logging.getLogger(__name__)

AnyScan: TypeAlias = Any
"""A path, a `Scan`, a nibabel, SimpleITK or itk image, or a `MetaTensor`."""


def as_scan(source: AnyScan, modality: Modality | None = "CT", name: str | None = None) -> Scan:
    """A `Scan` as it is, and anything else checked as `read_scan` checks a file. The source is never changed.

    The voxels are indexed as the image's own library indexes them: like nibabel's `dataobj`, like the last three axes
    of a `MetaTensor`, and like `image[i, j, k]` in SimpleITK and itk, whose arrays have the reverse order.

    Args:
        modality: what its values must be. None accepts any, as for a label map.
        name: stands for an image in memory in errors.
    """
    if isinstance(source, Scan):
        return source
    if isinstance(source, str | os.PathLike):
        return read_scan(Path(source).expanduser(), modality)
    if (kind := _kind(source)) is None:
        advice = ": a bare array does not say which side is left" if hasattr(source, "shape") else ""
        raise InputError(
            f"{name + ': ' if name else ''}expected a path, a nibabel, SimpleITK or itk image, a MetaTensor or a Scan,"
            f" but got {type(source).__name__}{advice}"
        )
    with naming(name := name or kind):
        voxels, ras_from_ijk, notes = _UNPACK[kind](source)
    scan = scan_from_array(
        voxels.view(np.uint8) if voxels.dtype == bool else voxels, ras_from_ijk, name, modality=modality
    )
    return replace(scan, notes=(*notes, *scan.notes))


def as_scan_with_warnings(source: AnyScan, modality: Modality | None) -> Scan:
    """`as_scan`, for a caller who never sees the `Scan`: what the checks noted is logged."""
    scan = as_scan(source, modality)
    for note in () if scan is source else scan.notes:
        logger.warning("%s: %s", scan.path or _kind(source), note)
    return scan


def ras_from_space(affine: np.ndarray, space: object) -> np.ndarray:
    """A `MetaTensor`'s affine in RAS, given the `space` of its metadata, which MONAI takes for RAS if it is absent."""
    if space not in (None, "RAS", "LPS"):
        raise InputError(f"expected the space of its affine to be RAS or LPS, but got {space!r}")
    return RAS_FROM_LPS @ affine if space == "LPS" else affine


Unpacked = tuple[np.ndarray, np.ndarray, tuple[str, ...]]


def _from_nibabel(image: Any) -> Unpacked:
    volume_shape(image.shape)
    if image.affine is None or (isinstance(image, AnalyzeImage) and not isinstance(image, Nifti1Pair)):
        raise InputError("no orientation: it does not say which side is left")
    notes: tuple[str, ...] = ()
    ras_from_ijk = image.affine
    if isinstance(image, Nifti1Pair):
        header = type(image)(image.dataobj, image.affine, image.header).header  # as saving would write it
        ras_from_ijk, notes = ras_from_header(header)
    try:
        if isinstance(data := image.dataobj, ArrayProxy) and (data.slope, data.inter) != (1, 0):
            # nibabel would scale in float64, which takes twice the memory and rounds otherwise than we do for a file.
            data = Scan(data.get_unscaled(), ras_from_ijk, data.slope, data.inter).hounsfield()
        return np.asanyarray(data), ras_from_ijk, notes
    except EOFError as error:
        raise InputError(f"incomplete file: {error}") from None


def _from_simple_itk(image: Any) -> Unpacked:
    import SimpleITK

    _check_one_volume(image, image.GetSize())
    # A copy, since a view would not keep the image alive.
    voxels = SimpleITK.GetArrayFromImage(image).T
    return voxels, _ras_from_itk(image, image.GetDirection()), ()


def _from_itk(image: Any) -> Unpacked:
    import itk

    _check_one_volume(image, tuple(itk.size(image)))
    return itk.array_from_image(image).T, _ras_from_itk(image, itk.array_from_matrix(image.GetDirection())), ()


def _ras_from_itk(image: Any, direction: Any) -> np.ndarray:
    """`ras_from_ijk` of an ITK image, whose world is LPS."""
    spacing, origin = tuple(image.GetSpacing()), tuple(image.GetOrigin())
    return RAS_FROM_LPS @ from_matvec((np.reshape(direction, (len(origin), -1)) * spacing)[:3, :3], origin[:3])


def _check_one_volume(itk_image: Any, size: tuple[int, ...]) -> None:
    volume_shape(size)
    if (components := itk_image.GetNumberOfComponentsPerPixel()) != 1:
        raise InputError(f"expected one real number a voxel, but it has {components}")


def _from_meta_tensor(image: Any) -> Unpacked:
    if image.pending_operations:
        raise InputError("it has lazy transforms pending: apply them first")
    values, affine, space = image.as_tensor().detach().cpu(), image.affine.cpu().numpy(), image.meta.get("space")
    while values.ndim > 3 and len(values) == 1:  # the channel, and a batch of one
        values = values[0]
    if affine.shape == (1, 4, 4):
        affine, space = affine[0], space[0] if isinstance(space, list) else space
    if affine.shape != (4, 4):
        raise InputError(f"expected one image with a 4 x 4 affine, but its affine is {affine.shape}")
    if np.array_equal(affine, np.eye(4)) and "original_affine" not in image.meta:
        raise InputError("no orientation: its affine is MONAI's default, which does not say which side is left")
    return (values.float() if values.is_floating_point() else values).numpy(), ras_from_space(affine, space), ()


_UNPACK = {
    "nibabel image": _from_nibabel,
    "SimpleITK image": _from_simple_itk,
    "itk image": _from_itk,
    "MetaTensor": _from_meta_tensor,
}


def _kind(source: object) -> str | None:
    if isinstance(source, SpatialImage):
        return "nibabel image"
    for cls in type(source).__mro__:
        library, name = cls.__module__.partition(".")[0], cls.__name__
        if (library, name) == ("monai", "MetaTensor"):
            return "MetaTensor"
        if (library, name) == ("SimpleITK", "Image") or (library == "itk" and name.startswith("itkImageBase")):
            return f"{library} image"
    return None
