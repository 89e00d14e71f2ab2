"""The checked reader as a MONAI transform."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import ImageReader, MetaTensor
from monai.transforms import LoadImage, LoadImaged, Transform
from nibabel.affines import apply_affine

from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.discover import extension
from monai_cylindrical.io.itk_formats import ras_from_itk
from monai_cylindrical.io.read import read_scan, scan_from_array
from monai_cylindrical.scan import Modality, Scan

Reader = ImageReader | type[ImageReader] | str


class LoadScan(Transform):
    """Load a path or an `itk` image as a 1 x I x J x K float32 `MetaTensor` of Hounsfield units, in its own axis order.

    Args:
        reader: a MONAI reader such as `ITKReader`, its class or its name, to read paths with. Such readers misplace
            some files in silence, so the result is compared with `read_scan`'s wherever that knows the format.
        modality: CT or MR, and the other is refused. None accepts values of any kind.
        image_only: false to return the metadata as well, as `LoadImage` does.
    """

    def __init__(
        self, reader: Reader | None = None, *, modality: Modality | None = "CT", image_only: bool = True
    ) -> None:
        self.reader = None if reader is None else _instance(reader)
        self.modality = modality
        self.image_only = image_only

    def __call__(self, source: Any, reader: ImageReader | None = None) -> MetaTensor | tuple[MetaTensor, dict]:
        if isinstance(source, str | Path):
            name, scan = str(source), self._from_path(Path(source).expanduser(), reader or self.reader)
        elif type(source).__name__.startswith("itkImage"):
            name, scan = "itk image", self._from_itk(source)
        else:
            raise InputError(f"expected the path of a scan or an itk image, but got {type(source).__name__}")
        meta = {
            "affine": torch.tensor(scan.ras_from_ijk),
            "original_affine": scan.ras_from_ijk.copy(),
            "spatial_shape": np.array(scan.voxels.shape),
            "original_channel_dim": 0,
            "space": "RAS",
            "filename_or_obj": name,
            "notes": "; ".join(scan.notes),
        }
        image = MetaTensor(torch.from_numpy(scan.hounsfield())[None], meta=meta)
        return image if self.image_only else (image, image.meta)

    def _from_itk(self, image: Any) -> Scan:
        import itk

        voxels = itk.array_view_from_image(image).T
        with naming("itk image"):
            if image.GetImageDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
                raise InputError(f"expected one 3D volume, but the shape is {voxels.shape}")
            direction = itk.array_from_matrix(image.GetDirection())
            ras_from_ijk = ras_from_itk(direction, tuple(image.GetSpacing()), tuple(image.GetOrigin()))
        return scan_from_array(voxels, ras_from_ijk, "itk image", modality=self.modality)

    def _from_path(self, path: Path, reader: ImageReader | None) -> Scan:
        if reader is None:
            return read_scan(path, self.modality)
        picks_a_series = path.is_dir() and bool(getattr(reader, "series_name", None))
        own = None if picks_a_series or (path.is_file() and not extension(path)) else read_scan(path, self.modality)
        with naming(path):
            try:
                voxels, meta = reader.get_data(reader.read(str(path)))
            except RuntimeError as error:
                raise InputError(f"{type(reader).__name__} cannot read it: {error}") from None
            if meta.get("space", "RAS") != "RAS":
                raise InputError(f"{type(reader).__name__} must give its affine in RAS: set affine_lps_to_ras=True")
            scan = scan_from_array(voxels, meta["affine"], str(path), modality=self.modality)
            if own is not None and not _agree(own, scan):
                raise InputError(f"{type(reader).__name__} misreads its geometry or values; load it without a reader")
        return scan


class LoadScand(LoadImaged):
    """`LoadScan` on the given keys. It is a `LoadImaged`, which is how MONAI Label finds a bundle's loader."""

    def __init__(
        self,
        keys: KeysCollection,
        reader: Reader | None = None,
        *,
        modality: Modality | None = "CT",
        image_only: bool = True,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, overwriting=True, allow_missing_keys=allow_missing_keys)
        self._loader = LoadScan(reader, modality=modality, image_only=image_only)  # type: ignore[assignment]

    def register(self, reader: ImageReader) -> None:
        self._loader.reader = reader  # type: ignore[attr-defined]


def _instance(reader: Reader) -> ImageReader:
    if isinstance(reader, str):
        found = LoadImage(reader).readers[-1]  # MONAI falls back on another reader if this one is not installed
        if type(found).__name__.lower() != reader.rpartition(".")[2].lower():
            raise InputError(f"reader: {reader} needs a package that is not installed")
        return found
    return reader() if isinstance(reader, type) else reader


def _agree(one: Scan, other: Scan) -> bool:
    """Whether two readings put the same values in the same places, on a lattice from corner to corner."""
    axes = (np.linspace(0, n - 1, 12).astype(int) for n in one.voxels.shape)
    ijk = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    exact = apply_affine(np.linalg.solve(other.ras_from_ijk, one.ras_from_ijk), ijk)
    nearest = np.rint(exact).astype(int)
    if np.abs(exact - nearest).max() > 0.25 or (nearest < 0).any() or (nearest >= other.voxels.shape).any():
        return False
    return np.allclose(one.hounsfield(tuple(ijk.T)), other.hounsfield(tuple(nearest.T)), rtol=1e-4, atol=0.01)
