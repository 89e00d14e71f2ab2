"""Which voxels of a labelled volume become training examples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Protocol

import torch

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.geometry.boxes import label_boxes
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.scan import Box
from monai_cylindrical.settings import Settings, Share, check_range, whole

_POOL = 60_000  # poles kept for each pool, which bounds the memory of a scan


@dataclass(frozen=True, eq=False)
class Pool:
    """M x 3 poles, and the weight with which this pool is drawn from beside its scan's other pools."""

    poles_ijk: torch.Tensor
    weight: float


class PoleSampler(Protocol):
    """Makes a volume's pools, once. `labels` is uint8 and may hold `UNLABELLED`; `image` is on the same grid.

    Scans are drawn from in proportion to the sum of their pools' weights. A sampler that draws by class alone says
    `balances_classes = True`, so that training can correct the model's odds for whole scans.
    """

    def __call__(self, labels: torch.Tensor, image: torch.Tensor | None, random: Random) -> list[Pool]: ...


@dataclass(frozen=True)
class BalancedPoles:
    """Each class that is present, the background too, equally often."""

    balances_classes = True

    def __call__(self, labels: torch.Tensor, image: torch.Tensor | None, random: Random) -> list[Pool]:
        found = [_where(labels == label, random) for label in _present(labels)]
        return [Pool(poles, 1 / len(found)) for poles in found]


@dataclass(frozen=True)
class SlicePoles(Settings):
    """The paper's: `count` poles of each class in each axial slice with an organ, or all where there are fewer."""

    count: Annotated[int, whole(1, 10**7)] = 1000
    balances_classes = True

    def __call__(self, labels: torch.Tensor, image: torch.Tensor | None, random: Random) -> list[Pool]:
        found = []
        for k in ((labels > 0) & (labels != UNLABELLED)).any(dim=(0, 1)).nonzero()[:, 0].tolist():
            for label in _present(labels[:, :, k]):
                poles = (labels[:, :, k : k + 1] == label).nonzero()
                found.append(poles[random.order(len(poles))[: self.count]] + poles.new_tensor([0, 0, k]))
        return [Pool(torch.cat(found), sum(map(len, found)))] if found else []


@dataclass(frozen=True)
class BoundaryPoles(Settings):
    """Mostly where a classifier has something to learn. The fields are shares, and classes split theirs equally.

    Attributes:
        inside, boundary, near: in an organ, within about 2 voxels of its surface, and within about 12.
        alike: anywhere that is no darker than the organs.
    """

    inside: Share = 0.15
    boundary: Share = 0.35
    near: Share = 0.18
    alike: Share = 0.18
    anywhere: Share = 0.04

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("the sum of the shares", sum(vars(self).values()), 0.01, 5)

    def __call__(self, labels: torch.Tensor, image: torch.Tensor | None, random: Random) -> list[Pool]:
        organs = label_boxes(labels.cpu().numpy(), UNLABELLED - 1)
        size = min(_POOL, 8 * _POOL // max(len(organs), 1))  # so that many classes take no longer than eight
        insides, pools = [], []
        for label, box in organs.items():
            inside, surface = _inside_and_surface(labels, label, box, size, random)
            insides.append(inside)
            pools.append(Pool(inside, self.inside / len(organs)))
            for share, spread in ((self.boundary, 1.2), (self.near, 7.0)):
                pools.append(Pool(_around(surface, spread, labels, size, random), share / len(organs)))
        anywhere = alike = _where(labels != UNLABELLED, random, 8 * _POOL)
        if image is not None and insides:
            darkest = image[torch.cat(insides).unbind(1)].float().quantile(0.02)
            alike = anywhere[image[anywhere.unbind(1)] >= darkest]
        pools += [Pool(alike[: 2 * _POOL], self.alike), Pool(anywhere[:_POOL], self.anywhere)]
        return [pool for pool in pools if len(pool.poles_ijk) and pool.weight]


class PoleDealer:
    """Deals poles from a volume's pools. Each pool is dealt through in random order before any pole comes again."""

    def __init__(self, pools: list[Pool], random: Random) -> None:
        self.weight = sum(pool.weight for pool in pools)
        self.size = sum(len(pool.poles_ijk) for pool in pools)
        self._random, self._poles = random, [pool.poles_ijk.short() for pool in pools]
        self._edges = torch.tensor([pool.weight / self.weight for pool in pools], device=random.device).cumsum(0)[:-1]
        self._left = [poles[:0] for poles in self._poles]

    def __call__(self, count: int) -> torch.Tensor:
        # Evenly spaced draws give each pool its share to within one pole.
        draws = (torch.arange(count, device=self._random.device) + self._random.uniform(1)) / count
        counts = torch.bucketize(draws, self._edges).bincount(minlength=len(self._poles)).tolist()
        poles = torch.cat([part for index, each in enumerate(counts) for part in self._deal(index, each)])
        return poles[self._random.order(count)].long()

    def all_once(self) -> torch.Tensor:
        return torch.cat(self._poles)[self._random.order(self.size)].long()

    def _deal(self, index: int, count: int) -> Iterator[torch.Tensor]:
        while count:
            if not len(self._left[index]):
                self._left[index] = self._poles[index][self._random.order(len(self._poles[index]))]
            dealt, self._left[index] = self._left[index][:count], self._left[index][count:]
            count -= len(dealt)
            yield dealt


def _present(labels: torch.Tensor) -> list[int]:
    in_memory_order = labels.permute(sorted(range(labels.ndim), key=labels.stride, reverse=True))
    return in_memory_order.flatten().bincount()[:UNLABELLED].nonzero()[:, 0].tolist()


def _where(mask: torch.Tensor, random: Random, most: int = _POOL) -> torch.Tensor:
    """Up to `most` of a mask's voxels, in random order. A list of all of them is made only if they are few."""
    total = int(mask.count_nonzero())
    if total > max(2 * most, mask.numel() // 8):
        tries = int(1.1 * most * mask.numel() / total)
        poles = torch.stack([random.below(count, tries) for count in mask.shape], dim=1)
        return poles[mask[poles.unbind(1)]][:most]
    return mask.nonzero()[random.order(total)[:most]]


def _inside_and_surface(
    labels: torch.Tensor, label: int, box: Box, size: int, random: Random
) -> tuple[torch.Tensor, torch.Tensor]:
    """An organ's voxels, and those on both sides of its surface. A scribble has no surface, and stands in for one."""
    inside = _where(labels[box] == label, random, 4 * size)
    inside += inside.new_tensor([edge.start for edge in box])
    last = inside.new_tensor(labels.shape) - 1
    faces = torch.eye(3, dtype=torch.long, device=labels.device)
    surface = []
    for step in (*faces, *-faces):
        beside = (inside + step).clamp(min=0).minimum(last)
        other = labels[beside.unbind(1)]
        crossing = (other != label) & (other != UNLABELLED)
        surface += [inside[crossing], beside[crossing]]
    return inside[:size], torch.cat(surface) if sum(map(len, surface)) else inside


def _around(seeds: torch.Tensor, spread: float, labels: torch.Tensor, size: int, random: Random) -> torch.Tensor:
    poles = seeds[random.below(len(seeds), size)] + (spread * random.normal(size, 3)).round().long()
    poles = poles[((poles >= 0) & (poles < poles.new_tensor(labels.shape))).all(dim=1)]
    return poles[labels[poles.unbind(1)] != UNLABELLED]
