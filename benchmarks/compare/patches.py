"""Augmented training patches for the MONAI peers, each cut in one resampling of a volume in memory."""

from collections.abc import Sequence

import numpy as np
import torch
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from benchmarks.compare.methods import MonaiSettings
from benchmarks.compare.volumes import LoadedScan
from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.geometry.grid import warp

_TURN_DEGREES = (10, 10, 15)
_LOG_SCALE, _LOG_STRETCH, _LOG_GAIN = 0.15, 0.08, 0.25
_SHIFT, _NOISE = 0.05, 0.03  # as shares of the window
_SOFT_TISSUE = 0.4  # its place in the window, about which contrast is changed
_SIDE_UNIT_MM, _SIDE_SHIFT_MM = 100, 15


def network_input(image: torch.Tensor, right: torch.Tensor, settings: MonaiSettings) -> torch.Tensor:
    """Channels of about unit spread, from intensities of 0 to 1 and the voxels that each lies right of the middle."""
    side = (right * (settings.voxel_mm / _SIDE_UNIT_MM)).expand_as(image)
    return torch.stack([(image - 0.5) * 4, *[side] * settings.side_channel])


class PatchSource:
    """One scan. Labels are read from its own grid, so that a patch's are rounded only once."""

    def __init__(self, scan: LoadedScan, settings: MonaiSettings, random: np.random.Generator) -> None:
        prepared, labels = scan.labelled.prepared, scan.labelled.labels
        self._random, self._settings, self._mirrored = random, settings, scan.labelled.mirrored
        self._image = (prepared.image / 255)[None]
        self._truth, self._scan_from_ijk = (
            np.ascontiguousarray(scan.truth.T),
            np.linalg.inv(prepared.grid.ijk_from_scan),
        )
        self._organs = [(labels == channel).nonzero().short().numpy() for channel in scan.pieces]
        self._body = ((labels != UNLABELLED) & (prepared.image > 0)).nonzero().short().numpy()

    def cut(self, on_organ: bool) -> tuple[torch.Tensor, torch.Tensor]:
        """Input channels, and labels that are `UNLABELLED` beyond the scan."""
        random, edge = self._random, self._settings.patch
        pool = self._organs[random.integers(len(self._organs))] if on_organ and self._organs else self._body
        centre = pool[random.integers(len(pool))] + random.uniform(-edge / 4, edge / 4, 3)
        scales = np.exp(_LOG_SCALE * random.uniform(-1, 1) + _LOG_STRETCH * random.uniform(-1, 1, 3))
        linear = Rotation.from_euler("xyz", random.uniform(-1, 1, 3) * _TURN_DEGREES, degrees=True).as_matrix() * scales
        mirror = self._mirrored is not None and random.random() < 0.3
        linear[:, 0] *= -1 if mirror else 1
        ijk_from_patch = from_matvec(linear, centre - linear.sum(axis=1) * (edge - 1) / 2)

        right = self._along(ijk_from_patch[0]) - (self._image.shape[1] - 1) / 2
        right += random.uniform(-1, 1) * _SIDE_SHIFT_MM / self._settings.voxel_mm
        image = self._recoloured(warp(self._image, ijk_from_patch, (edge,) * 3)[0])
        labels = self._labels(self._scan_from_ijk @ ijk_from_patch)
        if mirror:
            right, labels = -right, self._mirrored.take(labels.long())
        return network_input(image, right, self._settings), labels

    def _recoloured(self, image: torch.Tensor) -> torch.Tensor:
        gain, shift, noise = self._random.uniform(-1, 1, 3) * (_LOG_GAIN, _SHIFT, _NOISE)
        changed = ((image - _SOFT_TISSUE) * np.exp(gain) + (_SOFT_TISSUE + shift)).contiguous()
        if noise > 0:
            changed.add_(torch.randn_like(changed), alpha=noise)
        return changed.clamp_(0, 1).mul_(image > 0)

    def _labels(self, scan_from_patch: np.ndarray) -> torch.Tensor:
        flat, inside = 0, True
        for row, count in zip(scan_from_patch[2::-1], self._truth.shape, strict=True):
            index = self._along(row).round_().int().numpy()
            flat, inside = flat * count + index, inside & (index >= 0) & (index < count)
        return torch.from_numpy(np.where(inside, self._truth.take(flat, mode="clip"), UNLABELLED))

    def _along(self, row: np.ndarray) -> torch.Tensor:
        """One row of an affine map, at each voxel of a patch."""
        steps, (i, j, k, origin) = torch.arange(self._settings.patch, dtype=torch.float32), row.tolist()
        return (steps * i)[:, None, None] + (steps * j)[:, None] + (steps * k + origin)


def draw_batch(
    sources: Sequence[PatchSource], settings: MonaiSettings, random: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each batch has nearly the same share of foreground, which steadies batch normalisation."""
    on_organs = int(settings.foreground * settings.batch + random.random())
    patches = [sources[random.integers(len(sources))].cut(index < on_organs) for index in range(settings.batch)]
    images, labels = map(torch.stack, zip(*patches, strict=True))
    return images, labels
