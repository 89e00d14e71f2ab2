"""Whether each of the paper's networks can learn at all: python -m benchmarks.paper_fit --data DATA

Each is trained at its reduced size on the first training scan alone, and scored on that same scan.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

from benchmarks.tasks import CLASSES, find_cases
from benchmarks.trials import print_table
from monai_cylindrical.bundle_support.training import train
from monai_cylindrical.datasets.labels import Case, read_case
from monai_cylindrical.paper.experiments import find_experiment
from monai_cylindrical.paper.scoring import dice_on_organ_slices

EPOCHS = {"clt-alexnet": 20, "clt-googlenet": 20, "fcn-alexnet": 6, "fcn-googlenet": 6, "fcn-vgg19": 6}


def fit(name: str, case: Case, device: str | None) -> list[object]:
    experiment, classes = find_experiment(name), CLASSES["kidneys"]
    options = {"val_dir": [], "classes": classes, "epochs": EPOCHS[name], "device": device}
    with tempfile.TemporaryDirectory() as folder:
        model = train([case], folder, config=experiment.config(reduced=True), **options)
    scan, labels = read_case(case, classes)
    dice = dice_on_organ_slices(model, model.prepare(scan), labels)
    return [experiment.title, model.record["steps"], fmean(dice.values())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds btcv/")
    parser.add_argument("--only", nargs="+", choices=EPOCHS, default=list(EPOCHS))
    parser.add_argument("--device")
    options = parser.parse_args()
    case = find_cases(options.data, "train")[0]
    rows = [fit(name, case, options.device) for name in options.only]
    print_table(["Network", "Steps", "Dice on the kidney slices"], rows)


if __name__ == "__main__":
    main()
