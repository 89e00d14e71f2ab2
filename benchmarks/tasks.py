"""The scans that the benchmarks train and score on, and their Dice."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from monai_cylindrical.classes import Classes, parse_classes
from monai_cylindrical.datasets.labels import Case, read_case
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.scan import Scan, bounding_box

CLASSES = {
    "kidneys": parse_classes("left kidney, right kidney"),
    "organs": parse_classes("aorta, gallbladder, left kidney, right kidney, liver, pancreas, spleen, stomach"),
}
_LABEL_FOLDERS = {"kidneys": "labels", "organs": "organs"}
LABELLED_SLICES = 3


def find_cases(data: Path, split: str, task: str = "kidneys") -> list[Case]:
    """In the order of their names."""
    folder = data.resolve() / "btcv" / split
    images = sorted((folder / "images").glob("*.nii.gz"))
    if not images:
        raise SystemExit(f"{folder / 'images'}: expected .nii.gz scans here")
    return [{"image": str(image), "label": str(folder / _LABEL_FOLDERS[task] / image.name)} for image in images]


def few_slices(scan: Scan, labels: np.ndarray) -> np.ndarray:
    """Only the middle axial slice of each equal part of the stretch that holds labels."""
    axis = int(np.abs(scan.ras_from_ijk[2, :3] / scan.spacing_mm).argmax())
    planes, kept = np.moveaxis(labels, axis, 0), np.zeros_like(labels)
    held = np.flatnonzero(planes.any(axis=(1, 2)))
    chosen = held[((np.arange(LABELLED_SLICES) + 0.5) * len(held) / LABELLED_SLICES).astype(int)]
    np.moveaxis(kept, axis, 0)[chosen] = planes[chosen]
    return kept


def with_few_slices(cases: Sequence[Case], classes: Classes, folder: Path) -> list[Case]:
    """The same scans, with label maps of `few_slices` that are written to `folder`."""
    sparse = [{"image": case["image"], "label": str(folder / Path(case["image"]).name)} for case in cases]
    for case, target in zip(cases, sparse, strict=True):
        scan, labels = read_case(case, classes)
        write_label_map(target["label"], few_slices(scan, labels), scan)
    return sparse


def dice_by_class(found: np.ndarray, truth: np.ndarray, classes: Classes) -> dict[str, float]:
    """By name, for the classes that either label map holds."""
    if (box := bounding_box(found | truth)) is None:
        return {}
    dice = {}
    for label, name in classes.items():
        one, other = found[box] == label, truth[box] == label
        if total := np.count_nonzero(one) + np.count_nonzero(other):
            dice[name] = float(2 * np.count_nonzero(one & other) / total)
    return dice
