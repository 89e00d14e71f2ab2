"""Label maps whose ids nothing names. A model's names go on them only where its own results bear that out."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import fmean

import numpy as np

from monai_cylindrical.classes import Classes
from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.labels import Case, names_in, read_label_map, read_labels
from monai_cylindrical.errors import InputError
from monai_cylindrical.io.in_memory import as_scan
from monai_cylindrical.scan import Modality, Scan, bounding_box

logger = logging.getLogger(__name__)

_MOST_SCANS = 3  # that a model is tried on
# Dice between an id and a class. A tumour can reach the second with its organ, so one id alone needs the first.
_CLOSE, _ALIKE, _APART = 0.7, 0.25, 0.05

Agreement = dict[tuple[int, int], float]
"""Dice by the id in a label and the id in a model's result."""


def neutral_name(label: int) -> str:
    return f"label {label}"


def count_ids(cases: Sequence[Case]) -> Counter[int]:
    """How many of the cases' label maps hold each id."""

    def ids(case: Case) -> set[int]:
        with suppress(InputError, OSError):  # `load_cases` reports what cannot be read
            if "label" in case and names_in(case["label"]) is None:
                return read_label_map(case["label"])[1]
        return set()

    with ThreadPoolExecutor(2) as pool:
        return Counter(label for held in pool.map(ids, cases) for label in held)


def recognise(
    cases: Sequence[Case],
    ids: set[int],
    classes: Classes,
    predict: Callable[[Scan], np.ndarray],
    modality: Modality,
    labelling: Labelling,
) -> Classes:
    """Those of the cases' `ids` that lie where a model finds one of its `classes`, each with that class's name."""
    neutral, tried = {label: neutral_name(label) for label in ids}, list[Agreement]()
    for case in cases:
        with suppress(InputError, KeyError):  # `load_cases` reports what cannot be read
            scan = as_scan(case["image"], modality)
            labels = read_labels(case["label"], scan, neutral, **labelling.reading)
            tried.append(_agreement(labels, predict(scan), labelling))
        if len(tried) == _MOST_SCANS or (tried and all(tried[0].get((i, i), 0) >= _CLOSE for i in ids)):
            break
    by_pair = defaultdict(list)
    for pair, dice in (item for agreement in tried for item in agreement.items()):
        by_pair[pair].append(dice)
    means = {pair: fmean(each) for pair, each in by_pair.items()}
    matches: dict[int, int] = {}
    for label, own in sorted(means, key=lambda pair: sum(by_pair[pair]), reverse=True):
        if means[label, own] >= (_ALIKE if matches or _several(means) else _CLOSE) and own not in matches.values():
            matches.setdefault(label, own)
    if len(matches) > len(ids) / 2 and all(label == own for label, own in matches.items()):
        # The numbering is the model's, so the small organs that it outlines poorly have their names too.
        matches |= {label: label for label in ids & classes.keys() if means.get((label, label), 1) > 0}
    return {label: classes[own] for label, own in matches.items()}


def _several(means: Agreement) -> bool:
    """Whether two ids are alike to two classes, and so bear each other out."""
    alike = [pair for pair, dice in means.items() if dice >= _ALIKE]
    return len({label for label, _ in alike}) > 1 and len({own for _, own in alike}) > 1


def _agreement(labels: np.ndarray, result: np.ndarray, labelling: Labelling) -> Agreement:
    """Within the slices that were drawn on, as a label may be sparse. An id that covers two classes is neither."""
    drawn = (labels != 0) & (labels != (labelling.ignore or 0))
    if bounding_box(drawn) is None:
        return {}
    axis, held = min(enumerate(drawn.any(axis=others) for others in ((1, 2), (0, 2), (0, 1))), key=_filled_share)
    labels, result = (np.compress(held, each, axis) for each in (labels, result))
    unknown = 0 if labelling.scribbled_background else labelling.ignore or -1
    counted = ((labels != 0) | (result != 0)) & (labels != unknown)
    both = np.bincount(labels[counted].astype(int) * 256 + result[counted], minlength=256**2).reshape(256, 256)
    in_labels, in_result = both.sum(axis=1), both.sum(axis=0)
    agreement: Agreement = {}
    for label in set(np.flatnonzero(in_labels).tolist()) - {0, labelling.extra_id}:
        dice = 2 * both[label] / (in_labels[label] + in_result)
        is_one = np.count_nonzero(dice[1:] >= _ALIKE) < 2
        agreement |= {(label, own): float(dice[own] * is_one) for own in np.flatnonzero(in_result).tolist() if own}
    return agreement


def _filled_share(axis_and_held: tuple[int, np.ndarray]) -> tuple[float, int]:
    """Least along the axis on which single slices were drawn. Otherwise the last axis is taken."""
    axis, held = axis_and_held
    where = np.flatnonzero(held)
    share = len(where) / (where[-1] - where[0] + 1)
    return (share if share < 0.4 else 1), -axis


def check_ids_agree(dice: Mapping[str, Sequence[float]], source: str) -> None:
    """Refuse scores that were matched by id alone, if the ids are plainly of other organs.

    Args:
        dice: by class name, the Dice of each scan in which both the result and the reference hold that id.
        source: the data set's name.
    """
    best = {name: max(each) for name, each in dice.items() if each}
    if not (apart := [repr(name) for name in best if best[name] < _APART]):
        return
    problem = (
        f"{source}: nothing names its ids, and in every scan the id of {', '.join(apart)} lies elsewhere than in the"
        " result, so it may be of another organ. Name the ids under 'labels' in a dataset.json"
    )
    if len(apart) >= len(best) / 2:
        raise InputError(problem)
    logger.warning("%s", problem)
