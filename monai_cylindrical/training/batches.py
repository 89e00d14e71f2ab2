"""An endless stream of batches of examples."""

import math
from collections.abc import Iterator, Sequence

import torch

from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.poles import UNLABELLED, PoleDealer
from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.training.labelled_scan import LabelledScan
from monai_cylindrical.training.recipe import Recipe

_SCANS_A_ROUND = 8
_SAMPLES_A_DRAW = 2**20
_MISTAKES_KEPT = 4096  # for each scan

Batch = dict[str, torch.Tensor]


class PoleBatches:
    """Batches of `image` (patches), `label` (N x K channels) and `origin` (N x 4: the scan's number and the pole).

    Examples are made in rounds, from several scans and for several batches at once, which mixes patients in each
    batch at a cost that does not depend on how many there are.
    """

    def __init__(self, scans: Sequence[LabelledScan], recipe: Recipe, random: Random) -> None:
        self.recipe, self.random = recipe, random
        self.scans, self._dealers = [], []
        for scan in scans:
            if pools := recipe.poles(scan.labels, scan.prepared.image, random):
                self.scans.append(scan)
                self._dealers.append(PoleDealer(pools, random))
        if not self.scans:
            raise InputError("the labels give no poles to train on")
        self._mistakes = [scan.block_ijk[:0] for scan in self.scans]
        self._reported: list[tuple[torch.Tensor, torch.Tensor]] = []
        # Whole poses for a small patch, and no less than one example for a huge one.
        fitting = _SAMPLES_A_DRAW // math.prod(self.scans[0].prepared.sampler.nest.patch_shape)
        self._draw = max(1, recipe.batch // 2, 2 ** round(math.log2(max(1, fitting))))

    @property
    def poles(self) -> int:
        """In all pools."""
        return sum(dealer.size for dealer in self._dealers)

    def __iter__(self) -> Iterator[Batch]:
        numbers, size = self._scan_numbers(), self.recipe.batch
        left: list[tuple[torch.Tensor, ...]] = []
        while True:
            self._collect_mistakes()
            drawn = left + [self._examples(next(numbers)) for _ in range(_SCANS_A_ROUND)]
            parts = [torch.cat(part) for part in zip(*drawn, strict=True)]
            for rows in self.random.order(len(parts[0])).split(size):
                patches, labels, origins = (part.index_select(0, rows) for part in parts)
                left = [(patches, labels, origins)] if len(rows) < size else []
                if not left:
                    yield {"image": patches.float().mul_(1 / 255), "label": labels.long(), "origin": origins}

    def report(self, batch: Batch, logits: torch.Tensor) -> None:
        """Note the poles that were named wrongly although no boundary is near them."""
        if self.recipe.mistakes:
            labels, middle = batch["label"], batch["label"].shape[1] // 2
            own = labels[:, middle]
            plain = ((labels == own[:, None]) | (labels == UNLABELLED)).all(dim=1) & (own != UNLABELLED)
            named = logits.detach().reshape(len(labels), -1, labels.shape[1])[:, :, middle].argmax(dim=1)
            self._reported.append((batch["origin"], plain & (named != own)))

    def _scan_numbers(self) -> Iterator[int]:
        """Each scan in proportion to its weight, and never far ahead of that or behind it."""
        weights = torch.tensor([dealer.weight for dealer in self._dealers], dtype=torch.float64)
        turns = self.random.uniform(len(weights)).cpu().double()
        while True:
            number = int((turns / weights).argmin())
            turns[number] += 1
            yield number

    def _examples(self, number: int) -> tuple[torch.Tensor, ...]:
        scan, mistakes, random = self.scans[number], self._mistakes[number], self.random
        again = min(round(self.recipe.mistakes * self._draw), len(mistakes))
        poles = self._dealers[number](self._draw - again)
        if again:
            near = mistakes[random.below(len(mistakes), again)] + (2 * random.normal(again, 3)).long()
            poles = scan.clamp(torch.cat([poles, near]))
        if scan.sparse:
            # A pole beside a labelled slice is the only teacher of the block's outer layers.
            poles = scan.clamp(poles + scan.block_ijk[random.below(len(scan.block_ijk), len(poles))])
        patches, labels = self.recipe.augmentation(scan, poles, random)
        return patches.mul_(255).add_(0.5).byte(), labels, torch.nn.functional.pad(poles, (1, 0), value=number)

    def _collect_mistakes(self) -> None:
        if self._reported:
            origins, wrong = map(torch.cat, zip(*self._reported, strict=True))
            origins, self._reported = origins[wrong], []
            for number in origins[:, 0].unique().tolist():
                fresh = origins[origins[:, 0] == number, 1:]
                self._mistakes[number] = torch.cat([fresh, self._mistakes[number]])[:_MISTAKES_KEPT]
