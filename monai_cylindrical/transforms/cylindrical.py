"""The cylindrical transform at given poles."""

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import MapTransform, Transform

from monai_cylindrical.sampling.labelled_scan import LabelledScan, NoAugmentation
from monai_cylindrical.transforms.build_pyramid import BuildPyramid, GivenNest, GivenWindow, ImagePyramid
from monai_cylindrical.transforms.images import plain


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
    """`CylindricalTransform` on the given keys, at the poles under `poles_key`.

    Args:
        label_key: the label map that the poles were drawn from, if it is there. It must be on the image's grid. It is
            dropped, since label maps of different shapes cannot be collated.
    """

    def __init__(
        self,
        keys: KeysCollection,
        nest: GivenNest = None,
        window: GivenWindow = None,
        *,
        poles_key: str = "poles",
        label_key: str = "label",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform, self.poles_key, self.label_key = CylindricalTransform(nest, window), poles_key, label_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        label: Any = data.get(self.label_key)
        is_volume = getattr(label, "ndim", 0) == 4
        if is_volume or isinstance(label, LabelledScan):
            del result[self.label_key]
        for key in self.key_iterator(data):
            pyramid = self.transform.build(data[key])
            if is_volume:
                pyramid.check_fits(label)
            result[key] = self.transform(pyramid, data[self.poles_key])
        return result


def pole_batch(
    batch: Mapping[str, Any], device: torch.device | str | None = None, non_blocking: bool = False, **options: Any
) -> tuple[torch.Tensor, torch.Tensor]:
    """From a `DataLoader`'s batch of B scans to B * N patches and their labels. It suits an engine's `prepare_batch`.

    Args:
        batch: with the keys `image` and `pole_labels`.
        device, non_blocking, options: for `Tensor.to`.
    """
    patches, labels = (plain(batch[key]).flatten(0, 1) for key in ("image", "pole_labels"))
    return patches.to(device, non_blocking=non_blocking, **options), labels.to(device, non_blocking=non_blocking)
