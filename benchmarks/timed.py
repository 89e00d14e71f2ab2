"""The timed work of `benchmarks.speed`, each part of which runs in a fresh process."""

import time
from pathlib import Path

import monai_cylindrical
from monai_cylindrical.classes import Classes


def segment_seconds(scan: Path, model: Path | None, output: Path, previews: bool, repeats: int) -> list[float]:
    """File to file, with the model already loaded. Each call has a new folder, or it would skip the scan."""
    loaded, segment, seconds = monai_cylindrical.Model.load(model, "cpu"), monai_cylindrical.segment, []
    for repeat in range(repeats):
        started = time.perf_counter()
        segment(scan, output / str(repeat), model=loaded, previews=previews)
        seconds.append(time.perf_counter() - started)
    return seconds


def training_pace(
    train: list[dict], val: list[dict], classes: Classes, output: Path, epochs: int
) -> tuple[float, float]:
    """The seconds that reading takes, and then the steps in a second over the later half of the run."""
    from ignite.engine import Events

    from monai_cylindrical.bundle_support.training import make_trainer

    started, ticks = time.perf_counter(), []
    trainer = make_trainer(train, output, val_dir=val, classes=classes, epochs=epochs, device="cpu")
    reading = time.perf_counter() - started
    trainer.add_event_handler(Events.ITERATION_STARTED, lambda: ticks.append(time.perf_counter()))
    trainer.run()
    later = ticks[len(ticks) // 2 :]
    return reading, (len(later) - 1) / (later[-1] - later[0])
