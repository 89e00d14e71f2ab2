"""The time and peak memory of a command.

On Linux a process starts with its parent's peak memory, so this module runs as a small process in between.
"""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
THREADS = 2


class Usage(NamedTuple):
    seconds: float
    peak_gb: float


def measure(command: Sequence[str | Path], threads: int) -> Usage:
    """Run it in the project's root, without a GPU. What it prints is shown only if it fails."""
    limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    with TemporaryDirectory() as folder:
        figures = Path(folder) / "usage.json"
        done = subprocess.run(
            [sys.executable, "-m", "benchmarks.usage", figures, *command],
            cwd=ROOT,
            env=os.environ | limits | {"CUDA_VISIBLE_DEVICES": ""},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout[-4000:]}")
        return Usage(*json.loads(figures.read_text()))


def main() -> None:
    figures, *command = sys.argv[1:]
    started = time.perf_counter()
    code = subprocess.run(command).returncode
    seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    Path(figures).write_text(json.dumps(Usage(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9)))
    sys.exit(code)


if __name__ == "__main__":
    main()
