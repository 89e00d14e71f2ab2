"""A large block of a scan, and the changes that make it a patient whom the few training scans do not show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch.nn.functional import avg_pool3d, interpolate, max_pool3d

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.sampling.intensities import View
from monai_cylindrical.window import Window

BLOCK_KJI = (48, 64, 80)
"""In voxels of the working grid: 144 x 128 x 160 mm by default.

Keep each at 48 or more: in bfloat16, the gradient of a convolution that is larger than its grid can be NaN.
"""

_FAT_HU = -95
_CYSTS, _LARGEST_CYST_MM = 0.3, 12  # their share of the lesions, and a radius at which none looks like a gallbladder
_UNENHANCED, _ARTERIAL, _DARKENED = 0.2, 0.2, 0.2  # shares of the blocks


@dataclass(frozen=True, eq=False)
class Block:
    """Each method changes it in place.

    Attributes:
        values, labels, scanned: of `BLOCK_KJI`: from 0 to 1, uint8, and 1 where the voxel lies within the scan.
    """

    values: torch.Tensor
    labels: torch.Tensor
    scanned: torch.Tensor
    voxel_mm: tuple[float, ...]
    window: Window
    random: Random

    def remove(self, channel: int) -> None:
        """Fat takes an organ's place, or whatever unlabelled tissue lies a little further on, such as bowel."""
        values, labels, own = self.values, self.labels, self.labels == channel
        if not own.any():
            return
        box = tuple(slice(max(int(along.min()) - 1, 0), int(along.max()) + 2) for along in own.nonzero().T)
        with_rim = max_pool3d(own[box][None].float(), 3, 1, 1)[0] * ((labels[box] == 0) | own[box])
        fill = max(self.window.unit(_FAT_HU), 0) + (12 / self.window.width_hu) * self.random.normal(*with_rim.shape)
        if self.random.number() < 0.5:
            shifts = [int(self.random.below(count // 2)) + count // 4 for count in BLOCK_KJI]
            other, is_free = values.roll(shifts, (0, 1, 2))[box], labels.roll(shifts, (0, 1, 2))[box] == 0
            fill = torch.where(is_free & (other < 0.9), other, fill)
        values[box] = values[box].lerp(fill.clamp(0, 1), with_rim)
        labels.masked_fill_(own, 0)

    def paint_lesions(self, hosts_ml: Mapping[int, float]) -> None:
        """Up to three lumpy lesions: small dark cysts, or mottled tumours. They keep their hosts' labels."""
        random, labels = self.random, self.labels.view(-1)
        tries = random.below(len(labels), 256)
        centres = tries[torch.isin(labels[tries], labels.new_tensor(list(hosts_ml)))]
        places_mm = block_places_mm(self.voxel_mm, BLOCK_KJI, random.device)
        lumps, mottle = smooth_noise(1, 8, random)[0], smooth_noise(1, 4, random)[0]
        for centre in centres[: 1 + int(3 * random.number() ** 2)].tolist():
            host = int(labels[centre])
            largest_mm = 4.4 * hosts_ml[host] ** (1 / 3)  # the radius of a ball of a third of the host
            radius_mm, blur_mm = largest_mm * random.number(0.2, 1), random.number(2, 8)
            if random.number() < _CYSTS:
                lesion_hu, radius_mm = random.number(0, 25) + 3 * mottle, min(radius_mm, _LARGEST_CYST_MM)
            else:
                lesion_hu = random.number(50, 135) + random.number(10, 40) * mottle
            distances_mm = (places_mm - places_mm.view(-1, 3)[centre]).norm(dim=-1)
            cover = ((radius_mm * (1 + 0.2 * lumps) - distances_mm) / blur_mm).clamp_(0, 1)
            lesion = (lesion_hu + 10 * random.normal(*BLOCK_KJI) - self.window.low_hu) / self.window.width_hu
            self.values.lerp_(lesion.clamp_(0, 1), cover * (self.labels == host))

    def change_enhancement(self) -> None:
        """Each organ takes up its own amount of contrast, or all take next to none. Bone stays as it is."""
        random, values = self.random, self.values
        self._view.enhance_vessels(_ARTERIAL)
        gains = (0.15 * random.normal(UNLABELLED + 1) + 0.25 * random.normal(1)).exp()
        if random.number() < _UNENHANCED:
            gains *= 0.03 + 0.4 * random.number() ** 2
        enhancement = (values - self.window.unit(random.number(30, 50))).relu_()
        bone = (values - (min(self.window.unit(300), 1) - 0.2)).mul_(5).clamp_(0, 1).mul_(self.labels == 0)
        own_gains = gains.index_select(0, self.labels.view(-1).int()).view_as(values)
        values.addcmul_(enhancement.mul_(1 - bone), own_gains.sub_(1)).clamp_(0, 1)

    def change_coil(self) -> None:
        """For MR, and for values on any other scale than Hounsfield's."""
        self._view.darken_organs(self.random.some(1, _DARKENED), self.labels.view(1, -1))
        self._view.change_coil(gain=0.2, bias=0.2, gamma=0.2)

    def change_scanner(self, shift_hu: float) -> None:
        self._view.change_scanner(shift_hu, noise_hu=12)

    def thicken_slices(self) -> None:
        """To twice or three times their thickness."""
        thick = avg_pool3d(self.values[None], (2 if self.random.number() < 0.6 else 3, 1, 1))[0]
        along_k = _stretch(len(thick), len(self.values), thick.device, ends=False)
        self.values.copy_((along_k @ thick.flatten(1)).view_as(self.values))

    def cut(self, *, to_slab: bool) -> None:
        """End the scan within the block, on one side or on both."""
        count, number = BLOCK_KJI[0], self.random.number
        if to_slab:
            first, slices = int(count * number(0.2, 0.55)), int(count * number(0.15, 0.5))
        else:
            slices = int(count * number(0.4, 1))
            first = 0 if number() < 0.5 else count - slices
        self.scanned[:first], self.scanned[first + slices :] = 0, 0

    @property
    def _view(self) -> View:
        """As a single example of one cylinder, which shares the block's memory."""
        places_mm = block_places_mm(self.voxel_mm, BLOCK_KJI, self.random.device).view(1, -1, 3)
        spans_mm = places_mm.new_tensor(self.voxel_mm).mean().view(1, 1)
        values, labels = self.values.view(1, 1, -1), self.labels.view(1, -1)
        return View(values, labels, places_mm, places_mm[0], spans_mm, self.window, self.random)


@cache
def block_places_mm(voxel_mm: tuple[float, ...], shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    """`shape` x 3: points from corner to corner of a block, towards the right, front and head from its middle."""
    axes = (
        torch.linspace(-0.5, 0.5, count, device=device) * ((voxels - 1) * mm)
        for count, voxels, mm in zip(shape, BLOCK_KJI, voxel_mm[::-1], strict=True)
    )
    return torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], dim=-1)


def smooth_noise(channels: int, grain: int, random: Random, shape: Sequence[int] = BLOCK_KJI) -> torch.Tensor:
    """Normal noise that varies over `grain` voxels of a block, at `shape` points."""
    return enlarged(random.normal(channels, *(count // grain + 1 for count in BLOCK_KJI)), shape)


def enlarged(coarse: torch.Tensor, shape: Sequence[int] = BLOCK_KJI) -> torch.Tensor:
    """Channels interpolated linearly, corner to corner. Three products are many times faster than `interpolate`."""
    k, j, i = (_stretch(old, new, coarse.device) for old, new in zip(coarse.shape[1:], shape, strict=True))
    return (k @ (j @ (coarse @ i.T)).flatten(2)).view(len(coarse), *shape)


@cache
def _stretch(old: int, new: int, device: torch.device, *, ends: bool = True) -> torch.Tensor:
    """The new x old matrix of linear interpolation. With `ends` the outer samples stay in place, else the faces do."""
    return interpolate(torch.eye(old, device=device)[None], new, mode="linear", align_corners=ends)[0].T.contiguous()
