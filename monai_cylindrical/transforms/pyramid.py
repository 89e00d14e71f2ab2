"""The costly first half of the cylindrical transform, for `CacheDataset` to keep."""

from collections.abc import Hashable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.data import MetaTensor, get_track_meta
from monai.transforms import MapTransform, Transform

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Nest, as_nest
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.settings import build
from monai_cylindrical.training.augmentation import Augmentation
from monai_cylindrical.transforms.images import as_poles, as_scan, meta_of, plain
from monai_cylindrical.window import Window


@dataclass(frozen=True, eq=False)
class ImagePyramid:
    """An image that is ready to be sampled, with its metadata. It never changes, so a cache need not copy it."""

    prepared: PreparedScan
    meta: dict = field(default_factory=dict)
    applied_operations: list = field(default_factory=list)

    def __deepcopy__(self, memo: dict) -> "ImagePyramid":
        return self

    def poles(self, poles: NdarrayOrTensor) -> torch.Tensor:
        """From voxel indices of the image to those of the working grid."""
        grid = self.prepared.grid
        return grid.poles(as_poles(poles, grid.scan_shape)).to(self.prepared.sampler.pyramid.device)

    def with_meta(self, patches: torch.Tensor) -> torch.Tensor:
        if not get_track_meta():
            return patches
        return MetaTensor(patches, meta=deepcopy(self.meta), applied_operations=deepcopy(self.applied_operations))


class BuildPyramid(Transform):
    """Put a 1 x I x J x K image on the nest's working grid. The cylindrical transforms take the result as an image.

    The working grid faces right, front and up, whatever the order of the image's axes.

    Args:
        nest: by default the four cylinders in millimetres.
        window: with one, the image is in Hounsfield units and patches run from 0 to 1. Without, they keep its values,
            as float32.
    """

    def __init__(
        self, nest: Nest | Mapping[str, Any] | None = None, window: Window | Mapping[str, float] | None = None
    ) -> None:
        self.nest = as_nest(nest)
        self.window = None if window is None else build(Window, window, "window")

    def __call__(self, image: NdarrayOrTensor | ImagePyramid, *, augmented: bool = True) -> ImagePyramid:
        """`augmented` leaves room for the offsets that `RandCylindricalTransform` may ask for."""
        if isinstance(image, ImagePyramid):
            if (image.prepared.sampler.nest, image.prepared.window) != (self.nest, self.window):
                raise InputError("the pyramid was built for another nest or window: give both transforms the same")
            return image
        reach_ijk = Augmentation().reach_ijk(self.nest, (1, 1, 1))[0] if augmented and self.window else None
        prepared = PreparedScan.of(as_scan(image, self.nest), self.nest, self.window, plain(image).device, reach_ijk)
        return ImagePyramid(prepared, deepcopy(meta_of(image)), deepcopy(getattr(image, "applied_operations", [])))


class BuildPyramidd(MapTransform):
    """`BuildPyramid` on the given keys."""

    def __init__(
        self,
        keys: KeysCollection,
        nest: Nest | Mapping[str, Any] | None = None,
        window: Window | Mapping[str, float] | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = BuildPyramid(nest, window)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.transform(data[key]) for key in self.key_iterator(data)}}
