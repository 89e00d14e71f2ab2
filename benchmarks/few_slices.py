"""Three slices in each of three scans, against their whole labels: python -m benchmarks.few_slices --data DATA

One organ is learnt at a time, from the slices at 20, 50 and 80 % of its height. No option says that they are slices.
"""

import argparse
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.tasks import CLASSES, abdomen_cases, dice_by_class
from benchmarks.trials import print_table
from monai_cylindrical import train
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.io.write import write_label_map

ORGANS = {label: name for label, name in CLASSES["organs"].items() if label in (3, 5, 6, 7, 8)}
WAYS = {"whole": None, "slices": None, "unfilled": {"fill_in": False}}  # with their recipes


def three_slices(organ: np.ndarray) -> np.ndarray:
    held = np.flatnonzero(organ.any(axis=(0, 1)))
    chosen = np.rint(held[0] + np.array([0.2, 0.5, 0.8]) * np.ptp(held))
    return organ * np.isin(range(organ.shape[2]), chosen)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds abdomen/")
    parser.add_argument("--painted", type=int, nargs="+", default=[5, 24, 26], help="the scans' numbers")
    parser.add_argument("--others", type=int, nargs="+", default=[6, 10, 21, 27, 33, 37])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=["whole", "slices"])
    parser.add_argument("--epochs", type=int, default=4)
    options = parser.parse_args()
    cases = {int(Path(case["label"]).name[5:9]): case for case in abdomen_cases(options.data, lambda fold: True)}
    read = {n: read_case(cases[n], ORGANS, other_labels="background") for n in options.painted + options.others}
    rows = []
    for way in options.ways:
        scores = []
        for label, name in ORGANS.items():
            truths = {number: (labels == label).view(np.uint8) for number, (_, labels) in read.items()}
            with TemporaryDirectory() as scratch:
                data = [{"image": cases[n]["image"], "label": f"{scratch}/{n}.nii.gz"} for n in options.painted]
                for n, case in zip(options.painted, data, strict=True):
                    write_label_map(case["label"], truths[n] if way == "whole" else three_slices(truths[n]), read[n][0])
                model = train(data, f"{scratch}/run", classes=name, epochs=options.epochs, recipe=WAYS[way])
            dice = {n: dice_by_class(model.predict(read[n][0]).labels, truths[n], {1: name})[name] for n in read}
            scores.append([fmean(dice[n] for n in part) for part in (options.others, options.painted)])
        rows.append([way, *(f"{others:.3f} ({own:.3f})" for others, own in (*scores, np.mean(scores, axis=0)))])
    print_table(["Other patients (the painted scans)", *ORGANS.values(), "Mean"], rows)


if __name__ == "__main__":
    main()
