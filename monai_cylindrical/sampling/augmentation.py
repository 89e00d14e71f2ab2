"""The default augmentation for each modality, and its strengths."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.sampling import poses
from monai_cylindrical.sampling.intensities import View
from monai_cylindrical.sampling.labelled_scan import Augmenter, LabelledScan
from monai_cylindrical.scan import Modality
from monai_cylindrical.settings import Settings, Share, between, build
from monai_cylindrical.window import Window

_POLES_A_POSE = 32
_MAX_STRETCH = 1.7  # the rare sample that would go further stops there
_USUAL_LESIONS = 0.15
NARROWEST_HU = 50  # a narrower window means that the user's own transform has rescaled the scan


@dataclass(frozen=True)
class _Posing(Settings, ABC):
    """What all modalities share. Strengths are standard deviations, or shares of the poles. 0 turns one off.

    Attributes:
        turn_degrees, tilt_degrees: about the body's long axis, and about any axis.
        scale: of the logarithm of the size.
        mirror: the share that is mirrored left to right, if the scan allows it.
        jitter: how far the outer cylinders move against the inner, relative to their voxels. Organs lie differently
            in each patient, and without it the network learns the few that it sees by heart.
        cuts: the share for which the scan ends close by.
    """

    turn_degrees: Annotated[float, between(0, 360)] = 15.0
    tilt_degrees: Annotated[float, between(0, 360)] = 8.0
    scale: Share = 0.13
    mirror: Share = 0.5
    jitter: Annotated[float, between(0, 4)] = 0.5
    cuts: Share = 0.1

    def reach_ijk(self, nest: Nest, block: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        voxel = np.array(nest.voxel_mm or (1, 1, 1))
        longest = _MAX_STRETCH * np.linalg.norm(nest.offsets_ijk * voxel, axis=2).max(axis=1, keepdims=True)
        corner = _MAX_STRETCH * np.linalg.norm(np.array(block) // 2 * voxel)
        return np.ceil(longest / voxel + 1).astype(int), np.ceil(corner / voxel).astype(int)

    def __call__(
        self, scan: LabelledScan, poles_ijk: torch.Tensor, random: Random
    ) -> tuple[torch.Tensor, torch.Tensor]:
        nest, count = scan.prepared.sampler.nest, len(poles_ijk)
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

        window = scan.prepared.window
        window = window if isinstance(window, Window) and window.width_hu >= NARROWEST_HU else Window()
        view = View(patches.flatten(2), labels, samples_mm, block_mm, spans_mm.mean(dim=2), window, random)
        self._change_appearance(view, scan, poles_ijk, (pose / voxel_mm[:, None]).repeat_interleave(each, dim=0))
        view.cut(self.cuts)
        if scan.mirrored is not None:
            rows = flipped.repeat_interleave(each)
            labels[rows] = scan.mirrored[labels[rows].int()]
        return patches, labels

    @abstractmethod
    def _change_appearance(
        self, view: View, scan: LabelledScan, poles_ijk: torch.Tensor, ijk_from_view: torch.Tensor
    ) -> None:
        """`ijk_from_view` is N x 3 x 3, from millimetres as the network sees them to a step on the working grid."""


@dataclass(frozen=True)
class Augmentation(_Posing):
    """For CT.

    Attributes:
        contrast: of the logarithm of the enhancement above soft tissue.
        unenhanced, arterial: the share that loses most of its enhancement, and the share whose brightest gains more.
        shift_hu, noise_hu: of all values, and of each.
        lesions: the share of poles near any organ that get a cyst or mass, which counts as that organ. By default
            0.15, and only in the organs for which training finds that this agrees with the labels.
    """

    contrast: Share = 0.3
    unenhanced: Share = 0.15
    arterial: Share = 0.25
    shift_hu: Annotated[float, between(0, 360)] = 14.0
    noise_hu: Annotated[float, between(0, 360)] = 12.0
    lesions: Annotated[float | None, between(0, 1)] = None

    def _change_appearance(
        self, view: View, scan: LabelledScan, poles_ijk: torch.Tensor, ijk_from_view: torch.Tensor
    ) -> None:
        view.enhance_vessels(self.arterial)
        view.change_contrast(self.contrast, self.unenhanced)
        if self.lesions or (self.lesions is None and scan.may_have_lesion.any()):
            random = view.random
            rows = random.some(len(poles_ijk), self.lesions or _USUAL_LESIONS)
            radii_mm = 3 + 20 * random.uniform(len(rows), 1) ** 1.5
            centres_mm = poses.in_ball(len(rows), random) * (1.2 * radii_mm + 5)
            steps = (ijk_from_view[rows] @ centres_mm[:, :, None])[:, :, 0]
            hosts = scan.labels[scan.clamp(poles_ijk[rows] + steps.round().long()).unbind(1)].long()
            fits = (hosts > 0) & (hosts != UNLABELLED) if self.lesions else scan.may_have_lesion[hosts]
            # A lesion takes no more than a quarter of its organ's volume, so it cannot swamp a small one.
            host_mm3 = scan.voxel_counts[hosts] * (1000 * scan.prepared.grid.voxel_ml)
            fits &= 4 / 3 * math.pi * radii_mm[:, 0] ** 3 < host_mm3 / 4
            view.paint_lesions(rows[fits], centres_mm[fits], radii_mm[fits], hosts[fits].byte())
        view.change_scanner(self.shift_hu, self.noise_hu)


@dataclass(frozen=True)
class MrAugmentation(_Posing):
    """For MR.

    Attributes:
        gain, gamma: of the logarithm of a factor, and of an exponent, for all values.
        bias: of the change in the logarithm of the brightness over 100 mm, as near a coil.
        noise: of each value, as a share of the window.
        darkened: the share in which some organs lose signal, as a liver and a spleen do that store iron.
    """

    gain: Share = 0.2
    gamma: Share = 0.2
    bias: Share = 0.2
    noise: Share = 0.03
    darkened: Share = 0.2

    def _change_appearance(
        self, view: View, scan: LabelledScan, poles_ijk: torch.Tensor, ijk_from_view: torch.Tensor
    ) -> None:
        if self.darkened:
            rows = view.random.some(len(poles_ijk), self.darkened)
            steps = (view.samples_mm.flatten(0, 1) @ ijk_from_view[rows].mT).round_().long()
            view.darken_organs(rows, scan.labels[scan.clamp(poles_ijk[rows, None] + steps).unbind(2)])
        view.change_coil(self.gain, self.bias, self.gamma)
        view.change_scanner(0, self.noise * view.window.width_hu)


def as_augmentation(given: Augmenter | Mapping[str, Any] | None, modality: Modality = "CT") -> Augmenter:
    """One's own as it is, or the modality's from its strengths by name."""
    if callable(given):
        return given
    return build(Augmentation if modality == "CT" else MrAugmentation, given, "augmentation")
