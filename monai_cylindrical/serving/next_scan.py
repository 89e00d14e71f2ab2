"""Choosing the scan to label next."""

import logging
import random
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from monai_cylindrical.batch.segmenter import Segmenter
from monai_cylindrical.corrections.doubt import Suggestion, suggest_slices
from monai_cylindrical.errors import InputError
from monai_cylindrical.serving.predictions import Predictions
from monai_cylindrical.serving.scans import ScanList
from monai_cylindrical.settings import check_range, unknown

logger = logging.getLogger(__name__)

STRATEGIES = {
    "doubt": "The scan that the model is least sure of, and slices to paint",
    "random": "Any scan",
    "first": "Scans in the order of their names",
}
DOUBT_OPTIONS = {"slices": 3, "new_scans": 10}


class NextScan:
    """A scan that was passed over comes up again only after all of the others. One that is refused never does."""

    def __init__(self, scans: ScanList, predictions: Predictions) -> None:
        self._scans, self._predictions, self._lock = scans, predictions, threading.Lock()
        self._offered: list[str] = []
        self._model: Segmenter | None = None
        self._suggestions: dict[tuple[str | None, int], Suggestion] = {}

    def choose(self, strategy: str, names: Sequence[str], options: Mapping[str, Any]) -> dict[str, Any]:
        """One of these scans as `id`, with what the strategy says of it. Nothing if there are none."""
        if strategy not in STRATEGIES:
            raise InputError(unknown("strategy", strategy, list(STRATEGIES)))
        slices, budget = (check_range(k, options.get(k, n), 1, 10**6, whole=True) for k, n in DOUBT_OPTIONS.items())
        by_doubt = strategy == "doubt" and self._predictions.has_model()
        problems: list[str] = []
        with self._lock:
            waiting = self._longest_waiting(random.sample(names, len(names)) if strategy == "random" else names)
            sample = self._by_doubt(waiting, slices, budget, problems) if by_doubt else self._first(waiting, problems)
            if sample:
                self._offered = [name for name in self._offered if name != sample["id"]] + [sample["id"]]
        if problems and not sample:  # clients would say only that there are no scans
            raise InputError(f"each of the {len(names)} scans that are left is refused, such as {problems[0]}")
        return sample

    def _first(self, names: list[str], problems: list[str]) -> dict[str, Any]:
        for name in names:
            try:
                return {"id": self._scans.open(name).name}
            except InputError as error:
                problems.append(str(error))
        return {}

    def _by_doubt(self, names: list[str], slices: int, budget: int, problems: list[str]) -> dict[str, Any]:
        """It segments at most `budget` scans that this model has not seen, and remembers those that it has."""
        if self._model is not (model := self._predictions.model()):
            self._model, self._suggestions = model, {}
        found, paths = {}, self._scans.paths()
        for name in self._longest_waiting(random.sample(names, len(names))):
            key, problem = self._scans.known(paths[name])
            if not problem and (key, slices) not in self._suggestions and budget:
                try:
                    opened = self._scans.open(name, keep=False)
                    prediction, _ = self._predictions.predict(opened)
                    self._suggestions[key := opened.key, slices] = suggest_slices(prediction, opened.scan, slices)
                    budget -= 1
                except InputError as error:
                    logger.warning("not offered: %s", problem := str(error))
            if problem:
                problems.append(problem)
            elif (key, slices) in self._suggestions:
                found[name] = self._suggestions[key, slices]
        if not found:
            return {}
        name = self._longest_waiting(sorted(found, key=lambda name: -found[name].doubt))[0]
        return {"id": name, **vars(found[name]), "scans_compared": len(found)}

    def _longest_waiting(self, names: Sequence[str]) -> list[str]:
        """Those never offered stay in their order, ahead of the others."""
        turns = {name: turn for turn, name in enumerate(self._offered)}
        return sorted(names, key=lambda name: turns.get(name, -1))
