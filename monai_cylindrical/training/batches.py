"""An endless stream of batches, from the steps that follow the pyramid."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle

import torch

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.cylinder import Nest
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.training.data import TrainingScan
from monai_cylindrical.training.loss import pool_with_background
from monai_cylindrical.training.pipeline import TrainingSteps
from monai_cylindrical.transforms.images import plain

_SCANS_A_ROUND = 8
_SAMPLES_A_DRAW, _MOST_POLES = 2**20, 1024

Batch = dict[str, torch.Tensor]


def poles_a_draw(nest: Nest, batch: int) -> int:
    """Enough that MONAI's cost for each call is small, and no less than one example for a huge patch."""
    fitting = _SAMPLES_A_DRAW // math.prod(nest.patch_shape)
    return max(1, batch // 2, min(2 ** round(math.log2(max(1, fitting))), _MOST_POLES))


class PoleBatches:
    """Batches of `image` (patches), `label` (their blocks' channels) and `origin` (the scan's number and the pole).

    Examples are made in rounds, from several scans and for several batches at once, which mixes patients in each
    batch at a cost that does not depend on how many there are. If there are random steps before the pyramid, each
    round first takes the next scan through them again.
    """

    def __init__(self, scans: Sequence[TrainingScan], steps: TrainingSteps, size: int, random: Random) -> None:
        self.steps, self.size, self.random = steps, size, random
        for scan in scans:
            self._transform_afresh(scan)
        self.scans: list[TrainingScan] = []
        self._shares, self._turns = torch.zeros(0).double(), torch.zeros(0).double()
        self.add(scans)
        if not self.scans:
            raise InputError("the labels give no poles to train on")
        self._reported: list[tuple[torch.Tensor, torch.Tensor]] = []

    def add(self, scans: Sequence[TrainingScan], share: float = 1.0) -> None:
        """From now on, these scans give `share` of the examples, each in proportion to its pools' weight."""
        if usable := [scan for scan in scans if self.steps.poles.dealer(scan.labelled).size]:
            weights = torch.tensor([self.steps.poles.dealer(scan.labelled).weight for scan in usable]).double()
            self._shares = torch.cat([self._shares * (1 - share), weights / weights.sum() * share])
            self.scans += usable
            self._turns = self.random.uniform(len(self.scans)).cpu().double()

    @property
    def poles(self) -> int:
        """In all pools."""
        return sum(self.steps.poles.dealer(scan.labelled).size for scan in self.scans)

    def __iter__(self) -> Iterator[Batch]:
        left: list[tuple[torch.Tensor, ...]] = []
        for scan in cycle(self.scans[:]):
            self._collect_mistakes()
            self._transform_afresh(scan)
            drawn = left + [self._examples(self._next_scan()) for _ in range(_SCANS_A_ROUND)]
            parts = [torch.cat(part) for part in zip(*drawn, strict=True)]
            for rows in self.random.order(len(parts[0])).split(self.size):
                patches, labels, origins = (part.index_select(0, rows) for part in parts)
                left = [(patches, labels, origins)] if len(rows) < self.size else []
                if not left:
                    yield {"image": patches, "label": labels, "origin": origins}

    def as_labelled(self, batch: Batch, logits: torch.Tensor) -> torch.Tensor:
        """The logits, with each class as part of the background in the scans in which it is not painted."""
        if not any(scan.unpainted for scan in self.scans):
            return logits
        pooled = torch.tensor([[each in scan.unpainted for each in range(logits.shape[1])] for scan in self.scans])
        return pool_with_background(logits, pooled.to(logits.device)[batch["origin"][:, 0]])

    def report(self, batch: Batch, logits: torch.Tensor) -> None:
        """Note the poles that were named wrongly although no boundary is near them."""
        if self.steps.poles.mistakes:
            labels = batch["label"].reshape(len(logits), -1)
            middle = labels.shape[1] // 2
            own = labels[:, middle]
            clear = ((labels == own[:, None]) | (labels == UNLABELLED)).all(dim=1) & (own != UNLABELLED)
            named = logits.detach().reshape(len(labels), -1, labels.shape[1])[:, :, middle].argmax(dim=1)
            self._reported.append((batch["origin"], clear & (named != own)))

    def _transform_afresh(self, scan: TrainingScan) -> None:
        if scan.loaded is not None:
            built = self.steps.build(scan.loaded)
            built["label"].augmented_like(scan.labelled)
            if self.steps.poles.dealer(built["label"]).size:  # a random crop may hold nothing to learn from
                scan.built = built

    def _next_scan(self) -> int:
        """Each in proportion to its share, and never far ahead of that or behind it."""
        number = int((self._turns / self._shares).argmin())
        self._turns[number] += 1
        return number

    def _examples(self, number: int) -> tuple[torch.Tensor, ...]:
        drawn = self.steps.examples(self.scans[number].built)
        patches, labels, poles = (plain(drawn[key]) for key in ("image", "pole_labels", "poles"))
        if not len(patches) == len(labels) == len(poles):
            raise InputError(f"a transform made {len(patches)} patches of {len(poles)} poles")
        return patches.float(), labels.long(), torch.nn.functional.pad(poles, (1, 0), value=number)

    def _collect_mistakes(self) -> None:
        if self._reported:
            origins, wrong = map(torch.cat, zip(*self._reported, strict=True))
            origins, self._reported = origins[wrong], []
            for number in origins[:, 0].unique().tolist():
                self.scans[number].labelled.note_mistakes(origins[origins[:, 0] == number, 1:])
