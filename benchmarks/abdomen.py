"""Eight organs across the three folds of the abdomen: python -m benchmarks.abdomen --data DATA

It trains each fold's model unless the work folder has it, and gives each organ's Dice and volume error, how well the
flag "uncertain" picks out bad results, and what the faster arithmetic changes.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median

import numpy as np

from benchmarks.tasks import CLASSES, FOLDS, dice_by_class, find_cases
from benchmarks.trials import print_table
from benchmarks.usage import ROOT
from monai_cylindrical import Model, train
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.reports.measures import measure

_ORGANS, _OTHERS = CLASSES["organs"], {"other_labels": "background"}
_FAILED_BELOW, _POOR_BELOW, _BAD_BY = 0.2, 0.5, 0.1


@dataclass(frozen=True)
class Outcome:
    """One organ that is present in one held-out scan. `agreement` is its Dice with the result in float32."""

    name: str
    dice: float
    volume_ml: float
    true_ml: float
    flagged: bool
    agreement: float | None
    expected_dice: float | None = None


def outcomes(model: Model, data: Path, fold: str, *, float32_too: bool) -> Iterator[Outcome]:
    for case in find_cases(data, "test", fold):
        scan, truth = read_case(case, _ORGANS, **_OTHERS)
        prediction = model.predict(scan)
        dice, agreement = dice_by_class(prediction.labels, truth, _ORGANS), {}
        if float32_too:
            exact = model.predict(scan, replace(model.description.search, float32=True)).labels
            agreement = dice_by_class(prediction.labels, exact, _ORGANS)
        for each in measure(prediction, scan):
            if true_ml := np.count_nonzero(truth == each.label) * scan.voxel_ml:
                flagged = each.uncertain or each.absent
                figures = each.volume_ml, true_ml, flagged, agreement.get(each.name), each.expected_dice
                yield Outcome(each.name, dice[each.name], *figures)


def report(found: list[Outcome]) -> None:
    rows, bad, good = [], [], []
    for name in _ORGANS.values():
        own = [each for each in found if each.name == name]
        errors = [100 * (each.volume_ml / each.true_ml - 1) for each in own]
        failed = sum(each.dice < _FAILED_BELOW for each in own)
        rows.append([name, fmean(each.dice for each in own), failed, f"{fmean(errors):+.0f}", f"{median(errors):+.0f}"])
        usual = median(each.dice for each in own)
        for each in own:
            (bad if each.dice <= usual - _BAD_BY else good).append(each.flagged)
    rows.append(["all", fmean(row[1] for row in rows), sum(row[2] for row in rows), None, None])
    print_table(["Organ", "Mean Dice", f"Under {_FAILED_BELOW}", "Volume error, %: mean", "Median"], rows)
    print(f"Flagged: {sum(bad)} of {len(bad)} results {_BAD_BY} or more below their organ's median Dice,")
    print(f"and {sum(good)} of the {len(good)} others.")
    if errors := [abs(each.expected_dice - each.dice) for each in found if each.expected_dice is not None]:
        print(f"The expected Dice is off by a median of {median(errors):.3f}.")
    poor = [each.flagged for each in found if each.dice < _POOR_BELOW]
    print(f"Flagged: {sum(poor)} of {len(poor)} results under {_POOR_BELOW}.")
    if agreements := [each.agreement for each in found if each.agreement is not None]:
        print(f"Dice with float32: mean {fmean(agreements):.4f}, least {min(agreements):.4f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds abdomen/")
    parser.add_argument("--work", type=Path, default=ROOT / "runs" / "abdomen", help="for the models")
    parser.add_argument("--folds", nargs="+", choices=FOLDS, default=FOLDS)
    parser.add_argument("--minutes", type=float, help="of each fold's training (default: 10)")
    parser.add_argument("--epochs", type=int, help="in place of minutes")
    parser.add_argument("--float32", action="store_true", help="also segment in float32, and compare")
    options = parser.parse_args()
    found = []
    for fold in options.folds:
        if not (options.work / fold / "model.pt").exists():
            budget = {"minutes": options.minutes, "epochs": options.epochs}
            train(find_cases(options.data, "train", fold), options.work / fold, classes=_ORGANS, **budget, **_OTHERS)
        found += outcomes(Model.load(options.work / fold), options.data, fold, float32_too=options.float32)
    report(found)


if __name__ == "__main__":
    main()
