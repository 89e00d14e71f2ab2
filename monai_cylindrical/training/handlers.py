"""What a user sees of training. These are handlers for `train#handlers`, which act in the first process only."""

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from monai_cylindrical.training.trainer import PoleTrainer, RunEvents

_FORMAT = "training {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"


class ProgressBar:
    """The share of the budget that is spent, with the latest loss and Dice."""

    def attach(self, trainer: PoleTrainer) -> None:
        trainer.add_event_handler(RunEvents.BEGUN, self._open)
        trainer.add_event_handler(RunEvents.ADVANCED, lambda: self._bar.update(trainer.progress - self._bar.n))
        trainer.add_event_handler(RunEvents.MEASURED, self._show)
        trainer.add_event_handler(RunEvents.ENDED, lambda: self._bar.close())

    def _open(self, trainer: PoleTrainer) -> None:
        self._bar = tqdm(total=1.0, initial=trainer.progress, bar_format=_FORMAT, mininterval=1, smoothing=0)
        self._shown: dict[str, str] = {}

    def _show(self, trainer: PoleTrainer) -> None:
        name, value = next(iter(trainer.figures.items()))
        self._shown[name] = f"{value:.3f}"
        self._bar.set_postfix(self._shown, refresh=False)


class TensorBoard:
    """Writes the loss, the learning rate and each class's Dice to `tensorboard/` in the run's folder."""

    def attach(self, trainer: PoleTrainer) -> None:
        trainer.add_event_handler(RunEvents.BEGUN, self._open)
        trainer.add_event_handler(RunEvents.MEASURED, self._write)
        trainer.add_event_handler(RunEvents.ENDED, lambda: self._writer.close())

    def _open(self, trainer: PoleTrainer) -> None:
        # A resumed run has lost the steps since its checkpoint, which TensorBoard then forgets.
        self._writer = SummaryWriter(str(trainer.folder.path / "tensorboard"), purge_step=trainer.steps)

    def _write(self, trainer: PoleTrainer) -> None:
        for name, value in trainer.figures.items():
            self._writer.add_scalar(name, value, trainer.steps)
