"""Fine-tuning that learns a person's corrections, and keeps the model's other answers as they were.

Each batch has two parts. The corrected scans, just as inference sees them, teach their labels. Augmented views stand
in for other patients, and on those the model rehearses what it answered before.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.networks.arithmetic import matmuls_in
from monai_cylindrical.sampling.labelled_scan import LabelledScan
from monai_cylindrical.training.batches import Batch, PoleBatches
from monai_cylindrical.training.data import TrainingScan
from monai_cylindrical.training.pipeline import TrainingSteps
from monai_cylindrical.training.unlabelled import predicted_channels

Loss = Callable[[Any, Any], torch.Tensor]

_EXACT_ROWS, _EXACT_WEIGHT = 0.25, 0.2  # beside the augmented ones
_ON_CORRECTIONS = 2 / 3  # of the exact rows. The others show that the rest of the scan stays as it is
_SCATTER = 1.5  # voxels
_CORRECTED_SHARE, _NEIGHBOURHOOD = 0.1, 5  # nothing is rehearsed where this much of such a cube of voxels was corrected
_MOST_CORRECTIONS = 200_000  # voxels kept for each scan


class Rehearsal(PoleBatches):
    """Batches for fine-tuning, and the `loss` that goes with the latest of them.

    Args:
        start: the earlier model, which `model` may already have moved away from.
        keep: on the augmented views, the weight of the labels against that of the earlier answers.
        label_loss: for whatever has labels.
    """

    def __init__(
        self,
        scans: Sequence[TrainingScan],
        steps: TrainingSteps,
        size: int,
        random: Random,
        model: Model,
        start: ModelFile,
        keep: float,
        label_loss: Loss,
    ) -> None:
        self.earlier = copy.deepcopy(model).eval().requires_grad_(False)
        self.earlier.network.load_state_dict(
            {name: start.weights[f"network.{name}"] for name in model.network.state_dict()}
        )
        model.network.register_forward_pre_hook(_without_dropout)
        self._keep, self._label_loss, self._exact_rows = keep, label_loss, max(1, round(_EXACT_ROWS * size))
        self._corrected: dict[TrainingScan, _CorrectedScan] = {}
        for scan in scans:
            channels = predicted_channels(self.earlier, scan.labelled.prepared)
            answers = scan.labelled.on(scan.labelled.prepared, channels).labels
            overlooked = torch.isin(answers, answers.new_tensor(scan.unpainted)) & (scan.labelled.labels == 0)
            said = scan.labelled.with_labels(scan.labelled.labels.masked_fill(overlooked, UNLABELLED))
            # Where nobody looked, the earlier answer says where the organs are, and so where poles are worth drawing.
            whole = said.with_labels(said.labels.where(said.labels != UNLABELLED, answers))
            own = TrainingScan(scan.built | {"label": whole}, scan.pieces, scan.loaded)
            self._corrected[own] = _CorrectedScan(said, answers, random)
        super().__init__(list(self._corrected), steps, size, random)

    def __iter__(self) -> Iterator[Batch]:
        usable = [each for each in self._corrected.values() if self.steps.poles.dealer(each.scan).size]
        for batch, corrected in zip(super().__iter__(), cycle(usable)):
            self._rehearsed = self._answers(batch)
            poles = corrected.near_corrections(round(_ON_CORRECTIONS * self._exact_rows), self.random)
            if len(poles) < self._exact_rows:
                poles = torch.cat([poles, self.steps.poles.dealer(corrected.scan)(self._exact_rows - len(poles))])
            patches = self.earlier.patch_transform(corrected.scan.prepared.patches(poles))
            labels = corrected.scan.block_labels(poles).view(-1, *batch["label"].shape[1:])
            yield {"image": torch.cat([batch["image"], patches]), "label": torch.cat([batch["label"], labels])}

    def correction(self) -> tuple[TrainingScan, torch.Tensor] | None:
        """Any scan that was corrected, and a voxel near one of its corrections."""
        drawn = [(scan, each.near_corrections(1, self.random)) for scan, each in self._corrected.items()]
        found = [(scan, voxels[0]) for scan, voxels in drawn if len(voxels)]
        return found[int(self.random.below(len(found)))] if found else None

    def report(self, batch: Batch, logits: torch.Tensor) -> None:
        """The corrections take the place of mined mistakes."""

    def loss(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        augmented, exact = logits.split([self.size, self._exact_rows])
        logarithms = augmented.reshape(self._rehearsed.shape).log_softmax(dim=1)
        rehearsal = -(self._rehearsed * logarithms).sum(dim=1, dtype=torch.float32).mean()
        on_labels = self._keep * self._label_loss(augmented, labels[: self.size])
        return (1 - self._keep) * rehearsal + on_labels + _EXACT_WEIGHT * self._label_loss(exact, labels[self.size :])

    @torch.no_grad()
    def _answers(self, batch: Batch) -> torch.Tensor:
        """N x channels x voxels: the earlier model's probabilities, and none where it has been corrected."""
        dtype = self.earlier.matmul_dtype(self.earlier.description.search)
        with matmuls_in(dtype):
            logits = self.earlier.network(batch["image"].to(dtype))
        answers = logits.reshape(*logits.shape[:2], -1).softmax(dim=1)
        for number in batch["origin"][:, 0].unique().tolist():
            if corrected := self._corrected.get(self.scans[number]):
                rows = (batch["origin"][:, 0] == number).nonzero()[:, 0]
                answers[rows[corrected.is_corrected(batch["origin"][rows, 1:])]] = 0
        return answers


def _without_dropout(network: torch.nn.Module, inputs: Any) -> None:
    """Only then can it answer just as the earlier model does. The engine calls `train()` at each step."""
    network.eval()


class _CorrectedScan:
    """A scan's labels, and where they differ from the earlier model's `answers` on the working grid."""

    def __init__(self, scan: LabelledScan, answers: torch.Tensor, random: Random) -> None:
        self.scan, differs = scan, (scan.labels != answers) & (scan.labels != UNLABELLED)
        voxels = differs.nonzero()
        self._voxels = voxels[random.order(len(voxels))[:_MOST_CORRECTIONS]]
        share = ndimage.uniform_filter(differs.cpu().numpy().astype(np.float32), _NEIGHBOURHOOD)
        self._around = torch.from_numpy(share > _CORRECTED_SHARE).to(scan.device)

    def near_corrections(self, count: int, random: Random) -> torch.Tensor:
        """`count` poles, or none if nothing was corrected."""
        if not len(self._voxels):
            return self._voxels
        chosen = self._voxels[random.below(len(self._voxels), count)]
        return self.scan.clamp(chosen + (_SCATTER * random.normal(count, 3)).round().long())

    def is_corrected(self, poles_ijk: torch.Tensor) -> torch.Tensor:
        return self._around[self.scan.clamp(poles_ijk).unbind(1)]
