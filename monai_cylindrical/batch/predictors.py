"""What `evaluate` scores, a model or a folder of label maps, and how its classes match the data set's."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from monai_cylindrical.batch.edited_maps import ANY_ID
from monai_cylindrical.batch.label_folders import classes_named_in, labels_by_scan
from monai_cylindrical.batch.segmenter import Segmenter, with_only
from monai_cylindrical.classes import Classes, class_id, parse_classes, pick_classes
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.labels import Case, case_name, names_in, read_labels, renumber
from monai_cylindrical.datasets.layouts import DataSet
from monai_cylindrical.errors import InputError, naming
from monai_cylindrical.scan import Modality, Scan

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Match:
    """The classes that are scored, and how to find them in a data set's labels.

    Attributes:
        scored: under the ids of what is scored. Empty if nothing names any: each id that occurs is then a class.
        in_labels: the classes with which the labels are read, under the data set's ids.
    """

    scored: Classes
    in_labels: Classes
    labelling: Labelling

    @classmethod
    def by_name(cls, scored: Classes, data_set: DataSet, labelling: Labelling) -> "Match":
        own = data_set.classes or {}
        ids = {name: class_id(name, own) for name in scored.values()}
        if unmatched := [repr(name) for name, label in ids.items() if label is None]:
            raise InputError(
                f"{data_set.name}: it has no class named {', '.join(unmatched)}; it has {', '.join(own.values())}."
                " To score only those that both have, name them with --classes"
            )
        # Each class of a label map is read, so that an id without a name is noticed. Masks are read only if scored.
        in_labels = own if data_set.has_ids else parse_classes([own[label] for label in own if label in ids.values()])
        return cls(scored, in_labels, labelling)

    def reference(self, labels: np.ndarray) -> np.ndarray:
        """A label of the data set under the ids of what is scored."""
        ids = {class_id(name, self.in_labels) or 0: label for label, name in (self.scored or self.in_labels).items()}
        return renumber(labels, ids)


class Predictor(Protocol):
    match: Match
    modality: Modality | None
    origin: dict[str, str]  # for `metrics.json`
    unnamed: str | None  # the data set or folder whose ids nothing names, if they are taken to be the other's

    def labels(self, case: Case, scan: Scan) -> np.ndarray:
        """Its label map of a scan, under the ids of `match.scored`."""


class ModelPredictor:
    """A model's own predictions."""

    def __init__(
        self, model: Segmenter, data_set: DataSet, classes: Sequence[str] | str | None, labelling: Labelling
    ) -> None:
        self.model = with_only(model, classes)
        self.modality: Modality | None = model.modality
        self.origin = {"model": self.model.digest}
        self.unnamed = None if data_set.classes else data_set.name
        if data_set.classes:
            self.match = Match.by_name(self.model.classes, data_set, labelling)
        else:
            if data_set.unread_names:
                logger.warning("%s: not read, so the labels are taken to have the model's ids", data_set.unread_names)
            self.match = Match(self.model.classes, model.classes, labelling)

    def labels(self, case: Case, scan: Scan) -> np.ndarray:
        with naming(case_name(case)):
            return self.model.predict(scan).labels


class StoredPredictor:
    """Label maps or masks in a folder. They have the data set's ids, unless the folder says otherwise."""

    modality: Modality | None = None

    def __init__(
        self, folder: Path, data_set: DataSet, classes: Sequence[str] | str | None, labelling: Labelling
    ) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
        self.folder, self.origin = folder, {"predictions": str(folder)}
        self.files = labels_by_scan(folder, [Path(case_name(case)) for case in data_set.to_score])
        self.has_ids = bool((own := classes_named_in(folder)) or data_set.has_ids or not data_set.classes)
        if named := own or data_set.classes:
            with naming(folder if own else data_set.name):
                scored = pick_classes(named, classes) if classes else named
                scored = scored if self.has_ids else parse_classes(list(scored.values()))
            by_id = Match(scored, named, labelling)
            self.match = Match.by_name(scored, data_set, labelling) if data_set.classes else by_id
        else:
            named = parse_classes(classes) if classes else ANY_ID
            self.match = Match(named if classes else {}, named, labelling)
        self.classes = named
        self.unnamed = data_set.name if own and not data_set.classes else None
        labels = [case["label"] for case in self.files.values() if "label" in case]
        with suppress(InputError, OSError):  # its case fails with the cause
            if data_set.classes and not own and labels and names_in(labels[0]) is None:
                self.unnamed = str(folder)

    def labels(self, case: Case, scan: Scan) -> np.ndarray:
        found = self.files[Path(case_name(case))]
        if "problem" in found or "label" not in found:
            problem = found.get("problem", f"{self.folder} holds no prediction of its name")
            raise InputError(f"{case_name(case)}: {problem}")
        with naming(found["label"]):
            is_label_map = names_in(found["label"]) is None
            if is_label_map and not self.has_ids:
                raise InputError("nothing says which class has which id: put a dataset.json with 'labels' beside it")
            if not is_label_map and not self.match.scored:
                raise InputError("its classes have names, but the data set's have none: name its ids with --classes")
        classes = self.classes if is_label_map else self.match.scored
        return read_labels(found["label"], scan, classes, **replace(self.match.labelling, ignore=None).reading)
