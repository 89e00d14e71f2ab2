"""The time and memory of segmenting: python -m benchmarks.speed --data DATA"""

import gzip
import sys
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import IO

import nibabel as nib
import numpy as np
from isal import igzip

from benchmarks.fresh import in_fresh_process
from benchmarks.tasks import CLASSES, find_cases
from benchmarks.timed import segment_seconds
from benchmarks.trials import print_table, trial_parser
from benchmarks.usage import THREADS, measure
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.model_file.shipped import model_path
from monai_cylindrical.scan import Scan, bounding_box

_USUAL_SLICES, _LONG_SLICES = 100, 1000
Row = list[object]


def save_slices(path: Path, scan: Scan, positions: np.ndarray) -> Path:
    """As int16, interpolated at evenly spaced positions along the third axis.

    Values at the ends of a clipped scan's range get noise beyond them, or it would compress far better than a real one.
    """
    random, voxels = np.random.default_rng(0), np.empty((*scan.voxels.shape[:2], len(positions)), np.int16, order="F")
    lowest, highest = np.sort(np.array([scan.voxels.min(), scan.voxels.max()], float) * scan.slope + scan.intercept)
    for k, position in enumerate(positions):
        below, above = (scan.hounsfield(np.s_[:, :, int(near(position))]) for near in (np.floor, np.ceil))
        plane = below + (above - below) * np.float32(position % 1)
        beyond = (plane > highest - 0.5).astype(np.int16) - (plane < lowest + 0.5)
        voxels[:, :, k] = np.rint(plane) + beyond * random.integers(32, size=plane.shape, dtype=np.int16)
    scan_from_new = nib.affines.from_matvec(np.diag([1, 1, positions[1] - positions[0]]), [0, 0, positions[0]])
    nib.save(nib.Nifti1Image(voxels, scan.ras_from_ijk @ scan_from_new), path)
    return path


def usual_scan_rows(scan: Path, model: Path | None, folder: Path, threads: int, repeats: int) -> Iterator[Row]:
    size = _size(scan)
    for previews, name in ((False, "without a preview"), (True, "with a preview")):
        arguments = scan, model, folder / name, previews, 1 + repeats
        seconds, _ = in_fresh_process(segment_seconds, *arguments, threads=threads)
        yield [f"{size}, process started, {name}", median(seconds[1:]), "1", None, None]

    call = "import sys, monai_cylindrical as m; m.segment(sys.argv[1], sys.argv[2], model=sys.argv[3] or None)"
    bundle = ["-m", "monai.bundle", "run", "inference", "--config_file", "bundle/configs/inference.yaml"]
    commands: dict[str, Callable[[Path], list]] = {
        "command line": lambda out: _command_line(scan, model, out),
        "Python": lambda out: ["-c", call, scan, out, model or ""],
        "bundle": lambda out: [*bundle, "--dataset_dir", scan, "--output_dir", out, *_option("--checkpoint", model)],
    }
    for name, command in commands.items():
        runs = [measure([sys.executable, *command(folder / f"{name}{n}")], threads) for n in range(repeats)]
        seconds, peak_gb = median(run.seconds for run in runs), max(run.peak_gb for run in runs)
        yield [f"{size}, whole process, {name}", seconds, "3.5" if name == "command line" else None, peak_gb, "0.8"]


def long_scan_rows(scan: Path, model: Path | None, folder: Path, threads: int) -> Iterator[Row]:
    size = _size(scan)
    zlib_seconds, isal_seconds = (_decompression_seconds(scan, library.open) for library in (gzip, igzip))
    yield [f"{size}, only decompressing, zlib", zlib_seconds, None, None, None]
    yield [f"{size}, only decompressing, ISA-L as we do", isal_seconds, None, None, None]
    target = f"{1.5 * zlib_seconds + 2:.1f} by zlib, {1.5 * isal_seconds + 2:.1f} by ISA-L"
    seconds, _ = in_fresh_process(segment_seconds, scan, model, folder / "started", True, 1, threads=threads)
    yield [f"{size}, process started, with a preview", seconds[0], target, None, None]
    usage = measure([sys.executable, *_command_line(scan, model, folder / "whole")], threads)
    yield [f"{size}, whole process, command line", usage.seconds, None, usage.peak_gb, "2"]


def _command_line(scan: Path, model: Path | None, output: Path) -> list:
    return ["-m", "monai_cylindrical", "segment", scan, "-o", output, *_option("--model", model)]


def _option(name: str, value: Path | None) -> list:
    return [name, value] if value else []


def _size(scan: Path) -> str:
    return " x ".join(map(str, nib.load(scan).shape))


def _decompression_seconds(path: Path, opened: Callable[[Path], IO[bytes]]) -> float:
    with opened(path) as stream:
        return timeit.timeit(lambda: sum(map(len, iter(lambda: stream.read(2**20), b""))), number=1)


def main() -> None:
    parser = trial_parser(__doc__)
    parser.add_argument("--threads", type=int, default=THREADS)
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    parser.add_argument("--long-slices", type=int, default=_LONG_SLICES, help="of the long scan; 0 leaves it out")
    options = parser.parse_args()
    if options.device not in (None, "cpu"):
        parser.error("these targets are for the CPU")
    model, threads = options.model and model_path(options.model).resolve(), options.threads
    with TemporaryDirectory() as name:
        folder = Path(name)
        scan, labels = read_case(find_cases(options.data, options.split)[0], CLASSES["kidneys"])
        kidneys, last = bounding_box(labels)[2], labels.shape[2] - 1
        span = min(_USUAL_SLICES - 1, last)
        first = np.clip((kidneys.start + kidneys.stop - span) // 2, 0, last - span)
        usual = save_slices(folder / "usual.nii.gz", scan, np.linspace(first, first + span, _USUAL_SLICES))
        rows = list(usual_scan_rows(usual, model, folder, threads, options.repeats))
        if options.long_slices:
            long = save_slices(folder / "long.nii.gz", scan, np.linspace(0, last, options.long_slices))
            rows += long_scan_rows(long, model, folder, threads)
    print_table(["Scan", "Seconds", "At most", "Peak memory, GB", "At most"], rows)


if __name__ == "__main__":
    main()
