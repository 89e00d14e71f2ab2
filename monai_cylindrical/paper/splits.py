"""Which patients train, validate and test."""

from collections.abc import Sequence
from dataclasses import dataclass

from monai_cylindrical.datasets.labels import Case
from monai_cylindrical.datasets.patients import split_patients
from monai_cylindrical.errors import InputError
from monai_cylindrical.settings import check_range


@dataclass(frozen=True)
class Split:
    train: list[Case]
    val: list[Case]
    test: list[Case]

    def images(self) -> dict[str, list[str]]:
        return {part: [str(case["image"]) for case in cases] for part, cases in vars(self).items()}


def make_splits(cases: Sequence[Case], folds: int = 1, seed: int = 0) -> list[Split]:
    """One fold is the paper's 7/3/10. With more, each patient is tested once, and the others are split 7/3."""
    check_range("folds", folds, 1, 100, whole=True)
    tests, untested = [], list(cases)
    for left in range(max(folds, 2), 1, -1):
        untested, test = split_patients(untested, 1 / left, seed)
        tests.append(test)
    splits = []
    for test in [*tests, untested][:folds]:
        train, val = split_patients([case for case in cases if case not in test], 0.3, seed)
        if not (test and val):
            raise InputError(f"too few patients: {folds} fold{'s' * (folds > 1)} would leave a part empty")
        splits.append(Split(train, val, test))
    return splits
