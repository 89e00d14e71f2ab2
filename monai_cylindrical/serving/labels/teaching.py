"""What a label teaches: all that a person vouches for, and nothing else."""

from collections.abc import Callable, Collection

import numpy as np
from scipy.ndimage import maximum_filter

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.datasets.labelling import Labelling, looks_like_slices
from monai_cylindrical.datasets.labels import renumber
from monai_cylindrical.scan import Scan
from monai_cylindrical.segmentation.prediction import Prediction
from monai_cylindrical.serving.class_list import ClassList
from monai_cylindrical.serving.labels.label import Label

_RIM_MM = 8  # around the painted organs, where one that nobody had in mind is unlikely to matter


def taught_by(
    label: Label,
    scan: Scan,
    classes: ClassList,
    labelling: Labelling | None,
    predict: Callable[[], Prediction | None],
    trained: Collection[int] | None = None,
) -> np.ndarray:
    """Class ids, 0 for the background, and the id `classes.not_an_organ` where nobody looked.

    A slice that is painted for one class may hold another, and a label may be older than a class. Where the model
    finds such a class, which is what `predict` is for, nothing is taught, unless it is not to be `trained`.
    """
    with label.lock:
        state, shown, person = label.state, label.shown(), label.person.copy(order="F")
        guessed = label.model != 0
        vouched = (person != 0) | (label.clicked != 0)
    by_slice: dict[tuple[int, int], set[int]] = {}
    for each, axis, index in state.slices:
        by_slice.setdefault((axis, index), set()).add(each)
    outlined = {each for own in by_slice.values() for each in own}
    is_whole = state.done and not any(looks_like_slices((shown == each).view(np.uint8), scan) for each in outlined)
    if is_whole:
        taught = shown if guessed.any() else mark_unlabelled(person, scan, classes, labelling)
        unsaid = set(classes.classes) - set(state.names)
    else:
        taught = np.full_like(shown, classes.not_an_organ)
        for axis, index in by_slice:
            plane, seen = (np.moveaxis(volume, axis, 0)[index] for volume in (taught, shown))
            plane[seen == 0] = 0
        np.copyto(taught, shown, where=vouched)
        unsaid = {each for own in by_slice.values() for each in classes.classes if each not in own}
    if unsaid := unsaid & set(trained or unsaid):
        found, learnt = (result.labels, set(result.classes)) if (result := predict()) else (np.zeros_like(shown), set())
        doubtful = np.isin(found, list(unsaid), kind="table")
        for (axis, index), own in by_slice.items():
            np.moveaxis(doubtful, axis, 0)[index] &= ~np.isin(np.moveaxis(found, axis, 0)[index], list(own))
        if is_whole and unsaid - learnt:
            doubtful |= ~maximum_filter(shown != 0, 2 * np.ceil(_RIM_MM / scan.spacing_mm).astype(int) + 1)
        taught[doubtful & (taught == 0) & ~vouched] = classes.not_an_organ
    if classes.ignore:
        taught[person == classes.ignore] = classes.not_an_organ
    return taught


def mark_unlabelled(labels: np.ndarray, scan: Scan, classes: ClassList, labelling: Labelling | None) -> np.ndarray:
    """The same for a label map from another program, which does not say where its maker looked.

    Without a `labelling`, the label itself shows whether it is a few slices.
    """
    painted_out = labels == classes.not_an_organ
    organs = labels * ~painted_out
    if labelling is None:
        labelling = Labelling(labelled_slices_only=None if organs.any() else bool(labels.any()))
    channels = labelling.channels(organs, classes.classes, scan)
    channels[painted_out] = 0
    return renumber(channels, dict(enumerate(classes.classes, start=1)) | {UNLABELLED: classes.not_an_organ})
