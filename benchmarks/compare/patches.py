"""Augmented training patches for the MONAI peers, each cut in one resampling of a volume in memory."""

from collections.abc import Sequence

import numpy as np
import torch
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from benchmarks.compare.methods import MonaiSettings
from monai_cylindrical.geometry.grid import warp
from monai_cylindrical.geometry.poles import UNLABELLED
from monai_cylindrical.training.data import LoadedScan

_TURN_DEGREES = (10, 10, 15)
_LOG_SCALE, _LOG_STRETCH, _LOG_GAIN = 0.15, 0.08, 0.25
_SHIFT, _NOISE = 0.05, 0.03  # as shares of the window
_SOFT_TISSUE = 0.4  # its place in the window, about which contrast is changed
_SIDE_UNIT_MM, _SIDE_SHIFT = 150, 0.1


def network_input(levels: torch.Tensor, settings: MonaiSettings) -> torch.Tensor:
    """The channels of a whole volume: intensities from 0 to 1, and if wanted the distance right of the middle."""
    image = levels / 255
    if not settings.side_channel:
        return image[None].contiguous()
    right = (torch.arange(len(image)) - (len(image) - 1) / 2) * settings.voxel_mm / _SIDE_UNIT_MM
    return torch.stack([image, right[:, None, None].expand_as(image)])


class PatchSource:
    """One scan. Labels are read from its own grid, so that a patch's are rounded only once."""

    def __init__(self, scan: LoadedScan, settings: MonaiSettings, random: np.random.Generator) -> None:
        prepared, labels = scan.labelled.prepared, scan.labelled.labels
        self._random, self._edge, self._mirrored = random, settings.patch, scan.labelled.mirrored
        self._channels = network_input(prepared.image, settings)
        self._truth, self._scan_from_ijk = torch.from_numpy(scan.truth), np.linalg.inv(prepared.grid.ijk_from_scan)
        self._organs = [(labels == channel).nonzero().short().numpy() for channel in scan.pieces]
        self._body = ((labels != UNLABELLED) & (prepared.image > 0)).nonzero().short().numpy()

    def cut(self, on_organ: bool) -> tuple[torch.Tensor, torch.Tensor]:
        """Input channels, and labels that are `UNLABELLED` beyond the scan."""
        random, edge = self._random, self._edge
        pool = self._organs[random.integers(len(self._organs))] if on_organ and self._organs else self._body
        centre = pool[random.integers(len(pool))] + random.uniform(-edge / 4, edge / 4, 3)
        scales = np.exp(_LOG_SCALE * random.uniform(-1, 1) + _LOG_STRETCH * random.uniform(-1, 1, 3))
        linear = Rotation.from_euler("xyz", random.uniform(-1, 1, 3) * _TURN_DEGREES, degrees=True).as_matrix() * scales
        mirror = self._mirrored is not None and random.random() < 0.3
        linear[:, 0] *= -1 if mirror else 1
        ijk_from_patch = from_matvec(linear, centre - linear.sum(axis=1) * (edge - 1) / 2)

        channels = warp(self._channels, ijk_from_patch, (edge,) * 3)
        image, side = channels[0], channels[1:]
        gain, shift = np.exp(_LOG_GAIN * random.uniform(-1, 1)), _SHIFT * random.uniform(-1, 1)
        image.copy_(((image - _SOFT_TISSUE) * gain + _SOFT_TISSUE + shift).where(image > 0, 0))
        image.add_(torch.randn_like(image), alpha=max(0, _NOISE * random.uniform(-1, 1))).clamp_(0, 1)
        side.mul_(-1 if mirror else 1).add_(_SIDE_SHIFT * random.uniform(-1, 1))
        labels = self._labels(self._scan_from_ijk @ ijk_from_patch)
        return channels, (self._mirrored[labels].long() if mirror else labels)

    def _labels(self, scan_from_patch: np.ndarray) -> torch.Tensor:
        steps, indices, outside = torch.arange(self._edge, dtype=torch.float32), [], False
        for (i, j, k, origin), count in zip(scan_from_patch[:3].tolist(), self._truth.shape, strict=True):
            index = ((steps * i)[:, None, None] + (steps * j)[:, None] + (steps * k + origin)).round_().long()
            indices.append(index.clamp(0, count - 1))
            outside = (indices[-1] != index) | outside
        return self._truth[tuple(indices)].masked_fill_(outside, UNLABELLED).long()


def draw_batch(
    sources: Sequence[PatchSource], settings: MonaiSettings, random: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each batch has nearly the same share of foreground, which steadies batch normalisation."""
    on_organs = int(settings.foreground * settings.batch + random.random())
    patches = [sources[random.integers(len(sources))].cut(index < on_organs) for index in range(settings.batch)]
    images, labels = map(torch.stack, zip(*patches, strict=True))
    return images, labels
