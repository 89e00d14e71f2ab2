"""Loading a data set for training, with all of its problems reported at once."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from monai_cylindrical.classes import Classes
from monai_cylindrical.datasets.labels import Case, label_ids, read_case
from monai_cylindrical.datasets.patients import dicom_patient, fingerprint, patient_name
from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Modality, Scan

logger = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass
class _Loaded:
    image: str
    marks: dict[str, object]  # by the words for it in a message; equal marks mean one patient
    ids: set[int] = field(default_factory=set)
    prepared: Any = None
    problem: str | None = None


def load_cases(
    train: Sequence[Case],
    val: Sequence[Case],
    classes: Classes,
    prepare: Callable[[Scan, np.ndarray], T],
    *,
    ignore: int | None = None,
    ignore_name: str = "ignore",
    modality: Modality | None = "CT",
    all_classes: bool = True,
) -> tuple[list[T], list[T]]:
    """Read each case once and keep only `prepare(scan, labels)`, which runs on two threads. Order is kept.

    With `all_classes`, each class must be in some training label.

    Raises:
        InputError: with a line for each problem in the whole data set.
    """

    def load(case: Case) -> _Loaded:
        image = str(case["image"])
        loaded = _Loaded(image, {"name": patient_name(image)})
        try:
            scan, labels = read_case(case, classes, ignore=ignore, ignore_name=ignore_name, modality=modality)
            for note in scan.notes:
                logger.warning("%s: %s", image, note)
            loaded.marks |= {"DICOM patient id": dicom_patient(image), "voxels": fingerprint(scan)}
            loaded.ids = label_ids(labels)
            loaded.prepared = prepare(scan, labels)
        except InputError as error:
            loaded.problem = str(error)
        return loaded

    if not train:
        raise InputError("no scans to train on")
    with ThreadPoolExecutor(2) as pool:
        loaded = list(pool.map(load, [*train, *val]))
    training, validation = loaded[: len(train)], loaded[len(train) :]
    problems = [case.problem for case in loaded if case.problem] + _shared_patients(training, validation)
    if all_classes and (readable := [case for case in training if not case.problem]):
        which = "training label" if len(readable) == len(training) else "usable training label"
        held = set().union(*(case.ids for case in readable))
        problems += [f"no {which} holds class {label}, {classes[label]!r}" for label in classes if label not in held]
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)))
    return [case.prepared for case in training], [case.prepared for case in validation]


def _shared_patients(training: list[_Loaded], validation: list[_Loaded]) -> list[str]:
    trained = {mark: case.image for case in training for mark in case.marks.items() if mark[1]}
    problems = []
    for case in validation:
        if mark := next((mark for mark in reversed(case.marks.items()) if mark in trained), None):
            problems.append(
                f"{case.image}: the same patient is in both training and validation, going by the {mark[0]}"
                f" of {trained[mark]}"
            )
    return problems
