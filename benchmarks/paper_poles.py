"""A model's accuracy on class-balanced poles, beside the paper's: python -m benchmarks.paper_poles --data DATA"""

from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.trials import print_table, trial_parser
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.datasets.layouts import find_dataset
from monai_cylindrical.model import Model
from monai_cylindrical.paper import published
from monai_cylindrical.paper.scoring import POLES, score_model, score_poles
from monai_cylindrical.training.pole_validation import balanced_poles, pole_probabilities

ODDS = (1, 3, 10, 30, 100, 300, 1000, 3000, 10000)


def accuracies_by_odds(model: Model, folder: Path) -> dict[int, list[float]]:
    """With the organs' odds multiplied, since a model that is made for whole scans expects mostly background."""
    parts = []
    for case in find_dataset(folder).cases:
        scan, labels = read_case(case, model.classes)
        poles, truth = balanced_poles(labels, prepared := model.prepare(scan), POLES)
        parts.append((truth, pole_probabilities(model, prepared, poles)))
    truth, probabilities = map(np.concatenate, zip(*parts, strict=True))
    names = ["background", *model.classes.values()]
    return {odds: score_poles(names, truth, probabilities * [1, odds, odds]).recall for odds in ODDS}


def main() -> None:
    options = trial_parser(__doc__).parse_args()
    cases = find_dataset(options.data / "btcv" / options.split).cases
    model = Model.load(options.model, options.device)
    scores = score_model(model, cases)
    shifted = {split: accuracies_by_odds(model, options.data / "btcv" / split) for split in {"val", options.split}}
    odds = max(ODDS, key=lambda each: fmean(shifted["val"][each]))
    ours = {"Pole accuracy, %": [100 * each for each in scores.recall], "AUC, %": [100 * each for each in scores.auc]}
    ours[f"Pole accuracy at {odds} times the odds, chosen on val, %"] = [100 * x for x in shifted[options.split][odds]]
    rows = [[name, *values, fmean(values)] for name, values in ours.items()]
    rows.append(["Scan Dice", None, *scores.scan_dice, fmean(scores.scan_dice)])
    rows.append(["CLT-GoogLeNet's \"DSC\" on the paper's patients, %", *published.TABLE_1["clt-googlenet"]])
    print_table([f"{len(cases)} scans", *scores.classes, "Mean"], rows)


if __name__ == "__main__":
    main()
