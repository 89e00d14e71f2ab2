"""The scans that the benchmarks train and score on, and their Dice."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from monai_cylindrical.classes import Classes, parse_classes
from monai_cylindrical.datasets.labels import Case, read_case
from monai_cylindrical.io.write import write_label_map
from monai_cylindrical.scan import Scan, bounding_box

CLASSES = {
    "kidneys": parse_classes("left kidney, right kidney"),
    "organs": parse_classes("aorta, gallbladder, left kidney, right kidney, liver, pancreas, spleen, stomach"),
    "mr": parse_classes("left kidney, right kidney, liver, spleen"),
}
FOLDS = ["fold0", "fold1", "fold2"]
CLASSES |= dict.fromkeys(FOLDS, CLASSES["organs"])
_LABEL_FOLDERS = {"kidneys": "labels", "organs": "organs", "mr": "labels"}
LABELLED_SLICES = 3


def find_cases(data: Path, split: str, task: str = "kidneys") -> list[Case]:
    """In the order of their names. MR and the folds of the abdomen have no validation scans."""
    if task in ("mr", *FOLDS) and split == "val":
        return []
    if task in FOLDS:
        return abdomen_cases(data, lambda fold: (fold == FOLDS.index(task)) == (split == "test"))
    folder = data.resolve() / ("mr" if task == "mr" else "btcv") / split
    images = sorted((folder / "images").glob("*.nii.gz"))
    if not images:
        raise SystemExit(f"{folder / 'images'}: expected .nii.gz scans here")
    return [{"image": str(image), "label": str(folder / _LABEL_FOLDERS[task] / image.name)} for image in images]


def abdomen_cases(data: Path, wanted: Callable[[int], bool]) -> list[Case]:
    """Those of the wanted folds. Their labels hold five structures beside the eight organs."""
    folder = data.resolve() / "abdomen"
    listed = json.loads((folder / "dataset.json").read_text())["training"]
    return [
        {kind: str((folder / case[kind]).resolve()) for kind in ("image", "label")}
        for case in listed
        if wanted(case["fold"])
    ]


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
