"""Loading a data set for training, with all of its problems reported at once."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from monai_cylindrical.classes import Classes
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.labels import Case, case_name, holds_other_labels, read_case
from monai_cylindrical.datasets.outliers import Summary, doubts
from monai_cylindrical.datasets.patients import shared_patients
from monai_cylindrical.errors import InputError
from monai_cylindrical.scan import Modality, Scan

logger = logging.getLogger(__name__)

T = TypeVar("T")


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
    """Read each case and keep only `prepare(scan, labels)`, which runs on two threads. Order is kept.

    `scan.path` is the case's `case_name`. What is doubtful is logged as a warning.

    Args:
        all_classes: whether each class must be in some training label.
        labelling: fields of `Labelling`.

    Raises:
        InputError: with a line for each problem in the whole data set.
    """
    summaries: dict[str, Summary] = {}
    blank = set()  # of cases whose label holds nothing, not even structures that are no class

    def load(case: Case) -> Any:
        try:
            scan, labels = read_case(case, classes, modality=modality, **labelling)
            for note in scan.notes:
                logger.warning("%s: %s", case_name(case), note)
            summaries[case_name(case)] = summary = Summary.of(scan, labels)
            if not summary.ids and not holds_other_labels(case["label"], classes):
                blank.add(case_name(case))
            return prepare(scan, labels)
        except InputError as error:
            return error

    if not train:
        raise InputError("no scans to train on")
    with ThreadPoolExecutor(2) as pool:
        loaded = list(pool.map(load, [*train, *val]))
    meaning = Labelling(**labelling)
    if meaning.sparse or meaning.empty_labels or not any(summary.ids for summary in summaries.values()):
        blank.clear()
    for name, note in sorted(doubts(summaries, classes, meaning)):
        if name not in blank:
            logger.warning("%s: %s", name, note)
    remedy = "If the scan shows none of the classes, pass --empty_labels background"
    problems = [str(each) for each in loaded if isinstance(each, InputError)]
    problems += [f"{name}: its label is empty, unlike the others. {remedy}" for name in sorted(blank)]
    problems += shared_patients(train, val)
    if all_classes and (readable := [summaries[name] for name in map(case_name, train) if name in summaries]):
        which = "training label" if len(readable) == len(train) else "usable training label"
        held = set().union(*(summary.ids for summary in readable))
        lacking = (f"class {label}, {name!r}" for label, name in classes.items() if label not in held)
        problems += [f"no {which} holds {each}: label it, or pass classes without it" for each in lacking]
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)))
    return loaded[: len(train)], loaded[len(train) :]
