"""The checked readers as MONAI transforms."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import ImageReader, MetaTensor
from monai.transforms import LoadImage, LoadImaged, MapTransform, Transform
from nibabel.affines import apply_affine

from monai_cylindrical.classes import parse_classes
from monai_cylindrical.datasets.align import align
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.labels import read_labels
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.discover import extension
from monai_cylindrical.io.itk_formats import ras_from_itk
from monai_cylindrical.io.read import read_scan, scan_from_array
from monai_cylindrical.scan import Modality, Scan
from monai_cylindrical.settings import build, check_modality
from monai_cylindrical.transforms.images import one_channel, ras_affine

Reader = ImageReader | type[ImageReader] | str


class AlreadyRead(str):
    """A path, with the volume that has been read from it. Our loaders take that, and any other reads the file."""

    scan: Scan

    @classmethod
    def of(cls, path: object, scan: Scan) -> "AlreadyRead":
        named = cls(path)
        named.scan = scan
        return named


class LoadScan(Transform):
    """Load a path or an `itk` image as a 1 x I x J x K float32 `MetaTensor`, in its own axis order.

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
        self.modality = None if modality is None else check_modality(modality)
        self.image_only = image_only

    def __call__(self, source: Any, reader: ImageReader | None = None) -> MetaTensor | tuple[MetaTensor, dict]:
        if isinstance(source, AlreadyRead) and not (reader or self.reader) and source.scan.modality == self.modality:
            name, scan = str(source), source.scan
        elif isinstance(source, str | Path):
            name, scan = str(source), self._from_path(Path(source).expanduser(), reader or self.reader)
        elif type(source).__name__.startswith("itkImage"):
            name, scan = "itk image", self._from_itk(source)
        else:
            raise InputError(f"expected the path of a scan or an itk image, but got {type(source).__name__}")
        image = _as_meta_tensor(scan.hounsfield(), scan, name)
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


class LoadLabeld(MapTransform):
    """Load label maps, in any form that a data set may have, onto the grid of the image that is already loaded.

    The result is uint8: 0 for the background, 1 onwards for `classes` in their order, and 255 where nobody looked.

    Args:
        classes: names by id, or the names of the ids 1, 2, ...
        labelling: which voxels were looked at, as a `Labelling` or its fields.
    """

    def __init__(
        self,
        keys: KeysCollection,
        classes: Mapping[Any, str] | Sequence[str] | str,
        labelling: Labelling | Mapping[str, Any] | None = None,
        *,
        image_key: str = "image",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.classes, self.labelling = parse_classes(classes), build(Labelling, labelling, "labelling")
        self.image_key = image_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image, affine = data[self.image_key], ras_affine(data[self.image_key])
        if affine is None:
            raise InputError(f"load {self.image_key!r} before its label map, as a MetaTensor")
        scan = Scan(one_channel(image).cpu().numpy(), affine)
        return {**data, **{key: self._load(data[key], scan) for key in self.key_iterator(data)}}

    def _load(self, source: Any, scan: Scan) -> MetaTensor:
        if isinstance(source, AlreadyRead):
            labels = align(source.scan.voxels, source.scan.ras_from_ijk, scan)
        else:
            labels = read_labels(source, scan, self.classes, **self.labelling.reading)
        return _as_meta_tensor(self.labelling.channels(labels, self.classes), scan, str(source))


def _as_meta_tensor(voxels: np.ndarray, grid: Scan, name: str) -> MetaTensor:
    meta = {
        "affine": torch.tensor(grid.ras_from_ijk),
        "original_affine": grid.ras_from_ijk.copy(),
        "spatial_shape": np.array(voxels.shape),
        "original_channel_dim": 0,
        "space": "RAS",
        "filename_or_obj": name,
        "notes": "; ".join(grid.notes),
    }
    return MetaTensor(torch.from_numpy(voxels)[None], meta=meta)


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
