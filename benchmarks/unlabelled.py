"""Two labelled scans with and without the other ten of their fold: python -m benchmarks.unlabelled --data DATA"""

import argparse
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.abdomen import outcomes
from benchmarks.tasks import CLASSES, FOLDS, find_cases
from monai_cylindrical import train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds abdomen/")
    parser.add_argument("--fold", choices=FOLDS, default=FOLDS[0])
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--runs", nargs="+", choices=("alone", "with"), default=("alone", "with"))
    options = parser.parse_args()
    cases = find_cases(options.data, "train", options.fold)
    shared = {"classes": CLASSES["organs"], "other_labels": "background", "minutes": options.minutes}
    for run in options.runs:
        with TemporaryDirectory() as folder:
            others = [case["image"] for case in cases[2:]] if run == "with" else None
            model = train(cases[:2], folder, unlabelled_dir=others, **shared)
        dice = fmean(each.dice for each in outcomes(model, options.data, options.fold, float32_too=False))
        print(f"{run}: mean Dice {dice:.3f} on the held-out patients, after {model.record['steps']} steps")


if __name__ == "__main__":
    main()
