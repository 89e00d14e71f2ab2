"""Scoring the model in training by the Dice of whole scans, on their own grids."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from monai.engines import Evaluator

from monai_cylindrical.geometry.poles import UNLABELLED
from monai_cylindrical.model import Model
from monai_cylindrical.segmentation.prediction import Prediction
from monai_cylindrical.training.data import ScoredScan

Scores = dict[int, float]
"""By label id, for the classes that the labels or the prediction hold."""


class ScanEvaluator(Evaluator):
    """Segments each scan just as inference would, so the figure is the one that a user will get."""

    def __init__(self, model: Model, scans: Sequence[ScoredScan]) -> None:
        super().__init__(model.device, list(scans), decollate=False)
        self.network = model
        self._scores: list[Scores] = []

    def score(self) -> list[Scores]:
        """For each scan in turn."""
        self._scores = []
        self.run()
        return self._scores

    def _iteration(self, engine: Any, scan: ScoredScan) -> dict[str, Scores]:  # type: ignore[override]
        self._scores.append(dice_where_labelled(self.network.predict(scan.labelled.prepared), scan.truth))
        return {"dice": self._scores[-1]}


def dice_where_labelled(prediction: Prediction, truth: np.ndarray) -> Scores:
    """`truth` holds channels. What is predicted on `UNLABELLED` voxels counts neither way."""
    scores = {}
    for channel, label in enumerate(prediction.classes, start=1):
        shared, total = 0, np.count_nonzero(truth == channel)
        if region := prediction.regions.get(label):
            under = truth[region.box][prediction.labels[region.box] == label]
            shared = int(np.count_nonzero(under == channel))
            total += np.count_nonzero(under != UNLABELLED)
        if total:
            scores[label] = float(2 * shared / total)
    return scores


def mean_score(scores: Sequence[Scores]) -> float:
    """Over all scans and classes. Finding nothing where there is nothing is right."""
    return fmean([score for scan in scores for score in scan.values()] or [1.0])
