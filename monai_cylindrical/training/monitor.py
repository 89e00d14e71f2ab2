"""What a user sees of training: a progress bar and TensorBoard."""

from collections.abc import Mapping
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

_FORMAT = "training {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"


class Monitor:
    """`first_step` is not 0 in a resumed run, whose lost steps TensorBoard then forgets."""

    def __init__(self, folder: Path, progress: float, first_step: int) -> None:
        self._bar = tqdm(total=1.0, initial=progress, bar_format=_FORMAT, mininterval=1, smoothing=0)
        self._writer = SummaryWriter(str(folder / "tensorboard"), purge_step=first_step)
        self._shown: dict[str, str] = {}

    def advance(self, progress: float) -> None:
        self._bar.update(progress - self._bar.n)

    def log(self, step: int, values: Mapping[str, float], *, show: str) -> None:
        """All values go to TensorBoard, and the one named `show` to the bar."""
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)
        self._shown[show] = f"{values[show]:.3f}"
        self._bar.set_postfix(self._shown, refresh=False)

    def close(self) -> None:
        self._bar.close()
        self._writer.close()
