"""Random poles from a label map."""

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.config import NdarrayOrTensor
from monai.transforms import MapTransform, Randomizable, Transform

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.poles import UNLABELLED, BalancedPoles, PoleDealer, PoleSampler
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.settings import check_range
from monai_cylindrical.transforms.images import one_channel


def as_labels(label: NdarrayOrTensor) -> torch.Tensor:
    """The three axes of a 1 x I x J x K label map, as uint8."""
    given = one_channel(label)
    labels = given.byte()
    if given.dtype != torch.uint8 and not torch.equal(labels.to(given.dtype), given):
        raise InputError(f"expected labels to be whole numbers from 0 to {UNLABELLED}, which means unlabelled")
    return labels


class RandPoles(Randomizable, Transform):
    """From a 1 x I x J x K label map to N x 3 of its voxel indices. Voxels labelled 255 are never drawn.

    Args:
        count: N. None gives all of the sampler's poles once, as the paper does with `SlicePoles`.
        sampler: `BalancedPoles` by default, `BoundaryPoles`, `SlicePoles`, or one's own.
    """

    def __init__(self, count: int | None, sampler: PoleSampler | None = None) -> None:
        self.count = None if count is None else check_range("count", count, 1, 10**9, whole=True)
        self.sampler = sampler or BalancedPoles()
        self._seed = 0

    def randomize(self, data: Any = None) -> None:
        self._seed = int(self.R.randint(2**31))

    def __call__(self, label: NdarrayOrTensor) -> torch.Tensor:
        self.randomize()
        labels = as_labels(label)
        random = Random(self._seed, labels.device)
        if not (pools := self.sampler(labels, None, random)):
            raise InputError(f"the label map gives {type(self.sampler).__name__} no poles")
        if self.count is not None:
            return PoleDealer(pools, random)(self.count)
        poles = torch.cat([pool.poles_ijk for pool in pools]).long()
        return poles[random.order(len(poles))]


class RandPolesd(Randomizable, MapTransform):
    """`RandPoles` on `label_key`. It adds the poles under `poles_key`, and their N labels under `classes_key`."""

    def __init__(
        self,
        label_key: str,
        count: int | None,
        sampler: PoleSampler | None = None,
        *,
        poles_key: str = "poles",
        classes_key: str = "pole_labels",
    ) -> None:
        super().__init__(label_key)
        self.transform, self.poles_key, self.classes_key = RandPoles(count, sampler), poles_key, classes_key

    def set_random_state(self, seed: int | None = None, state: Any = None) -> "RandPolesd":
        self.transform.set_random_state(seed, state)
        return self

    def randomize(self, data: Any = None) -> None:
        self.transform.randomize(data)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        label = data[self.keys[0]]
        poles = self.transform(label)
        return {**data, self.poles_key: poles, self.classes_key: one_channel(label)[poles.unbind(1)].long()}
