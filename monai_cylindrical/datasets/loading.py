"""Loading a data set for training, with all of its problems reported at once."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from monai_cylindrical.classes import Classes
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.labels import Case, holds_other_labels, read_case
from monai_cylindrical.datasets.outliers import Summary, doubts
from monai_cylindrical.datasets.patients import Marks, fingerprint, name_and_visit, patient_marks
from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Modality, Scan

logger = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass
class _Loaded:
    image: str
    marks: Marks
    summary: Summary | None = None
    is_blank: bool = False  # its label holds nothing, not even structures that are no class
    prepared: Any = None
    problem: str | None = None


def load_cases(
    train: Sequence[Case],
    val: Sequence[Case],
    classes: Classes,
    prepare: Callable[[Scan, np.ndarray], T],
    *,
    modality: Modality | None = "CT",
    all_classes: bool = True,
    **labelling: Any,
) -> tuple[list[T], list[T]]:
    """Read each case once and keep only `prepare(scan, labels)`, which runs on two threads. Order is kept.

    What is doubtful is logged as a warning.

    Args:
        all_classes: whether each class must be in some training label.
        labelling: fields of `Labelling`.

    Raises:
        InputError: with a line for each problem in the whole data set.
    """

    def load(case: Case, marks: Marks) -> _Loaded:
        loaded = _Loaded(str(case["image"]), marks)
        try:
            scan, labels = read_case(case, classes, modality=modality, **labelling)
            for note in scan.notes:
                logger.warning("%s: %s", loaded.image, note)
            loaded.marks["voxels"] = fingerprint(scan)
            loaded.summary = Summary.of(scan, labels)
            loaded.is_blank = not loaded.summary.ids and not holds_other_labels(case["label"], classes)
            loaded.prepared = prepare(scan, labels)
        except InputError as error:
            loaded.problem = str(error)
        return loaded

    if not train:
        raise InputError("no scans to train on")
    cases = [*train, *val]
    with ThreadPoolExecutor(2) as pool:
        loaded = list(pool.map(load, cases, patient_marks(cases)))
    training, validation = loaded[: len(train)], loaded[len(train) :]
    problems = [case.problem for case in loaded if case.problem]
    problems += _odd_labels(loaded, classes, Labelling(**labelling)) + _shared_patients(training, validation)
    if all_classes and (readable := [case.summary for case in training if case.summary]):
        which = "training label" if len(readable) == len(training) else "usable training label"
        held = set().union(*(summary.ids for summary in readable))
        problems += [f"no {which} holds class {label}, {classes[label]!r}" for label in classes if label not in held]
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)))
    return [case.prepared for case in training], [case.prepared for case in validation]


def _odd_labels(loaded: list[_Loaded], classes: Classes, labelling: Labelling) -> list[str]:
    """Warn of the doubtful ones, and return a line for each that is refused."""
    summaries = {case.image: case.summary for case in loaded if case.summary}
    may_be_blank = labelling.sparse or labelling.empty_labels or not any(each.ids for each in summaries.values())
    empty = [] if may_be_blank else [case.image for case in loaded if case.is_blank]
    for image, note in doubts(summaries, classes, labelling):
        if image not in empty:
            logger.warning("%s: %s", image, note)
    remedy = "If the scan shows none of the classes, pass --empty_labels background"
    return [f"{image}: its label is empty, unlike the others. {remedy}" for image in empty]


def _shared_patients(training: list[_Loaded], validation: list[_Loaded]) -> list[str]:
    trained = {mark: case.image for case in training for mark in case.marks.items()}
    visits = {stem: (name, case.image) for case in training for stem, name in [name_and_visit(case.image)]}
    problems = []
    for case in validation:
        stem, name = name_and_visit(case.image)
        if mark := next((mark for mark in reversed(case.marks.items()) if mark in trained), None):
            problems.append(
                f"{case.image}: the same patient is in both training and validation, going by the {mark[0]}"
                f" of {trained[mark]}"
            )
        elif "name" in case.marks and stem.isdecimal() and stem in visits and visits[stem][0] != name:
            # No proof, because two folders may each count their patients from 1.
            logger.warning("%s: it validates, but may be of the same patient as %s", case.image, visits[stem][1])
    return problems
