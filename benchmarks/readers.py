"""Time each reader on a small and a large phantom, with the share that the checks take.

    python benchmarks/readers.py [--slices 100] [--repeats 3]

Files are in the page cache and imports are not counted. "Checks" are those of geometry and values; checksums are
verified while inflating, and so count as reading. "ITK" is SimpleITK reading the same file with no checks.
"""

import argparse
import cProfile
import pstats
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK

from monai_cylindrical.io.read import read_scan
from monai_cylindrical.phantom import abdomen

FORMATS = ("nii.gz", "nii", "nrrd", "mha", "dicom", "dicom-jpeg", "dicom-jpeg2000")
CHECKS = {"_checked", "_transform", "_check_one_series", "_stack"}


def write(image: SimpleITK.Image, folder: Path, kind: str) -> Path:
    path = folder / f"scan.{kind}"
    if not kind.startswith("dicom"):
        SimpleITK.WriteImage(image, str(path), useCompression=kind != "nii", compressionLevel=1)
        return path
    path.mkdir()
    writer = SimpleITK.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    if codec := kind.partition("-")[2]:
        writer.UseCompressionOn()
        writer.SetCompressor(codec.upper())
    for k in range(image.GetDepth()):
        one = image[:, :, k]
        position = "\\".join(f"{mm:.4f}" for mm in image.TransformIndexToPhysicalPoint((0, 0, k)))
        tags = {"0008|0060": "CT", "0020|000d": "1.2", "0020|000e": "1.2.3", "0020|0037": "1\\0\\0\\0\\1\\0"}
        for tag, value in (tags | {"0020|0032": position}).items():
            one.SetMetaData(tag, value)
        writer.SetFileName(str(path / f"{k:04}.dcm"))
        writer.Execute(one)
    return path


def read_with_itk(path: Path) -> np.ndarray:
    files = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else str(path)
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(files))


def best_seconds(call: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def seconds_in_checks(path: Path) -> float:
    """An upper bound, since profiling slows them."""
    with cProfile.Profile() as profile:
        read_scan(path)
    rows = pstats.Stats(profile).stats.items()
    return sum(row[3] for (file, _, name), row in rows if name in CHECKS and "monai_cylindrical" in file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slices", type=int, default=100, help="of the large scan")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| Scan | Format | Reading, ms | Checks, ms | Checks, share | ITK, ms |\n|---|---|---|---|---|---|")
    for shape in ((128, 128, 40), (512, 512, options.slices)):
        spacing_mm = (384 / shape[0], 384 / shape[1], 250 / shape[2])
        scan, _ = abdomen(shape=shape, spacing_mm=spacing_mm)
        image = SimpleITK.GetImageFromArray(scan.voxels.T)
        image.SetSpacing(spacing_mm)
        for kind in FORMATS:
            with TemporaryDirectory() as folder:
                path = write(image, Path(folder), kind)
                np.testing.assert_array_equal(read_scan(path).hounsfield(np.s_[..., ::9]), scan.voxels[..., ::9])
                ours, itk = (best_seconds(partial(read, path), options.repeats) for read in (read_scan, read_with_itk))
                checks = seconds_in_checks(path)
            size = " x ".join(map(str, shape))
            print(
                f"| {size} | {kind} | {ours * 1e3:.1f} | {checks * 1e3:.1f} | {checks / ours:.0%} | {itk * 1e3:.1f} |"
            )


if __name__ == "__main__":
    main()
