"""From the folders that a user names to the cases that train and validate, and their classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monai_cylindrical.classes import Classes, parse_classes
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.labels import Case
from monai_cylindrical.datasets.layouts import DataSet, find_dataset
from monai_cylindrical.datasets.patients import split_patients
from monai_cylindrical.errors import InputError
from monai_cylindrical.geometry.poles import UNLABELLED
from monai_cylindrical.settings import check_range

Names = Mapping[Any, str] | Sequence[str] | str
Source = str | Path | Sequence[Case]


@dataclass(frozen=True)
class Sources:
    """The cases to train and to validate on, and what their labels mean."""

    train: list[Case]
    val: list[Case]
    classes: Classes
    labelling: Labelling = field(default_factory=Labelling)

    @classmethod
    def find(
        cls,
        dataset: Source | None,
        validation: Source | None = None,
        *,
        classes: Names | None = None,
        default_classes: Names | None = None,
        labelling: Labelling | None = None,
        val_fraction: float = 0.2,
        seed: int = 0,
    ) -> "Sources":
        """From folders, datalists or lists of cases. Without `validation`, patients are split off.

        Names are `classes`, or else the data set's own, or else `default_classes`.
        """
        if not dataset:
            raise InputError("nothing to train on: pass --dataset_dir with a folder that holds images/ and labels/")
        found, labelling = _dataset(dataset), labelling or Labelling()
        named_sets = [(dataset, found)]
        if validation is not None:
            named_sets.append((validation, held_out := _dataset(validation)))
            train, val = found.cases, held_out.cases
        elif found.validation:
            train, val = found.cases, found.validation
        else:
            train, val = split_patients(found.cases, check_range("val_fraction", val_fraction, 0, 0.9), seed)
        if not (names := classes or found.classes or default_classes):
            raise InputError(
                "the data set does not name its classes: pass classes, such as 'liver, spleen' for 1 and 2"
            )
        named = parse_classes(names)
        check_range("the number of classes", len(named), 1, UNLABELLED - 1)
        for source, each in named_sets:
            each.check_ids(named, source)
        if found.ignore and labelling.extra_id is None:
            labelling = Labelling(found.ignore, None, labelling.labelled_slices_only)
        return cls(train, val, named, labelling)


def _dataset(source: Source) -> DataSet:
    return find_dataset(source) if isinstance(source, str | Path) else DataSet([dict(case) for case in source])
