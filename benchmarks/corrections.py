"""Whether a correction sticks, and what it costs other patients: python -m benchmarks.corrections --data DATA

A model of the abdomen is trained without one fold, unless --model gives such a one. Each chosen scan of that fold is
corrected in turn, and the model is fine-tuned on it alone. The fold's other scans show what was lost.
"""

import argparse
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
from scipy import ndimage

from benchmarks.tasks import CLASSES, abdomen_cases, dice_by_class
from benchmarks.trials import print_table
from monai_cylindrical import Model, train
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.io.discover import scan_name
from monai_cylindrical.io.write import write_label_map

THINNEST_MM = 6


def plain_mistakes(wrong: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """What a person would correct: the wrong regions, without the thin skin along each boundary."""
    size = np.maximum(np.rint(THINNEST_MM / spacing_mm).astype(int), 2)
    return wrong & ndimage.maximum_filter(ndimage.minimum_filter(wrong, size), size + 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds abdomen/")
    parser.add_argument("--fold", type=int, default=0)
    parser.add_argument("--model", help="one that was trained without that fold")
    parser.add_argument("--scans", type=int, nargs="+", default=range(6), help="which of the fold's, from 0")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--whole", action="store_true", help="correct every wrong voxel")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if options.model:
            model = Model.load(options.model)
        else:
            others = abdomen_cases(options.data, lambda fold: fold != options.fold)
            settings = {"classes": CLASSES["organs"], "other_labels": "background", "val_fraction": 0, "epochs": 24}
            model = train(others, f"{scratch}/start", **settings)
        cases = abdomen_cases(options.data, lambda fold: fold == options.fold)
        read = [read_case(case, model.classes, other_labels="background") for case in cases]
        prepared = [model.prepare(scan) for scan, _ in read]

        def results(model: Model) -> tuple[list[np.ndarray], np.ndarray]:
            found = [model.predict(each).labels for each in prepared]
            scores = (dice_by_class(own, truth, model.classes) for own, (_, truth) in zip(found, read, strict=True))
            return found, np.array([fmean(each.values()) for each in scores])

        rows, (before, old) = [], results(model)
        for index in options.scans:
            (scan, truth), name = read[index], scan_name(cases[index]["image"])
            wrong = before[index] != truth
            wrong = wrong if options.whole else plain_mistakes(wrong, scan.spacing_mm)
            corrected, path = np.where(wrong, truth, before[index]), Path(scratch, f"{name}.nii.gz")
            write_label_map(path, corrected, scan)
            case = {"image": cases[index]["image"], "label": str(path)}
            after, new = results(train([case], f"{scratch}/{name}", start_from=model, epochs=options.epochs))
            gone, change = np.mean(after[index][wrong] == truth[wrong]), np.delete(new - old, index)
            rows.append([name, *map(float, (gone, old[index], new[index], change.mean(), change.min()))])
    print_table(["Corrected", "Error gone", "Its Dice before", "After", "Others' change", "The worst"], rows)


if __name__ == "__main__":
    main()
