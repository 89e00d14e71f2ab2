"""Whole axial slices as the examples of the fully convolutional baselines."""

import itertools
import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.geometry.poles import Pool
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.sampling.labelled_scan import LabelledScan
from monai_cylindrical.settings import Settings, Share, whole

# Degrees, scale, shift as a share of the slice (50 and 100 of 256 voxels), and gain.
VARIANTS = [
    (degrees, scale, sign * 50 / 256, sign * 100 / 256, gain)
    for degrees, scale, sign, gain in itertools.product(range(0, 360, 36), (0.7, 1.3), (1, -1), (0.5, 1.5))
]
_UNCHANGED = (0, 1, 0, 0, 1)


@dataclass(frozen=True)
class SliceCentres(Settings):
    """The middle of each axial slice that holds an organ, `repeats` times in an epoch."""

    repeats: Annotated[int, whole(1, 1000)] = 1

    def __call__(self, labels: torch.Tensor, image: torch.Tensor | None, random: Random) -> list[Pool]:
        held = ((labels > 0) & (labels != UNLABELLED)).any(dim=(0, 1)).nonzero().repeat(self.repeats, 1)
        middles = (held.new_tensor(labels.shape[:2]) // 2).expand(len(held), 2)
        return [Pool(torch.cat([middles, held], dim=1), len(held))] if len(held) else []


@dataclass(frozen=True)
class EightyFold(Settings):
    """Each slice comes as one of the 80 `VARIANTS`, drawn at random: turned, scaled, shifted, and then brightened.

    Attributes:
        plain: the share of slices that are left as they are. The paper has none.
    """

    plain: Share = 0.0

    def reach_ijk(self, nest: Nest, block: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        if not nest.cylinders[0].square or nest.patch_shape != (1, *block[:2]):
            raise InputError("the 80-fold augmentation is for a fully convolutional network on whole slices")
        # From the middle, this is just off the slice, so a sample that would go further is empty all the same.
        reach = np.array([block[0] // 2 + 1, block[1] // 2 + 1, 0])
        return reach[None], reach

    def __call__(
        self, scan: LabelledScan, poles_ijk: torch.Tensor, random: Random
    ) -> tuple[torch.Tensor, torch.Tensor]:
        drawn = torch.tensor(VARIANTS, device=scan.device)[random.below(len(VARIANTS), len(poles_ijk))]
        drawn[random.uniform(len(drawn)) < self.plain] = drawn.new_tensor(_UNCHANGED)
        degrees, scale, shift_i, shift_j, gain = drawn.T[:, :, None]
        cos, sin = (part(degrees * (math.pi / 180)) / scale for part in (torch.cos, torch.sin))
        i, j = scan.block_ijk[:, 0] - shift_i * scan.block[0], scan.block_ijk[:, 1] - shift_j * scan.block[1]
        offsets_ijk = torch.stack([cos * i + sin * j, cos * j - sin * i, torch.zeros_like(i)], dim=2)
        patches = scan.prepared.patches(poles_ijk, offsets_ijk[:, None])
        return patches.mul_(gain[:, :, None, None]).clamp_(max=1), scan.block_labels(poles_ijk, offsets_ijk)
