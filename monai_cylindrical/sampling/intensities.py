"""Random changes to what the samples show.

Masks are made by arithmetic, because `torch.where` on a CPU is thirty times slower than a product.
"""

from dataclasses import dataclass

import torch

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.window import Window

_SOFT_TISSUE_HU = 40


@dataclass(frozen=True, eq=False)
class View:
    """Examples as the network will see them. Each method changes them in place.

    Attributes:
        values, labels: N x cylinders x samples from 0 to 1, and N x K.
        samples_mm, block_mm: where those lie from the pole, before any pose.
        spans_mm: cylinders x 1, the size of the voxels that each reads.
    """

    values: torch.Tensor
    labels: torch.Tensor
    samples_mm: torch.Tensor
    block_mm: torch.Tensor
    spans_mm: torch.Tensor
    window: Window
    random: Random

    def change_contrast(self, contrast: float, unenhanced: float) -> None:
        """More or less enhancement, as in another phase. Mostly, what is as bright as bone stays so."""
        count, random = len(self.values), self.random
        weak = random.uniform(count, 1, 1) < unenhanced
        gains = torch.where(weak, 0.5 * random.uniform(count, 1, 1), (contrast * random.normal(count, 1, 1)).exp())
        enhancement = (self.values - self.window.unit(_SOFT_TISSUE_HU)).relu_()
        bone = min(self.window.unit(300), 1)
        spared = (self.values - (bone - 0.06)).relu_().mul_((random.uniform(count, 1, 1) < 0.7) / 0.06).clamp_(max=1)
        self.values.addcmul_(enhancement.addcmul_(enhancement, spared, value=-1), gains - 1)

    def enhance_vessels(self, share: float) -> None:
        """As in the arterial phase: what is already bright gets far brighter, and the rest stays."""
        rows = self.random.some(len(self.values), share)
        pivots, gains = (self.random.uniform(len(rows), 1, 1) for _ in range(2))
        values = self.values[rows]
        bright = (values - (self.window.unit(60) + pivots * 90 / self.window.width_hu)).relu_()
        self.values[rows] = values.addcmul_(bright, 3 * gains).clamp_(max=1)

    def paint_lesions(
        self, rows: torch.Tensor, centres_mm: torch.Tensor, radii_mm: torch.Tensor, hosts: torch.Tensor
    ) -> None:
        """A ball of fluid or soft tissue in each of `rows`, which counts as its host unless it would reach another."""
        labels, hosts = self.labels[rows], hosts[:, None]
        covered = (torch.cdist(centres_mm, self.block_mm) < radii_mm) & (labels != UNLABELLED)
        free = ~(covered & (labels != 0) & (labels != hosts)).any(dim=1)
        rows, centres_mm, radii_mm = rows[free], centres_mm[free], radii_mm[free, None]
        self.labels[rows] = torch.where(covered, hosts, labels)[free]
        distances = torch.cdist(centres_mm, self.samples_mm.flatten(0, 1)).unflatten(1, self.samples_mm.shape[:2])
        cover = ((radii_mm - distances) / (self.spans_mm + 0.7) + 0.5).clamp_(0, 1)
        cover *= (1.5 * radii_mm / self.spans_mm).clamp(max=1)
        tissue_hu = 100 * self.random.uniform(len(rows), 1, 1) ** 2
        texture_hu = self.random.normal(*cover.shape) * (25 * self.random.uniform(len(rows), 1, 1) / self.spans_mm)
        self.values[rows] = self.values[rows].lerp_(
            (tissue_hu + texture_hu - self.window.low_hu) / self.window.width_hu, cover
        )

    def darken_organs(self, rows: torch.Tensor, organs: torch.Tensor) -> None:
        """About half of the organs lose some of their signal. `organs` has the label at each sample of `rows`.

        A row with an unlabelled sample stays, or the dark part of an organ would show where it was labelled.
        """
        factors = (0.1 + 1.5 * self.random.uniform(len(rows), UNLABELLED + 1)).clamp_(max=1)
        factors[:, 0] = 1
        factors[(organs == UNLABELLED).any(dim=1)] = 1
        self.values[rows] *= factors.gather(1, organs.long()).unflatten(1, self.values.shape[1:])

    def change_coil(self, gain: float, bias: float, gamma: float) -> None:
        """As in MR: another brightness, which drifts across the body, and another contrast."""
        count, random = len(self.values), self.random
        drift = (random.normal(count, 3) * (bias / 100)) @ self.samples_mm.flatten(0, 1).T
        logarithm = torch.addcmul(
            drift.view_as(self.values).add_(gain * random.normal(count, 1, 1)),
            self.values.add_(1e-6).log_(),
            (gamma * random.normal(count, 1, 1)).exp(),
        )
        self.values.copy_(logarithm.exp_().clamp_(max=1))

    def change_scanner(self, shift_hu: float, noise_hu: float) -> None:
        """Another calibration and more noise. What is below the window stays there."""
        count, random, width = len(self.values), self.random, self.window.width_hu
        shift, slope = (random.normal(count, 1, 1) * shift_hu / width for _ in range(2))
        noise = random.normal(count, 1, 1).abs() * (noise_hu / width) * (self.spans_mm.min() / self.spans_mm)
        change = torch.addcmul(shift - slope, self.values, 3 * slope).addcmul_(random.noise(self.values), noise)
        self.values.addcmul_(change, (8 * self.values).clamp_(max=1)).clamp_(0, 1)

    def cut(self, share: float) -> None:
        """End the scan near the pole: mostly above or below it, and sometimes beside it."""
        rows = self.random.some(len(self.values), share)
        faces = torch.eye(3, device=rows.device)[[0, 1, 2, 2, 2]]
        outwards = torch.cat([faces, -faces])[self.random.below(10, len(rows))]
        ends_mm = 0.5 + 75 * self.random.uniform(len(rows), 1) ** 2
        beyond_mm = (outwards @ self.samples_mm.flatten(0, 1).T - ends_mm).unflatten(1, self.samples_mm.shape[:2])
        self.values[rows] *= (0.5 - beyond_mm / self.spans_mm).clamp_(0, 1)
        self.labels[rows] = self.labels[rows].masked_fill_(outwards @ self.block_mm.T > ends_mm, UNLABELLED)
