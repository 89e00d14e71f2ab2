"""Random poles from a label map."""

from collections.abc import Hashable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import torch
from monai.config import NdarrayOrTensor
from monai.transforms import MapTransform, Randomizable, Transform

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.poles import BalancedPoles, PoleDealer, PoleSampler
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.sampling.labelled_scan import LabelledScan
from monai_cylindrical.settings import check_range
from monai_cylindrical.transforms.images import as_labels, one_channel


class RandPoles(Randomizable, Transform):
    """From a 1 x I x J x K label map to N x 3 of its voxel indices. Voxels labelled 255 are never drawn.

    A label map that `BuildPyramidd` has put on the working grid gives voxels of that grid.

    Args:
        count: N. None gives all of the sampler's poles once, as the paper does with `SlicePoles`.
        sampler: `BalancedPoles` by default, `BoundaryPoles`, `SlicePoles`, or one's own.
        mistakes: the share that is drawn near the mistakes that the trainer has noted in that scan.
    """

    def __init__(self, count: int | None, sampler: PoleSampler | None = None, mistakes: float = 0.0) -> None:
        self.count = None if count is None else check_range("count", count, 1, 10**9, whole=True)
        if not callable(sampler or id):
            raise InputError(f"sampler: expected a function from labels to pools of poles, but got {sampler!r}")
        self.sampler, self.mistakes = sampler or BalancedPoles(), check_range("mistakes", mistakes, 0, 0.9)
        self._seed = 0
        # They are this transform's own, since a cache hands the same scan to every transform and every worker.
        self._dealers: WeakKeyDictionary[LabelledScan, tuple[PoleSampler, PoleDealer]] = WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_dealers": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _dealers=WeakKeyDictionary())

    def set_random_state(self, seed: int | None = None, state: Any = None) -> "RandPoles":
        self._dealers.clear()
        super().set_random_state(seed, state)
        return self

    def randomize(self, data: Any = None) -> None:
        self._seed = int(self.R.randint(2**31))

    def dealer(self, scan: LabelledScan) -> PoleDealer:
        """The scan's pools. They are made once for each seed and sampler."""
        if scan not in self._dealers or self._dealers[scan][0] is not self.sampler:
            self.randomize()
            random = Random(self._seed, scan.device)
            pools = self.sampler(scan.labels, scan.prepared.image, random)
            self._dealers[scan] = self.sampler, PoleDealer(pools, random)
        return self._dealers[scan][1]

    def __call__(self, label: NdarrayOrTensor | LabelledScan) -> torch.Tensor:
        self.randomize()
        if isinstance(label, LabelledScan):
            dealer, random = self.dealer(label), Random(self._seed, label.device)
        else:
            labels = as_labels(label)
            random = Random(self._seed, labels.device)
            dealer = PoleDealer(self.sampler(labels, None, random), random)
        if not dealer.size:
            raise InputError(f"the label map gives {type(self.sampler).__name__} no poles")
        if self.count is None:
            return dealer.all_once()
        if not isinstance(label, LabelledScan):
            return dealer(self.count)
        again = label.near_mistakes(round(self.mistakes * self.count), random)
        return label.spread(torch.cat([dealer(self.count - len(again)), again]), random)


class RandPolesd(Randomizable, MapTransform):
    """`RandPoles` on `label_key`. It adds the poles under `poles_key`, and their N labels under `classes_key`."""

    def __init__(
        self,
        label_key: str,
        count: int | None,
        sampler: PoleSampler | None = None,
        mistakes: float = 0.0,
        *,
        poles_key: str = "poles",
        classes_key: str = "pole_labels",
    ) -> None:
        super().__init__(label_key)
        self.transform, self.poles_key, self.classes_key = RandPoles(count, sampler, mistakes), poles_key, classes_key

    def set_random_state(self, seed: int | None = None, state: Any = None) -> "RandPolesd":
        self.transform.set_random_state(seed, state)
        return self

    def randomize(self, data: Any = None) -> None:
        self.transform.randomize(data)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        label = data[self.keys[0]]
        poles = self.transform(label)
        if isinstance(label, LabelledScan):
            labels = shaped_like_block(label.block_labels(poles), label.block)
        else:
            labels = one_channel(label)[poles.unbind(1)].long()
        return {**data, self.poles_key: poles, self.classes_key: labels}


def shaped_like_block(labels: torch.Tensor, block: tuple[int, ...]) -> torch.Tensor:
    """N x K labels as a loss takes them: N x I x J x K, or N for a block of one voxel."""
    return labels.long().view(len(labels), *(block if labels.shape[1] > 1 else ()))
