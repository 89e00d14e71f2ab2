"""Undoing the balance of the training poles, for a model that then meets scans that are nearly all background."""

from collections.abc import Sequence

import torch

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.geometry.poles import PoleDealer
from monai_cylindrical.sampling.labelled_scan import LabelledScan

_POLES_COUNTED = 20_000  # of each scan


def derive_odds(scans: Sequence[tuple[LabelledScan, PoleDealer]], organs: int) -> tuple[float, ...]:
    """A factor for each organ. It is for poles that are drawn by their class alone, and not by where they lie.

    Bayes' rule gives the organ's odds against the background among the voxels of the poles' slices, over those among
    the poles. The factor is the square root of that: a network is less sure of an organ in a new patient than in its
    training scans, and would lose much of it to the whole correction.
    """
    voxels, poles = torch.zeros((2, UNLABELLED + 1), dtype=torch.float64)
    for scan, dealer in scans:
        if dealer.size:
            drawn = dealer(_POLES_COUNTED)
            voxels += _counts(scan.labels[:, :, drawn[:, 2].unique()])
            poles += _counts(scan.labels[drawn.unbind(1)]) * dealer.weight
    voxels_a_pole = (voxels / poles)[: organs + 1]
    factors = (voxels_a_pole[1:] / voxels_a_pole[0]).sqrt().nan_to_num(nan=1, posinf=1)  # 1 for an organ without poles
    return tuple(float(f"{factor:.3g}") for factor in factors)


def _counts(labels: torch.Tensor) -> torch.Tensor:
    return labels.flatten().bincount(minlength=UNLABELLED + 1).cpu().double()
