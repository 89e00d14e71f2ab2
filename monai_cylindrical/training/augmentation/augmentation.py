"""The default augmentation, and its strengths."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.settings import check_range
from monai_cylindrical.training.augmentation import appearance, poses
from monai_cylindrical.training.labelled_scan import LabelledScan
from monai_cylindrical.window import Window

_POLES_A_POSE = 32
_MAX_STRETCH = 1.7  # the rare sample that would go further stops there


@dataclass(frozen=True)
class Augmentation:
    """Strengths are standard deviations, or shares of the poles. 0 turns one off.

    Attributes:
        turn_degrees, tilt_degrees: about the body's long axis, and about any axis.
        scale: of the logarithm of the size.
        mirror: the share that is mirrored left to right, if the scan allows it.
        jitter: how far the outer cylinders move against the inner, relative to their voxels. Organs lie differently
            in each patient, and without it the network learns the few that it sees by heart.
        contrast: of the logarithm of the enhancement above soft tissue.
        unenhanced, arterial: the share that loses most of its enhancement, and the share whose brightest gains more.
        shift_hu, noise_hu: of all values, and of each.
        lesions: the share of poles near an organ that get a cyst or mass, which counts as that organ.
        cuts: the share for which the scan ends close by.
    """

    turn_degrees: float = 15.0
    tilt_degrees: float = 8.0
    scale: float = 0.13
    mirror: float = 0.5
    jitter: float = 0.5
    contrast: float = 0.3
    unenhanced: float = 0.15
    arterial: float = 0.25
    shift_hu: float = 14.0
    noise_hu: float = 12.0
    lesions: float = 0.15
    cuts: float = 0.1

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_range(name, value, 0, 360 if name.endswith(("degrees", "hu")) else 4 if name == "jitter" else 1)

    def reach_ijk(self, nest: Nest, block: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        voxel = np.array(nest.voxel_mm or (1, 1, 1))
        longest = np.linalg.norm(nest.offsets_ijk * voxel, axis=2).max(axis=1, keepdims=True)
        corner = np.linalg.norm(np.array(block) // 2 * voxel)
        return np.ceil(_MAX_STRETCH * longest / voxel + 1).astype(int), np.ceil(_MAX_STRETCH * corner / voxel).astype(
            int
        )

    def __call__(
        self, scan: LabelledScan, poles_ijk: torch.Tensor, random: Random
    ) -> tuple[torch.Tensor, torch.Tensor]:
        nest, window, count = scan.prepared.sampler.nest, scan.prepared.window or Window(), len(poles_ijk)
        each = math.gcd(count, _POLES_A_POSE) if count >= 8 * _POLES_A_POSE else 1
        voxel_mm = torch.tensor(nest.voxel_mm or (1.0, 1.0, 1.0), device=scan.device)
        spans_mm = torch.tensor(nest.shrinks, device=scan.device)[:, None, None] * voxel_mm  # of each level's voxels
        samples_mm = torch.from_numpy(nest.offsets_ijk).to(scan.device) * spans_mm
        block_mm = scan.block_ijk * voxel_mm

        pose = poses.random_poses(count // each, self.turn_degrees, self.tilt_degrees, self.scale, random)
        flipped = random.uniform(len(pose)) < (0 if scan.mirrored is None else self.mirror)
        pose[:, :, 0] *= 1 - 2 * flipped[:, None]
        moved_mm = poses.move_cylinders(samples_mm, spans_mm, pose, self.jitter, random)
        patches = scan.prepared.patches(poles_ijk, moved_mm / spans_mm)
        labels = scan.block_labels(poles_ijk, block_mm @ pose.mT / voxel_mm)

        view = appearance.View(patches.flatten(2), labels, samples_mm, block_mm, spans_mm.mean(dim=2), window, random)
        view.enhance_vessels(self.arterial)
        view.change_contrast(self.contrast, self.unenhanced)
        if self.lesions:
            rows = random.some(count, self.lesions)
            radii_mm = 3 + 20 * random.uniform(len(rows), 1) ** 1.5
            centres_mm = poses.in_ball(len(rows), random) * (1.2 * radii_mm + 5)
            steps = (pose[rows // each] @ centres_mm[:, :, None])[:, :, 0] / voxel_mm
            hosts = scan.labels[scan.clamp(poles_ijk[rows] + steps.round().long()).unbind(1)]
            # A lesion takes no more than a quarter of its organ's volume, so it cannot swamp a small one.
            fits = 4 / 3 * math.pi * radii_mm[:, 0] ** 3 < scan.voxel_counts[hosts.long()] * voxel_mm.prod() / 4
            view.paint_lesions(rows[fits], centres_mm[fits], radii_mm[fits], hosts[fits])
        view.change_scanner(self.shift_hu, self.noise_hu)
        view.cut(self.cuts)
        if scan.mirrored is not None:
            rows = flipped.repeat_interleave(each)
            labels[rows] = scan.mirrored[labels[rows].int()]
        return patches, labels
