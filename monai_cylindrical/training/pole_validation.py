"""Scoring a model on class-balanced poles, for networks that are too slow to segment whole scans in training."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from nibabel.orientations import io_orientation

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.model import Model
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.training.data import ScoredScan
from monai_cylindrical.training.validation import Scores


class PoleEvaluator:
    """Scores the same `count` poles of each class in each scan every time."""

    def __init__(self, model: Model, scans: Sequence[ScoredScan], count: int) -> None:
        self._model = model
        self.doubts: dict[int, list[float]] = {}
        self._scans = [
            (scan.labelled.prepared, *balanced_poles(scan.truth, scan.labelled.prepared, count)) for scan in scans
        ]

    def score(self) -> list[Scores]:
        """For each scan, the share of each class's poles that are named rightly. The background's id is 0."""
        ids, scores = [0, *self._model.classes], []
        for prepared, poles, truth in self._scans:
            right = pole_probabilities(self._model, prepared, poles).argmax(axis=1) == truth
            scores.append({ids[channel]: float(right[truth == channel].mean()) for channel in np.unique(truth)})
        return scores


def organ_slices(truth: np.ndarray, prepared: PreparedScan) -> tuple[int, np.ndarray]:
    """The scan's axis that runs along the body, and the slices along it that hold an organ. All, if none does."""
    up = int(io_orientation(prepared.grid.ras_from_ijk @ prepared.grid.ijk_from_scan)[:, 0].argmax())
    slices = np.moveaxis(truth, up, 0)
    kept = np.flatnonzero(((slices != 0) & (slices != UNLABELLED)).any(axis=(1, 2)))
    return up, kept if len(kept) else np.arange(len(slices))


def balanced_poles(truth: np.ndarray, prepared: PreparedScan, count: int) -> tuple[np.ndarray, np.ndarray]:
    """N x 3 voxels of the scan and their channels: `count` of each that is present, drawn with replacement.

    They lie in the `organ_slices`, and are the same for every model.
    """
    up, kept = organ_slices(truth, prepared)
    slices, random = np.moveaxis(truth, up, 0)[kept], np.random.default_rng(0)
    channels = np.flatnonzero(np.bincount(slices.ravel())[:UNLABELLED])
    drawn = np.array([random.choice(np.flatnonzero(slices == channel), count) for channel in channels], int).ravel()
    along, *across = np.unravel_index(drawn, slices.shape)
    return np.insert(np.stack(across, axis=1), up, kept[along], axis=1), channels.repeat(count)


@torch.no_grad()
def pole_probabilities(model: Model, prepared: PreparedScan, poles_scan: np.ndarray) -> np.ndarray:
    """N x channels for N x 3 voxels of the scan, from the network alone: no corrected odds, search or cleanup.

    A network that names blocks is asked at the pole of its last lattice whose cell holds the voxel.
    """
    search, voxels = model.description.search, prepared.grid.poles(torch.from_numpy(poles_scan)).to(model.device)
    step, last = voxels.new_tensor(search.step), voxels.new_tensor(prepared.grid.shape) - 1
    poles, owners = (voxels // step * step + step // 2).minimum(last).unique(dim=0, return_inverse=True)
    batch = max(1, search.batch_samples // math.prod(model.description.nest.patch_shape))
    found, was_training = torch.empty((len(voxels), len(model.classes) + 1), device=model.device), model.training
    model.eval()
    for first in range(0, len(poles), batch):
        logits = model(prepared.patches(poles[first : first + batch]))
        logits = logits if logits.ndim == 5 else logits[:, :, None, None, None]
        own = (owners >= first) & (owners < first + batch)
        i, j, k = (voxels[own] - poles[owners[own]] + voxels.new_tensor(logits.shape[2:]) // 2).unbind(1)
        found[own] = logits[owners[own] - first, :, i, j, k].softmax(dim=1)
    model.train(was_training)
    return found.cpu().numpy()
