"""From the folders that a user names to the cases that train and validate, and their classes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from monai_cylindrical.classes import UNLABELLED, Classes, Names, class_id, parse_classes, pick_classes
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.labels import Case
from monai_cylindrical.datasets.layouts import DataSet, Source, find_dataset
from monai_cylindrical.datasets.patients import group_patients, split_patients
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.scan import Modality
from monai_cylindrical.settings import check_range

_VAL_FRACTION = 0.2
_FEWEST_TO_SPLIT = 4  # patients; with fewer, training would miss the one that is set aside too much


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
        val_fraction: float | None = None,
        modality: Modality | None = None,
        seed: int = 0,
    ) -> "Sources":
        """From folders, datalists or lists of cases.

        Args:
            validation: by default the cases that `dataset` sets aside, or else some of its patients. `[]` for none.
            classes: where the data set names its classes, those to pick; the rest is background. Otherwise, or if
                they are given by id, the names of its ids.
            default_classes: the names if neither `classes` nor the data set gives any.
            val_fraction: the share of patients to set aside. By default a fifth, or none of three or fewer.
            modality: what the scans must be, if a description says what they are.
        """
        if not dataset:
            raise InputError("nothing to train on: pass --dataset_dir with a folder that holds images/ and labels/")
        data_sets = [find_dataset(source) for source in (dataset, validation) if source is not None]
        found = data_sets[0]
        if not found.cases:
            raise InputError(f"{found.name}: nothing to train on: it sets all of its cases aside")
        for each in data_sets:
            each.check_modality(modality)
        given_val = data_sets[1].to_score if validation is not None else found.validation or None
        train, val = _split(found.cases, given_val, val_fraction, seed)
        named = _classes(data_sets, classes, default_classes)
        check_range("the number of classes", len(named), 1, UNLABELLED - 1)
        labelling = labelling or Labelling()
        for each in data_sets:
            labelling = _labelling(each, named, labelling)
        return cls(train, val, named, labelling)


def _split(
    cases: list[Case], val: list[Case] | None, fraction: float | None, seed: int
) -> tuple[list[Case], list[Case]]:
    if fraction is None:
        if val is not None or len(group_patients(cases)) < _FEWEST_TO_SPLIT:
            return cases, val or []
        return split_patients(cases, _VAL_FRACTION, seed)
    check_range("val_fraction", fraction, 0, 0.9)
    if not fraction:
        return cases, val or []
    if val:
        raise InputError(f"val_fraction cannot take effect, as {len(val)} cases are given to validate on: leave it out")
    train, val = split_patients(cases, fraction, seed)
    if not val:
        raise InputError("val_fraction cannot take effect, as all scans are of one patient: leave it out")
    return train, val


def _classes(data_sets: list[DataSet], given: Names | None, default: Names | None) -> Classes:
    described = next((each for each in data_sets if each.has_ids), None)
    if described and described.classes:
        if given and not isinstance(given, Mapping):
            with naming(described.name):
                return pick_classes(described.classes, given)
        return parse_classes(given or described.classes)
    if not given and (unread := data_sets[0].unread_names):
        raise InputError(
            f"{unread}: it seems to name the classes, but cannot be read as a description: put the names under 'labels'"
            " in a dataset.json, or pass classes, such as 'liver, spleen' for 1 and 2"
        )
    if not given and len(found := data_sets[0].classes or {}) >= UNLABELLED:
        raise InputError(f"{data_sets[0].name}: its labels have {len(found)} different names: pick some with classes")
    if not (names := given or data_sets[0].classes or default):
        raise InputError("the data set does not name its classes: pass classes, such as 'liver, spleen' for 1 and 2")
    return parse_classes(names)


def _labelling(data_set: DataSet, classes: Classes, labelling: Labelling) -> Labelling:
    """The user's, with what the data set adds: its id for unlabelled voxels, and its classes that were not picked."""
    own = data_set.classes or {}
    if data_set.has_ids:
        for label, name in classes.items():  # label maps are read by id, which would name the wrong organ
            if (own_id := class_id(name, own)) not in (None, label):
                raise InputError(f"{data_set.name}: {name!r} has id {own_id} there, but {label} in classes")
        if labelling.extra_id in own:
            raise InputError(f"{data_set.name}: the id {labelling.extra_id} is {own[labelling.extra_id]!r} there")
    if data_set.ignore:
        if labelling.extra_id not in (None, data_set.ignore):
            raise InputError(
                f"{data_set.name}: its unlabelled voxels have id {data_set.ignore}, not {labelling.extra_id}"
            )
        labelling = labelling if labelling.extra_id else replace(labelling, ignore=data_set.ignore)
    leaves_some_out = set(own) - set(classes) if data_set.has_ids else len(own) > len(classes)
    return replace(labelling, other_labels="background") if leaves_some_out else labelling
