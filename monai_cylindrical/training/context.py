"""Training the context network, beside the cylinders' own."""

import copy
import time
from collections.abc import Callable, Sequence

import torch

from monai_cylindrical.geometry.randomness import Random
from monai_cylindrical.networks.arithmetic import matmuls_in
from monai_cylindrical.networks.context import ContextNet
from monai_cylindrical.sampling.block_source import Anatomy, BlockSource, Example
from monai_cylindrical.training.data import TrainingScan
from monai_cylindrical.training.optimizers import MuonAndAdamW
from monai_cylindrical.training.subnormals import STEPS_BETWEEN_SWEEPS, sweep

_WEIGHT_DECAY = 0.1
_RARITY = 0.3  # a class's cells count by its size to the power of minus this
# That favours organs over the background. Small and thin ones need it, but bulky ones would come out 8 % too large.
_BULKY_BIAS = 1.0  # so their logits have this added in training, and lack it at inference
_DISAGREEMENT = 0.4  # of a cell, from which on the earlier answer is not rehearsed


class ContextTraining:
    """Takes steps on two blocks at a time, from each scan in its turn.

    Args:
        scans: any that are added to the list later join in.
        dtype: of the network's products.

    Attributes:
        share: the most of a timed training that its steps take.
    """

    learning_rate, share = 0.012, 0.8

    def __init__(
        self, network: ContextNet, scans: Sequence[TrainingScan], anatomy: Anatomy, dtype: torch.dtype, random: Random
    ) -> None:
        self.network, self._scans, self._anatomy, self._dtype, self._random = network, scans, anatomy, dtype, random
        self._optimizer = MuonAndAdamW(network, self.learning_rate, _WEIGHT_DECAY)
        counts = torch.stack([scan.labelled.voxel_counts for scan in scans]).sum(dim=0)[: anatomy.classes]
        self._weights = (counts / counts[0]).clamp(min=1e-4) ** -_RARITY
        self._biases = torch.zeros((anatomy.classes, 1, 1, 1, 1), device=random.device)
        self._biases[list(anatomy.bulky_ones)] = _BULKY_BIAS
        self._sources: dict[TrainingScan, BlockSource] = {}
        self._turns: list[int] = []
        self.steps, self._seconds, self._started = 0, 0.0, 0.0

    @property
    def has_time(self) -> bool:
        """Whether its steps have taken no more than their `share` since the first."""
        return self._seconds <= self.share * (time.monotonic() - self._started)

    def step(self, rate: float) -> torch.Tensor:
        """The loss, with this share of the learning rate."""
        started, (one, other) = time.monotonic(), self._examples()
        with matmuls_in(self._dtype):
            logits = self._forward(torch.cat([one[0], other[0]])).float() + self._biases
        loss = context_loss(logits.flatten(1), torch.cat([one[1], other[1]], dim=1).flatten(1), self._weights)
        loss.backward()
        self._optimizer.param_groups[0]["lr"] = rate * self.learning_rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._started, self.steps = self._started if self.steps else started, self.steps + 1
        if self.steps % STEPS_BETWEEN_SWEEPS == 0:
            sweep(self._optimizer)
        self._seconds += time.monotonic() - started
        return loss.detach()

    def _forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.network.train()(features)

    def _examples(self) -> tuple[Example, Example]:
        return self._next_source().varied(), self._next_source().varied()

    def _next_source(self) -> BlockSource:
        self._turns = self._turns or self._random.order(len(self._scans)).tolist()
        return self._source_of(self._scans[self._turns.pop()])

    def _source_of(self, scan: TrainingScan) -> BlockSource:
        """A scan is another one each time that the user's random transforms have run on it."""
        if scan not in self._sources or self._sources[scan].scan is not scan.labelled:
            self._sources[scan] = BlockSource(scan.labelled, self._anatomy, self._dtype, self._random)
        return self._sources[scan]


class ContextRehearsal(ContextTraining):
    """Fine-tuning: one block teaches a correction, and on the other the network rehearses its earlier answers.

    Args:
        correction: gives a scan and a voxel of it that was corrected, or None if there is none.
        keep: on the varied blocks, the weight of the labels against that of the earlier answers.
    """

    learning_rate, share = 0.001, 0.6

    def __init__(
        self,
        network: ContextNet,
        scans: Sequence[TrainingScan],
        anatomy: Anatomy,
        dtype: torch.dtype,
        random: Random,
        correction: Callable[[], tuple[TrainingScan, torch.Tensor] | None],
        keep: float,
    ) -> None:
        super().__init__(network, scans, anatomy, dtype, random)
        self._earlier, self._correction, self._keep = copy.deepcopy(self.network).eval(), correction, keep

    def _forward(self, features: torch.Tensor) -> torch.Tensor:
        """One or two scans would drag the statistics of batch normalisation away from what all others need."""
        return self.network.eval()(features)

    def _examples(self) -> tuple[Example, Example]:
        if (corrected := self._correction()) is None:
            return self._rehearsed(), self._rehearsed()
        scan, voxel_ijk = corrected
        return self._source_of(scan).exact(voxel_ijk), self._rehearsed()

    @torch.no_grad()
    def _rehearsed(self) -> Example:
        features, shares = self._next_source().varied()
        with matmuls_in(self._dtype):
            answers = (self._earlier(features).float() + self._biases).softmax(dim=0) * shares.sum(dim=0)
        agrees = (answers - shares).abs().sum(dim=0) / 2 < _DISAGREEMENT
        return features, (1 - self._keep) * answers * agrees + self._keep * shares


def context_loss(logits: torch.Tensor, shares: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """A weighted cross-entropy and a squared Dice, for classes x cells. A cell counts as far as it is labelled."""
    logarithms, labelled = logits.log_softmax(dim=0), shares.sum(dim=0)
    cross_entropy = -((logarithms * shares).sum(dim=1) @ weights) / (shares.sum(dim=1) @ weights).clamp(min=1)
    found, wanted = logarithms[1:].exp() * labelled, shares[1:]
    sizes = wanted.square().sum(dim=1)
    dice = 2 * (found * wanted).sum(dim=1) / (found.square().sum(dim=1) + sizes + 1)
    present = sizes > 1
    return cross_entropy + ((1 - dice) * present).sum() / present.sum().clamp(min=1)
