"""A labelled scan as a source of training examples."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
import torch

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.geometry.pyramid import Pyramid
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.geometry.sampling import block_offsets
from monai_cylindrical.segmentation.prepared import PreparedScan

_MISTAKES_KEPT = 4096


class LabelledScan:
    """Patches, and the labels of the block of voxels around each pole. Beyond the scan those are `UNLABELLED`.

    Args:
        labels: uint8, on the working grid.
        reach_ijk: how far from its pole an augmented block may lie.
        mirror_pairs: the labels that change places in a mirror image, or None if it must not be mirrored.

    Attributes:
        may_have_lesion: by label, whether augmentation may paint a cyst into it.
    """

    def __init__(
        self,
        prepared: PreparedScan,
        labels: torch.Tensor,
        block: tuple[int, ...],
        *,
        reach_ijk: np.ndarray | None = None,
        mirror_pairs: Sequence[tuple[int, int]] | None = None,
    ) -> None:
        self.prepared, self.block, self.device = prepared, block, prepared.sampler.pyramid.device
        self.block_ijk = block_offsets(block).to(self.device)
        self._reach_ijk = reach_ijk = np.maximum(np.array(block) // 2, 0 if reach_ijk is None else reach_ijk)
        self._pyramid = Pyramid(labels.to(self.device), [1], reach_ijk[None], fill=UNLABELLED)
        self.mirrored: torch.Tensor | None = None
        self.mirror(mirror_pairs)
        self.may_have_lesion = torch.zeros(256, dtype=torch.bool, device=self.device)
        self._mistakes = self.block_ijk[:0]

    @classmethod
    def of(
        cls, prepared: PreparedScan, channels: np.ndarray, block: tuple[int, ...], *, reach_ijk: np.ndarray | None
    ) -> "LabelledScan":
        """From channels on the scan's own grid."""
        if channels.max() == UNLABELLED:
            channels = thicken(channels, 1 / np.linalg.norm(prepared.grid.ijk_from_scan[:3, :3], axis=0))
        return cls(prepared, prepared.grid.labels(channels, outside=UNLABELLED), block, reach_ijk=reach_ijk)

    def on(self, prepared: PreparedScan, channels: np.ndarray) -> "LabelledScan":
        """Another scan, to be augmented just as this one is."""
        return self.of(prepared, channels, self.block, reach_ijk=self._reach_ijk).augmented_like(self)

    def with_labels(self, labels: torch.Tensor) -> "LabelledScan":
        """The same scan, with other labels on its working grid."""
        return LabelledScan(self.prepared, labels, self.block, reach_ijk=self._reach_ijk).augmented_like(self)

    def augmented_like(self, other: "LabelledScan") -> "LabelledScan":
        self.mirrored, self.may_have_lesion = other.mirrored, other.may_have_lesion
        return self

    def __deepcopy__(self, memo: dict) -> "LabelledScan":
        """A cache must hand out the one that holds the mistakes, and by which `RandPoles` knows its pools."""
        return self

    def mirror(self, pairs: Sequence[tuple[int, int]] | None) -> None:
        self.mirrored = None
        if pairs is not None:
            self.mirrored = torch.arange(256, dtype=torch.uint8, device=self.device)
            for left, right in pairs:
                self.mirrored[left], self.mirrored[right] = right, left

    @property
    def labels(self) -> torch.Tensor:
        return self._pyramid.level(0)

    @cached_property
    def voxel_counts(self) -> torch.Tensor:
        """By label, for all 256."""
        return self.labels.permute(2, 1, 0).flatten().bincount(minlength=256)

    @cached_property
    def sparse(self) -> bool:
        """Whether most of it is unlabelled."""
        return bool(self.voxel_counts[UNLABELLED] > self.voxel_counts.sum() * 0.75)

    def clamp(self, poles_ijk: torch.Tensor) -> torch.Tensor:
        return poles_ijk.clamp(min=0).minimum(poles_ijk.new_tensor(self.labels.shape) - 1)

    def note_mistakes(self, poles_ijk: torch.Tensor) -> None:
        self._mistakes = torch.cat([poles_ijk, self._mistakes])[:_MISTAKES_KEPT]

    def near_mistakes(self, count: int, random: Random) -> torch.Tensor:
        """Up to `count` poles, and no more than there are mistakes."""
        if not (count := min(count, len(self._mistakes))):
            return self._mistakes[:0]
        chosen = self._mistakes[random.below(len(self._mistakes), count)]
        return self.clamp(chosen + (2 * random.normal(count, 3)).long())

    def spread(self, poles_ijk: torch.Tensor, random: Random) -> torch.Tensor:
        """Move poles off sparse labels: one beside a labelled slice is the only teacher of a block's outer layers."""
        if not self.sparse:
            return poles_ijk
        return self.clamp(poles_ijk + self.block_ijk[random.below(len(self.block_ijk), len(poles_ijk))])

    def block_labels(self, poles_ijk: torch.Tensor, offsets_ijk: torch.Tensor | None = None) -> torch.Tensor:
        """N x K, uint8. `offsets_ijk` takes the place of `block_ijk`: G such tables, each for the next N / G poles."""
        offsets_ijk = self.block_ijk if offsets_ijk is None else offsets_ijk
        return self._pyramid.gather(poles_ijk, self._pyramid.flatten(offsets_ijk.unsqueeze(-3)))[:, 0]


def thicken(channels: np.ndarray, voxels_per_step: np.ndarray) -> np.ndarray:
    """Spread labels into unlabelled neighbours, so that a thin slice is not lost between the working grid's."""
    channels = channels.copy(order="K")
    for axis, voxels in enumerate(voxels_per_step):
        planes = np.moveaxis(channels, axis, 0)
        for turn in range(math.ceil(voxels - 0.01) - 1):
            into, beside = (planes[1:], planes[:-1]) if turn % 2 else (planes[:-1], planes[1:])
            np.copyto(into, beside, where=into == UNLABELLED)
    return channels


class Augmenter(Protocol):
    """Turns poles into examples."""

    def reach_ijk(self, nest: Nest, block: tuple[int, ...]) -> tuple[np.ndarray | None, np.ndarray | None]:
        """How far it may move the samples of each cylinder, and the block's voxels. None if it moves none."""

    def __call__(
        self, scan: LabelledScan, poles_ijk: torch.Tensor, random: Random
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Patches from 0 to 1, and N x K labels."""


class NoAugmentation:
    """The patches just as inference sees them."""

    def reach_ijk(self, nest: Nest, block: tuple[int, ...]) -> tuple[None, None]:
        return None, None

    def __call__(
        self, scan: LabelledScan, poles_ijk: torch.Tensor, random: Random
    ) -> tuple[torch.Tensor, torch.Tensor]:
        return scan.prepared.patches(poles_ijk), scan.block_labels(poles_ijk)
