"""Keeping the best model of a run."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import Any

from monai_cylindrical.classes import UNLABELLED
from monai_cylindrical.errors import InputError
from monai_cylindrical.model import Model
from monai_cylindrical.model_file.description import Description
from monai_cylindrical.segmentation.cleanup import Cleanup
from monai_cylindrical.training.budget import LEAST_STEPS
from monai_cylindrical.training.data import ScoredScan
from monai_cylindrical.training.pole_validation import PoleEvaluator
from monai_cylindrical.training.recipe import Recipe
from monai_cylindrical.training.scored import LEARNT, TITLES, summary
from monai_cylindrical.training.validation import ScanEvaluator, Scores, mean_score

_MOST_LOSS = 0.01  # on the validation scans, for the sake of the corrected ones
_DOUBT_MARGIN, _MOST_DOUBT = 0.03, 0.5
_DOUBT_ON_NEW_SCANS = 1.4  # over that on training scans
_SECONDS_A_SCAN, _SECONDS_A_CLASS = 0.4, 0.1  # guesses, until a validation has been timed
_EPOCHS_A_SCAN = 16  # between validations


@dataclass(frozen=True)
class _Outcome:
    """Each scan's scores and each class's doubts, and the description that they hold for."""

    scores: list[Scores]
    doubts: dict[int, list[float]]
    description: Description

    def mean(self) -> float:
        return mean_score(self.scores)


class Selection:
    """Scores the model now and then, and remembers it when it is better than ever.

    Args:
        held_out: scans that it is not trained on. The model's record gives their score.
        trained_on: scans that also have a say: those just corrected, or the only ones with an organ.
        sparse: the training labels are.
        fine_tuning: the model as it begins is the first best, and `trained_on` have a say beside `held_out`.
        context_on_trial: the model is also scored without its context network, which stays only if it scores better.

    Attributes:
        best: the content of the best model's file. None until a model has been scored, and has learnt something.
        seconds: how long scoring takes.
    """

    def __init__(
        self,
        model: Model,
        held_out: Sequence[ScoredScan],
        trained_on: Sequence[ScoredScan],
        recipe: Recipe,
        *,
        sparse: bool = False,
        fine_tuning: bool = False,
        context_on_trial: bool = False,
    ) -> None:
        held_out = held_out if any(map(_shows_an_organ, held_out)) else []
        scans = [*held_out, *(trained_on if fine_tuning or not held_out else [])]
        if not any(map(_shows_an_organ, scans)):
            raise InputError("no label that could be scored holds any of the classes")
        self._model, self._held_out, self._sparse, self._fine_tuning = model, len(held_out), sparse, fine_tuning
        self._painted_only = any(scan.truth.max() == UNLABELLED for scan in held_out or scans)
        poles = recipe.validation_poles
        self._evaluator = PoleEvaluator(model, scans, poles) if poles else ScanEvaluator(model, scans)
        self._on_own_labels = ScanEvaluator(model, trained_on)
        self._key = "pole_accuracy" if poles else "dice"
        self._every, self._patience = recipe.validate_every or _EPOCHS_A_SCAN * max(len(scans), 2), recipe.patience
        self.seconds = (_SECONDS_A_SCAN + _SECONDS_A_CLASS * len(model.classes)) * len(scans)
        given = isinstance(recipe.cleanup, Cleanup) or "doubt_limit" in (recipe.cleanup or {})
        self._calibrates, self._context_on_trial = not (given or fine_tuning), context_on_trial
        self.best: dict[str, Any] | None = None
        self._best_score, self._least_held_out, self._misses = -1.0, 0.0, 0

    def begin(self) -> None:
        if self._fine_tuning and self.best is None:
            figures, _ = self.consider({"steps": 0, "seconds": 0.0})
            self._least_held_out = figures[TITLES[self._key]] - _MOST_LOSS if self._held_out else 0.0

    @property
    def improved(self) -> bool:
        """Whether the best model comes from this run's steps, and is not the one that it started from."""
        return bool(self.best and self.best["record"]["steps"])

    def is_due(self, epochs: int) -> bool:
        return epochs % self._every == 0

    @property
    def out_of_patience(self) -> bool:
        return self._patience is not None and self._misses >= self._patience

    def consider(self, standing: dict[str, Any]) -> tuple[dict[str, float], bool]:
        """The figures to log, the overall one first, and whether this is the best model so far."""
        started = time.monotonic()
        outcome = self._score()
        scores, self.seconds = outcome.scores, time.monotonic() - started
        reported, classes = scores[: self._held_out] or scores, self._model.classes
        by_class = {name: [scan[label] for scan in reported if label in scan] for label, name in classes.items()}
        validation: dict[str, Any] = {
            "on": "validation scans" if self._held_out else "training scans",
            "scans": len(reported),
            "painted_only": self._painted_only,
            self._key: mean_score(reported),
            f"{self._key}_by_class": {name: fmean(found) for name, found in by_class.items() if found},
            "not_scored": [name for name, found in by_class.items() if not found],
        }
        score = mean_score(scores) if validation[self._key] >= self._least_held_out else -1.0
        # A tie goes to the later model, which has had more training, unless that would replace the one in use.
        better = score > self._best_score or (score == self._best_score and self.improved)
        if better and self._key == "dice" and standing["steps"] >= LEAST_STEPS:  # fewer are asked for only as a trial
            better = self._has_learnt(outcome)
        self._misses = 0 if score > self._best_score else self._misses + 1
        if better:
            self.best, self._best_score = self._content(outcome, standing | {"validation": validation}), score
        title = TITLES[self._key]
        figures = {f"{title} of/{name}": each for name, each in validation[f"{self._key}_by_class"].items()}
        return {title: validation[self._key]} | figures, better

    def summary(self) -> str:
        return summary(self.best["record"] if self.best else {})

    def state_dict(self) -> dict[str, Any]:
        scores = {"best_score": self._best_score, "least_held_out": self._least_held_out}
        return {"best": self.best, "misses": self._misses} | scores

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best, self._best_score, self._misses = state["best"], state["best_score"], state["misses"]
        self._least_held_out = state.get("least_held_out", 0.0)

    def _has_learnt(self, outcome: _Outcome) -> bool:
        """Whether it finds some class. A hard one may fail in new patients, so the training scans decide."""
        if _best_class(outcome.scores) >= LEARNT:
            return True
        with self._described_as(outcome.description):
            return bool(self._held_out) and _best_class(self._on_own_labels.score()) >= LEARNT

    def _score(self) -> _Outcome:
        """That of the model as it is, or of a simpler description if that scores better.

        Sparse labels may never show the model a large look-alike, and keeping one piece then loses the organ. Where
        that happens the class keeps all of its pieces: a surplus can be seen and corrected.
        """
        best = self._score_as(self._model.description)
        if self._context_on_trial:
            best = max(self._score_as(replace(best.description, context=None)), best, key=_Outcome.mean)
        own, lost = best.description, {label for scan in best.scores for label, score in scan.items() if score == 0}
        rules = {
            label: replace(rule, largest=rule.largest and label not in lost) for label, rule in own.cleanup.items()
        }
        if self._sparse and rules != own.cleanup:
            best = max(best, self._score_as(replace(own, cleanup=rules)), key=_Outcome.mean)
        return best

    def _score_as(self, description: Description) -> _Outcome:
        with self._described_as(description):
            return _Outcome(self._evaluator.score(), self._evaluator.doubts, description)

    @contextmanager
    def _described_as(self, description: Description) -> Iterator[None]:
        own, self._model.description = self._model.description, description
        try:
            yield
        finally:
            self._model.description = own

    def _calibrated(self, outcome: _Outcome) -> Description:
        """With each class's limit of doubt a little above what is usual for it, unless one was given or inherited."""
        factor, rules = 1 if self._held_out else _DOUBT_ON_NEW_SCANS, dict(outcome.description.cleanup)
        for label, doubts in outcome.doubts.items() if self._calibrates else ():
            limit = min(factor * median(doubts) + _DOUBT_MARGIN, _MOST_DOUBT)
            rules[label] = replace(rules[label], doubt_limit=round(limit, 3))
        return replace(outcome.description, cleanup=rules)

    def _content(self, outcome: _Outcome, record: dict[str, Any]) -> dict[str, Any]:
        with self._described_as(self._calibrated(outcome)):
            content = self._model.file.content()
        return content | {"record": content["record"] | record}


def _best_class(scores: Sequence[Scores]) -> float:
    labels = {label for scan in scores for label in scan}
    return max((fmean(scan[label] for scan in scores if label in scan) for label in labels), default=0.0)


def _shows_an_organ(scan: ScoredScan) -> bool:
    return bool(scan.labelled.voxel_counts[1:UNLABELLED].any())
