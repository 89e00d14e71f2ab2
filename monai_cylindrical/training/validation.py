"""Scoring the model in training by the Dice of whole scans, on their own grids."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.model import Model
from monai_cylindrical.scan import bounding_box
from monai_cylindrical.segmentation.prediction import Prediction, doubt
from monai_cylindrical.training.data import ScoredScan

Scores = dict[int, float]
"""By label id, for the classes that the labels or the prediction hold."""


class ScanEvaluator:
    """Segments each scan just as inference would, so the figure is the one that a user will get.

    Attributes:
        doubts: by label id, in each scan that was last scored and in which that class was found.
    """

    def __init__(self, model: Model, scans: Sequence[ScoredScan]) -> None:
        self._model, self._scans = model, scans
        self.doubts: dict[int, list[float]] = {}

    def score(self) -> list[Scores]:
        """For each scan in turn."""
        scores, self.doubts = [], {}
        for scan in self._scans:
            prediction = self._model.predict(scan.labelled.prepared)
            unsaid = [list(prediction.classes)[channel - 1] for channel in scan.unpainted]
            dice = dice_where_labelled(prediction, scan.truth)
            scores.append({label: each for label, each in dice.items() if label not in unsaid})
            for label, region in prediction.regions.items():
                found = prediction.labels[region.box] == label
                self.doubts.setdefault(label, []).append(doubt(region.probability, found))
        return scores


def dice_where_labelled(prediction: Prediction, truth: np.ndarray) -> Scores:
    """`truth` holds channels. What is predicted on `UNLABELLED` voxels counts neither way."""
    scores, counts = {}, np.zeros(256, int)
    if box := bounding_box(truth):
        counts = sum(np.bincount(plane.ravel("K"), minlength=256) for plane in truth[box].T)  # type: ignore[assignment]
    for channel, label in enumerate(prediction.classes, start=1):
        shared, total = 0, counts[channel]
        if region := prediction.regions.get(label):
            under = truth[region.box][prediction.labels[region.box] == label]
            shared = int(np.count_nonzero(under == channel))
            total += np.count_nonzero(under != UNLABELLED)
        if total:
            scores[label] = float(2 * shared / total)
    return scores


def mean_score(scores: Sequence[Scores]) -> float:
    """Over all scans and classes. Where there was nothing to find, nothing has been shown."""
    return fmean([score for scan in scores for score in scan.values()] or [0.0])
