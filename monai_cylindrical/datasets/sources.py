"""From the folders that a user names to the cases that train and validate, and their classes."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from monai_cylindrical.classes import UNLABELLED, Classes, Names, class_id, parse_classes, pick_classes
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.labels import Case
from monai_cylindrical.datasets.layouts import DataSet, Source, find_dataset
from monai_cylindrical.datasets.patients import group_patients, split_patients
from monai_cylindrical.datasets.unnamed import count_ids, neutral_name, recognise
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.file import ModelFile
from monai_cylindrical.scan import Modality
from monai_cylindrical.settings import check_range

logger = logging.getLogger(__name__)

_VAL_FRACTION = 0.2
_FEWEST_TO_SPLIT = 4  # patients; with fewer, training would miss the one that is set aside too much
_PASS_CLASSES = "pass classes, such as 'liver, spleen' for 1 and 2"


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
        resumed: Classes | None = None,
        start: ModelFile | None = None,
        default_model: Path | None = None,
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
            resumed: the classes of a run that goes on, which it keeps if nothing names the ids.
            start, default_model: the model that training starts from, or else the bundle's own. If nothing names the
                ids, those that lie where it finds a class get that name.
            val_fraction: the share of patients to set aside. By default a fifth, or none of three or fewer.
            modality: of the scans to use.
        """
        if not dataset:
            raise InputError("nothing to train on: give as dataset_dir a folder that holds images/ and labels/")
        data_sets = [find_dataset(dataset).of_modality(modality)]
        if validation is not None:
            data_sets.append(find_dataset(validation, "validation case").of_modality(modality))
        found, labelling = data_sets[0], labelling or Labelling()
        if not found.cases:
            raise InputError(f"{found.name}: nothing to train on: it sets all of its cases aside")
        given_val = data_sets[1].to_score if validation is not None else found.validation or None
        train, val = _split(found.cases, given_val, val_fraction, seed)
        named = _named_classes(data_sets, classes) or resumed
        named = named or _name_ids(found, labelling, modality, start, default_model)
        check_range("the number of classes", len(named), 1, UNLABELLED - 1)
        for each in data_sets:
            labelling = _labelling(each, named, labelling)
        return cls(train, val, named, labelling)


def _split(
    cases: list[Case], val: list[Case] | None, fraction: float | None, seed: int
) -> tuple[list[Case], list[Case]]:
    if fraction is None and val is None:
        if (count := len(group_patients(cases))) < _FEWEST_TO_SPLIT <= len(cases):
            logger.warning(
                "the %d scans seem to be of %d patient%s, too few to set one aside for validation. If there are more,"
                " give each case a 'patient' in a datalist", len(cases), count, "s" * (count > 1),
            )  # fmt: skip
        fraction = _VAL_FRACTION if count >= _FEWEST_TO_SPLIT else 0
    if fraction is None or not check_range("val_fraction", fraction, 0, 0.9):
        return cases, val or []
    if val:
        raise InputError(f"val_fraction cannot take effect, as {len(val)} cases are given to validate on: leave it out")
    train, val = split_patients(cases, fraction, seed)
    if not val:
        raise InputError("val_fraction cannot take effect, as all scans are of one patient: leave it out")
    return train, val


def _named_classes(data_sets: list[DataSet], given: Names | None) -> Classes | None:
    """The user's or the data set's."""
    described = next((each for each in data_sets if each.has_ids), None)
    if described and described.classes and given and not isinstance(given, Mapping):
        with naming(described.name):
            return pick_classes(described.classes, given)
    own = (described or data_sets[0]).classes or {}
    if not given and len(own) >= UNLABELLED:
        raise InputError(f"{data_sets[0].name}: its labels have {len(own)} different names: pick some with classes")
    return parse_classes(given or own) if given or own else None


def _name_ids(
    data_set: DataSet, labelling: Labelling, modality: Modality | None, start: ModelFile | None, default: Path | None
) -> Classes:
    if data_set.unread_names:
        raise InputError(
            f"{data_set.unread_names}: it seems to name the classes, but cannot be read as a description: put the names"
            f" under 'labels' in a dataset.json, or {_PASS_CLASSES}"
        )
    counts = count_ids(data_set.cases)
    if not (ids := counts.keys() - {labelling.extra_id or 0}):
        return {1: neutral_name(1)}  # loading says what is wrong with each label
    file, named = start or (ModelFile.read(default) if default and default.is_file() else None), {}
    if start and start.description.needs:
        raise InputError(f"{data_set.name}: it does not name its ids: {_PASS_CLASSES}")
    if file and not file.description.needs and modality in (None, file.description.modality):
        model = Model.from_file(file)
        named = recognise(
            data_set.cases, ids, model.classes, lambda scan: model.predict(scan).labels, model.modality, labelling
        )
        if start and named.items() <= model.classes.items() and len(named) >= len(model.classes) / 2:
            named = model.classes | named if ids <= named.keys() else named  # these scans may lack an organ
    # Beside known organs, an id that a single label holds is a slip of the brush, which loading refuses.
    slips = {label for label in ids if counts[label] == 1 and len(data_set.cases) > 2}
    others = ids if not named else set() if labelling.other_labels else ids - slips
    classes = parse_classes({label: neutral_name(label) for label in others} | named)
    listed = ", ".join(f"{label} is {name!r}" for label, name in classes.items())
    logger.info("nothing names the labels' ids, so %s. For other names, %s", listed, _PASS_CLASSES)
    return classes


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
