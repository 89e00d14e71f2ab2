"""One model on test scans, measured on class-balanced poles and by the Dice of its label maps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy.integrate import trapezoid

from monai_cylindrical.datasets.labelling import Labelling
from monai_cylindrical.datasets.labels import Case, read_case
from monai_cylindrical.errors import InputError
from monai_cylindrical.model import Model
from monai_cylindrical.segmentation.prepared import PreparedScan
from monai_cylindrical.training.pole_validation import balanced_poles, organ_slices, pole_probabilities
from monai_cylindrical.training.validation import Scores, dice_where_labelled

POLES = 1000  # of each class in each scan
FALSE_POSITIVE_RATES = np.r_[0, np.geomspace(1e-4, 1, 120)]


@dataclass(frozen=True)
class FoldScores:
    """Each list is by class, the background first. Recall is that class's pole accuracy.

    Attributes:
        auc, roc: of the class against the rest. `roc` holds the true positive rates at `FALSE_POSITIVE_RATES`.
        scan_dice: the mean over scans, without the background. None if no label maps were made.
        slice_dice: the same if the model is asked only for the axial slices that hold an organ, as in the paper.
    """

    classes: list[str]
    precision: list[float]
    recall: list[float]
    f1: list[float]
    auc: list[float]
    roc: list[list[float]]
    scan_dice: list[float] | None = None
    slice_dice: list[float] | None = None


def score_model(
    model: Model, cases: Sequence[Case], *, whole_scans: bool = True, labelling: Labelling | None = None
) -> FoldScores:
    labelling, truths, probabilities, on_scans, on_slices = labelling or Labelling(), [], [], [], []
    for case in cases:
        scan, labels = read_case(case, model.classes, modality=model.modality, **labelling.reading)
        prepared, channels = model.prepare(scan), labelling.channels(labels, model.classes)
        poles, truth = balanced_poles(channels, prepared, POLES)
        truths.append(truth)
        probabilities.append(pole_probabilities(model, prepared, poles))
        if whole_scans:
            on_scans.append(dice_where_labelled(model.predict(prepared), channels))
            on_slices.append(dice_on_organ_slices(model, prepared, channels))
    names = ["background", *model.classes.values()]
    scores = score_poles(names, np.concatenate(truths), np.concatenate(probabilities))
    if not whole_scans:
        return scores
    scan_dice, slice_dice = (
        [fmean([scan[label] for scan in dice if label in scan]) for label in model.classes]
        for dice in (on_scans, on_slices)
    )
    return replace(scores, scan_dice=scan_dice, slice_dice=slice_dice)


def dice_on_organ_slices(model: Model, prepared: PreparedScan, channels: np.ndarray) -> Scores:
    """The network still sees the other slices, but neither the search nor the cleanup looks for an organ there."""
    mask = np.zeros_like(channels, bool)
    up, kept = organ_slices(channels, prepared)
    np.moveaxis(mask, up, 0)[kept] = True
    return dice_where_labelled(model.predict(prepared, mask=mask, cleanup=model.description.cleanup), channels)


def score_poles(classes: list[str], truth: np.ndarray, probabilities: np.ndarray) -> FoldScores:
    """From N true channels and N x channels probabilities. A class that is never named has a precision of 0."""
    named = probabilities.argmax(axis=1)
    hits, true, found = (np.bincount(each, minlength=len(classes)) for each in (truth[named == truth], truth, named))
    if not true.all():
        raise InputError(f"no test scan holds {classes[true.argmin()]!r}, so it cannot be scored: use fewer folds")
    curves = [_roc(truth == channel, each) for channel, each in enumerate(probabilities.T)]
    return FoldScores(
        classes,
        precision=(hits / np.maximum(found, 1)).tolist(),
        recall=(hits / true).tolist(),
        f1=(2 * hits / (true + found)).tolist(),
        auc=[float(trapezoid(rise, run)) for run, rise in curves],
        roc=[np.interp(FALSE_POSITIVE_RATES, *curve).round(5).tolist() for curve in curves],
    )


def _roc(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and the true positive rates, with one point for each distinct score."""
    _, ranks = np.unique(-scores, return_inverse=True)
    false, true = (np.r_[0, np.bincount(ranks, each).cumsum()] for each in (~positive, positive))
    return false / false[-1], true / true[-1]
