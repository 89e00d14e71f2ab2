"""A labelled scan as a source of training examples."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
import torch

from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.geometry.poles import UNLABELLED
from monai_cylindrical.geometry.pyramid import Pyramid
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.geometry.sampling import block_offsets
from monai_cylindrical.segmentation.prepared import PreparedScan


class LabelledScan:
    """Patches, and the labels of the block of voxels around each pole. Beyond the scan those are `UNLABELLED`.

    Args:
        labels: uint8, on the working grid.
        reach_ijk: how far from its pole an augmented block may lie.
        mirror_pairs: the labels that change places in a mirror image, or None if it must not be mirrored.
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
        reach_ijk = np.maximum(np.array(block) // 2, 0 if reach_ijk is None else reach_ijk)
        self._pyramid = Pyramid(labels.to(self.device), [1], reach_ijk[None], fill=UNLABELLED)
        self.mirrored = None
        if mirror_pairs is not None:
            self.mirrored = torch.arange(256, dtype=torch.uint8, device=self.device)
            for left, right in mirror_pairs:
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

    def block_labels(self, poles_ijk: torch.Tensor, offsets_ijk: torch.Tensor | None = None) -> torch.Tensor:
        """N x K, uint8. `offsets_ijk` takes the place of `block_ijk`: G such tables, each for the next N / G poles."""
        offsets_ijk = self.block_ijk if offsets_ijk is None else offsets_ijk
        return self._pyramid.gather(poles_ijk, self._pyramid.flatten(offsets_ijk.unsqueeze(-3)))[:, 0]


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
