"""The cylindrical transform at given poles."""

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import MapTransform, Transform

from monai_cylindrical.sampling.labelled_scan import NoAugmentation
from monai_cylindrical.transforms.pyramid import BuildPyramid, GivenNest, GivenWindow, ImagePyramid


class CylindricalTransform(Transform):
    """From a 1 x I x J x K image and N x 3 of its voxel indices to N patches of the nest's `patch_shape`.

    `nest` and `window` are those of `BuildPyramid`, and may be left out for an image that has been through it.
    The patches keep the image's metadata.
    """

    def __init__(self, nest: GivenNest = None, window: GivenWindow = None) -> None:
        self.build = BuildPyramid(nest, window, augmentation=NoAugmentation())

    def __call__(self, image: NdarrayOrTensor | ImagePyramid, poles: NdarrayOrTensor) -> torch.Tensor:  # type: ignore[override]
        pyramid = self.build(image)
        return pyramid.with_meta(pyramid.prepared.patches(pyramid.poles(poles)))


class CylindricalTransformd(MapTransform):
    """`CylindricalTransform` on the given keys, at the poles under `poles_key`."""

    def __init__(
        self,
        keys: KeysCollection,
        nest: GivenNest = None,
        window: GivenWindow = None,
        *,
        poles_key: str = "poles",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform, self.poles_key = CylindricalTransform(nest, window), poles_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.transform(data[key], data[self.poles_key]) for key in self.key_iterator(data)}}
