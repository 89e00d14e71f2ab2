"""The checked readers as MONAI transforms."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import ImageReader, MetaTensor
from monai.transforms import LoadImage, LoadImaged, MapTransform, Transform

from monai_cylindrical.classes import parse_classes
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.labels import read_labels
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.io.dicom.volume import holds_dicom
from monai_cylindrical.io.discover import extension
from monai_cylindrical.io.in_memory import AnyScan, as_scan_with_warnings, ras_from_space
from monai_cylindrical.io.read import scan_from_array
from monai_cylindrical.scan import Modality, Scan
from monai_cylindrical.settings import build, check_modality
from monai_cylindrical.transforms.images import meta_of, one_channel, ras_affine

Reader = ImageReader | type[ImageReader] | str


class LoadScan(Transform):
    """From a path or an image in memory to a checked 1 x I x J x K float32 `MetaTensor`, in its own axis order.

    Args:
        reader: a MONAI reader such as `ITKReader`, its class or its name, for a format that `read_scan` does not know,
            or with a `series_name`. Such readers misplace some files in silence, so `read_scan` reads all others.
        modality: CT or MR, and the other is refused. None accepts values of any kind.
        image_only: false to return the metadata as well, as `LoadImage` does.
    """

    def __init__(
        self, reader: Reader | None = None, *, modality: Modality | None = "CT", image_only: bool = True
    ) -> None:
        self.reader = None if reader is None else _instance(reader)
        self.modality = None if modality is None else check_modality(modality)
        self.image_only = image_only

    def __call__(self, source: AnyScan, reader: ImageReader | None = None) -> MetaTensor | tuple[MetaTensor, dict]:
        reader = reader or self.reader
        if reader and isinstance(source, str | os.PathLike):
            scan = self._read_with(reader, Path(source).expanduser())
        else:
            scan = as_scan_with_warnings(source, self.modality)
        given = meta_of(source) if isinstance(source, MetaTensor) else {}
        name = str(scan.path or given.get("filename_or_obj", "image"))
        if self.modality not in (None, scan.modality):  # a `Scan` that was read as something else
            scan = scan_from_array(scan.hounsfield(), scan.ras_from_ijk, name, modality=self.modality)
        image = _as_meta_tensor(scan.hounsfield(), scan.ras_from_ijk, "RAS", name)
        image.meta = given | image.meta | {"notes": "; ".join(scan.notes)}
        return image if self.image_only else (image, image.meta)

    def _read_with(self, reader: ImageReader, path: Path) -> Scan:
        name = type(reader).__name__
        with naming(path):
            picks_a_series = path.is_dir() and getattr(reader, "series_name", None)
            is_ours = not picks_a_series and (not path.is_file() or extension(path) or holds_dicom(path))
            reorders = getattr(reader, "as_closest_canonical", False) or getattr(reader, "reverse_indexing", False)
            if is_ours and (reorders or not type(reader).__module__.startswith("monai.")):
                raise InputError(f"we read this format ourselves, so {name} would have no effect: use a transform")
            if is_ours:
                return as_scan_with_warnings(path, self.modality)
            try:
                voxels, meta = reader.get_data(reader.read(str(path)))
            except RuntimeError as error:
                raise InputError(f"{name} cannot read it: {error}") from None
            ras_from_ijk = ras_from_space(meta["affine"], meta.get("space"))
            return replace(scan_from_array(voxels, ras_from_ijk, str(path), modality=self.modality), path=path)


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

    def __call__(self, data: Mapping[Hashable, Any], reader: ImageReader | None = None) -> dict[Hashable, Any]:
        """An array's affine may stand beside it, as in `image_meta_dict`, which is how MONAI Deploy passes one."""
        data = dict(data)
        for key in self.key_iterator(data):
            meta = data.get(f"{key}_meta_dict", {})
            if type(data[key]) in (np.ndarray, torch.Tensor) and "affine" in meta:
                data[key] = MetaTensor(np.array(data[key]), meta=dict(meta))
        return super().__call__(data, reader)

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
        return {**data, **{key: self._load(data[key], scan, image) for key in self.key_iterator(data)}}

    def _load(self, source: Any, scan: Scan, image: MetaTensor) -> MetaTensor:
        labels = read_labels(source, scan, self.classes, **self.labelling.reading)
        name = str(source if isinstance(source, str | os.PathLike) else "label")
        channels = self.labelling.channels(labels, self.classes, scan)
        return _as_meta_tensor(channels, image.affine.numpy(), image.meta.get("space", "RAS"), name)


def already_read(case: Mapping[str, Any], steps: Sequence[Any], **volumes: Scan) -> dict[str, Any]:
    """The case with volumes in place of their paths, so that no file is read twice.

    A path stays wherever the first of the flat list of `steps` to see its key is not one of our loaders.
    """

    def takes_a_scan(key: str) -> bool:
        first = next((step for step in steps if key in getattr(step, "keys", [key])), None)
        return type(first) is LoadLabeld or (type(first) is LoadScand and not first._loader.reader)  # type: ignore[attr-defined]

    return {**case, **{key: volume for key, volume in volumes.items() if takes_a_scan(key)}}


def _as_meta_tensor(voxels: np.ndarray, affine: np.ndarray, space: str, name: str) -> MetaTensor:
    meta = {
        "affine": torch.tensor(affine),
        "original_affine": affine.copy(),
        "spatial_shape": np.array(voxels.shape),
        "original_channel_dim": 0,
        "space": space,
        "filename_or_obj": name,
    }
    return MetaTensor(torch.from_numpy(voxels)[None], meta=meta)


def _instance(reader: Reader) -> ImageReader:
    if isinstance(reader, str):
        found = LoadImage(reader).readers[-1]  # MONAI falls back on another reader if this one is not installed
        if type(found).__name__.lower() != reader.rpartition(".")[2].lower():
            raise InputError(f"reader: {reader} needs a package that is not installed")
        return found
    return reader() if isinstance(reader, type) else reader
