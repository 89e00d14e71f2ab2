"""Scoring the model in training by the Dice of whole scans, on their own grids."""

import logging
import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from monai.engines import Evaluator

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.model import Model
from monai_cylindrical.scan import bounding_box
from monai_cylindrical.segmentation.prediction import Prediction, doubt
from monai_cylindrical.training import budget
from monai_cylindrical.training.data import ScoredScan

Scores = dict[int, float]
"""By label id, for the classes that the labels or the prediction hold."""


class ScanEvaluator(Evaluator):
    """Segments each scan just as inference would, so the figure is the one that a user will get.

    Attributes:
        deadline: by `budget.now`, after which scoring raises `OutOfTimeError`.
        doubts: by label id, in each scan that was last scored and in which that class was found.
    """

    def __init__(self, model: Model, scans: Sequence[ScoredScan]) -> None:
        super().__init__(model.device, list(scans), decollate=False)
        self.network, self.deadline = model, math.inf
        self.logger.setLevel(logging.CRITICAL)  # ignite would repeat each exception
        self._scores: list[Scores] = []
        self.doubts: dict[int, list[float]] = {}

    def score(self) -> list[Scores]:
        """For each scan in turn."""
        self._scores, self.doubts = [], {}
        self.run()
        return self._scores

    def _in_time(self, patches: torch.Tensor) -> torch.Tensor:
        if budget.now() > self.deadline:
            raise budget.OutOfTimeError
        return self.network(patches)

    def _iteration(self, engine: Any, scan: ScoredScan) -> dict[str, Scores]:  # type: ignore[override]
        prediction = self.network.predict(scan.labelled.prepared, network=self._in_time)
        self._scores.append(dice_where_labelled(prediction, scan.truth))
        for label, region in prediction.regions.items():
            self.doubts.setdefault(label, []).append(doubt(region.probability, prediction.labels[region.box] == label))
        return {"dice": self._scores[-1]}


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
    """Over all scans and classes. Finding nothing where there is nothing is right."""
    return fmean([score for scan in scores for score in scan.values()] or [1.0])
