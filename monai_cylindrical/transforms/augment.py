"""The cylindrical transform with random augmentation."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.config import NdarrayOrTensor
from monai.transforms import MapTransform, Randomizable, Transform

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.geometry.poles import UNLABELLED
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.settings import build, check_range
from monai_cylindrical.training.augmentation import Augmentation
from monai_cylindrical.training.labelled_scan import LabelledScan
from monai_cylindrical.transforms.images import check_on_grid
from monai_cylindrical.transforms.poles import as_labels
from monai_cylindrical.transforms.pyramid import BuildPyramid, ImagePyramid
from monai_cylindrical.window import Window


class RandCylindricalTransform(Randomizable, Transform):
    """From an image in Hounsfield units, its label map and N poles to augmented patches, and the labels to match.

    Args:
        nest, window: as for `BuildPyramid`, but a window is needed.
        augmentation: its strengths.
        block: the edge of the cube of voxels around each pole whose labels are given: N x block x block x block, or
            N for a block of 1. Voxels beyond the scan are labelled 255.
        mirror_pairs: the (left, right) ids that change places in a mirror image. With None it never mirrors.
    """

    def __init__(
        self,
        nest: Nest | Mapping[str, Any] | None,
        window: Window | Mapping[str, float],
        augmentation: Augmentation | Mapping[str, float] | None = None,
        *,
        block: int = 1,
        mirror_pairs: Sequence[tuple[int, int]] | None = None,
    ) -> None:
        if window is None:
            raise InputError("window: needed, because the augmentation works in Hounsfield units")
        self.build, self.augmentation = BuildPyramid(nest, window), build(Augmentation, augmentation, "augmentation")
        self.block, self.mirror_pairs = (check_range("block", block, 1, 15, whole=True),) * 3, mirror_pairs
        self._seed = 0

    def randomize(self, data: Any = None) -> None:
        self._seed = int(self.R.randint(2**31))

    def __call__(  # type: ignore[override]
        self, image: NdarrayOrTensor | ImagePyramid, label: NdarrayOrTensor, poles: NdarrayOrTensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        self.randomize()
        pyramid, labels = self.build(image), as_labels(label)
        grid = pyramid.prepared.grid
        check_on_grid("label map", label, grid.scan_shape, grid.ras_from_ijk @ grid.ijk_from_scan)
        scan = LabelledScan(
            pyramid.prepared,
            grid.labels(labels.cpu().numpy(), outside=UNLABELLED),
            self.block,
            reach_ijk=self.augmentation.reach_ijk(self.build.nest, self.block)[1],
            mirror_pairs=self.mirror_pairs,
        )
        patches, labels = self.augmentation(scan, pyramid.poles(poles), Random(self._seed, scan.device))
        return pyramid.with_meta(patches), labels.long().view(len(labels), *(self.block if labels.shape[1] > 1 else ()))


class RandCylindricalTransformd(Randomizable, MapTransform):
    """`RandCylindricalTransform`, which gets the other arguments. The patches and labels replace the two volumes."""

    def __init__(self, image_key: str, label_key: str, *args: Any, poles_key: str = "poles", **kwargs: Any) -> None:
        super().__init__([image_key, label_key, poles_key])
        self.transform = RandCylindricalTransform(*args, **kwargs)

    def set_random_state(self, seed: int | None = None, state: Any = None) -> "RandCylindricalTransformd":
        self.transform.set_random_state(seed, state)
        return self

    def randomize(self, data: Any = None) -> None:
        self.transform.randomize(data)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image, label, poles = (data[key] for key in self.keys)
        return {**data, **dict(zip(self.keys, self.transform(image, label, poles), strict=False))}
