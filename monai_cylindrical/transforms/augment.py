"""The cylindrical transform with random augmentation."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import MapTransform, Randomizable, Transform

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.sampling.augmentation import as_augmentation
from monai_cylindrical.sampling.labelled_scan import Augmenter, LabelledScan
from monai_cylindrical.settings import check_range
from monai_cylindrical.transforms.build_pyramid import BuildPyramid, GivenNest, GivenWindow, ImagePyramid
from monai_cylindrical.transforms.rand_poles import shaped_like_block


class RandCylindricalTransform(Randomizable, Transform):
    """From an image, its label map and N poles to augmented patches, and the labels to match.

    Args:
        nest, window: as for `CylindricalTransform`, but there must be a window.
        augmentation: an `Augmentation` or its strengths by name, an `MrAugmentation`, or one's own.
        block: the edge of the cube of voxels around each pole whose labels are given: N x block x block x block, or
            N for a block of 1. Voxels beyond the scan are labelled 255.
        mirror_pairs: the (left, right) ids that change places in a mirror image. With None it never mirrors.
    """

    def __init__(
        self,
        nest: GivenNest = None,
        window: GivenWindow = None,
        augmentation: Augmenter | Mapping[str, float] | None = None,
        *,
        block: int = 1,
        mirror_pairs: Sequence[tuple[int, int]] | None = None,
    ) -> None:
        self.augmentation = as_augmentation(augmentation)
        self.build = BuildPyramid(nest, window, augmentation=self.augmentation)
        self.block, self.mirror_pairs = (check_range("block", block, 1, 15, whole=True),) * 3, mirror_pairs
        self._seed = 0

    def randomize(self, data: Any = None) -> None:
        self._seed = int(self.R.randint(2**31))

    def __call__(  # type: ignore[override]
        self, image: NdarrayOrTensor | ImagePyramid, label: NdarrayOrTensor | LabelledScan, poles: NdarrayOrTensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        self.randomize()
        pyramid = self.build(image)
        if pyramid.prepared.window is None:
            raise InputError("window: needed, because the augmentation works on values from 0 to 1")
        if not isinstance(label, LabelledScan):
            label = pyramid.labelled(label, self.block, self.augmentation)
        elif self.block not in (label.block, (1, 1, 1)):
            raise InputError(f"block: the label map was prepared for {label.block}, so leave it out")
        if self.mirror_pairs is not None:
            label = copy.copy(label)  # other transforms may get the same one from a cache
            label.mirror(self.mirror_pairs)
        patches, labels = self.augmentation(label, pyramid.poles(poles), Random(self._seed, label.device))
        return pyramid.with_meta(patches), shaped_like_block(labels, label.block)


class RandCylindricalTransformd(Randomizable, MapTransform):
    """`RandCylindricalTransform` in the place of `CylindricalTransformd`. It gets the other arguments.

    The patches replace the image, and the label map is dropped. Augmentation can change a pole's class, so it
    writes `classes_key` afresh.
    """

    def __init__(
        self,
        keys: KeysCollection,
        nest: GivenNest = None,
        window: GivenWindow = None,
        augmentation: Augmenter | Mapping[str, float] | None = None,
        *,
        label_key: str = "label",
        poles_key: str = "poles",
        classes_key: str = "pole_labels",
        **options: Any,
    ) -> None:
        super().__init__(keys)
        if len(self.keys) != 1:
            raise InputError(f"keys: expected one image, but got {self.keys}")
        self.transform = RandCylindricalTransform(nest, window, augmentation, **options)
        self.label_key, self.poles_key, self.classes_key = label_key, poles_key, classes_key

    def set_random_state(self, seed: int | None = None, state: Any = None) -> "RandCylindricalTransformd":
        self.transform.set_random_state(seed, state)
        return self

    def randomize(self, data: Any = None) -> None:
        self.transform.randomize(data)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        patches, labels = self.transform(data[self.keys[0]], data[self.label_key], data[self.poles_key])
        others = {key: value for key, value in data.items() if key != self.label_key}
        return {**others, self.keys[0]: patches, self.classes_key: labels}
