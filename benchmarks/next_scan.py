"""Dice against the number of labelled slices, when the app chooses them and when chance does.

    python -m benchmarks.next_scan --data DATA [--organs spleen liver] [--seed 0]

For each organ, every method starts from the same three slices of one scan of btcv/train. Each round adds three slices
of another of those scans, and trains a new model for the same number of steps. Models are scored on the split.
Scans are halved in plane, to about the model's own spacing, which saves time.
"""

import argparse
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory, mkdtemp

import nibabel as nib
import numpy as np

from benchmarks.tasks import CLASSES, dice_by_class, few_slices, find_cases
from benchmarks.trials import print_table
from monai_cylindrical.batch.segmenter import Segmenter
from monai_cylindrical.classes import class_id
from monai_cylindrical.corrections.doubt import suggest_slices
from monai_cylindrical.datasets.labels import read_case
from monai_cylindrical.scan import Scan
from monai_cylindrical.serving.project import open_project
from monai_cylindrical.serving.training import Options

SLICES_A_ROUND = 3
# After which rounds each method is scored. Doubt needs a model after every round anyway.
ROUNDS = {"Doubt": (2, 3, 4), "Random slices": (2, 4), "Random slices through the organ": (2, 4)}
Chosen = dict[int, list[int]]  # slices by the number of their scan


@dataclass(frozen=True)
class Patient:
    path: Path
    scan: Scan
    organs: np.ndarray


def patients(data: Path, split: str, folder: Path) -> Iterator[Patient]:
    for case in find_cases(data, split, "organs"):
        scan, organs = read_case(case, CLASSES["organs"])
        halved = Scan(scan.hounsfield(np.s_[::2, ::2]), scan.ras_from_ijk @ np.diag([2, 2, 1, 1]))
        path = folder / Path(case["image"]).stem
        nib.save(nib.Nifti1Image(halved.voxels, halved.ras_from_ijk), path)
        yield Patient(path, halved, organs[::2, ::2])


@dataclass(frozen=True)
class Experiment:
    organ: str
    pool: list[Patient]
    scored: list[Patient]
    epochs: int
    folder: Path

    def truth(self, patient: Patient) -> np.ndarray:
        return (patient.organs == class_id(self.organ, CLASSES["organs"])).astype(np.uint8)

    def train(self, chosen: Chosen) -> Segmenter:
        """As the app does. A slice without the organ is painted as background, and counts as much as any."""
        paths = [self.pool[number].path for number in chosen]
        with open_project(paths, mkdtemp(dir=self.folder), classes=self.organ) as project:
            for number, slices in chosen.items():
                label, truth = project.label(self.pool[number].path.stem), self.truth(self.pool[number])
                for k in slices:
                    box = np.s_[0 : len(truth), 0 : truth.shape[1], k : k + 1]
                    label.paint(box, truth[box], painted=[(1, 2, k)])
            project.training.start(Options(max_epochs=self.epochs, val_split=0))
            if not (status := project.training.wait())["served"]:
                raise RuntimeError(status["summary"])
            return project.predictions.model()

    def dice(self, model: Segmenter) -> float:
        results = ((model.predict(patient.scan).labels, self.truth(patient)) for patient in self.scored)
        return fmean(dice_by_class(found, truth, {1: self.organ})[self.organ] for found, truth in results)

    def curves(self, chance: random.Random, methods: list[str]) -> Iterator[tuple[str, int, float]]:
        """Each method, a number of slices, and the Dice from them."""
        first, *others = chance.sample(range(len(self.pool)), len(self.pool))
        painted = few_slices(self.pool[first].scan, self.truth(self.pool[first]))
        start = {first: np.flatnonzero(painted.any(axis=(0, 1))).tolist()}
        first_dice = self.dice(first_model := self.train(start))
        for method in methods:
            chosen, model = dict(start), first_model
            yield method, SLICES_A_ROUND, first_dice
            for turn, number in enumerate(others[: max(ROUNDS[method]) - 1], start=2):
                if method == "Doubt":
                    chosen |= self.most_doubtful(model, [each for each in others if each not in chosen])
                else:
                    held = self.truth(self.pool[number]).any(axis=(0, 1)) | (method == "Random slices")
                    chosen[number] = chance.sample(np.flatnonzero(held).tolist(), SLICES_A_ROUND)
                if turn in ROUNDS[method]:
                    yield method, turn * SLICES_A_ROUND, self.dice(model := self.train(chosen))

    def most_doubtful(self, model: Segmenter, numbers: list[int]) -> Chosen:
        scans = {number: self.pool[number].scan for number in numbers}
        found = {number: suggest_slices(model.predict(scan), scan, SLICES_A_ROUND) for number, scan in scans.items()}
        worst = max(found, key=lambda number: found[number].doubt)
        return {worst: found[worst].slices}


def main(data: Path, split: str, organs: list[str], methods: list[str], epochs: int, seed: int) -> None:
    dice: dict[str, dict[int, list[float]]] = {method: {} for method in methods}
    with TemporaryDirectory() as scratch:
        pool, scored = (list(patients(data, each, Path(scratch))) for each in ("train", split))
        for organ in organs:
            experiment = Experiment(organ, pool, scored, epochs, Path(scratch))
            for method, slices, found in experiment.curves(random.Random(f"{organ} {seed}"), methods):
                print(f"{organ}, {method}, {slices} slices: {found:.3f}", flush=True)
                dice[method].setdefault(slices, []).append(found)
    counts = sorted({count for by_count in dice.values() for count in by_count})
    rows = [[name, *(fmean(own[n]) if n in own else None for n in counts)] for name, own in dice.items()]
    print_table(["Slices", *map(str, counts)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds btcv/")
    parser.add_argument("--split", default="test", choices=("val", "test"), help="make choices on val only")
    parser.add_argument("--organs", nargs="+", default=["spleen", "liver", "left kidney", "stomach"])
    parser.add_argument("--methods", nargs="+", default=list(ROUNDS), choices=ROUNDS)
    parser.add_argument("--epochs", type=int, default=5, help="of 100 steps (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
