"""The training loop."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import SupervisedTrainer
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel

from monai_cylindrical.batch.ranks import Ranks
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.geometry.poles import UNLABELLED
from monai_cylindrical.model import Model
from monai_cylindrical.training.batches import PoleBatches
from monai_cylindrical.training.budget import Budget
from monai_cylindrical.training.folder import RunFolder
from monai_cylindrical.training.monitor import Monitor
from monai_cylindrical.training.selection import Selection

logger = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 15


def pole_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The mean cross-entropy of the labelled voxels among N x K, and 0 if there are none."""
    total = cross_entropy(
        logits.reshape(len(labels), -1, labels.shape[1]), labels, ignore_index=UNLABELLED, reduction="sum"
    )
    return total / (labels != UNLABELLED).sum().clamp(min=1)


class PoleTrainer(SupervisedTrainer):
    """Trains `model` until the budget is spent, and leaves the best of it in the folder. `make_trainer` builds one.

    With several processes all take the steps, and the first alone keeps time, validates and writes.

    Args:
        fine_tuning: the model is already trained for these classes. Its normalisation then keeps its statistics.
        options: for `SupervisedTrainer`, such as `train_handlers`.
    """

    def __init__(
        self,
        model: Model,
        batches: PoleBatches,
        selection: Selection,
        budget: Budget,
        folder: RunFolder,
        ranks: Ranks,
        *,
        fine_tuning: bool = False,
        **options: Any,
    ) -> None:
        recipe = batches.recipe
        self.model, self.batches, self.selection, self.budget = model, batches, selection, budget
        self.folder, self.ranks, self.progress = folder, ranks, 0.0
        self.learning_rate = recipe.learning_rate or (0.0002 if fine_tuning else 0.012)
        if fine_tuning:
            _freeze_statistics(model.network)
        super().__init__(
            device=model.device,
            max_epochs=budget.epochs or 10**9,
            train_data_loader=batches,
            network=DistributedDataParallel(model.network) if ranks.count > 1 else model.network,
            optimizer=recipe.optimizer(model.network, self.learning_rate, recipe.weight_decay),
            loss_function=pole_loss,
            epoch_length=recipe.epoch_steps or math.ceil(batches.poles / recipe.batch / ranks.count),
            decollate=False,
            optim_set_to_none=True,
            **options,
        )
        self.logger.setLevel(logging.CRITICAL)  # ignite would announce each epoch, and repeat each exception
        self._monitor: Monitor | None = None
        self._losses: list[torch.Tensor] = []
        self._checkpoint_due = time.monotonic() + _CHECKPOINT_SECONDS
        self._steps = 0
        self.add_event_handler(Events.ITERATION_STARTED, self._set_learning_rate)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def run(self) -> None:  # type: ignore[override]
        """On Ctrl-C it saves the best model so far, and then lets the `KeyboardInterrupt` through."""
        self.budget.begin_steps(self._resume(self.folder.resumed) if self.folder.resumed else 0.0)
        try:
            if self.ranks.rank == 0:
                self._monitor = Monitor(self.folder.path, self.progress, self._steps)
                self.selection.begin()
            if self.progress < 1:
                with _seeded(int(self.batches.random.below(2**31)), self.model.device):
                    super().run()
            if self._monitor:
                self._validate()
        except KeyboardInterrupt:
            if self._steps and _all_finite(self.selection.best_content(self._standing())["model"]):
                self._finish()
            raise
        else:
            self._finish()
        finally:
            if self._monitor:
                self._monitor.close()
        self.ranks.on_each(lambda: None)  # no process returns before the model is written

    def _set_learning_rate(self) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = self.learning_rate * self.batches.recipe.schedule(self.progress)

    def _after_step(self) -> None:
        self._steps += 1
        self.batches.report(self.state.batch, self.state.output["pred"])
        self._losses.append(self.state.output["loss"].detach())
        epochs, into_epoch = divmod(self._steps, self.state.epoch_length)
        self.progress = self.budget.progress(self._steps / self.state.epoch_length, self.selection.seconds)
        if not into_epoch or self.progress == 1:
            self._log_loss()
        if self._monitor:
            if not into_epoch and self.progress < 1 and self.selection.is_due(epochs):
                self._validate()
                self.progress = 1.0 if self.selection.out_of_patience else self.progress
            if time.monotonic() > self._checkpoint_due:
                self._save_checkpoint()
            self._monitor.advance(self.progress)
        if self.ranks.count > 1:
            self.progress = self.ranks.on_first(lambda: self.progress)
        if self.progress == 1:
            self.terminate()

    def _log_loss(self) -> None:
        loss, self._losses = float(torch.stack(self._losses).mean()), []
        if not math.isfinite(loss):
            raise self._divergence()
        if self._monitor:
            self._monitor.log(
                self._steps, {"loss": loss, "learning rate": self.optimizer.param_groups[0]["lr"]}, show="loss"
            )

    def _validate(self) -> None:
        assert self._monitor
        if not _all_finite(self.model.state_dict()):
            raise self._divergence()
        values, improved = self.selection.consider(self._standing())
        self._monitor.log(self._steps, values, show=next(iter(values)))
        self._save_checkpoint()  # first, so that a folder with our model in it can always be resumed
        if improved:
            self.folder.save_model(self.selection.best_content(self._standing()), final=False)

    def _finish(self) -> None:
        if not self._monitor:
            return
        self._monitor.close()
        content = self.selection.best_content(self._standing())
        self._save_checkpoint()
        self.folder.save_model(content, final=True)
        self._save_checkpoint()
        logger.info("%s: %s", self.folder.model_path, self.selection.summary())

    def _divergence(self) -> InputError:
        return InputError(f"training diverged by step {self._steps}: lower recipe#learning_rate")

    def _standing(self) -> dict[str, Any]:
        return {"steps": self._steps, "seconds": round(self.budget.spent_seconds, 1)}

    def _save_checkpoint(self) -> None:
        started = time.monotonic()
        if _all_finite(self.model.state_dict()):
            parts = {
                "current": self.model.content(),
                "optimizer": self.optimizer.state_dict(),
                "selection": self.selection.state_dict(),
            }
            self.folder.save_checkpoint(self._standing() | parts)
        # Less often for a network so large that writing it would take much of the time.
        self._checkpoint_due = time.monotonic() + max(_CHECKPOINT_SECONDS, 30 * (time.monotonic() - started))

    def _resume(self, checkpoint: dict[str, Any]) -> float:
        """The seconds that the run has already had."""
        with naming(self.folder.checkpoint_path):
            self.model.load_state_dict(checkpoint["current"]["model"])
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        self.selection.load_state_dict(checkpoint["selection"])
        self._steps = checkpoint["steps"]
        by_epochs = self._steps / self.state.epoch_length / (self.budget.epochs or math.inf)
        self.progress = min(max(by_epochs, checkpoint["seconds"] / (self.budget.seconds or math.inf)), 1.0)
        return checkpoint["seconds"]


def _freeze_statistics(network: nn.Module) -> None:
    """One or two scans would drag them away from what all other scans need. The engine calls `train()` at each step."""
    for layer in network.modules():
        if isinstance(layer, _BatchNorm):
            layer.register_forward_pre_hook(_evaluation_mode)


def _evaluation_mode(layer: nn.Module, inputs: Any) -> None:
    layer.eval()


def _all_finite(weights: Mapping[str, torch.Tensor]) -> bool:
    return all(tensor.isfinite().all() for tensor in weights.values())


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """For layers such as dropout, which draw from torch's own generator. The caller's state is put back."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed)
        yield
