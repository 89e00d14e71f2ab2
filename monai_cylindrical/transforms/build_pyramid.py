"""The costly first half of the cylindrical transform, for a cache to keep."""

from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.data import MetaTensor, get_track_meta
from monai.transforms import MapTransform, Transform

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Nest, as_nest
from monai_cylindrical.sampling.augmentation import Augmentation
from monai_cylindrical.sampling.labelled_scan import Augmenter, LabelledScan, NoAugmentation
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.transforms.images import as_labels, as_poles, check_on_grid, meta_of, plain, scan_for_nest
from monai_cylindrical.window import AnyWindow, as_window

GivenNest = Nest | Mapping[str, Any] | None
GivenWindow = AnyWindow | Mapping[str, float] | None


@dataclass(frozen=True, eq=False)
class ImagePyramid:
    """An image that is ready to be sampled, with its metadata. It never changes, so a cache need not copy it.

    Attributes:
        poles_on_grid: poles are voxels of the working grid, and not of the image. Patches then carry no metadata.
    """

    prepared: PreparedScan
    meta: dict = field(default_factory=dict)
    applied_operations: list = field(default_factory=list)
    poles_on_grid: bool = False

    def __deepcopy__(self, memo: dict) -> "ImagePyramid":
        return self

    def poles(self, poles: NdarrayOrTensor) -> torch.Tensor:
        """As voxels of the working grid."""
        grid = self.prepared.grid
        on_grid = as_poles(poles, grid.shape) if self.poles_on_grid else grid.poles(as_poles(poles, grid.scan_shape))
        return on_grid.to(self.prepared.sampler.pyramid.device)

    def with_meta(self, patches: torch.Tensor) -> torch.Tensor:
        if self.poles_on_grid or not get_track_meta():
            return patches
        return MetaTensor(patches, meta=deepcopy(self.meta), applied_operations=deepcopy(self.applied_operations))

    def check_fits(self, label: NdarrayOrTensor) -> None:
        """Refuse a label map that is not on the image's own grid, where its poles would mean other places."""
        grid = self.prepared.grid
        try:
            check_on_grid("label map", label, grid.scan_shape, grid.ras_from_ijk @ grid.ijk_from_scan)
        except InputError as error:
            raise InputError(f"{error}: load it with LoadLabeld, and turn or crop it along with the image") from None

    def labelled(self, label: NdarrayOrTensor, block: tuple[int, ...], augmentation: Augmenter) -> LabelledScan:
        """With a label map of the image, on the working grid."""
        self.check_fits(label)
        nest, channels = self.prepared.sampler.nest, as_labels(label).cpu().numpy()
        return LabelledScan.of(self.prepared, channels, block, reach_ijk=augmentation.reach_ijk(nest, block)[1])


class BuildPyramid(Transform):
    """Put a 1 x I x J x K image on the nest's working grid. The cylindrical transforms take the result as an image.

    The working grid faces right, front and up, whatever the order of the image's axes.

    Args:
        nest: by default the four cylinders in millimetres.
        window: with one, patches run from 0 to 1. Without, they keep the image's values, as float32.
        augmentation: the one to leave room for, since it moves samples outwards. By default `Augmentation()`.
        block: the shape of the voxels around a pole that the network names.
        device: where the pyramid is kept and sampled. By default where the image is.
    """

    def __init__(
        self,
        nest: GivenNest = None,
        window: GivenWindow = None,
        *,
        augmentation: Augmenter | None = None,
        block: Sequence[int] = (1, 1, 1),
        device: torch.device | str | None = None,
    ) -> None:
        self.nest, self.window = as_nest(nest), None if window is None else as_window(window)
        self.augmentation, self.block, self.device = augmentation, tuple(block), device
        self._nest_was_given = nest is not None

    def __call__(self, image: NdarrayOrTensor | ImagePyramid) -> ImagePyramid:
        if isinstance(image, ImagePyramid):
            nest, window = image.prepared.sampler.nest, image.prepared.window
            if (self._nest_was_given and nest != self.nest) or self.window not in (None, window):
                raise InputError("the pyramid was built for another nest or window: give them to one transform only")
            return image
        augmentation = self.augmentation or (Augmentation() if self.window else NoAugmentation())
        reach_ijk, device = augmentation.reach_ijk(self.nest, self.block)[0], self.device or plain(image).device
        prepared = PreparedScan.of(scan_for_nest(image, self.nest), self.nest, self.window, device, reach_ijk)
        return ImagePyramid(prepared, deepcopy(meta_of(image)), deepcopy(getattr(image, "applied_operations", [])))


class BuildPyramidd(MapTransform):
    """`BuildPyramid` on the given keys, which gets the other arguments.

    Args:
        label_key: a label map to put on the first key's working grid too. Poles are then drawn on that grid, from
            pools that are made once, which is what makes training fast.
    """

    def __init__(
        self,
        keys: KeysCollection,
        nest: GivenNest = None,
        window: GivenWindow = None,
        allow_missing_keys: bool = False,
        *,
        label_key: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform, self.label_key = BuildPyramid(nest, window, **options), label_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        pyramids = {key: self.transform(data[key]) for key in self.key_iterator(data)}
        if self.label_key is None:
            return {**data, **pyramids}
        augmentation = self.transform.augmentation or Augmentation()
        labelled = pyramids[self.keys[0]].labelled(data[self.label_key], self.transform.block, augmentation)
        on_grid = {key: replace(pyramid, poles_on_grid=True) for key, pyramid in pyramids.items()}
        return {**data, **on_grid, self.label_key: labelled}
