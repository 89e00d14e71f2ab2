"""The training loop."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from ignite.engine import EventEnum, Events
from monai.engines import SupervisedTrainer
from monai.inferers import SimpleInferer
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel

from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.geometry.randomness import seeded
from monai_cylindrical.model import Model
from monai_cylindrical.networks.arithmetic import matmul_dtype, matmuls_in
from monai_cylindrical.runtime.threads import ThreadTuner
from monai_cylindrical.training.batches import PoleBatches
from monai_cylindrical.training.budget import LEAST_STEPS, Budget
from monai_cylindrical.training.context import ContextTraining
from monai_cylindrical.training.data import TrainingScan
from monai_cylindrical.training.plan import Plan
from monai_cylindrical.training.scored import LEARNT, poorly_found
from monai_cylindrical.training.selection import Selection
from monai_cylindrical.training.subnormals import STEPS_BETWEEN_SWEEPS, sweep
from monai_cylindrical.training.unlabelled import FIRST_ROUND, LABELLING, MODEL_LABELLED

logger = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 15


class NotTrainedError(InputError):
    """A run leaves no model: it was stopped too early, or has not learnt its own labels."""


class RunEvents(EventEnum):
    """Beside ignite's, in the first process only. They also cover what comes before and after the steps."""

    BEGUN = "run_begun"
    ADVANCED = "run_advanced"  # `progress` has grown
    MEASURED = "run_measured"  # `figures` are new
    ENDED = "run_ended"


class PoleTrainer(SupervisedTrainer):
    """Trains `model` until the budget is spent, and leaves the best of it in the folder. `assemble` builds one.

    With several processes all take the steps, and the first alone keeps time, validates and writes.

    Args:
        label_more: labels scans that have no labels, until a deadline. Training then has two rounds, each with the
            whole schedule of learning rates, and the second also trains on those scans.
        context: takes a step after each of the cylinders', or in a timed run as often as its share of the time allows.
        options: for `SupervisedTrainer`, such as `optimizer` and `train_handlers`.

    Attributes:
        progress: the share of the budget that is spent.
        steps: those of a resumed run's earlier parts too.
        figures: the latest loss or validation, with the overall figure first.
    """

    def __init__(
        self,
        plan: Plan,
        model: Model,
        batches: PoleBatches,
        selection: Selection,
        budget: Budget,
        label_more: Callable[[float], list[TrainingScan]] | None = None,
        context: ContextTraining | None = None,
        **options: Any,
    ) -> None:
        self.model, self.batches, self.selection, self.budget = model, batches, selection, budget
        self.folder, self.ranks, self.recipe = plan.folder, plan.ranks, plan.recipe
        self.progress, self.steps, self._leads = 0.0, 0, plan.ranks.rank == 0
        self._label_more, self._first_round = label_more, FIRST_ROUND if label_more else 1.0
        self.figures: dict[str, float] = {}
        self.context, self._stopping, self._threads = context, False, ThreadTuner()
        budget.least_steps = math.ceil(LEAST_STEPS / self._first_round)
        dtype = matmul_dtype(model.network, model.device, float32=model.description.search.float32)
        if plan.fine_tuning:
            _freeze_statistics(model.network)
        options = {"decollate": False, "optim_set_to_none": True, "event_names": [RunEvents], **options}
        options["inferer"] = partial(self._forward, options.get("inferer") or SimpleInferer(), dtype)
        super().__init__(
            device=model.device,
            max_epochs=budget.epochs or 10**9,
            train_data_loader=batches,
            network=DistributedDataParallel(model.network) if plan.ranks.count > 1 else model.network,
            epoch_length=self.recipe.epoch_steps or math.ceil(batches.poles / batches.size / plan.ranks.count),
            **options,
        )
        self.logger.setLevel(logging.CRITICAL)  # ignite would announce each epoch, and repeat each exception
        self._peak_rates = [group["lr"] for group in self.optimizer.param_groups]
        self._losses: list[torch.Tensor] = []
        self._checkpoint_due = time.monotonic() + _CHECKPOINT_SECONDS
        self.add_event_handler(Events.ITERATION_STARTED, self._before_step)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def run(self) -> None:  # type: ignore[override]
        """Ctrl-C acts as `stop` does, and then lets the `KeyboardInterrupt` through.

        Raises:
            NotTrainedError: if it is stopped before `LEAST_STEPS`, or has learnt none of its classes. The folder's
                model then stays as it was.
        """
        with self.folder.writing(), self._threads:
            try:
                self._train()
            except KeyboardInterrupt:
                self.stop()
                try:
                    if self._leads and not self._too_early:
                        self._score()
                    self._finish()
                except InputError as error:
                    logger.warning("%s", error)
                raise
            else:
                self._finish()
            self.ranks.on_each(lambda: None)  # no process returns before the model is written

    def stop(self) -> None:
        """End after this step, score the model and save the best. Any thread or handler may call it."""
        self._stopping = True

    @property
    def _too_early(self) -> bool:
        return self._stopping and self.steps < LEAST_STEPS

    def _train(self) -> None:
        self.budget.begin_steps(self._resume(self.folder.resumed) if self.folder.resumed else 0.0)
        self.progress = self.budget.progress(self.steps, self.state.epoch_length, 0) if self.steps else 0.0
        self._announce(RunEvents.BEGUN)
        try:
            if self._leads:
                self.selection.begin()
            if self.progress < 1:
                with seeded(int(self.batches.random.below(2**31)), self.model.device):
                    super().run()
            if self._leads and not self._too_early:
                self._validate()
        finally:
            self._announce(RunEvents.ENDED)

    def _iteration(self, engine: Any, batchdata: Any) -> Any:
        # Another number of threads rounds differently, and a budget in epochs must repeat exactly.
        with self._threads.timing() if self.budget.seconds else nullcontext():
            return super()._iteration(engine, batchdata)

    def _forward(self, inferer: Any, dtype: torch.dtype, patches: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        with matmuls_in(dtype):
            logits = inferer(patches.to(dtype), *args, **kwargs)
        return self.batches.as_labelled(self.state.batch, logits)

    def _announce(self, event: RunEvents) -> None:
        if self._leads:
            self.fire_event(event)

    def _before_step(self) -> None:
        if self._label_more and self.progress >= self._first_round:
            self._begin_second_round(self._label_more)
        start, end = (0, self._first_round) if self.progress < self._first_round else (self._first_round, 1)
        rate = self.recipe.schedule((self.progress - start) / (end - start))
        for group, peak in zip(self.optimizer.param_groups, self._peak_rates, strict=True):
            group["lr"] = peak * rate
        if self.context and (self.budget.seconds is None or self.context.has_time):
            self.context.step(rate)

    def _begin_second_round(self, label_more: Callable[[float], list[TrainingScan]]) -> None:
        if self._leads:
            self._validate()
        self.batches.add(label_more(self.budget.deadline_in(LABELLING)), MODEL_LABELLED)
        self._label_more = None

    def _after_step(self) -> None:
        self.steps += 1
        if self.steps % STEPS_BETWEEN_SWEEPS == 0:
            sweep(self.optimizer)
        self.batches.report(self.state.batch, self.state.output["pred"])
        self._losses.append(self.state.output["loss"].detach())
        epochs, into_epoch = divmod(self.steps, self.state.epoch_length)
        self.progress = self.budget.progress(self.steps, self.state.epoch_length, self.selection.seconds)
        if not into_epoch or self.progress == 1:
            self._log_loss()
        if self._leads:
            if not into_epoch and self.progress < 1 and self.selection.is_due(epochs):
                self._validate()
                self.progress = 1.0 if self.selection.out_of_patience else self.progress
            if time.monotonic() > self._checkpoint_due:
                self._save_checkpoint()
            self._announce(RunEvents.ADVANCED)
            self.progress = 1.0 if self._stopping else self.progress
        if self.ranks.count > 1:
            self.progress = self.ranks.on_first(lambda: self.progress)
        if self.progress == 1:
            self.state.max_epochs = self.state.epoch  # so that handlers still see the last epoch end
            self.terminate_epoch()

    def _log_loss(self) -> None:
        loss, self._losses = float(torch.stack(self._losses).mean()), []
        if not math.isfinite(loss):
            raise self._divergence()
        self.figures = {"loss": loss, "learning rate": self.optimizer.param_groups[0]["lr"]}
        self._announce(RunEvents.MEASURED)

    def _score(self) -> tuple[dict[str, float], bool]:
        if not _all_finite(self.model.state_dict()):
            raise self._divergence()
        return self.selection.consider(self._standing())

    def _validate(self) -> None:
        self.figures, better = self._score()
        self._announce(RunEvents.MEASURED)
        self._save_checkpoint()  # first, so that a folder with our model in it can always be resumed
        if better and self.selection.best:
            self.folder.save_model(self.selection.best, final=False)

    def _finish(self) -> None:
        if not self._leads:
            return
        self._save_checkpoint()
        if self._too_early:
            raise NotTrainedError(f"stopped after {self.steps} steps, and a model needs {LEAST_STEPS}: none was saved")
        if self.selection.best is None:
            raise NotTrainedError(
                f"after {self.steps} steps the model finds no class in its own training scans at a Dice of {LEARNT}, so"
                " none was saved: train for longer, or check the labels"
            )
        self.folder.save_model(self.selection.best, final=True)
        self._save_checkpoint()
        logger.info("%s: %s", self.folder.model_path, self.selection.summary())
        if poor := poorly_found(self.selection.best["record"]):
            logger.warning("do not rely on it for %s: the Dice is under %s", ", ".join(poor), LEARNT)
        if self.steps < LEAST_STEPS:
            logger.warning("%d steps are too few for a model to mean anything: give it more epochs", self.steps)
        elif self.budget.seconds and self.steps == self.budget.least_steps and not self.budget.epochs:
            logger.warning(
                "the minutes were too few, so it ran on to the %d steps that a model needs: give it more", self.steps
            )

    def _divergence(self) -> InputError:
        return InputError(f"training diverged by step {self.steps}: lower recipe#learning_rate")

    def _standing(self) -> dict[str, Any]:
        return {"steps": self.steps, "seconds": round(self.budget.spent_seconds, 1)}

    def _save_checkpoint(self) -> None:
        started = time.monotonic()
        if _all_finite(self.model.state_dict()):
            parts = {
                "current": self.model.file.content(),
                "optimizer": self.optimizer.state_dict(),
                "selection": self.selection.state_dict(),
            }
            self.folder.save_checkpoint(self._standing() | parts)
        # Less often for a network so large that writing it would take much of the time.
        self._checkpoint_due = time.monotonic() + max(_CHECKPOINT_SECONDS, 30 * (time.monotonic() - started))

    def _resume(self, checkpoint: dict[str, Any]) -> float:
        """The seconds that the run has already had."""
        with naming(self.folder.checkpoint_path):
            saved = checkpoint["optimizer"]
            if [len(group["params"]) for group in saved["param_groups"]] != [
                len(group["params"]) for group in self.optimizer.param_groups
            ]:
                raise InputError("that run had another optimizer: resume it with the same")
            self.optimizer.load_state_dict(saved)
        self.selection.load_state_dict(checkpoint["selection"])
        self.steps = checkpoint["steps"]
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
