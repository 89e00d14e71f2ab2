"""Training and segmenting beside a busy process, on an otherwise idle machine: python -m benchmarks.busy --data DATA

"Fixed" keeps all of torch's threads, and "fitted" is the default.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.tasks import CLASSES, find_cases
from benchmarks.trials import print_table
from monai_cylindrical import Model, train
from monai_cylindrical.io.read import read_scan
from monai_cylindrical.runtime.threads import ThreadTuner

REPEATS = 2


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds btcv/")
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--threads", nargs="+", choices=("fixed", "fitted"), default=("fixed", "fitted"))
    options = parser.parse_args()
    cases, model, rows = find_cases(options.data, "train")[:1], Model.load(device="cpu"), []
    model.predict(scan := read_scan(cases[0]["image"]))
    for beside in (nullcontext, busy_process):
        for threads in options.threads:
            fixed = (
                nullcontext() if threads == "fitted" else patch.object(ThreadTuner, "timing", lambda *_: nullcontext())
            )
            with beside(), fixed, TemporaryDirectory() as folder:
                started = time.perf_counter()
                for _ in range(REPEATS):
                    model.predict(scan)
                segmenting, started = (time.perf_counter() - started) / REPEATS, time.perf_counter()
                trained = train(cases, folder, classes=CLASSES["kidneys"], minutes=options.seconds / 60, device="cpu")
                row = [trained.record["steps"], time.perf_counter() - started, segmenting]
            rows.append(["Idle" if beside is nullcontext else "Busy", threads, *row])
    print_table(["Machine", "Threads", "Steps", "In seconds", "Seconds to segment"], rows)


if __name__ == "__main__":
    main()
