"""The time of each writer, and memory over a long batch: python -m benchmarks.writers --data DATA

No model runs: a scan's reference labels stand in for its prediction.
"""

import argparse
import resource
import shutil
import sys
import tempfile
import timeit
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from scipy import ndimage

from monai_cylindrical import segment
from monai_cylindrical.batch.outputs import writers_by_kind
from monai_cylindrical.batch.records import scan_digest
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.io.read import read_scan
from monai_cylindrical.phantom import CLASSES
from monai_cylindrical.reports.measures import measure
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prediction import Prediction, Region


def prediction_of(labels: np.ndarray) -> Prediction:
    boxes = enumerate(ndimage.find_objects(labels), start=1)
    regions = {i: Region(box, ndimage.gaussian_filter((labels[box] == i).astype(np.float32), 1)) for i, box in boxes}
    return Prediction(labels, CLASSES, regions)


class Replay:
    """Gives every scan a fresh copy of one prediction, and notes the peak memory so far."""

    classes, digest, modality = CLASSES, "replay", "CT"

    def __init__(self, prediction: Prediction) -> None:
        self.prediction = prediction
        self.peaks_mb: list[float] = []

    def predict(self, scan: Scan) -> Prediction:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        self.peaks_mb.append(peak / (2**20 if sys.platform == "darwin" else 2**10))
        return replace(self.prediction, labels=self.prediction.labels.copy(order="K"))


def with_dicom_source(scan: Scan, folder: Path) -> Scan:
    """The scan with the header that it would have as DICOM."""
    folder.mkdir()
    lps_from_ijk = (np.diag([-1, -1, 1, 1]) @ scan.ras_from_ijk)[:3].round(4)
    image = pydicom.Dataset()
    image.SOPClassUID, image.Modality = pydicom.uid.CTImageStorage, "CT"
    image.StudyInstanceUID, image.SeriesInstanceUID, image.FrameOfReferenceUID = "2.25.1", "2.25.2", "2.25.3"
    image.Columns, image.Rows, length = scan.voxels.shape
    image.PixelSpacing = scan.spacing_mm[[1, 0]].round(4).tolist()
    image.ImageOrientationPatient = (lps_from_ijk[:, :3] / scan.spacing_mm).T[:2].round(3).ravel().tolist()
    image.BitsAllocated, image.BitsStored, image.PixelRepresentation = 8, 8, 0
    image.add_new("PixelData", "OB", bytes(image.Columns * image.Rows))
    for k in range(length):
        image.SOPInstanceUID = f"2.25.4.{k}"
        image.ImagePositionPatient = (lps_from_ijk @ (0, 0, k, 1)).round(4).tolist()
        image.save_as(folder / f"{k}.dcm", implicit_vr=True)
    return replace(scan, header=read_scan(folder, None).header)


def time_writers(scan: Scan, labels: np.ndarray, folder: Path) -> dict[str, float]:
    """Milliseconds, the best of three."""
    prediction = prediction_of(labels)
    steps: dict[str, list[Any]] = {"measures": [partial(measure, prediction, scan)]}
    for kind, writers in writers_by_kind("x", prediction, with_dicom_source(scan, folder)).items():
        steps[kind] = [partial(write, folder / name) for name, write in writers.items()]
    return {kind: 1000 * sum(min(timeit.repeat(s, number=1, repeat=3)) for s in each) for kind, each in steps.items()}


def time_batch(image: Path, labels: np.ndarray, folder: Path, count: int) -> None:
    folder.mkdir()
    for index in range(count):
        shutil.copyfile(image, folder / f"{index}.nii.gz")
    model: Any = Replay(prediction_of(labels))
    run = partial(segment, folder, folder / "out", model=model)
    steps: dict[str, Any] = {"Reading alone": partial(read_scan, image), "Its checksum": partial(scan_digest, image)}
    for title, step in steps.items():
        print(f"{title}: {1000 * min(timeit.repeat(step, number=1, repeat=3)):.0f} ms")
    for title in ("A batch without the model", "Its rerun"):
        print(f"{title}: {1000 * timeit.timeit(run, number=1) / count:.0f} ms a scan")
    marks = sorted({min(5, count), max(1, count // 2), count})
    print("Peak memory:", ", ".join(f"{model.peaks_mb[mark - 1]:.0f} MB by scan {mark}" for mark in marks), "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds btcv/")
    parser.add_argument("--scans", type=int, default=100, help="the length of the batch")
    options = parser.parse_args()
    case = find_dataset(options.data / "btcv" / "test").cases[0]
    scan, labels = read_case(case, CLASSES)
    with tempfile.TemporaryDirectory() as folder:
        time_batch(Path(case["image"]), labels, Path(folder, "batch"), options.scans)
        times = {}
        for repeats in (1, round(1000 / labels.shape[2])):
            voxels, finer_labels = (volume.T.repeat(repeats, axis=0).T for volume in (scan.voxels, labels))
            finer = replace(scan, voxels=voxels, ras_from_ijk=scan.ras_from_ijk @ np.diag([1, 1, 1 / repeats, 1]))
            times[" x ".join(map(str, voxels.shape))] = time_writers(finer, finer_labels, Path(folder, str(repeats)))
    print(f"| Milliseconds | {' | '.join(times)} |\n|---|---|---|")
    for kind in next(iter(times.values())):
        print(f"| {kind} | {' | '.join(f'{each[kind]:.0f}' for each in times.values())} |")


if __name__ == "__main__":
    main()
