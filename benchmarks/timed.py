"""The timed work of `benchmarks.speed`, each part of which runs in a fresh process."""

import time
from pathlib import Path

import monai_cylindrical


def segment_seconds(scan: Path, model: Path | None, output: Path, previews: bool, repeats: int) -> list[float]:
    """File to file, with the model already loaded. Each call has a new folder, or it would skip the scan."""
    loaded, segment, seconds = monai_cylindrical.Model.load(model, "cpu"), monai_cylindrical.segment, []
    for repeat in range(repeats):
        started = time.perf_counter()
        segment(scan, output / str(repeat), model=loaded, previews=previews)
        seconds.append(time.perf_counter() - started)
    return seconds
